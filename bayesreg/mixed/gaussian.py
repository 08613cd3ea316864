"""The exact likelihood, or restricted likelihood, of normal errors. It needs only sums over the rows, taken once.

Let t = theta / sigma and build K from t. With M = Z'W [X y], what the effects leave of the cross-products is

    S = [X y]'W [X y] - M' Lambda K^-1 Lambda' M.

Least squares on S gives the coefficients and a residual sum of squares r. Twice minus the log likelihood is

    log det K + r / sigma^2 + n log(2 pi sigma^2) - sum log w.

REML adds log det S_XX, and has n - p for n. With known errors, w is their precision and sigma is 1.
"""

import copy
import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesreg.arguments import Array, Indices
from bayesreg.bayes.kernel.bound_cholesky import Factors
from bayesreg.classical.centering import center, to_bases
from bayesreg.classical.points import own_basis
from bayesreg.families.known_errors import KnownErrorFamily
from bayesreg.families.response import Response
from bayesreg.likelihood.likelihoods import weighted_gram
from bayesreg.mixed.criterion import Copies, Criterion, EffectsGivenData, inverse_cholesky
from bayesreg.mixed.descent import Minima, descend
from bayesreg.mixed.groupings import Groupings
from bayesreg.mixed.precision import Precision
from bayesreg.spec import Spec

REML, EXACT = "REML", "exact"
_RESCALINGS = 3


def has_normal_errors(spec: Spec) -> bool:
    """Whether the rows' variances are known up to one sigma, or wholly."""
    family = spec.family
    if isinstance(family, KnownErrorFamily):
        return family.inner.normal_errors and not family.keeps_sigma
    return spec.least_squares


def restricted_without_groups(spec: Spec, root: Array, log_likelihood: float) -> float:
    """From a fit with no group terms, by integrating its coefficients out. Any sigma is that of least squares."""
    count, cases = spec.coefficient_count, spec.case_count
    if spec.scalars:  # The log likelihood was at the smaller sigma of maximum likelihood.
        log_likelihood += (count + cases * math.log(1 - count / cases)) / 2
    return log_likelihood + count * math.log(2 * math.pi) / 2 + float(np.linalg.slogdet(root[:count, :count])[1])


@dataclass(frozen=True, eq=False)
class _Solved:
    """``solutions`` is K^-1 Lambda' M. The rows of ``whitener`` are those of the inverse of S's Cholesky factor."""

    roots: list[Array]
    factors: Factors
    sums: Array
    solutions: Array
    remaining: Array
    whitener: Array

    @property
    def residual_squares(self) -> Array:
        return self.whitener[:, -1, -1] ** -2.0

    @property
    def coefficients(self) -> Array:
        return -self.whitener[:, -1, :-1] / self.whitener[:, -1, -1:]


class GaussianCriterion(Criterion):
    """Its outcome is what ordinary least squares leaves, which keeps the digits of one that is far from zero."""

    def __init__(self, spec: Spec, method: str, *, many_fits: bool = False) -> None:
        self.spec, self.method, self.searched = spec, method, slice(spec.coefficient_count, None)
        response, qr, self.has_sigma = spec.response, spec.factorization, bool(spec.scalars)
        precisions = response.weights if self.has_sigma else response.errors**-2.0
        self.counts = np.broadcast_to(response.frequencies, len(spec))
        self.weights, self.log_precisions = self.counts * precisions, self.counts * np.log(precisions)
        self.groupings = Groupings(spec, self.weights, [math.sqrt(spec.case_count / self.weights.sum())])
        self.precision = Precision(self.groupings, many_fits=many_fits)
        self.cross_products = self.precision.cross_products({(0, 0): self.weights[None]})
        self.basis, self.origin = own_basis(spec), to_bases(spec, center(spec, qr.coefficients(qr.solution)))
        self.log_basis_size = float(np.log(np.abs(np.diag(qr.triangle)[:-1])).sum())
        self._basis_sums = self.groupings.totals(0, self.basis.T * self.weights)
        self._take(spec.y[None], np.ones((1, 1)))

    def _take(self, y: Array, copies: Array) -> None:
        qr, weights, count = self.spec.factorization, copies * self.weights, self.basis.shape[1]
        left = y - self.spec.encoded.mean.offset - qr.outcome_shift - self.basis @ qr.triangle[:-1, -1]
        self.sums = np.empty((len(y), count + 1, self.groupings.size))
        self.sums[:, :-1], self.sums[:, -1] = self._basis_sums, self.groupings.totals(0, left * self.weights)
        self.gram = np.empty((max(len(y), len(copies)), count + 1, count + 1))
        self.gram[:, :-1, :-1], self.gram[:, -1, -1] = weighted_gram(self.basis, weights), (weights * left**2).sum(1)
        self.gram[:, -1, :-1] = self.gram[:, :-1, -1] = (weights * left) @ self.basis
        self.df = (copies * self.counts).sum(axis=1) - (count if self.method == REML else 0)
        self.constant = (self.df * math.log(2 * math.pi) - (copies * self.log_precisions).sum(axis=1)) / 2

    def resampled(self, response: Response | None, copies: Copies | None) -> Self:
        changed = copy.copy(self)
        changed.copies = copies
        changed._take(np.atleast_2d((response or self.spec.response).y), copies.rows if copies else np.ones((1, 1)))
        return changed

    @property
    def cells(self) -> int:
        return super().cells + self.precision.size * self.sums.shape[1]

    def _solve(self, relative: Array, problems: Indices) -> _Solved:
        roots, sums = self.groupings.roots(relative), _of(self.sums, problems)
        factors = self.precision.factors(self.cross_products, roots)
        right = self.groupings.times(roots, sums, transposed=True)
        solutions = factors.solve(right)
        if self.copies:
            right = right * self.copies.effects[problems, None]
        remaining = _of(self.gram, problems) - right @ solutions.mT
        return _Solved(roots, factors, sums, solutions, remaining, inverse_cholesky(remaining))

    def _evaluate(self, relative: Array, sigma: Array | None, problems: Indices) -> tuple[Array, Array, Array]:
        """The value and its slopes in t and in log sigma; at the best sigma, if none is given."""
        solved, df = self._solve(relative, problems), _of(self.df, problems)
        squares, copies = solved.residual_squares, self.copies.effects[problems] if self.copies else 1.0
        variance = squares / df if sigma is None else sigma**2
        values = (copies * np.log(solved.factors.diagonal)).sum(axis=1) + _of(self.constant, problems)
        values += (squares / variance + df * np.log(variance)) / 2
        # The criterion's slope in S is F'F / 2.
        f = solved.whitener[:, 0 if self.method == REML else -1 :].copy()
        f[:, -1] *= np.sqrt(squares / variance)[:, None]
        if self.method == REML:
            values += self.log_basis_size - np.log(solved.whitener.diagonal(0, 1, 2)[:, :-1]).sum(axis=1)
        solutions, sums = f @ solved.solutions, f @ solved.sums
        multipliers = self.precision.inverse(solved.factors) + self.precision.outer(solutions)
        if self.copies:
            multipliers *= self.copies.effects[problems][:, self.precision.rows]
            sums *= self.copies.effects[problems, None]
        slopes = self.precision.slopes(self.cross_products, solved.roots, multipliers)
        return values, slopes - self.groupings.slopes(sums, solutions), df - squares / variance

    def _split(self, searched: Array) -> tuple[Array, Array]:
        """t and sigma."""
        sigma = np.exp(searched[:, 0]) if self.has_sigma else np.ones(len(searched))
        return searched[:, int(self.has_sigma) :] / sigma[:, None], sigma

    def evaluate(self, searched: Array, problems: Indices) -> tuple[Array, Array]:
        relative, sigma = self._split(searched)
        values, slopes, sigma_slope = self._evaluate(relative, sigma, problems)
        if not self.has_sigma:
            return values, slopes
        return values, np.column_stack([sigma_slope - (slopes * relative).sum(axis=1), slopes / sigma[:, None]])

    def _whole(self, relative: Array, solved: _Solved) -> Array:
        """The points that have these t, and the best coefficients and sigma."""
        if not self.has_sigma:
            return np.hstack([self.origin + solved.coefficients, relative])
        sigma = np.sqrt(solved.residual_squares / self.df)[:, None]
        return np.hstack([self.origin + solved.coefficients, np.log(sigma), relative * sigma])

    def completed(self, relative: Array) -> Array:
        return self._whole(relative, self._solve(relative, np.arange(len(relative))))

    def starts(self, theta: Array) -> Array:
        for _ in range(_RESCALINGS):
            solved = self._solve(theta, np.arange(len(theta)))
            theta = self._conditional(self._whole(theta, solved), solved).rescaled(theta)
        return self.completed(theta)

    def rough_root(self, points: Array) -> Array:
        errors = self.rough_theta_errors(points[:, self.theta], self._split(points[:, self.searched])[1] ** 2)
        if self.has_sigma:
            errors = np.column_stack([np.full(len(points), (2 * self.spec.case_count) ** -0.5), errors])
        return errors[:, :, None] * np.eye(errors.shape[1])

    def minimize(self, starts: Array, root: Array, tolerance: float) -> Minima:
        """Over t alone, since the best sigma is known for each."""
        relative, sigma = self._split(starts[:, self.searched])
        if self.has_sigma:
            root = root[..., 1:, :] / sigma[:, None, None] - relative[:, :, None] * root[..., :1, :]

        def profiled(points: Array, problems: Indices) -> tuple[Array, Array]:
            return self._evaluate(points, None if self.has_sigma else np.ones(len(points)), problems)[:2]

        found = descend(profiled, relative, root @ root.mT, tolerance, rivals=len(self.gram) == 1)
        return found._replace(points=self.completed(found.points))

    def _conditional(self, points: Array, solved: _Solved) -> EffectsGivenData:
        changes = points[:, None, : self.searched.start] - self.origin
        modes = solved.solutions[:, -1] - (changes @ solved.solutions[:, :-1])[:, 0]
        return EffectsGivenData(
            self.groupings, solved.roots, modes, solved.factors, self._split(points[:, self.searched])[1]
        )

    def _solve_at(self, points: Array) -> _Solved:
        return self._solve(self._split(points[:, self.searched])[0], np.arange(len(points)))

    def conditional(self, points: Array) -> EffectsGivenData:
        return self._conditional(points, self._solve_at(points))

    def coefficient_information(self, points: Array) -> Array:
        sigma = self._split(points[:, self.searched])[1]
        return self._solve_at(points).remaining[:, :-1, :-1] / sigma[:, None, None] ** 2

    def effect_slopes(self, point: Array, directions: Array) -> Array:
        """The modes are linear in the coefficients, so only the variances need differences."""
        solved, count = self._solve_at(point[None]), self.searched.start
        slopes = -directions[:, :count] @ self.groupings.times(solved.roots, solved.solutions[:, :-1])[0]
        if (moving := directions[:, count:].any(axis=1)).any():
            slopes[moving] = super().effect_slopes(point, directions[moving])
        return slopes


def _of(by_problem: Array, problems: Indices) -> Array:
    return by_problem if len(by_problem) == 1 else by_problem[problems]
