"""Case and parametric bootstraps of maximum likelihood, a batch of resamples to each Newton run."""

from dataclasses import replace

import numpy as np

from bayesreg.arguments import Array, Indices, Mask, blocks
from bayesreg.classical import resampling
from bayesreg.classical.estimates import Estimates
from bayesreg.classical.points import likelihood_of, point_of, reported_values
from bayesreg.classical.resampling import Plan
from bayesreg.families.explained import explained_share
from bayesreg.likelihood.curvature import running_rows
from bayesreg.likelihood.likelihoods import Likelihoods, weighted_gram
from bayesreg.likelihood.newton import maximize

_JACKKNIFE_GROUPS = 500
_SINGULAR = 1e-11  # An eigenvalue of a resample's cross-products, which for the data themselves are all 1.


class LikelihoodBootstrap:
    """Each batch gives a row a resample: the parameters, then R². It is NaN where the fit is not finite."""

    def __init__(self, fit: Estimates, plan: Plan) -> None:
        self.fit, self.plan = fit, plan
        self.problem, self.start = likelihood_of(fit.spec), point_of(fit.spec, fit.values)
        self.units = plan.clusters.count if plan.clusters else len(fit.spec)
        self.anchor = resampling.anchor(fit)

    def batches(self) -> list[tuple[int, int]]:
        return self.plan.batches(4 * len(self.fit.spec))

    def _by_row(self, by_unit: Array) -> Array:
        return by_unit[:, self.plan.clusters.codes] if self.plan.clusters else by_unit

    def _drawn(self, batch: tuple[int, int]) -> Array:
        rng, size = self.plan.rng(batch[0]), batch[1]
        if self.plan.method == "cases":
            return self._by_row(resampling.case_counts(rng, size, self.units))
        return self.fit.distribution.at(np.tile(self.fit.eta, (size, 1))).simulate(rng)

    def __call__(self, batch: tuple[int, int]) -> Array:
        drawn = self._drawn(batch)
        problems = (
            replace(self.problem, counts=drawn) if self.plan.method == "cases" else replace(self.problem, y=drawn)
        )
        return self._summary(problems, batch[1])

    def first_resamples(self, count: int) -> Array:
        """Resamples by rows: for cases how often each row was taken, and otherwise its new outcome."""
        batches = self.batches()
        return np.vstack([self._drawn(batch) for batch in batches[: -(-count // batches[0][1])]])[:count]

    def jackknife(self) -> Array:
        """Each row or cluster left out in turn; beyond a few hundred, random groups of them."""
        groups = min(self.units, _JACKKNIFE_GROUPS)
        member = np.random.default_rng(self.plan.seed).permutation(self.units) % groups
        return self.leave_out(self._by_row(member[None])[0], np.arange(groups))

    def leave_out(self, group_of_row: Indices, groups: Indices) -> Array:
        """A fit without each of these ``groups`` of rows."""
        kept = (group_of_row != groups[block, None] for block in blocks(len(groups), len(group_of_row)))
        return np.vstack([self._summary(replace(self.problem, counts=rows * 1.0), len(rows)) for rows in kept])

    def _summary(self, problems: Likelihoods, size: int) -> Array:
        spec = self.fit.spec
        found = maximize(problems, np.tile(self.start, (size, 1)), tolerance=1e-9)
        usable, linear = found.converged & ~found.separated, problems.linear(found.points)
        if problems.counts.shape[1] > 1:
            usable &= self._determines(0, problems.counts, np.max(spec.response.weights * spec.response.trials))
        for number in range(1, len(spec.predictors)):
            usable &= self._determines(number, problems.counts * ~running_rows(problems, found, linear, number))
        with np.errstate(all="ignore"):
            r_squared = explained_share(spec.family, problems.y, problems.at(linear), problems.counts)
        summary = np.column_stack([reported_values(spec, found.points), r_squared])
        return np.where(usable[:, None], summary, np.nan)

    def _determines(self, number: int, counts: Array, largest_weight: float = 1.0) -> Mask:
        """Whether the rows, taken this often, determine all the coefficients of one predictor."""
        places = self.problem.places[number]
        gram = weighted_gram(self.problem.formulas[number], counts) + self.anchor[places, places]
        return np.linalg.eigvalsh(gram)[:, 0] > _SINGULAR / largest_weight
