"""Bootstraps of a model with group terms: of new effects and noise, or of whole clusters. Never of rows within groups.

A resample's coefficients vary as if the variances were known, so with few groups their percentiles are too narrow. They
are studentised: with I the coefficients' information under the resample's own variances, in coordinates where the
data's is the identity, each departure from the estimate is multiplied by I^(1/2). In a balanced design that gives t.
Under normal errors it is a pivot, so it is taken from the estimate, as in the bootstrap-t. Under a curved link it is
added, as in the percentile method, which does not depend on the link's scale.

A resample's groups are not the data's. So each draw's effects come from their distribution given the real data and that
draw's parameters (Laird and Louis, 1987).
"""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesreg.arguments import Array, Indices, blocks, generator
from bayesreg.classical.bootstrap import Resamples
from bayesreg.classical.clusters import Clusters
from bayesreg.classical.points import likelihood_of, reported_values
from bayesreg.classical.resampling import Plan, case_counts
from bayesreg.errors import BayesregError, FitError, counted, listing
from bayesreg.families.explained import explained_share
from bayesreg.families.response import Response
from bayesreg.memory import check_memory
from bayesreg.mixed.criterion import Copies, inverse_cholesky
from bayesreg.mixed.estimates import GroupedEstimates, fit_with_groups
from bayesreg.mixed.fitting import on_boundary
from bayesreg.mixed.gaussian import REML, has_normal_errors
from bayesreg.mixed.summit import Summit, make_criterion
from bayesreg.mixed.theta_draws import no_lower_than_profiled
from bayesreg.parallel import run_batches
from bayesreg.spec import Spec

_TOLERANCE = 1e-6
_NO_INFORMATION = 1e-4  # Of the data's own. A resample with less in some direction has lost a level, or separated.
_FEWEST_CLUSTERS, _MANY_GROUPS = 5, 30
_CELLS = 500_000
_MOST_IN_A_BATCH = 250
_COPIES = 3
_WELL_INSIDE = 3.0  # On a scalar's free scale.


@dataclass(frozen=True, eq=False)
class GroupedResamples(Resamples):
    """The rows of its ``table`` have the effects too, before R²."""

    fit: GroupedEstimates

    @cached_property
    def engine(self) -> "GroupedBootstrap":  # type: ignore[override]
        return GroupedBootstrap(self.fit, self.plan)

    @cached_property
    def jackknife(self) -> Array:
        raise BayesregError("These resamples are studentised, which takes the place of BCa. Leave out interval='bca'.")

    def first_fits(self, count: int) -> Array:
        """The table has them only as studentised."""
        engine, numbers = self.engine, self.numbers[:count]
        with np.errstate(all="ignore"):
            points = np.vstack([engine.refitted(*each) for each in engine.first_batches(int(numbers[-1]) + 1)])
        return engine.table(points[numbers])[:, :-1]

    def describe(self) -> str:
        what = "resamples of new effects and noise (parametric)"
        if clusters := self.plan.clusters:
            what = f"resamples of whole clusters of {clusters.name} ({clusters.count:,} clusters)"
        method = "REML" if self.fit.restricted else "maximum likelihood"
        return f"{self.plan.resamples:,} {what}, refitted by {method} and studentised, seed {self.plan.seed}"

    def describe_failures(self) -> str:
        if not self.failed:
            return ""
        return (
            f"{self.failed:,} of {self.plan.resamples:,} resamples lost a level, separated or did not converge, and "
            "are left out. If that is many, the intervals are too narrow: merge rare levels, or use sample()."
        )


class GroupedBootstrap:
    """Each batch gives a point for each resample, which is NaN if it has no fit. ``table`` completes them."""

    def __init__(self, fit: GroupedEstimates, plan: Plan) -> None:
        # In a parametric bootstrap each case gets an outcome of its own.
        self.spec = fit.spec if plan.clusters else fit.spec.as_cases("The parametric bootstrap")
        self.plan, self.summit = plan, fit.findings.on(make_criterion(self.spec, fit.method, many_fits=True))
        self.criterion, self.likelihoods = self.summit.criterion, likelihood_of(self.spec)
        self.start, self.root = _start_inside(self.summit)
        self.theta_errors = self.criterion.theta_errors(self.start)
        information = self.criterion.coefficient_information(self.summit.point[None])
        self.whitener = inverse_cholesky(information)[0]

    def batches(self) -> list[tuple[int, int]]:
        parts = blocks(
            self.plan.resamples, max(self.criterion.cells, len(self.spec), _CELLS // _MOST_IN_A_BATCH), _CELLS
        )
        return [(number, part.stop - part.start) for number, part in enumerate(parts)]

    def _outcomes(self, rng: np.random.Generator, size: int) -> Response:
        groupings, points = self.criterion.groupings, np.tile(self.summit.point, (size, 1))
        roots = groupings.roots(points[:, self.criterion.theta])
        effects = groupings.times(roots, rng.standard_normal((size, groupings.size)))
        linear = groupings.added_to(self.likelihoods.linear(points), effects)
        return self.spec.family.observe(self.likelihoods.at(linear).simulate(rng), self.likelihoods.response, rng)

    def _copies(self, counts: Array) -> Copies:
        """From resamples by clusters. The effects of a cluster that is taken twice are integrated out twice."""
        assert self.plan.clusters is not None
        codes, of_effects = self.plan.clusters.codes, np.empty(self.criterion.groupings.size, dtype=np.intp)
        for each in self.criterion.groupings.all:
            of_effects[each.indices(each.codes)] = codes[:, None]
        return Copies(counts[:, codes], counts[:, of_effects])

    def _drawn(self, rng: np.random.Generator, size: int) -> tuple[Response | None, Copies | None]:
        if self.plan.clusters is None:
            return self._outcomes(rng, size), None
        return None, self._copies(case_counts(rng, size, self.plan.clusters.count))

    def first_batches(self, count: int) -> list[tuple[Response | None, Copies | None, int]]:
        """What was drawn for the batches that hold the first ``count`` resamples, and the size of each."""
        batches = self.batches()
        return [(*self._drawn(self.plan.rng(k), size), size) for k, size in batches[: -(-count // batches[0][1])]]

    def first_resamples(self, count: int) -> Array:
        """Resamples by rows: how often each row was taken, or else its new outcome."""
        drawn = self.first_batches(count)
        return np.vstack([copies.rows if copies else (new or self.spec.response).y for new, copies, _ in drawn])[:count]

    def refitted(self, response: Response | None, copies: Copies | None, size: int) -> Array:
        """Each resample's point, or NaN if it has no fit."""
        criterion = self.criterion.resampled(response, copies)
        found = criterion.minimize(np.tile(self.start, (size, 1)), self.root[None], _TOLERANCE)
        points = on_boundary(criterion, np.where(found.converged[:, None], found.points, self.start), self.theta_errors)
        information = self.whitener @ criterion.coefficient_information(points) @ self.whitener.T
        usable = found.converged & (np.linalg.eigvalsh(np.nan_to_num(information))[:, 0] > _NO_INFORMATION)
        return np.where(usable[:, None], points, np.nan)

    def _departures(self, points: Array) -> Array:
        """Of the coefficients from their estimates, in coordinates where their covariance is the identity."""
        return (points - self.summit.point)[:, : len(self.whitener)] @ np.linalg.inv(self.whitener)

    def _with_departures(self, points: Array, departures: Array) -> Array:
        count = len(self.whitener)
        found = np.hstack([self.summit.point[:count] + departures @ self.whitener, points[:, count:]])
        found[:, self.spec.blocks.thresholds].sort()
        return found

    def __call__(self, batch: tuple[int, int]) -> Array:
        """The studentised points."""
        with np.errstate(all="ignore"):
            points = self.refitted(*self._drawn(self.plan.rng(batch[0]), batch[1]), batch[1])
            departures = self._departures(points)
            at_estimate = self._with_departures(points, np.zeros_like(departures))
            information = self.criterion.coefficient_information(np.where(np.isnan(points), self.start, at_estimate))
            sizes, axes = np.linalg.eigh(np.nan_to_num(self.whitener @ information @ self.whitener.T))
            scaled = departures[:, None] @ (axes * np.sqrt(np.where(sizes > 0, sizes, np.nan))[:, None]) @ axes.mT
        return self._with_departures(points, scaled[:, 0] * (-1 if self.criterion.method == REML else 1))

    def no_narrower_than_theory(self, points: Array) -> Array:
        """A few groups can by chance agree better than their own rows allow, and every resample of them then does."""
        if min(each.levels for each in self.criterion.groupings.all) >= _MANY_GROUPS:
            return points
        points = points.copy()
        points[:, self.criterion.theta] = no_lower_than_profiled(self.summit, points[:, self.criterion.theta])
        departures = self._departures(points)
        center, spread = departures.mean(axis=0), np.clip(departures.std(axis=0), _NO_INFORMATION, 1.0)
        return self._with_departures(points, center + (departures - center) / spread)

    def table(self, points: Array) -> Array:
        """A row for each point: the values, with a draw of the effects, and then R²."""
        spec, groupings, theta = self.spec, self.criterion.groupings, self.criterion.theta

        def rows(part: slice) -> Array:
            conditional = self.criterion.conditional(own := points[part])
            scores = generator(self.plan.seed, "effects", part.start).standard_normal((len(own), 1, groupings.size))
            effects = conditional.effects() + conditional.deviations(scores)[:, 0]
            parameters = reported_values(spec, own[:, : theta.start]), groupings.reported(own[:, theta])
            values = np.hstack([*parameters, groupings.unscaled(effects)])
            with np.errstate(all="ignore"):
                shares = explained_share(spec.family, spec.y, spec.distribution(values).draws_first())
            return np.column_stack([values, shares])

        parts = blocks(len(points), max(self.criterion.cells, len(spec)), _CELLS)
        return np.vstack(run_batches("Drawing the group effects", rows, parts))


def _start_inside(summit: Summit) -> tuple[Array, Array]:
    """A point and a root for each resample's search. Nothing would pull it off a boundary or an edge."""
    criterion, start = summit.criterion, summit.point.copy()
    held = ~summit.root.any(axis=1)
    if start[criterion.theta][criterion.groupings.diagonal].all() and not held.any():
        return start, summit.searched_root
    start[held] = np.clip(start[held], -_WELL_INSIDE, _WELL_INSIDE)
    start = criterion.off_boundary(start)
    return start, criterion.rough_root(start[None])[0]


def _is_within(codes: Indices, clusters: Clusters) -> bool:
    """Whether each group lies in one cluster."""
    cluster_of = np.empty(codes.max() + 1, dtype=np.intp)
    cluster_of[codes] = clusters.codes
    return np.array_equal(cluster_of[codes], clusters.codes)


def _whole_clusters(spec: Spec, given: Clusters | None) -> Clusters:
    """Those given, or the outermost grouping. Every group must lie within one of them."""
    codes = {group.term.name: spec.group_rows(group).levels for group in spec.groups}
    fewest = min(spec.groups, key=lambda group: len(group.term.levels)).term
    clusters = given or Clusters(fewest.name, codes[fewest.name], len(fewest.levels), spec.frequencies)
    if crossing := [name for name, each in codes.items() if not _is_within(each, clusters)]:
        raise BayesregError(
            f"The groups of {listing(crossing)} cross or enclose those of {clusters.name!r}, so whole clusters cannot "
            "be resampled. Use method='parametric', which draws new effects for every grouping."
        )
    if clusters.count < _FEWEST_CLUSTERS:
        raise BayesregError(
            f"{clusters.name!r} has {counted(clusters.count, 'cluster')}, and resampling them needs at least "
            f"{_FEWEST_CLUSTERS}. Use method='parametric'."
        )
    return clusters


def checked_plan(spec: Spec, plan: Plan) -> Plan:
    if plan.method in ("residual", "wild"):
        raise BayesregError(
            f"The {plan.method} bootstrap takes no group terms. Use method='parametric', or 'cases' for whole clusters."
        )
    if plan.method == "parametric" and plan.clusters is not None:
        raise BayesregError("The parametric bootstrap draws new effects for every grouping; cluster= needs 'cases'.")
    return replace(plan, clusters=_whole_clusters(spec, plan.clusters)) if plan.method == "cases" else plan


def run_grouped_bootstrap(spec: Spec, plan: Plan, executor: Executor | None = None) -> GroupedResamples:
    plan = checked_plan(spec, plan)
    check_memory("The bootstrap", plan.resamples, spec.blocks.size, _COPIES, "Ask for fewer resamples.")
    fit = fit_with_groups(spec, restricted=has_normal_errors(spec))
    engine = GroupedBootstrap(fit, plan)
    points = np.vstack(run_batches("Resampling", engine, engine.batches(), executor))
    usable = np.flatnonzero(np.isfinite(points).all(axis=1))
    if len(usable) < max(2, plan.resamples / 20):
        raise FitError(
            f"Only {len(usable):,} of {plan.resamples:,} resamples could be fitted: the others lost a level, separated "
            "or did not converge. Merge rare levels, or use sample()."
        )
    table = engine.table(engine.no_narrower_than_theory(points[usable]))
    finite = np.isfinite(table).all(axis=1)
    return GroupedResamples(fit, plan, table if finite.all() else table[finite], usable[finite])
