"""The rows' held-out scores."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesreg.analysis import arviz_stats
from bayesreg.analysis.cross_validation.draws import log_density, outcome_at, probability_transform
from bayesreg.analysis.sample import Sample
from bayesreg.arguments import Array, Indices, Mask, blocks, generator
from bayesreg.parallel import run_batches

MAX_PARETO_K = 0.7


def pareto_threshold(draws: int) -> float:
    """The Pareto k above which importance sampling is unreliable, given this many draws."""
    return min(MAX_PARETO_K, 1 - 1 / np.log10(draws))


@dataclass(frozen=True, eq=False)
class Scores:
    """One value a row: the log predictive density held out (``elpd``) and in sample (``lpd``).

    Rows with one number in ``folds`` were held out together. ``variance`` is the Monte Carlo variance of the total of
    the rows that are not ``unreliable``. ``known_pit`` is NaN where plain importance sampling can give it later.
    ``pareto_k`` is None for K-fold.
    """

    posterior: Sample
    method: str
    folds: Indices
    elpd: Array
    lpd: Array
    variance: float
    known_pit: Array
    refitted: Mask
    unreliable: Mask
    failed_refits: int = 0
    pareto_k: Array | None = None
    relative_ess: float = 1.0

    @property
    def threshold(self) -> float:
        return pareto_threshold(len(self.posterior))

    @property
    def mcse(self) -> float:
        return np.nan if self.unreliable.any() else float(np.sqrt(self.variance))

    @cached_property
    def pit(self) -> Array:
        posterior, spec = self.posterior, self.posterior.spec
        pit, missing = self.known_pit.copy(), np.flatnonzero(np.isnan(self.known_pit))

        def run(part: slice) -> Array:
            rows, rng = missing[part], generator(posterior.seed, "pit", part.start)
            outcome = outcome_at(posterior, spec, rows)
            log_weights, _ = arviz_stats.smoothed_loo_weights(log_density(outcome), self.relative_ess)
            return probability_transform(outcome, np.exp(log_weights), rng)

        if len(missing):
            pit[missing] = np.concatenate(run_batches("LOO-PIT", run, blocks(len(missing), len(posterior))))
        return pit


def total_and_error(pointwise: Array) -> tuple[float, float]:
    return float(pointwise.sum()), float(np.sqrt(len(pointwise) * pointwise.var(ddof=1)))
