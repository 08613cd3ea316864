"""The held-out scores."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesreg.analysis import arviz_stats
from bayesreg.analysis.bridging.draws import log_density, outcome_at, predictive_ranks
from bayesreg.analysis.cross_validation.held_out import HeldOut
from bayesreg.analysis.sample import Sample
from bayesreg.arguments import Array, Indices, Mask, blocks, generator
from bayesreg.parallel import run_batches

MAX_PARETO_K = 0.7


def pareto_threshold(draws: int) -> float:
    """The Pareto k above which importance sampling is unreliable, given this many draws."""
    return min(MAX_PARETO_K, 1 - 1 / np.log10(draws))


@dataclass(frozen=True, eq=False)
class Scores:
    """For each entry of ``held_out``: one case's log predictive density held out (``elpd``) and in sample (``lpd``).

    ``variance`` is the Monte Carlo variance of the total of the entries that are not ``unreliable``. ``known_ranks``
    are ``predictive_ranks``, and NaN where plain importance sampling can give them later. ``pareto_k`` is None for
    K-fold.
    """

    posterior: Sample
    method: str
    held_out: HeldOut
    elpd: Array
    lpd: Array
    variance: float
    known_ranks: Array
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

    @property
    def p_loo(self) -> float:
        return float(self.held_out.counts @ (self.lpd - self.elpd))

    def rows_with(self, entries: Mask) -> Mask:
        return self.held_out.by_row(entries) > 0

    @cached_property
    def _ranks(self) -> Array:
        posterior, held_out = self.posterior, self.held_out
        ranks, missing = self.known_ranks.copy(), np.flatnonzero(np.isnan(self.known_ranks[:, 0]))

        def run(part: slice) -> Array:
            entries, rng = held_out[missing[part]], generator(posterior.seed, "pit", part.start)
            outcome = outcome_at(posterior, posterior.spec, entries.rows)
            of_removed = entries.removed[:, None] * log_density(outcome)
            log_weights, _ = arviz_stats.smoothed_loo_weights(of_removed, self.relative_ess)
            return predictive_ranks(outcome, np.exp(log_weights), rng)

        if len(missing):
            ranks[missing] = np.concatenate(run_batches("LOO-PIT", run, blocks(len(missing), len(posterior))))
        return ranks

    def pit(self, rows: Indices) -> Array:
        """For one case of each of these rows. Ties and censored outcomes fall at random within their ranks."""
        counts, by_row = self.held_out.counts, self.held_out.by_row
        below, reached = ((by_row(counts * ends) / by_row(counts))[rows] for ends in self._ranks.T)
        return np.minimum(below + generator(self.posterior.seed, "ties").random(len(rows)) * (reached - below), 1.0)


def total_and_error(pointwise: Array, counts: Array) -> tuple[float, float]:
    """As if each score were repeated as often as it counts."""
    total, cases = float(counts @ pointwise), float(counts.sum())
    return total, float(np.sqrt(cases / (cases - 1) * (counts @ (pointwise - total / cases) ** 2)))
