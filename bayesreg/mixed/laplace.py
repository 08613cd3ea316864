"""Laplace's approximation to the likelihood of any family, with its gradient.

With l the rows' log densities and v at the mode of sum l - |v|^2 / 2,

    log likelihood = sum l - |v|^2 / 2 - (log det K) / 2.

The first two terms are level in v, but K moves with the mode, through W. Let c be each row's tr(C W), where C is the
conditional covariance of its linear predictors, and let a = -K^-1 Lambda' Z' (dc / d eta) / 2. The gradient is then
that of the following, with v, a and C held still:

    sum (l - c / 2) + a' Lambda' Z' (dl / d eta) - tr(K^-1 Lambda' Z'WZ Lambda) / 2.
"""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayesreg.arguments import Array, Indices
from bayesreg.bayes.kernel.bound_cholesky import Factors
from bayesreg.classical.points import likelihood_of
from bayesreg.families.binomial import BinomialFamily
from bayesreg.families.poisson import PoissonFamily
from bayesreg.families.response import Response
from bayesreg.likelihood.likelihoods import Likelihoods, Linear, eta_unit, row_scores
from bayesreg.likelihood.newton import inverse_root
from bayesreg.mixed.criterion import Copies, Criterion, EffectsGivenData
from bayesreg.mixed.descent import Minima, descend
from bayesreg.mixed.groupings import Groupings
from bayesreg.mixed.precision import ByAxes, Precision
from bayesreg.spec import Spec

LAPLACE = "Laplace"
_MOST_STEPS, _MOST_SHORTENINGS = 100, 30
_AT_MODE, _NEAR_MODE = 1e-14, 1e-7  # The squared last step in v, in its standard deviations.
_DIFFERENCE = 4e-3  # On a link's scale. It is for a third derivative, which a shorter step would lose in rounding.
_SCORE_DIFFERENCE = 2e-5
_FULL_STEP = 1e-4  # A step with less gain is safe, and rounding could hide that it climbs.
_ROW_COPIES = 12
_RESCALINGS = 3


@dataclass(frozen=True, eq=False)
class AtMode:
    """All that is known at the mode of v. The rows' derivatives are in the predictors that have group terms."""

    likelihoods: Likelihoods
    roots: list[Array]
    v: Array
    linear: Linear
    rows: Array
    scores: dict[int, Array]
    curvature: ByAxes
    cross_products: Array
    factors: Factors
    gradient: Array  # What rounding and the tolerance leave of that in v.


class LaplaceCriterion(Criterion):
    """``ungrouped`` is the maximum without the group terms. Each problem's search for v starts from its last mode."""

    method, searched = LAPLACE, slice(0, None)

    def __init__(self, spec: Spec, *, many_fits: bool = False) -> None:
        self.spec, self.likelihoods = spec, likelihood_of(spec)
        family, response, self.units = spec.family, spec.response, [1.0] * len(self.likelihoods.bases)
        if family.eta_has_own_unit:
            self.units[0] = family.default_spread(response, spec.encoded.mean.offset) or 1.0
        self.groupings = Groupings(spec, np.broadcast_to(response.frequencies, len(spec)), self.units)
        self.precision = Precision(self.groupings, many_fits=many_fits)
        self.bounds = [np.append(each, np.full(self.groupings.theta_size, end))
                       for each, end in zip(self.likelihoods.bounds(), (-np.inf, np.inf), strict=True)]  # fmt: skip
        self.ungrouped = np.zeros(self.theta.start)
        # Under these links the expected information, which has a closed form, is also the observed.
        canonical = (type(family), family.link.name) in ((BinomialFamily, "logit"), (PoissonFamily, "log"))
        self._has_closed_form = canonical or family.has_categories
        self._has_closed_score = family.exponential and not spec.several_formulas
        self._first, self._last = np.zeros(self.groupings.size), dict[int, Array]()

    def resampled(self, response: Response | None, copies: Copies | None) -> Self:
        changed = copy.copy(self)
        changed.copies, changed._last = copies, {}
        if response is not None:
            changed.likelihoods = replace(self.likelihoods, response=response, y=response.y)
            changed._first = np.zeros_like(self._first)
        return changed

    def settled_at(self, point: Array) -> Self:
        changed = self.resampled(None, self.copies)
        changed._first = np.zeros_like(self._first)
        changed._first = np.nan_to_num(changed.conditional(point[None]).modes[0])
        return changed

    @property
    def cells(self) -> int:
        return super().cells + _ROW_COPIES * len(self.spec)

    @cached_property
    def _axis_pairs(self) -> list[tuple[int, int]]:
        return [(j, k) for j in self.groupings.axes for k in self.groupings.axes if j <= k]

    def _derivatives(self, likelihoods: Likelihoods, linear: Linear, rows: Array) -> tuple[dict[int, Array], ByAxes]:
        """Each row's, times its count."""
        axes, counts = self.groupings.axes, likelihoods.counts
        if self._has_closed_form:
            found = likelihoods.derivatives(linear, rows)
            scores = [found.scores[axis] for axis in axes]
        elif self._has_closed_score:  # Its difference keeps more digits than the density's second one.
            fit = likelihoods.at(linear)
            step = _SCORE_DIFFERENCE * eta_unit(likelihoods.family, fit)
            ahead, behind = (
                row_scores(likelihoods.family, fit.at(fit.eta + move), likelihoods.y) for move in (step, -step)
            )
            return {0: counts * (ahead + behind) / 2}, {(0, 0): counts * (behind - ahead) / (2 * step)}
        else:
            found = likelihoods.differences(linear, rows, axes)
            scores = found.scores
        curvature = {pair: counts * found.curvature[pair] for pair in self._axis_pairs}
        return {axis: counts * score for axis, score in zip(axes, scores, strict=True)}, curvature

    def _pull(self, by_axis: dict[int, Array]) -> Array:
        """Z' times a value for each row and predictor."""
        first, *others = (self.groupings.totals(axis, rows) for axis, rows in by_axis.items())
        return sum(others, first)

    def mode(self, points: Array, problems: Indices | None = None, *, keep: bool = True) -> AtMode:
        """By Newton's method, with step halving. Where it fails, v is NaN. Without ``problems`` it starts afresh."""
        numbers = np.arange(len(points)) if problems is None else problems
        likelihoods, roots = self.likelihoods.only(numbers), self.groupings.roots(points[:, self.theta])
        fixed = likelihoods.linear(np.clip(points, *self.bounds))

        def at(v: Array) -> tuple[list[Array], Array, Array]:
            linear = self.groupings.added_to(fixed, self.groupings.times(roots, v))
            rows = likelihoods.rows(linear)
            return linear, rows, likelihoods.total(rows) - (v**2).sum(axis=1) / 2

        last = {} if problems is None else self._last
        v = np.array([last.get(number, self._first) for number in numbers.tolist()])
        linear, rows, height = at(v)
        previous = np.full(len(v), np.inf)
        for _ in range(_MOST_STEPS):
            scores, curvature = self._derivatives(likelihoods, linear, rows)
            cross_products = self.precision.cross_products(curvature)
            factors = uphill = self.precision.factors(cross_products, roots)
            if (convex := ~np.isfinite(factors.diagonal).all(axis=1)).any():
                bent = {(j, k): np.where(convex[:, None], np.abs(w) * (j == k), w) for (j, k), w in curvature.items()}
                uphill = self.precision.factors(self.precision.cross_products(bent), roots)
            gradient = self.groupings.times(roots, self._pull(scores), transposed=True) - v
            step = uphill.solve(gradient[:, None])[:, 0]
            gain = (step * gradient).sum(axis=1)
            # Rounding can stop the gain short of the tolerance, so stalling when nearly there also counts.
            done = (gain < _AT_MODE) | ((gain < _NEAR_MODE) & (gain > 0.1 * previous)) | ~np.isfinite(gain + height)
            if done.all():
                break
            step[done], previous, floor = 0.0, gain, height
            for _ in range(_MOST_SHORTENINGS):
                linear, rows, height = at(v + step)
                if not (fell := (gain > _FULL_STEP) & (height < floor + 0.1 * (step * gradient).sum(axis=1))).any():
                    break
                step[fell] /= 3
            v = v + step
        v[~(gain < _NEAR_MODE)] = np.nan
        if keep:
            last.update((int(number), each) for number, each in zip(numbers, v, strict=True) if np.isfinite(each[0]))
        return AtMode(likelihoods, roots, v, linear, rows, scores, curvature, cross_products, factors, gradient)

    def _copies(self, problems: Indices) -> tuple[Array | float, Array | float]:
        return (self.copies.rows[problems], self.copies.effects[problems]) if self.copies else (1.0, 1.0)

    def _values(self, mode: AtMode, problems: Indices) -> Array:
        of_rows, of_effects = self._copies(problems)
        penalty = of_effects * (mode.v**2 / 2 + np.log(mode.factors.diagonal))
        return penalty.sum(axis=1) - mode.likelihoods.total(of_rows * mode.rows)

    def evaluate(self, searched: Array, problems: Indices) -> tuple[Array, Array]:
        mode = self.mode(searched, problems)
        groupings, precision, (of_rows, of_effects) = self.groupings, self.precision, self._copies(problems)
        inverse = precision.inverse(mode.factors)
        traces = precision.row_traces(precision.turned(inverse, [root.mT for root in mode.roots]))
        of_traces = {axis: -self._row_slopes(mode, axis, traces) / 2 for axis in groupings.axes}
        pull = groupings.times(mode.roots, self._pull(of_traces), transposed=True) + mode.gradient
        adjoint = mode.factors.solve(pull[:, None])[:, 0]
        moves = {axis: groupings.in_rows(axis, groupings.times(mode.roots, adjoint)) for axis in groupings.axes}
        slopes = {
            axis: mode.scores[axis] + of_traces[axis]
            - sum(mode.curvature[min(axis, k), max(axis, k)] * move for k, move in moves.items())
            for axis in groupings.axes
        }  # fmt: skip
        of_theta = groupings.slopes(of_effects * self._pull(slopes), mode.v)
        of_theta += groupings.slopes(of_effects * self._pull(mode.scores), adjoint)
        if self.copies:
            inverse *= self.copies.effects[problems][:, precision.rows]
        of_theta -= precision.slopes(mode.cross_products, mode.roots, inverse)
        of_bases = [
            basis.totals(of_rows * (slopes[k] if k in slopes else self._other_slopes(mode, k, traces, moves)))
            for k, basis in enumerate(mode.likelihoods.bases)
        ]
        inside = (searched >= self.bounds[0]) & (searched <= self.bounds[1])
        return self._values(mode, problems), -np.hstack([*of_bases, of_theta]) * inside

    def _either_side(self, mode: AtMode, axis: int) -> tuple[list[list[Array]], Array | float]:
        """The linear predictors with one moved up and then down, and the distance between the two."""
        likelihoods = mode.likelihoods
        step = _DIFFERENCE * (eta_unit(likelihoods.family, likelihoods.at(mode.linear)) if axis == 0 else 1.0)
        moved = [[part + move if k == axis else part for k, part in enumerate(mode.linear)] for move in (step, -step)]
        return moved, 2 * step

    def _row_slopes(self, mode: AtMode, axis: int, traces: ByAxes) -> Array:
        """Of c."""

        def weighted(linear: Linear) -> Array:
            closed = self._has_closed_form or self._has_closed_score
            needs_rows = not closed or self.spec.family.thresholds_replace_intercept
            rows = mode.likelihoods.rows(linear) if needs_rows else mode.rows
            curvature = self._derivatives(mode.likelihoods, linear, rows)[1]
            return np.sum([traces[pair] * curvature[pair] for pair in traces], axis=0)

        (ahead, behind), distance = self._either_side(mode, axis)
        return (weighted(ahead) - weighted(behind)) / distance

    def _other_slopes(self, mode: AtMode, axis: int, traces: ByAxes, moves: dict[int, Array]) -> Array:
        """Of each row's part in the log likelihood, in a linear predictor that has no group terms."""

        def part(linear: Linear) -> Array:
            rows = mode.likelihoods.rows(linear)
            scores, curvature = self._derivatives(mode.likelihoods, linear, rows)
            found = mode.likelihoods.counts * rows + sum(scores[k] * move for k, move in moves.items())
            return found - sum(traces[pair] * curvature[pair] for pair in traces) / 2

        (ahead, behind), distance = self._either_side(mode, axis)
        return (part(ahead) - part(behind)) / distance

    def conditional(self, points: Array) -> EffectsGivenData:
        with np.errstate(all="ignore"):
            return self._conditional(self.mode(points))

    def _conditional(self, mode: AtMode) -> EffectsGivenData:
        return EffectsGivenData(self.groupings, mode.roots, mode.v, mode.factors, np.ones(len(mode.v)))

    def _information(self, points: Array) -> Array:
        """Of the coefficients and scalars: the rows' own, less what the effects take of it."""
        with np.errstate(all="ignore"):
            mode = self.mode(points)
            likelihoods, linear = mode.likelihoods, mode.linear
            if self._has_closed_form and not self.spec.scalars:
                found = likelihoods.derivatives(linear, mode.rows)
            else:
                found = likelihoods.differences(linear, mode.rows, range(len(linear)))
        if self._has_closed_score:  # What follows cancels, so it must be the very curvature that is in K.
            found.curvature[0, 0] = mode.curvature[0, 0] / likelihoods.counts
        of_rows, of_effects = self._copies(np.arange(len(points)))
        shared = np.zeros((len(points), self.theta.start, self.groupings.size))
        for k, (basis, places) in enumerate(zip(likelihoods.bases, likelihoods.places, strict=True)):
            for axis in self.groupings.axes:
                weights = (likelihoods.counts * found.curvature[min(axis, k), max(axis, k)])[:, None]
                by_row = weights if basis.columns is None else weights * basis.columns.T
                shared[:, places] += self.groupings.totals(axis, by_row)
        shared = self.groupings.times(mode.roots, shared, transposed=True)
        own = replace(likelihoods, counts=likelihoods.counts * of_rows).gradient_and_information(found)[1]
        return own - (shared * np.atleast_2d(of_effects)[:, None]) @ mode.factors.solve(shared).mT

    def coefficient_information(self, points: Array) -> Array:
        return self._information(points)[:, : self.location_count, : self.location_count]

    def starts(self, theta: Array) -> Array:
        points = np.hstack([np.tile(self.ungrouped, (len(theta), 1)), theta])
        for _ in range(_RESCALINGS):
            mode, moved = self.mode(points), points.copy()
            moved[:, self.theta] = self._conditional(mode).rescaled(points[:, self.theta])
            for point, eta in zip(moved, mode.linear[0], strict=True):
                self._fit_noise(point, eta)
            points = np.where(np.isfinite(moved), moved, points)
        return points

    def _fit_noise(self, point: Array, eta: Array) -> None:
        """Without the groups, a dispersion took up all their differences."""
        spec = self.spec
        if (
            spec.scalars
            and not spec.several_formulas
            and (noise := spec.scalars[0]).log_noise_slope
            and not noise.levels_off
        ):
            rough = spec.family.start_parameters(
                spec.response, eta, np.broadcast_to(spec.response.frequencies, len(spec))
            )
            point[spec.coefficient_count] = np.log(rough[0])

    def rough_root(self, points: Array) -> Array:
        count, size, information = self.theta.start, points.shape[1], np.nan_to_num(self._information(points))
        scalars = np.arange(self.spec.coefficient_count, count)
        information[:, scalars, scalars] = np.abs(information[:, scalars, scalars]) + 1  # Even where it levels off.
        root = np.zeros((len(points), size, size))
        root[:, :count, :count] = inverse_root(information, self.likelihoods.places)
        with np.errstate(all="ignore"):
            by_row = self.likelihoods.at(self.likelihoods.linear(points)).information() * self.units[0] ** 2
        noise = 1 / np.clip(np.nan_to_num(by_row).mean(axis=1), 1e-3, None)
        theta = np.arange(count, size)
        root[:, theta, theta] = self.rough_theta_errors(points[:, self.theta], noise)
        return root

    def minimize(self, starts: Array, root: Array, tolerance: float) -> Minima:
        found = descend(self, starts, root @ root.mT, tolerance)
        return found._replace(points=np.clip(found.points, *self.bounds))
