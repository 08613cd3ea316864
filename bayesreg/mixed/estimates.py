"""A classical fit with group terms, in the form that every verb takes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import special
from scipy.linalg import null_space

from bayesreg.arguments import Array, blocks, generator
from bayesreg.classical.estimates import Estimates, Reference
from bayesreg.classical.trouble import describe_scalar
from bayesreg.design.encoded import EncodedRows
from bayesreg.mixed import checks, row_errors
from bayesreg.mixed.criterion import DIFFERENCE, Criterion, EffectsGivenData
from bayesreg.mixed.fitting import find_summit
from bayesreg.mixed.gaussian import REML, GaussianCriterion
from bayesreg.mixed.groupings import centered
from bayesreg.mixed.laplace import LAPLACE
from bayesreg.mixed.profiles import group_quantiles, scaled_chi
from bayesreg.mixed.quadrature import QUADRATURE
from bayesreg.mixed.summit import Findings, Summit
from bayesreg.mixed.theta_draws import as_profiled
from bayesreg.spec import Spec

# The effects' own errors take a column of the root each. Past this many, random mixtures of them stand in.
_EFFECT_COLUMNS, _EFFECT_CELLS, _FEWEST_COLUMNS = 500, 5_000_000, 100
_NEW_GROUP_DRAWS = 400
_STEP = 1e-4  # Of the delta method, in standard errors.
_UNMOVED = 1e-6  # A share of a quantity's standard error that is only rounding.
_MOST_DF = 1e7
_DESCRIPTIONS = {LAPLACE: "Laplace's approximation", QUADRATURE: "adaptive quadrature"}


@dataclass(frozen=True, eq=False)
class GroupedEstimates(Estimates):
    """Its ``values`` end with the effects' conditional modes, and the rows of its ``root`` with theta.

    The root's first columns move the parameters, and the modes follow them. Its other columns move the effects alone,
    by their conditional errors. Gradients are either in the centred coefficients, or along all the root's columns.
    """

    findings: Findings = field(kw_only=True)
    summit: Summit = field(kw_only=True)
    conditional: EffectsGivenData = field(kw_only=True)

    @classmethod
    def of(cls, findings: Findings, criterion: Criterion) -> "GroupedEstimates":
        """A new fit and a loaded one are both made so, and have the very same digits."""
        summit, spec, groupings = findings.on(criterion), criterion.spec, criterion.groupings
        conditional, first = summit.criterion.conditional(summit.point[None]), criterion.theta.start
        effects = groupings.unscaled(conditional.effects()[0])
        values = np.concatenate([findings.values[:first], groupings.reported(summit.theta), effects])
        columns = min(groupings.size, _EFFECT_COLUMNS, max(_EFFECT_CELLS // groupings.size, _FEWEST_COLUMNS))
        held = tuple(np.flatnonzero(~findings.root[:first].any(axis=1)).tolist())
        causes = [describe_scalar(spec, spec.scalars[k - spec.coefficient_count], summit.point[k], []) for k in held]
        df = max(spec.case_count - spec.coefficient_count, 1) if isinstance(criterion, GaussianCriterion) else math.inf
        root = np.pad(findings.root, [(0, 0), (0, columns)])
        return cls(
            spec,
            values,
            root,
            df,
            unbounded=held,
            trouble=" ".join(causes),
            findings=findings,
            summit=summit,
            conditional=conditional,
        )

    @property
    def method(self) -> str:
        return self.summit.criterion.method

    @property
    def restricted(self) -> bool:
        return self.method == REML

    @property
    def parameter_count(self) -> int:
        return len(self.root)

    def describe_method(self) -> str:
        return _DESCRIPTIONS.get(self.method, "Satterthwaite's degrees of freedom")

    def describe_boundary(self) -> str:
        return checks.describe_boundary(self.summit.criterion.groupings, self.summit.theta)

    # The parameters.

    def _group_parameters(self, scores: Array) -> Array:
        """The sds and correlations. Moving theta keeps them possible, however far it goes."""
        criterion = self.summit.criterion
        return criterion.groupings.reported(self.summit.theta + scores @ self.summit.root[criterion.theta].T)

    @cached_property
    def reported_root(self) -> Array:
        steps = _STEP * np.eye(self.parameter_count)
        slopes = (self._group_parameters(steps) - self._group_parameters(-steps)).T / (2 * _STEP)
        slopes[self.at_boundary[self.summit.criterion.theta]] = 0.0
        return np.vstack([super().reported_root, self._padded(slopes)])

    @cached_property
    def at_boundary(self) -> Array:
        """Marks each sd of zero with its correlations, and each perfect correlation."""
        marked = np.zeros(self.parameter_count, dtype=bool)
        for group in self.spec.groups:
            zero = marked[group.sds] = self.values[group.sds] == 0
            of_zero = np.array([zero[j] or zero[k] for j, k in group.term.pairs], dtype=bool)
            marked[group.correlations] = of_zero | (np.abs(self.values[group.correlations]) > 1 - 1e-12)
        return marked

    @cached_property
    def std_errors(self) -> Array:
        return np.where(self.at_boundary, np.nan, super().std_errors)

    def quantiles(self, probabilities: Array) -> Array:
        """The sds and correlations have the profile likelihood's limits, and sigma those of a scaled chi-squared."""
        count, first = self.spec.coefficient_count, self.summit.criterion.theta.start
        limits, scores = np.empty((self.parameter_count, len(probabilities))), special.ndtri(probabilities)
        reach = self.std_errors[:count, None] * self.coefficient_reference.quantile(probabilities)
        limits[:count] = self.values[:count, None] + reach
        errors = np.linalg.norm(self.root[count:first], axis=1)
        limits[count:first] = self._scalars_moved_by(scores[:, None] * errors).T
        if self.spec.least_squares:
            limits[count] = scaled_chi(self.values[count], errors[0], probabilities)
        if (key := probabilities.tobytes()) not in self._group_limits:
            self._group_limits[key] = group_quantiles(self.summit, probabilities)
        limits[first:] = self._group_limits[key]
        limits[list(self.unbounded)] = np.nan
        return limits

    @cached_property
    def _group_limits(self) -> dict[bytes, Array]:
        return {}

    def parameter_draws(self, count: int, seed: int) -> Array:
        """Draws by parameters whose sds follow the profile likelihood. Those of ``drawn`` are too symmetric."""
        scores = generator(seed, "parameters").standard_normal((count, self.parameter_count))
        if count > 2 * self.parameter_count:  # Then they can have exactly the means and covariances that they should.
            scores = np.linalg.qr(scores - scores.mean(axis=0))[0] * math.sqrt(count - 1)
        summit, criterion = self.summit, self.summit.criterion
        theta = as_profiled(summit, summit.theta + scores @ summit.root[criterion.theta].T)
        return np.hstack([super().drawn(self._padded(scores)), criterion.groupings.reported(theta)])

    def _padded(self, by_parameter_columns: Array) -> Array:
        return np.pad(by_parameter_columns, [(0, 0), (0, self.root.shape[1] - self.parameter_count)])

    # The effects.

    @cached_property
    def effect_slopes(self) -> Array:
        """The parameters' columns of the root, by the effects.

        Under normal errors the variances' part counts twice, since the conditional variance at their estimates falls
        short by as much again (Prasad and Rao, 1990).
        """
        criterion = self.summit.criterion
        slopes = criterion.groupings.unscaled(criterion.effect_slopes(self.summit.point, self.summit.root.T))
        if isinstance(criterion, GaussianCriterion):
            slopes[self.spec.coefficient_count :] *= math.sqrt(2)
        return slopes

    @cached_property
    def effect_errors(self) -> Array:
        """Likewise its other columns."""
        groupings, columns = self.conditional.groupings, self.root.shape[1] - self.parameter_count
        if columns == groupings.size:
            scores = np.eye(columns)
        else:
            scores = generator(0, "effects").choice([-1.0, 1.0], (columns, groupings.size)) / math.sqrt(columns)
        return groupings.unscaled(self._cautious[0].deviations(scores[None])[0])

    def drawn(self, scores: Array) -> Array:
        of_parameters, of_effects = np.hsplit(scores, [self.parameter_count])
        effects = self.values[self.parameter_count :] + of_parameters @ self.effect_slopes
        if of_effects.any():
            effects += of_effects @ self.effect_errors
        return np.hstack([super().drawn(scores), self._group_parameters(of_parameters), effects])

    def sampled(self, count: int, rng: np.random.Generator) -> Array:
        """As ``drawn`` at random scores, but with an error for each effect however many there are."""
        groupings, size = self.conditional.groupings, self.parameter_count
        values = self.drawn(self._padded(rng.standard_normal((count, size))))
        for part in blocks(count, groupings.size):
            scores = rng.standard_normal((1, part.stop - part.start, groupings.size))
            values[part, size:] += groupings.unscaled(self.conditional.deviations(scores)[0])
        return values

    def linearized(self, function: Callable[[Array], Array]) -> tuple[Array, Array, Array]:
        count, size, width = self.spec.coefficient_count, self.parameter_count, self.root.shape[1]
        probe = np.append(np.zeros(size), generator(0, "probe").standard_normal(width - size))
        estimates, again, probed = function(self.drawn(np.array([0 * probe, 0 * probe, _STEP * probe])))
        in_new_groups = bool(np.any(np.abs(estimates - again) > 1e-12 * np.abs(estimates)))
        evaluate = function
        if in_new_groups:  # Each draw of many gives them other effects, but a draw by itself gives them none.
            evaluate = _one_at_a_time(function)
            estimates, probed = evaluate(self.drawn(np.array([0 * probe, _STEP * probe])))

        def slopes(columns: range) -> Array:
            steps = _STEP * np.eye(len(columns), width, columns.start)
            return np.subtract(*np.split(evaluate(self.drawn(np.vstack([steps, -steps]))), 2)).T / (2 * _STEP)

        along = self._padded(slopes(range(size)))
        if np.any(np.abs(probed - estimates) > _UNMOVED * _STEP * np.linalg.norm(along, axis=1)):
            for part in blocks(width - size, 1, size):  # No more draws at once than the parameters took.
                along[:, size:][:, part] = slopes(range(size + part.start, size + part.stop))
        if in_new_groups:
            draws = function(np.broadcast_to(self.values, (_NEW_GROUP_DRAWS, len(self.values))))
            along = np.hstack([along, (draws - draws.mean(axis=0)).T / math.sqrt(len(draws))])
        errors = np.linalg.norm(along, axis=1)
        if count and along.shape[1] == width:
            sizes = np.linalg.norm(self.root[:count], axis=1)
            gradients = along[:, :size] @ np.linalg.pinv(self.root[:count, :size] / sizes[:, None]) / sizes
            missed = along - gradients @ self.root[:count]
            if np.all(np.linalg.norm(missed, axis=1) <= 100 * _UNMOVED * errors):
                return estimates, errors, gradients
        return estimates, errors, along

    @cached_property
    def _cautious(self) -> tuple[EffectsGivenData, Array]:
        """The effects' distribution, and theta, with no variance below its own rough error.

        An estimate of zero would otherwise claim to know every group's effect exactly.
        """
        criterion = self.summit.criterion
        point = criterion.off_boundary(self.summit.point)
        is_inside = np.array_equal(point, self.summit.point)
        return self.conditional if is_inside else criterion.conditional(point[None]), point[criterion.theta]

    def conditional_variance(self, encoded: EncodedRows, axis: int = 0) -> Array:
        """Of one linear predictor in each row, were the parameters known to be as estimated."""
        return np.maximum(row_errors.known_covariance(self.conditional, encoded)[:, axis, axis], 0)

    def row_roots(self, encoded: EncodedRows) -> Array:
        """Predictors by rows by columns: vectors whose products are the covariances of a row's linear predictors.

        The columns are the parameters', then one for each predictor for known groups, and the same for new ones.
        """
        spec, size = self.spec, self.parameter_count
        roots = np.zeros((len(spec.predictors), len(encoded), size + 2 * len(spec.predictors)))
        for predictor, rows, root in zip(spec.predictors, encoded.predictors, roots, strict=True):
            if rows.matrix.shape[1]:  # Otherwise it has no coefficients, or is not read.
                matrix = centered(spec.factorizations[predictor.number], rows.matrix)
                root[:, :size] = matrix @ self.root[predictor.coefficients.places, :size]
            for group, part in zip(predictor.groups, rows.groups, strict=True):
                if part is not None:
                    slopes = self.effect_slopes.T[group.effects.start - size :][: group.count]
                    by_row = slopes.reshape(-1, group.term.width, size)[np.maximum(part.levels, 0)]
                    root[:, :size] += np.einsum("ij,ijk->ik", part.values * (part.levels >= 0)[:, None], by_row)
        if any(part is not None for part in encoded.groups):
            conditional, theta = self._cautious
            variances, axes = np.linalg.eigh(row_errors.known_covariance(conditional, encoded))
            known = axes * np.sqrt(np.maximum(variances, 0))[:, None]
            new = np.sqrt(row_errors.new_variance(conditional.groupings, theta[None], encoded)[0])
            roots[..., size:] = np.concatenate([known, new[..., None] * np.eye(len(roots))], axis=2).swapaxes(0, 1)
        return roots

    def own_leverage(self) -> Array:
        """Each row's pull on its own fitted value, through the coefficients and the effects, as in lme4."""
        size, root = self.parameter_count, self.row_roots(self.spec.encoded)[0]
        variances_still = null_space(self.summit.root[self.summit.criterion.location_count :])
        variances = np.sum((root[:, :size] @ variances_still) ** 2, axis=1)
        return (variances + self.conditional_variance(self.spec.encoded)) * self.distribution.information()

    def scalar_root(self, index: int) -> Array:
        """On the columns of ``row_roots``."""
        return np.pad(self.root[[index], : self.parameter_count], [(0, 0), (0, 2 * len(self.spec.predictors))])

    # Satterthwaite's degrees of freedom: 2 v^2 / var(v), for a quantity's estimated variance v.

    @property
    def has_one_reference(self) -> bool:
        return self.df == math.inf

    @cached_property
    def _covariance_slopes(self) -> Array:
        """Along each of the variances' columns of the root: the change in the covariance along the coefficients'."""
        summit, count = self.summit, self.spec.coefficient_count
        steps, root = DIFFERENCE * summit.root.T[count:], summit.root[:count, :count]
        points = summit.point + np.vstack([steps, -steps])
        parts = [
            summit.criterion.coefficient_information(points[part]) for part in summit.criterion.batches(len(points))
        ]
        return -root.T @ np.subtract(*np.split(np.concatenate(parts), 2)) @ root / (2 * DIFFERENCE)

    def _df(self, along: Array, noise: Array, other_slopes: Array | float = 0.0, other: Array | float = 0.0) -> Array:
        """``along`` is on the parameters' columns. Of the further variances, ``noise`` goes as sigma squared."""
        count = self.spec.coefficient_count
        slopes = np.einsum("kqi,qi->qk", along[:, :count] @ self._covariance_slopes, along[:, :count]) + other_slopes
        if self.spec.scalars:
            slopes += 2 * noise[:, None] * self.summit.root[count, count:]
        variances, doubts = np.sum(along**2, axis=1) + noise + other, np.sum(slopes**2, axis=1)
        with np.errstate(all="ignore"):
            return np.fmin(2 * variances**2 / doubts, _MOST_DF)

    def error_root(self, gradients: Array) -> Array:
        count = self.spec.coefficient_count
        return gradients @ self.root[:count] if gradients.shape[1] == count else gradients

    def reference(self, gradients: Array) -> Reference:
        if self.has_one_reference:
            return Reference(self.df)
        along, known, new = np.hsplit(self.error_root(gradients), [self.parameter_count, self.root.shape[1]])
        df = self._df(along, np.sum(known**2, axis=1))
        if new.size:  # Welch's rule adds the new groups' variance, which is taken to rest on the fewest levels.
            first, second = np.sum(along**2, axis=1) + np.sum(known**2, axis=1), np.sum(new**2, axis=1)
            fewest = min(len(group.term.levels) for group in self.spec.groups) - 1
            df = (first + second) ** 2 / (first**2 / df + second**2 / fewest + 1e-300)
        return Reference(df)

    def row_reference(self, encoded: EncodedRows, noise: Array | float = 0.0) -> Reference:
        """For the mean's linear predictor in each row, plus some independent ``noise`` of this variance."""
        if self.has_one_reference:
            return Reference(self.df)
        summit, (along, known, new) = self.summit, np.hsplit(self.row_roots(encoded)[0], [-2, -1])
        steps = DIFFERENCE * summit.root[summit.criterion.theta, self.spec.coefficient_count :].T
        moved = row_errors.new_variance(summit.criterion.groupings, summit.theta + np.vstack([steps, -steps]), encoded)[
            ..., 0
        ]
        slopes = np.subtract(*np.split(moved, 2)).T / (2 * DIFFERENCE)
        return Reference(self._df(along, known[:, 0] ** 2 + noise, slopes, new[:, 0] ** 2))

    def joint_df(self, root: Array) -> float:
        """As lmerTest: the F whose mean is that of the average squared t along the principal axes."""
        if self.has_one_reference:
            return self.df
        each = np.asarray(self.reference(np.linalg.svd(root, full_matrices=False)[0].T @ root).df)
        if np.ptp(each) <= 1e-4 * each.min():
            return float(each.mean())
        if each.min() <= 2:
            return 2.0
        mean = np.sum(each / (each - 2))
        return float(2 * mean / (mean - len(each)))


def _one_at_a_time(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    return lambda values: np.vstack([function(each[None]) for each in values])


def fit_with_groups(spec: Spec, *, restricted: bool) -> GroupedEstimates:
    summit = find_summit(spec, restricted=restricted)
    return GroupedEstimates.of(summit.findings(), summit.criterion)
