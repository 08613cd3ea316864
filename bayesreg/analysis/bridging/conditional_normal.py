"""A normal likeness of the posterior of one predictor's effects and coefficients, given the other values.

Each row's log likelihood is replaced by a quadratic in its linear predictor, with the slope and curvature that it has
on average over the draws, times a factor r that follows the dispersion. For normal errors with one sigma that is exact;
otherwise it costs only precision. With x the distance of effects and coefficients from their posterior means, the log
density is then b'x - x'Qx / 2, where

    Q = r A'WA + the priors' precision.

Q is block diagonal in the effects of the largest term. So those come first, and only the rest is factorised as a whole:

    Q = K K',  K = | C   0 |
                   | E'  F |
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

from bayesreg.analysis.bridging.draws import log_density, outcome_at, with_linear
from bayesreg.analysis.sample import Sample
from bayesreg.arguments import Array, Indices, blocks
from bayesreg.design.factorization import upper_triangle
from bayesreg.parts.predictors import Predictor
from bayesreg.parts.terms import GroupEffects
from bayesreg.priors.distributions import Normal
from bayesreg.spec import Spec

MAX_OPERATIONS = 1e9  # For one draw's factorisation; about a minute in all.
_DISPERSION_ROWS = 50


def solved_coefficients(spec: Spec) -> Indices:
    """Those of the mean whose log prior is a quadratic.

    Another predictor's are few, and far from normal given the rest, so a likeness of their own margin serves better.
    So it does for categories, whose coefficients move with the thresholds or with those of the other categories.
    """
    if spec.family.has_categories:
        return np.arange(0)
    return np.array(list(filter(spec.priors.is_quadratic, spec.mean.coefficients.indices)), dtype=np.intp)


def free_parameters(spec: Spec, centered: Array) -> Array:
    """The parameters on the free scale of their priors' bounds."""
    return spec.priors.bounds.to_free(spec.blocks.to_sampled(centered[:, : len(spec.parameters)]))


def is_affordable(predictor: Predictor) -> bool:
    counts, columns = sorted(group.count for group in predictor.groups), predictor.coefficients.count
    return (sum(counts) + columns) * (sum(counts[:-1]) + columns) ** 2 <= MAX_OPERATIONS


def _quadratic_prior(spec: Spec, solved: Indices) -> tuple[Array, Array]:
    """W and c, over all parameters: in the ``solved``, the log prior is -|W (free values - c)|² / 2."""
    priors, count = spec.priors, len(spec.parameters)
    whitener, center = np.zeros((count, count)), np.zeros(count)
    for index in solved:
        if index in priors.marginals and isinstance(normal := priors.marginals[index].distribution, Normal):
            center[index], whitener[index, index] = normal.arguments[0], 1 / normal.arguments[1]
    if (joint := priors.joint_normal_factor) is not None and np.isin(joint.places, solved).any():
        center[list(joint.places)], whitener[np.ix_(joint.places, joint.places)] = joint.normal.mean, joint.whitener
    return whitener[whitener.any(axis=1)], center


@dataclass(frozen=True, eq=False)
class _Factor:
    """K, for some draws, and ``shift`` = K^-1 b. Vectors are columns. K'x - shift is standard normal."""

    blocks: Array  # C: draws by levels by width by width.
    border: Array  # E
    corner: Array  # F
    shift: Array

    def _by_level(self, vectors: Array) -> Array:
        return vectors.reshape(*self.blocks.shape[:3], 1)

    def scores(self, x: Array) -> Array:
        first, rest = np.split(x, [self.border.shape[1]], axis=1)
        top = (self.blocks.mT @ self._by_level(first)).reshape(first.shape) + self.border @ rest
        return np.concatenate([top, self.corner.mT @ rest], axis=1) - self.shift

    def values(self, scores: Array) -> Array:
        top, bottom = np.split(scores + self.shift, [self.border.shape[1]], axis=1)
        rest = np.linalg.solve(self.corner.mT, bottom)
        first = np.linalg.solve(self.blocks.mT, self._by_level(top - self.border @ rest))
        return np.concatenate([first.reshape(top.shape), rest], axis=1)

    def log_density(self, scores: Array) -> Array:
        log_determinant = np.log(np.diagonal(self.blocks, axis1=2, axis2=3)).sum(axis=(1, 2))
        log_determinant += np.log(np.diagonal(self.corner, axis1=1, axis2=2)).sum(axis=1)
        return log_determinant - np.sum(scores**2, axis=(1, 2)) / 2


class ConditionalNormal:
    """Values are draws by values, in the priors' coordinates. Log densities leave out the powers of 2 pi.

    It covers the values at ``places``. The mean's is conditional on all others; another predictor's is conditional only
    on parameters that are not solved for, so that it can be drawn first.
    """

    def __init__(self, sample: Sample, predictor: Predictor) -> None:
        self.spec = spec = sample.spec
        self.predictor, self.is_of_the_mean = predictor, predictor is spec.mean
        self.groups = sorted(predictor.groups, key=lambda group: group.count, reverse=True)
        self.mean = spec.priors.centered(sample.values).mean(axis=0)
        self.eta = predictor.linear(spec.encoded, spec.priors.reported(self.mean[None]))
        self.solved = solved_coefficients(spec) if self.is_of_the_mean else np.arange(0)
        self.given = np.setdiff1d(predictor.coefficients.indices, self.solved)
        self.places = np.concatenate([*(np.arange(spec.blocks.size)[g.effects] for g in self.groups), self.solved])
        self.effect_count = len(self.places) - len(self.solved)
        self.typical = spec.priors.reported(self.mean[None]).copy()
        self.typical[:, spec.blocks.scalars] = np.median(sample.values[:, spec.blocks.scalars], axis=0)
        slopes, curvatures = self._quadratics(sample)

        matrix = spec.priors.columns(spec.encoded.predictors[predictor.number].matrix, predictor.parameter)
        solved, given = (
            matrix[:, places - predictor.coefficients.places.start] for places in (self.solved, self.given)
        )

        # The coefficients are taken in a basis that makes their part of Q well conditioned.
        whitener, center = _quadratic_prior(spec, self.solved)
        self.triangle = upper_triangle(np.vstack([solved * np.sqrt(curvatures)[:, None], whitener[:, self.solved]]))
        self.basis = solve_triangular(self.triangle, np.eye(len(self.solved)), check_finite=False)
        prior_rows = whitener[:, self.solved] @ self.basis
        self.prior_precision = prior_rows.T @ prior_rows
        self.prior_slope = prior_rows.T @ whitener[:, self.solved] @ (center[self.solved] - self.mean[self.solved])
        # A joint prior ties the coefficients to other parameters, such as sigma.
        self.tied = np.setdiff1d(np.flatnonzero(whitener.any(axis=0)), self.solved)
        self.on_tied, self.tied_center = prior_rows.T @ whitener[:, self.tied], center[self.tied]

        # A = [Z X]. X stays dense, since a sparse product of dense columns is very slow.
        z = sparse.hstack([sparse.csr_array((len(spec), 0)), *map(self._indicators, self.groups)], format="csr")
        x = solved @ self.basis
        zw, xw = z.T @ sparse.diags_array(curvatures), x.T * curvatures
        self.slope = np.append(z.T @ slopes, x.T @ slopes)
        self.on_given = np.vstack([zw @ given, xw @ given])
        self._split(sparse.csr_array(zw @ z), np.vstack([zw @ x, xw @ x]))

    def _indicators(self, group: GroupEffects) -> sparse.csr_array:
        """The term's part of Z."""
        rows, width = self.spec.group_rows(group), group.term.width
        columns = (rows.levels[:, None] * width + np.arange(width)).ravel()
        starts = np.arange(0, len(columns) + 1, width)
        return sparse.csr_array((rows.values.ravel(), columns, starts), shape=(len(self.spec), group.count))

    def _split(self, among_effects: sparse.csr_array, with_coefficients: Array) -> None:
        """A'WA in three parts: the largest term's diagonal blocks, their border, and the corner of all the rest."""
        levels, width = (len(self.groups[0].term.levels), self.groups[0].term.width) if self.groups else (0, 1)
        first = levels * width
        self.blocks, among = np.zeros((levels, width, width)), among_effects[:first, :first].tocoo()
        self.blocks[among.row // width, among.row % width, among.col % width] = among.data
        with_effects = np.vstack([among_effects[:, first:].toarray(), with_coefficients[first : self.effect_count].T])
        rest = np.hstack([with_effects, with_coefficients])
        self.border, self.corner = rest[:first].reshape(levels, width, rest.shape[1]), rest[first:]

    def _dispersion_factor(self, values: Array) -> Array:
        """r: the rows' information about the mean under these reported values, against that under typical ones."""
        # Categories have no dispersion, and r must not depend on the coefficients through centred thresholds.
        if not self.is_of_the_mean or self.spec.family.has_categories:
            return np.ones(len(values))
        spec, rows = self.spec, slice(None, None, max(1, len(self.spec) // _DISPERSION_ROWS))
        drawn, typical = (
            spec.distribution(each, spec.encoded[rows], spec.response[rows], eta=self.eta[rows]).information()
            for each in (values, self.typical)
        )
        if spec.design.additions.is_censored:  # A row that was sure to be censored has a wild ratio, and no say.
            return np.broadcast_to(drawn.sum(axis=0) / typical.sum(), len(values))
        return np.broadcast_to(np.mean(np.where(typical > 0, drawn / typical, 1.0), axis=0), len(values))

    def _quadratics(self, sample: Sample) -> tuple[Array, Array]:
        """Each row's slope at the mean linear predictor, and its curvature, where r is 1."""
        spec, factor = self.spec, self._dispersion_factor(sample.values)
        slopes, curvatures = np.empty((2, len(spec)))
        for rows in blocks(len(spec), len(sample)):
            outcome, eta = outcome_at(sample, spec, rows), self.predictor.linear(spec.encoded[rows], sample.values)
            step = eta.std(axis=1)
            step[np.ptp(eta, axis=1) == 0] = 1.0
            if spec.family.thresholds_replace_intercept:  # Much of eta's spread may be shared with the thresholds.
                step = np.minimum(step, 1.0)
            moved = (
                with_linear(spec.family, outcome, self.predictor, eta + side * step[:, None] / 2) for side in (-1, 0, 1)
            )
            left, middle, right = (log_density(each).sum(axis=1) / factor.sum() for each in moved)
            curvatures[rows] = np.maximum(4 * (2 * middle - left - right) / step**2, 0)
            slopes[rows] = (right - left) / step + curvatures[rows] * ((eta - self.eta[rows]) @ factor) / factor.sum()
        return slopes * spec.response.frequencies, curvatures * spec.response.frequencies

    def _prior_slope(self, centered: Array) -> Array:
        """Of the solved coefficients, at their means."""
        if not len(self.tied):
            return np.asarray(self.prior_slope)
        free = free_parameters(self.spec, centered)[:, self.tied]
        return np.asarray(self.prior_slope - (free - self.tied_center) @ self.on_tied.T)

    def _factorize(self, centered: Array) -> _Factor:
        factor, count = self._dispersion_factor(self.spec.priors.reported(centered))[:, None, None], len(centered)
        moved = (centered - self.mean)[:, self.given]
        slope = factor[:, 0] * (self.slope - moved @ self.on_given.T)
        slope[:, self.effect_count :] += self._prior_slope(centered)
        diagonal, corner = factor[..., None] * self.blocks, factor * self.corner
        first, start = self.blocks.shape[0] * self.blocks.shape[1], 0
        corner[:, self.effect_count - first :, self.effect_count - first :] += self.prior_precision
        for group in self.groups:
            inverse = np.linalg.inv(group.covariance_root(centered))
            precision = inverse.mT @ inverse
            slope[:, start : start + group.count] -= (group.of(self.mean) @ precision).reshape(count, -1)
            if start == 0:
                diagonal += precision[:, None]
            else:
                places = start - first + np.arange(group.count).reshape(-1, group.term.width)
                corner[:, places[:, :, None], places[:, None, :]] += precision[:, None]
            start += group.count

        roots = np.linalg.cholesky(diagonal)
        inverse = np.linalg.inv(roots)
        border = factor * (inverse @ self.border).reshape(count, first, len(self.corner))
        corner = np.linalg.cholesky(corner - border.mT @ border)
        top = (inverse @ slope[:, :first].reshape(*roots.shape[:3], 1)).reshape(count, first, 1)
        bottom = np.linalg.solve(corner, slope[:, first:, None] - border.mT @ top)
        return _Factor(roots, border, corner, np.concatenate([top, bottom], axis=1))

    def _batches(self, centered: Array) -> list[Array]:
        return [
            centered[part] for part in blocks(len(centered), self.blocks.size + self.border.size + self.corner.size)
        ]

    def log_density(self, centered: Array) -> Array:
        found = []
        for batch in self._batches(centered):
            factor, x = self._factorize(batch), (batch - self.mean)[:, self.places]
            x[:, self.effect_count :] = x[:, self.effect_count :] @ self.triangle.T
            found.append(factor.log_density(factor.scores(x[..., None])))
        return np.concatenate(found) + np.linalg.slogdet(self.triangle)[1]

    def draw_into(self, centered: Array, rng: np.random.Generator) -> Array:
        """Fill in the effects and solved coefficients, and give their log density."""
        found = []
        for batch in self._batches(centered):
            factor, scores = self._factorize(batch), rng.standard_normal((len(batch), len(self.places), 1))
            x = factor.values(scores)[..., 0]
            x[:, self.effect_count :] = x[:, self.effect_count :] @ self.basis.T
            batch[:, self.places] = self.mean[self.places] + x
            found.append(factor.log_density(scores))
        return np.concatenate(found) + np.linalg.slogdet(self.triangle)[1]
