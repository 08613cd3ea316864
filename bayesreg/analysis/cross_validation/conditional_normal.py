"""A normal likeness of the posterior of the effects and coefficients, given the other parameters.

Each row's log likelihood is replaced by a quadratic in its linear predictor, with the slope and curvature that it has
on average over the draws, times a factor r that follows the dispersion. For normal errors that is exact. With x the
distance of effects and coefficients from their posterior means, the log density is then b'x - x'Qx / 2, where

    Q = r A'WA + the priors' precision.

Q is block diagonal in the effects of the largest term. So those come first, and only the rest is factorised as a whole:

    Q = K K',  K = | C   0 |
                   | E'  F |
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

from bayesreg.analysis.cross_validation.draws import log_density
from bayesreg.analysis.sample import Sample
from bayesreg.arguments import Array, Indices, blocks
from bayesreg.design.factorization import upper_triangle
from bayesreg.parts.terms import GroupEffects
from bayesreg.priors.distributions import Flat, Normal
from bayesreg.spec import Spec

MAX_OPERATIONS = 1e9  # For one draw's factorisation; about a minute in all.
_DISPERSION_ROWS = 50


def solved_coefficients(spec: Spec) -> Indices:
    """Those whose log prior is a quadratic."""
    priors = [spec.priors.marginal(k).distribution for k in range(spec.coefficient_count)]
    return np.flatnonzero([isinstance(prior, Normal | Flat) for prior in priors])


def _count(group: GroupEffects) -> int:
    return len(group.term.levels) * group.term.width


def is_affordable(spec: Spec) -> bool:
    counts = sorted(map(_count, spec.groups))
    rest = sum(counts[:-1]) + spec.coefficient_count
    return (sum(counts) + spec.coefficient_count) * rest**2 <= MAX_OPERATIONS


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
    """Values are draws by values, in the priors' coordinates. Log densities leave out the powers of 2 pi."""

    def __init__(self, sample: Sample) -> None:
        self.spec = spec = sample.spec
        self.groups = sorted(spec.groups, key=_count, reverse=True)
        self.mean = spec.priors.centered(sample.values).mean(axis=0)
        self.eta = spec.mean.linear(spec.encoded, spec.priors.reported(self.mean[None]))
        self.solved = solved_coefficients(spec)
        self.given = np.setdiff1d(np.arange(spec.coefficient_count), self.solved)
        self.places = np.concatenate([*(np.arange(spec.blocks.size)[g.effects] for g in self.groups), self.solved])
        self.effect_count = len(self.places) - len(self.solved)
        self.typical_scalars = np.median(sample.values[:, spec.blocks.scalars], axis=0)
        slopes, curvatures = self._quadratics(sample)

        # The coefficients are taken in a basis that makes their part of Q well conditioned.
        matrix = spec.priors.columns(spec.encoded.mean.matrix)
        center, whitener = spec.priors.normal_approximation
        whitener = whitener[np.ix_(self.solved, self.solved)]
        self.triangle = upper_triangle(np.vstack([matrix[:, self.solved] * np.sqrt(curvatures)[:, None], whitener]))
        self.basis = solve_triangular(self.triangle, np.eye(len(self.solved)), check_finite=False)
        prior_rows = whitener @ self.basis
        self.prior_precision = prior_rows.T @ prior_rows
        self.prior_slope = prior_rows.T @ whitener @ (center - self.mean[: len(center)])[self.solved]

        # A = [Z X]. X stays dense, since a sparse product of dense columns is very slow.
        z = sparse.hstack([sparse.csr_array((len(spec), 0)), *map(self._indicators, self.groups)], format="csr")
        x = matrix[:, self.solved] @ self.basis
        zw, xw = z.T @ sparse.diags_array(curvatures), x.T * curvatures
        self.slope = np.append(z.T @ slopes, x.T @ slopes)
        self.on_given = np.vstack([zw @ matrix[:, self.given], xw @ matrix[:, self.given]])
        self._split(sparse.csr_array(zw @ z), np.vstack([zw @ x, xw @ x]))

    def _indicators(self, group: GroupEffects) -> sparse.csr_array:
        """The term's part of Z."""
        rows, width = self.spec.group_rows(group), group.term.width
        columns = (rows.levels[:, None] * width + np.arange(width)).ravel()
        starts = np.arange(0, len(columns) + 1, width)
        return sparse.csr_array((rows.values.ravel(), columns, starts), shape=(len(self.spec), _count(group)))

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
        """r: the rows' information under each draw's extras, against that under typical ones."""
        spec, rows = self.spec, slice(None, None, max(1, len(self.spec) // _DISPERSION_ROWS))
        drawn, typical = (
            spec.family.at(self.eta[rows], list(scalars), spec.response[rows, None]).information()
            for scalars in (values[:, spec.blocks.scalars].T, self.typical_scalars)
        )
        return np.broadcast_to(np.mean(np.where(typical > 0, drawn / typical, 1.0), axis=0), len(values))

    def _quadratics(self, sample: Sample) -> tuple[Array, Array]:
        """Each row's slope at the mean linear predictor, and its curvature, where r is 1."""
        spec, factor = self.spec, self._dispersion_factor(sample.values)
        slopes, curvatures = np.empty((2, len(spec)))
        for rows in blocks(len(spec), len(sample)):
            eta = sample.eta(spec.encoded[rows])
            step = eta.std(axis=1)
            step[step == 0] = 1.0
            left, middle, right = (
                log_density(sample, spec, rows, eta + side * step[:, None] / 2).sum(axis=1) / factor.sum()
                for side in (-1, 0, 1)
            )
            curvatures[rows] = np.maximum(4 * (2 * middle - left - right) / step**2, 0)
            slopes[rows] = (right - left) / step + curvatures[rows] * ((eta - self.eta[rows]) @ factor) / factor.sum()
        return slopes, curvatures

    def _factorize(self, own: Array) -> _Factor:
        factor, count = self._dispersion_factor(own)[:, None, None], len(own)
        moved = (own - self.mean)[:, self.given]
        slope = factor[:, 0] * (self.slope - moved @ self.on_given.T)
        slope[:, self.effect_count :] += self.prior_slope
        diagonal, corner = factor[..., None] * self.blocks, factor * self.corner
        first, start = self.blocks.shape[0] * self.blocks.shape[1], 0
        corner[:, self.effect_count - first :, self.effect_count - first :] += self.prior_precision
        for group in self.groups:
            inverse = np.linalg.inv(group.covariance_root(own))
            precision = inverse.mT @ inverse
            slope[:, start : start + _count(group)] -= (group.of(self.mean) @ precision).reshape(count, -1)
            if start == 0:
                diagonal += precision[:, None]
            else:
                places = start - first + np.arange(_count(group)).reshape(-1, group.term.width)
                corner[:, places[:, :, None], places[:, None, :]] += precision[:, None]
            start += _count(group)

        roots = np.linalg.cholesky(diagonal)
        inverse = np.linalg.inv(roots)
        border = factor * (inverse @ self.border).reshape(count, first, len(self.corner))
        corner = np.linalg.cholesky(corner - border.mT @ border)
        top = (inverse @ slope[:, :first].reshape(*roots.shape[:3], 1)).reshape(count, first, 1)
        bottom = np.linalg.solve(corner, slope[:, first:, None] - border.mT @ top)
        return _Factor(roots, border, corner, np.concatenate([top, bottom], axis=1))

    def _batches(self, own: Array) -> list[Array]:
        return [own[part] for part in blocks(len(own), self.blocks.size + self.border.size + self.corner.size)]

    def log_density(self, own: Array) -> Array:
        found = []
        for batch in self._batches(own):
            factor, x = self._factorize(batch), (batch - self.mean)[:, self.places]
            x[:, self.effect_count :] = x[:, self.effect_count :] @ self.triangle.T
            found.append(factor.log_density(factor.scores(x[..., None])))
        return np.concatenate(found) + np.linalg.slogdet(self.triangle)[1]

    def draw_into(self, own: Array, rng: np.random.Generator) -> Array:
        """Fill in the effects and solved coefficients, and give their log density."""
        found = []
        for batch in self._batches(own):
            factor, scores = self._factorize(batch), rng.standard_normal((len(batch), len(self.places), 1))
            x = factor.values(scores)[..., 0]
            x[:, self.effect_count :] = x[:, self.effect_count :] @ self.basis.T
            batch[:, self.places] = self.mean[self.places] + x
            found.append(factor.log_density(scores))
        return np.concatenate(found) + np.linalg.slogdet(self.triangle)[1]
