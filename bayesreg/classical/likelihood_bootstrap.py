"""Case and parametric bootstraps of maximum likelihood, a batch of resamples to each Newton run."""

import itertools
from dataclasses import replace

import numpy as np

from bayesreg.arguments import Array, Indices, Mask, blocks
from bayesreg.classical import resampling
from bayesreg.classical.estimates import Estimates
from bayesreg.classical.points import likelihood_of, own_basis, point_of, reported_values
from bayesreg.classical.resampling import JACKKNIFE_GROUPS, Plan
from bayesreg.classical.trouble import escapes_its_bounds
from bayesreg.families.explained import explained_share
from bayesreg.likelihood.curvature import running_rows
from bayesreg.likelihood.likelihoods import Likelihoods, Linear, weighted_gram
from bayesreg.likelihood.maxima import highest_of, starts_for_resamples
from bayesreg.likelihood.newton import Maxima

_SINGULAR = 1e-11  # An eigenvalue of a resample's cross-products, which for the data themselves are all 1.
_LOG_OF_NOTHING = -10.0


class LikelihoodBootstrap:
    """Each batch gives a row a resample: the parameters, then R². It is NaN where the fit is not finite."""

    def __init__(self, fit: Estimates, plan: Plan) -> None:
        spec, self.fit, self.plan = fit.spec, fit, plan
        self.problem = likelihood_of(spec)
        self.starts = starts_for_resamples(self.problem, point_of(spec, fit.values))
        self.units = plan.clusters.count if plan.clusters else len(spec)
        self.unit_cases = None if plan.clusters else spec.frequencies
        self.anchor = resampling.anchor(fit)
        self.bases = [own_basis(spec)] if spec.family.has_categories else self.problem.formulas
        self.width = len(spec) * len(self.problem.locations)

    def batches(self) -> list[tuple[int, int]]:
        return self.plan.batches(max(4 * len(self.fit.spec), self.width))

    def _by_row(self, by_unit: Array) -> Array:
        return by_unit[:, self.plan.clusters.codes] if self.plan.clusters else by_unit

    def _taken(self, multiplicities: Array) -> Likelihoods:
        return replace(self.problem, counts=multiplicities * self.problem.counts)

    def _drawn(self, batch: tuple[int, int]) -> Likelihoods:
        rng, size, problem = self.plan.rng(batch[0]), batch[1], self.problem
        if self.plan.method == "cases":
            return self._taken(self._by_row(resampling.multiplicities(rng, size, self.units, self.unit_cases)))
        outcomes = self.fit.distribution.at(np.tile(self.fit.eta, (size, 1))).simulate(rng)
        recorded = problem.family.observe(outcomes, problem.response, rng)
        return replace(problem, response=recorded, y=recorded.y)

    def __call__(self, batch: tuple[int, int]) -> Array:
        return self._summary(self._drawn(batch), batch[1])

    def first_resamples(self, count: int) -> Array:
        """Resamples by rows: for cases how often each row was taken, and otherwise its new outcome."""
        batches = self.batches()
        drawn = (self._drawn(batch) for batch in batches[: -(-count // batches[0][1])])
        return np.vstack([each.counts if self.plan.method == "cases" else each.y for each in drawn])[:count]

    def jackknife(self) -> Array:
        """Each case or cluster left out in turn; beyond a few hundred, random groups of them."""
        if self.unit_cases is not None:
            kept, found = resampling.cases_left_out(self.unit_cases, self.plan.seed), []
            while batch := list(itertools.islice(kept, blocks(JACKKNIFE_GROUPS, self.width)[0].stop)):
                found.append(self._summary(self._taken(np.array(batch)), len(batch)))
            return np.vstack(found)
        groups = min(self.units, JACKKNIFE_GROUPS)
        member = np.random.default_rng(self.plan.seed).permutation(self.units) % groups
        return self.leave_out(self._by_row(member[None])[0], np.arange(groups))

    def leave_out(self, group_of_row: Indices, groups: Indices) -> Array:
        """A fit without each of these ``groups`` of rows."""
        kept = (group_of_row != groups[block, None] for block in blocks(len(groups), self.width))
        return np.vstack([self._summary(self._taken(rows), len(rows)) for rows in kept])

    def _summary(self, problems: Likelihoods, size: int) -> Array:
        spec = self.fit.spec
        found = highest_of(problems, self.starts, size, tolerance=1e-9)
        linear = problems.linear(found.points)
        usable = found.converged & ~found.separated & self._is_finite(problems, found, linear)
        with np.errstate(all="ignore"):
            r_squared = explained_share(spec.family, problems.y, problems.at(linear), problems.counts)
            summary = np.column_stack([reported_values(spec, found.points), r_squared])
        return np.where(usable[:, None], summary, np.nan)

    def _is_finite(self, problems: Likelihoods, found: Maxima, linear: Linear) -> Mask:
        """Whether each resample leaves no coefficient or threshold open."""
        response, finite = self.fit.spec.response, np.ones(len(found.points), dtype=bool)
        if self.fit.spec.design.additions.is_truncated:
            finite &= ~escapes_its_bounds(problems, linear)
        if problems.counts.shape[1] > 1 or problems.silent.any():
            finite &= self._determines(
                0, problems.counts * ~problems.silent, np.max(response.weights * response.trials)
            )
        for number in range(1, len(self.bases)):
            finite &= self._determines(number, problems.counts * ~running_rows(problems, found, linear, number))
        if problems.family.thresholds_replace_intercept:
            # An inner category that is lost has no width, but one at an end would have an infinite threshold.
            ends = (0, len(problems.family.categories))
            is_open, was_open = (np.isin(each.edges_in_use, ends) for each in (problems, self.problem))
            finite &= np.all(is_open == was_open, axis=1)
        elif problems.family.discrete and not problems.family.mean_is_linked:
            # Without the zeros, the mean runs off together with a theta that runs to zero.
            for number in range(len(problems.formulas), len(problems.bases)):
                parameter = problems.bases[number].parameter
                if parameter is not None and parameter.governs == "spread":
                    finite &= linear[number][:, 0] > _LOG_OF_NOTHING
        return finite

    def _determines(self, number: int, counts: Array, largest_weight: float = 1.0) -> Mask:
        """Whether the rows, taken this often, determine all the coefficients of one predictor."""
        basis, first = self.bases[number], self.problem.places[number].start
        places = slice(first, first + basis.shape[1])
        gram = weighted_gram(basis, counts) + self.anchor[places, places]
        return np.linalg.eigvalsh(gram).min(axis=1, initial=np.inf) > _SINGULAR / largest_weight
