"""Permutation tests of one term that stay valid with other predictors in the model.

Least squares permutes the residuals of the model without the term (Freedman and Lane, 1983).
Other families have no exchangeable residuals, so they permute what the other predictors leave of the
term itself (Potter, 2005), and use the score statistic, which needs no refit. Under several formulas they do so too,
and since rows then differ in their noise, each permutation's score is studentised by the rows' squared scores.
The categorical family has a score for each category, and a term is tested in all of them at once.
"""

from concurrent.futures import Executor

import numpy as np

from bayesreg.arguments import Array, Indices, blocks, generator
from bayesreg.classical.counting import coefficient_terms
from bayesreg.classical.estimates import check_estimable
from bayesreg.classical.points import likelihood_of
from bayesreg.classical.weighted_rows import rotated_rows
from bayesreg.design.factorization import Factorization
from bayesreg.errors import BayesregError, FitError, listing
from bayesreg.likelihood.categorical import CategoricalDerivatives
from bayesreg.likelihood.curvature import curvature_at
from bayesreg.likelihood.likelihoods import weighted_gram
from bayesreg.likelihood.maxima import best_maximum
from bayesreg.likelihood.newton import inverse_root
from bayesreg.parallel import run_batches
from bayesreg.parts.predictors import Predictor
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


def rotation_putting_last(qr: Factorization, columns: list[int]) -> Array:
    """Turns the design's orthonormal basis so that its last vectors are what ``columns`` add to the rest."""
    order = [*np.delete(np.arange(len(qr.constant)), columns), *columns]
    rotation, triangle = np.linalg.qr(qr.triangle[:-1, order])
    return rotation * np.sign(np.diag(triangle))


class _FreedmanLane:
    def __init__(self, spec: Spec, columns: list[int]) -> None:
        if spec.factorization.fits_perfectly:
            raise FitError("The fit is perfect, so there are no residuals to permute.")
        basis, residuals = rotated_rows(spec)
        rotation, self.tested = rotation_putting_last(spec.factorization, columns), len(columns)
        self.basis, self.df = basis @ rotation, len(spec) - spec.coefficient_count
        effects = (spec.factorization.triangle[:-1, -1] @ rotation)[-self.tested :]
        self.residuals = residuals + self.basis[:, -self.tested :] @ effects
        self.total = float(self.residuals @ self.residuals)
        self.name = "t" if self.tested == 1 else "F"

    def statistics(self, order: Indices) -> Array:
        projected = self.residuals.take(order, mode="clip") @ self.basis
        variance = np.maximum(self.total - np.einsum("ij,ij->i", projected, projected), 1e-16 * self.total) / self.df
        effects = projected[:, -self.tested :]
        return effects[:, 0] / np.sqrt(variance) if self.tested == 1 else (effects**2).mean(axis=1) / variance


def _split_basis(spec: Spec, predictor: Predictor, columns: list[int]) -> list[Array]:
    """A predictor's basis without these columns of its own, and what they add to it."""
    qr, matrix = spec.factorizations[predictor.number], spec.encoded.predictors[predictor.number].matrix
    return np.hsplit(qr.orthonormal(matrix) @ rotation_putting_last(qr, columns), [matrix.shape[1] - len(columns)])


def _score_statistics(score: Array, variance: Array) -> Array:
    """For each permutation: z for one column, and chi-squared for several."""
    if score.shape[1] == 1:
        return score[:, 0] / np.sqrt(np.maximum(variance[:, 0, 0], 1e-300))
    return (np.einsum("bi,bij->bj", score, inverse_root(variance)) ** 2).sum(axis=1)


class _RegressorResiduals:
    """For the mean of one formula; or for the noise, whose scores vary alike in every row (Koenker, 1981)."""

    def __init__(self, spec: Spec, predictor: Predictor, columns: list[int]) -> None:
        others, self.tested = _split_basis(spec, predictor, columns)
        problem = likelihood_of(spec).with_columns(predictor.number, others)
        point = best_maximum(problem)[0].points
        self.score = problem.derivatives_at(point).scores[predictor.number][0]
        if predictor is spec.mean:
            self.weights = problem.at(problem.linear(point)).information()[0]
        else:
            self.weights = np.full(len(spec), np.mean(self.score**2))
        if spec.family.thresholds_replace_intercept:
            others = np.column_stack([others, np.full(len(spec), len(spec) ** -0.5)])
        gram = weighted_gram(others, self.weights[None])[0]
        self.adjustment = self.weights[:, None] * others @ inverse_root(gram)
        self.name = "z" if len(columns) == 1 else "chi-squared"

    def statistics(self, order: Indices) -> Array:
        tested = self.tested.T[:, order].transpose(1, 0, 2)
        shared = tested @ self.adjustment
        return _score_statistics(tested @ self.score, (tested * self.weights) @ tested.mT - shared @ shared.mT)


class _StudentizedScores:
    """Beside other formulas. Row i adds u_i = t_i s_i - C V g_i to the score, and the variance is the sum of u u'.

    t_i is its part of the tested columns, and s_i its score in their predictor. The rest is what fitting the other
    parameters takes away: g_i is the row's gradient in them, V their covariance, and C their information shared with t.
    """

    def __init__(self, spec: Spec, predictor: Predictor, columns: list[int]) -> None:
        others, self.tested = _split_basis(spec, predictor, columns)
        number, problem = predictor.number, likelihood_of(spec).with_columns(predictor.number, others)
        curvature = curvature_at(problem, best_maximum(problem)[0])
        if number and curvature.running[number].all():
            raise FitError(
                f"Without this term {predictor.parameter} is at the edge of its range in every row, so nothing is left "
                "for the term to explain. Choose a family that lacks it."
            )
        derivatives, self.gradients, self.shared = curvature.derivatives, *np.zeros((2, len(spec), len(curvature.root)))
        for other, (basis, places) in enumerate(zip(problem.bases, problem.places, strict=True)):
            whitened = basis.times(curvature.root[places].T).T
            self.gradients += derivatives.scores[other].T * whitened
            self.shared += derivatives.curvature[min(number, other), max(number, other)].T * whitened
        self.score, self.name = derivatives.scores[number][0], "z" if len(columns) == 1 else "chi-squared"

    def statistics(self, order: Indices) -> Array:
        tested = self.tested.T[:, order].transpose(1, 0, 2)
        by_row = tested * self.score - tested @ self.shared @ self.gradients.T
        return _score_statistics(tested @ self.score, by_row @ by_row.mT)


class _CategoryScores:
    """With W a row's curvature among the categories, the variance is the sum of W t t', less what the others share."""

    name = "chi-squared"

    def __init__(self, spec: Spec, columns: list[int]) -> None:
        others, self.tested = _split_basis(spec, spec.mean, columns)
        problem = likelihood_of(spec).with_locations(others)
        curvature = curvature_at(problem, best_maximum(problem)[0])
        assert isinstance(curvature.derivatives, CategoricalDerivatives)
        chances, self.scores = curvature.derivatives.chances[1:, 0].T, np.vstack(curvature.derivatives.scores).T
        weights = chances[:, :, None] * (np.eye(chances.shape[1]) - chances[:, None])
        whitened = np.stack([others @ curvature.root[places] for places in problem.places], axis=1)
        self.weights, self.adjustment = (each.reshape(len(spec), -1) for each in (weights, weights @ whitened))

    def statistics(self, order: Indices) -> Array:
        tested = self.tested.T[:, order].transpose(1, 0, 2)
        (size, width, rows), count = tested.shape, self.scores.shape[1]
        own = ((tested[:, :, None] * tested[:, None]).reshape(-1, rows) @ self.weights).reshape(
            size, width, width, count, count
        )
        shared = (tested.reshape(-1, rows) @ self.adjustment).reshape(size, width * count, -1)
        variance = own.swapaxes(2, 3).reshape(size, width * count, -1) - shared @ shared.mT
        return _score_statistics((tested @ self.scores).reshape(size, -1), variance)


_Test = _FreedmanLane | _RegressorResiduals | _StudentizedScores | _CategoryScores


class _Batch:
    def __init__(self, test: _Test, rows: int, seed: int) -> None:
        self.test, self.rows, self.seed = test, rows, seed

    def __call__(self, batch: tuple[int, slice]) -> Array:
        number, part = batch
        rng = generator(self.seed, "permutation", number)
        pieces = blocks(part.stop - part.start, self.rows, max(40_000, min(8 * self.rows, 1_000_000)))
        return np.concatenate([self.test.statistics(orders(rng, p.stop - p.start, self.rows)) for p in pieces])


def _check_level_is_kept(spec: Spec, predictor: Predictor, columns: list[int]) -> None:
    if len(columns) == predictor.coefficients.count and not spec.family.thresholds_replace_intercept:
        raise BayesregError("A permutation test needs an intercept in the model: shuffling cannot test the mean level.")


def _test_of_all_categories(spec: Spec, columns: list[int]) -> _CategoryScores:
    shared = sorted({index % spec.mean.coefficients.count for index in columns})
    if len(columns) < len(shared) * len(spec.predictors):
        term = coefficient_terms(spec)[columns[0]]
        raise BayesregError(f"A permutation test takes a term in one category, or in all of them, as {term!r} does.")
    _check_level_is_kept(spec, spec.mean, shared)
    return _CategoryScores(spec, shared)


def _choose_test(spec: Spec, columns: list[int]) -> _Test:
    is_level = np.concatenate([qr.constant for qr in spec.factorizations])
    if max(columns) >= spec.coefficient_count or is_level[columns].any():
        raise BayesregError(
            "Shuffling rows changes neither the overall level nor the spread, so it cannot test them. "
            "Name a predictor, in a model with an intercept."
        )
    if len(described := dict.fromkeys(spec.parameters[index].describes for index in columns)) > 1:
        if spec.family.predictor_for_each_category:
            return _test_of_all_categories(spec, columns)
        raise BayesregError(
            f"A permutation test takes the terms of one formula, and these are in those for {listing(described)}. "
            "Test each in turn, or compare two fits with br.anova()."
        )
    predictor = spec.predictor(next(iter(described)))
    _check_level_is_kept(spec, predictor, columns)
    if spec.least_squares:
        return _FreedmanLane(spec, columns)
    columns = [index - predictor.coefficients.places.start for index in columns]
    is_noise = any(each.log_noise_slope for each in spec.family.parameters if each.name == predictor.parameter)
    if spec.several_formulas and not (is_noise and spec.family.noise_can_vanish):
        return _StudentizedScores(spec, predictor, columns)
    return _RegressorResiduals(spec, predictor, columns)


def permutation_null(
    spec: Spec, columns: list[int], permutations: int, seed: int, executor: Executor | None
) -> tuple[str, float, Array]:
    """The statistic's name, its observed value, and its value under each permutation."""
    check_estimable(spec)
    spec = spec.as_cases("A permutation test")
    test = _choose_test(spec, columns)
    batches = list(enumerate(blocks(permutations, len(spec), max(400_000, 8 * len(spec)))))
    null = np.concatenate(run_batches("Permuting", _Batch(test, len(spec), seed), batches, executor))
    return test.name, float(test.statistics(np.arange(len(spec))[None])[0]), null


def permutation_p_value(observed: float, null: Array, alternative: str) -> float:
    """The observed order counts as one of the permutations, so the p-value is never zero."""
    direction = {"two-sided": np.abs, "greater": np.positive, "less": np.negative}[alternative]
    as_extreme = direction(null) >= direction(observed) - 1e-10 * max(1.0, abs(observed))
    return (1 + int(as_extreme.sum())) / (1 + len(null))
