"""One model's evidence under other priors: by reweighting draws where that is sound, or else by sampling again."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesreg.analysis import arviz_stats
from bayesreg.analysis.bridging.bridge import UNKNOWN
from bayesreg.analysis.bridging.draws import Estimate, Fit, log_mean_exp, variance_of_mean
from bayesreg.analysis.bridging.on_kernel import log_evidence
from bayesreg.analysis.drawing import sample_and_diagnose
from bayesreg.analysis.laplace import MAX_PARETO_K
from bayesreg.analysis.sample import Sample
from bayesreg.analysis.unconverged import plainly_unconverged
from bayesreg.arguments import Array, generator
from bayesreg.bayes.request import Request
from bayesreg.errors import FitError
from bayesreg.priors.in_force import PriorsInForce

_CHAINS, _LEAST_DRAWS = 4, 1000
_FINE_ERROR = 0.02  # That reweighting may add.


@dataclass(frozen=True)
class Weighing:
    """``at`` gives a log evidence or Bayes factor with the priors of the ``varied`` some times as wide as they are.

    Ask for the widest first: narrower priors can then reuse its draws.
    """

    at: Callable[[float], Estimate]
    varied: list[str]
    models: "list[Refits]"


def added(first: Estimate, second: Estimate, sign: int = 1) -> Estimate:
    return Estimate(first.value + sign * second.value, math.hypot(first.error, second.error))


class WeighedFit:
    """A fit whose draws can stand for the posterior under other priors."""

    def __init__(self, fit: Fit, seed: int) -> None:
        self.fit, self.seed, self.priors = fit, seed, fit.sample.spec.priors

    @cached_property
    def evidence(self) -> Estimate:
        return log_evidence(self.fit, generator(self.seed, "evidence"))

    @cached_property
    def centered(self) -> Array:
        """Draws by parameters, in the priors' coordinates."""
        return self.priors.centered(self.fit.sample.values[:, : len(self.priors.names)])

    @cached_property
    def _log_prior(self) -> Array:
        return self.priors.normalized_log_density(self.centered)

    def log_weights(self, priors: PriorsInForce) -> Array:
        if priors is self.priors:
            return np.zeros(len(self.centered))
        return priors.normalized_log_density(self.centered) - self._log_prior

    def log_mean(self, log_weights: Array) -> Estimate:
        value = float(log_mean_exp(log_weights))
        if not np.isfinite(value):
            return UNKNOWN
        relative = np.exp(log_weights - value)
        if np.ptp(relative) == 0:
            return Estimate(value, 0.0)
        if arviz_stats.pareto_shape(log_weights[relative > 0]) > MAX_PARETO_K:
            return UNKNOWN
        return Estimate(value, math.sqrt(variance_of_mean(relative, self.fit.chain_count)))

    def log_integral(self, priors: PriorsInForce, log_factor: Array | float = 0.0) -> Estimate:
        """Of the likelihood, times these priors, times a factor that is given at each draw."""
        return added(self.evidence, self.log_mean(self.log_weights(priors) + log_factor))


class Refits:
    """Fits of one model to one set of rows. ``failed`` counts those that narrowly failed their diagnosis."""

    def __init__(self, fit: Fit, seed: int) -> None:
        self.original, self.rng, self.failed = WeighedFit(fit, seed), generator(seed, "refit"), 0
        self.kernel_fault = ""  # Why a refit fell back on the general engine, if one did.

    def under(self, priors: PriorsInForce) -> WeighedFit:
        sample, seed = self.original.fit.sample, int(self.rng.integers(2**62))
        spec = sample.spec.with_priors_frozen(priors)
        request = Request("nutpie", max(_LEAST_DRAWS, len(sample) // _CHAINS), _CHAINS, seed)
        chains, record, diagnostics = sample_and_diagnose(spec, request, likelihood=True)
        assert diagnostics is not None
        if plainly_unconverged(diagnostics, None):
            raise FitError(
                f"This needs {spec.design.formula!r} to be sampled again under other priors, and those chains did not "
                "converge. Fit the two models yourself, and use br.bayes_factor(a, b)."
            )
        self.failed += not diagnostics.ok
        self.kernel_fault = self.kernel_fault or record.kernel_fault
        return WeighedFit(Fit(Sample(spec, chains.pooled(), spec.family, seed), _CHAINS, diagnostics.ok), seed)


class PriorWidths:
    """Fits under priors of several widths, of which ``count`` parameters' are widened.

    Draws serve only for narrower priors than their own. A wider one may put mass where they never went, and no
    diagnostic of the weights would show it.
    """

    def __init__(self, refits: Refits, count: int, *, has_original: bool = True) -> None:
        self.refits, self.count = refits, count
        self.fits = {1.0: refits.original} if has_original else {}

    def fit_for(self, priors: PriorsInForce, width: float) -> WeighedFit:
        """One whose draws can be reweighted to these ``priors``."""
        for fitted in sorted(self.fits, key=lambda fitted: (fitted < width, abs(math.log(fitted / width))))[:1]:
            fit = self.fits[fitted]
            log_weights = fit.log_weights(priors)
            if fitted == width or not log_weights.any():
                return fit
            mean = fit.log_mean(log_weights)
            # Narrowing raises the density at most this much, which bounds what a region with no draws could add.
            unseen = self.count * math.log(fitted / width) - mean.value - math.log(len(log_weights))
            if fitted > width and mean.error < _FINE_ERROR and unseen < math.log(_FINE_ERROR):
                return fit
        self.fits[width] = self.refits.under(priors)
        return self.fits[width]
