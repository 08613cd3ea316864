"""Draws of the parameters, from a bootstrap, a prior or a posterior, with what analyses need to know of them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from bayesreg.analysis.open_directions import holding_open_directions
from bayesreg.arguments import Array, Indices, Mask, evenly_spread, generator
from bayesreg.classical.estimates import Estimates
from bayesreg.classical.widening import Widening
from bayesreg.design.encoded import EncodedRows
from bayesreg.design.matrix import MEAN
from bayesreg.families.base import Family
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.response import Response
from bayesreg.mixed.estimates import GroupedEstimates
from bayesreg.parts.predictors import Predictor
from bayesreg.spec import Spec

# Shares of the nodes that no simple fraction is near, so that no two dimensions of a lattice line up.
_STRIDES = (0.0, 0.381966, 0.754878, 0.414214, 0.302776, 0.162278)


@dataclass(frozen=True, eq=False)
class Sample:
    """``values`` is draws by parameters, and ``noise`` the distribution of an observation about its mean.

    ``original`` is the estimate that a bootstrap resampled, and ``jackknife`` gives its leave-one-out values.
    ``moments`` is, for each parameter of a prior, the order from which its moments stop existing.

    A cluster bootstrap's ``widening`` differs for each quantity. Its ``values`` are right one parameter at a time, and
    ``eta`` and ``function_spread`` give other quantities. ``kept`` says which of its resamples thinning has left.
    """

    spec: Spec
    values: Array
    noise: Family
    seed: int
    original: Array | None = None
    jackknife: Callable[[], Array] | None = None
    moments: Array | None = None
    widening: Widening | None = None
    kept: Indices | None = None

    def __len__(self) -> int:
        return len(self.values)

    def eta(self, encoded: EncodedRows, parameter: str = MEAN) -> Array:
        """One parameter's linear predictor, as rows by draws."""
        if self.widening is None:
            return self.spec.predictor(parameter).linear(encoded, self.values)
        eta = self.widening.eta(encoded, parameter)
        return eta if self.kept is None else eta[:, self.kept]

    @property
    def widened(self) -> bool:
        return self.widening is not None and self.widening.clustered

    def distribution(self, encoded: EncodedRows, response: Response, eta: Array | None = None) -> OutcomeDistribution:
        """Of a new observation, as rows by draws. ``eta`` may stand in for the mean's linear predictor."""
        eta = self.eta(encoded) if eta is None else eta
        return self.spec.distribution(self.values, encoded, response, family=self.noise, eta=eta)

    def thinned(self, count: int | None) -> "Sample":
        """At most ``count`` draws, spread evenly over the chains."""
        if count is None or count >= len(self):
            return self
        kept = evenly_spread(count, len(self))
        return replace(self, values=self.values[kept], kept=kept if self.kept is None else self.kept[kept])


Uncertainty = Sample | Estimates


def theory_behind(uncertainty: Uncertainty) -> Estimates | None:
    """A classical fit itself, or the one with robust errors that corrects a bootstrap's draws."""
    if isinstance(uncertainty, Sample):
        return None if uncertainty.widening is None else uncertainty.widening.fit
    return uncertainty


def decided_rows(uncertainty: Uncertainty, encoded: EncodedRows, predictors: Iterable[Predictor]) -> Mask:
    """The rows that can have no interval, since one cluster or one row of the data decides one of these predictors."""
    fit, decided = theory_behind(uncertainty), np.zeros(len(encoded), dtype=bool)
    if fit is not None and len(fit.decided):
        for predictor in predictors:
            matrix = encoded.predictors[predictor.number].matrix
            decided |= fit.is_decided(fit.eta_gradients(matrix, predictor.parameter))
    return decided


def is_classical(uncertainty: Uncertainty) -> bool:
    """Whether its estimate is a classical fit's, as a bootstrap's is too."""
    return not isinstance(uncertainty, Sample) or uncertainty.original is not None


def as_sample(uncertainty: Uncertainty, draws: int, seed: int) -> Sample:
    """Draws for a simulation; from a classical fit, those of its normal approximation."""
    if isinstance(uncertainty, Sample):
        return uncertainty.thinned(draws)
    if isinstance(uncertainty, GroupedEstimates):
        values = uncertainty.sampled(draws, generator(seed, "parameters"))
        return Sample(uncertainty.spec, values, uncertainty.spec.family, seed)
    scores = generator(seed, "parameters").standard_normal((draws, uncertainty.root.shape[1]))
    return Sample(uncertainty.spec, holding_open_directions(uncertainty).drawn(scores), uncertainty.spec.family, seed)


def normal_nodes(count: int, dimensions: int) -> Array:
    """Dimensions by nodes: evenly spread standard normal scores, a lattice in place of random draws."""
    steps = np.arange(count)
    strides = [int(count * share) | 1 for share in _STRIDES[:dimensions]]
    scores = normal_scores(count)[np.outer(strides, steps) % count]
    return scores / scores.std()


def normal_scores(count: int) -> Array:
    """The medians of ``count`` equally likely slices of the standard normal, in rising order."""
    return special.ndtri((np.arange(count) + 0.5) / count)
