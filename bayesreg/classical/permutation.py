"""Permutation tests of one term that stay valid with other predictors in the model.

Least squares permutes the residuals of the model without the term (Freedman and Lane, 1983).
Other families have no exchangeable residuals, so they permute what the other predictors leave of the
term itself (Potter, 2005), and use the score statistic, which needs no refit.
"""

from concurrent.futures import Executor

import numpy as np

from bayesreg.arguments import Array, Indices, blocks, generator
from bayesreg.classical.estimates import check_estimable
from bayesreg.classical.points import likelihood_of
from bayesreg.classical.weighted_rows import rotated_rows
from bayesreg.errors import BayesregError, FitError
from bayesreg.likelihood.likelihoods import weighted_gram
from bayesreg.likelihood.maxima import best_maximum
from bayesreg.likelihood.newton import inverse_root
from bayesreg.parallel import run_batches
from bayesreg.spec import Spec


def orders(rng: np.random.Generator, count: int, rows: int) -> Indices:
    """Random orders of the rows. Sorting random keys is vectorised, where shuffling is not."""
    mask = np.uint64((1 << rows.bit_length()) - 1)
    keys = rng.bit_generator.random_raw((count, rows))
    keys &= ~mask
    keys |= np.arange(rows, dtype=np.uint64)
    keys.sort(axis=1)
    keys &= mask
    return keys.view(np.intp)


def rotation_putting_last(spec: Spec, columns: list[int]) -> Array:
    """Turns the design's orthonormal basis so that its last vectors are what ``columns`` add to the rest."""
    order = [*np.delete(np.arange(spec.coefficient_count), columns), *columns]
    rotation, triangle = np.linalg.qr(spec.factorization.triangle[:-1, order])
    return rotation * np.sign(np.diag(triangle))


class _FreedmanLane:
    def __init__(self, spec: Spec, columns: list[int]) -> None:
        if spec.factorization.fits_perfectly:
            raise FitError("The fit is perfect, so there are no residuals to permute.")
        basis, residuals = rotated_rows(spec)
        rotation, self.tested = rotation_putting_last(spec, columns), len(columns)
        self.basis, self.df = basis @ rotation, len(spec) - spec.coefficient_count
        own = (spec.factorization.triangle[:-1, -1] @ rotation)[-self.tested :]
        self.residuals = residuals + self.basis[:, -self.tested :] @ own
        self.total = float(self.residuals @ self.residuals)
        self.name = "t" if self.tested == 1 else "F"

    def statistics(self, order: Indices) -> Array:
        projected = self.residuals.take(order, mode="clip") @ self.basis
        variance = np.maximum(self.total - np.einsum("ij,ij->i", projected, projected), 1e-16 * self.total) / self.df
        own = projected[:, -self.tested :]
        return own[:, 0] / np.sqrt(variance) if self.tested == 1 else (own**2).mean(axis=1) / variance


class _RegressorResiduals:
    def __init__(self, spec: Spec, columns: list[int]) -> None:
        basis = spec.factorization.orthonormal(spec.encoded.mean.matrix) @ rotation_putting_last(spec, columns)
        others, self.own = np.hsplit(basis, [spec.coefficient_count - len(columns)])
        problem = likelihood_of(spec, others)
        point = best_maximum(problem)[0].points
        self.score = problem.derivatives_at(point).scores[0][0]
        self.weights = problem.at(problem.linear(point)).information()[0]
        gram = weighted_gram(others, self.weights[None])[0]
        self.adjustment = self.weights[:, None] * others @ inverse_root(gram)
        self.name = "z" if len(columns) == 1 else "chi-squared"

    def statistics(self, order: Indices) -> Array:
        own = self.own.T[:, order].transpose(1, 0, 2)
        score, shared = own @ self.score, own @ self.adjustment
        information = (own * self.weights) @ own.mT - shared @ shared.mT
        if score.shape[1] == 1:
            return score[:, 0] / np.sqrt(np.maximum(information[:, 0, 0], 1e-300))
        return (np.einsum("bi,bij->bj", score, inverse_root(information)) ** 2).sum(axis=1)


class _Batch:
    def __init__(self, test: _FreedmanLane | _RegressorResiduals, rows: int, seed: int) -> None:
        self.test, self.rows, self.seed = test, rows, seed

    def __call__(self, batch: tuple[int, slice]) -> Array:
        number, part = batch
        rng = generator(self.seed, "permutation", number)
        pieces = blocks(part.stop - part.start, self.rows, max(40_000, min(8 * self.rows, 1_000_000)))
        return np.concatenate([self.test.statistics(orders(rng, p.stop - p.start, self.rows)) for p in pieces])


def permutation_null(
    spec: Spec, columns: list[int], permutations: int, seed: int, executor: Executor | None
) -> tuple[str, float, Array]:
    """The statistic's name, its observed value, and its value under each permutation."""
    check_estimable(spec)
    if max(columns) >= spec.coefficient_count or spec.design.mean.layout.constant[columns].any():
        raise BayesregError(
            "Shuffling rows changes neither the overall level nor the spread, so it cannot test them. "
            "Name a predictor, in a model with an intercept."
        )
    if len(columns) == spec.coefficient_count:
        raise BayesregError("A permutation test needs an intercept in the model: shuffling cannot test the mean level.")
    test = (_FreedmanLane if spec.least_squares else _RegressorResiduals)(spec, columns)
    batches = list(enumerate(blocks(permutations, len(spec), max(400_000, 8 * len(spec)))))
    null = np.concatenate(run_batches("Permuting", _Batch(test, len(spec), seed), batches, executor))
    return test.name, float(test.statistics(np.arange(len(spec))[None])[0]), null


def permutation_p_value(observed: float, null: Array, alternative: str) -> float:
    """The observed order counts as one of the permutations, so the p-value is never zero."""
    direction = {"two-sided": np.abs, "greater": np.positive, "less": np.negative}[alternative]
    as_extreme = direction(null) >= direction(observed) - 1e-10 * max(1.0, abs(observed))
    return (1 + int(as_extreme.sum())) / (1 + len(null))
