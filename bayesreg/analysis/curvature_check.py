"""Would the square of the prediction, or of a numeric predictor, explain the residuals?"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesreg.analysis.directions import MAX_PREDICTORS
from bayesreg.analysis.efficient_scores import RowScores, Signal
from bayesreg.analysis.findings import CURVATURE, FLAG_BELOW, Finding
from bayesreg.analysis.residuals import PlugIn, basis_of
from bayesreg.arguments import Array
from bayesreg.classical.estimates import t_p_value
from bayesreg.design.columns import has_gaps
from bayesreg.design.expressions import columns_in

_FEWEST_IN_A_CATEGORY = 10  # With fewer rows, one of them far out would decide the test.


@dataclass(frozen=True)
class _Curve:
    """``name`` is empty for the prediction. ``robust_p_value`` holds whatever each row's variance is."""

    name: str
    correlation: float
    p_value: float
    robust_p_value: float
    category: str | None = None


def check_curvature(model: PlugIn, scores: Array | RowScores) -> list[Finding]:
    """Bonferroni over the squares. ``scores`` are the quantile residuals on the normal scale, or the likelihood's."""
    candidates, df = _candidates(model), len(model.spec) - model.spec.factorization.rank - 1
    if not candidates or df < 1:
        return []
    if isinstance(scores, RowScores):
        tests = list(_score_tests(model, candidates, scores))
    else:
        tests = list(_correlation_tests(model, candidates, scores, df))
    if not tests:
        return []
    best = min(tests, key=lambda test: (test.p_value, -abs(test.correlation)))
    name, p_value = best.name, min(1.0, len(tests) * best.p_value)
    whose = "the residuals" if best.category is None else f"the residuals of {best.category!r}"
    words = f"{whose} correlate {best.correlation:.2f} with the square of {name or 'the prediction'}"
    remedy = (
        f"add a curve, such as poly({name}, 2) or ns({name}, 3)" if name else "add an interaction, or change the link"
    )
    may_be_spread = p_value < FLAG_BELOW <= len(tests) * best.robust_p_value and not model.spec.family.has_categories
    return [Finding(CURVATURE, best.correlation, 0.0, p_value, words, remedy, may_be_spread)]


def _candidates(model: PlugIn) -> dict[str, Array]:
    spec = model.spec
    candidates = {name: spec.table.columns[name] for name in list(spec.numeric_ranges)[:MAX_PREDICTORS]}
    of_the_mean = columns_in(spec.design.mean.input_nodes(spec.design.groupings), spec.design.columns)
    if len(set(of_the_mean) & set(spec.design.predictor_columns)) > 1 and not spec.family.predictor_for_each_category:
        candidates[""] = model.eta - spec.encoded.mean.offset
    return candidates


def _new_squares(
    candidates: dict[str, Array], root_weights: Array | float, basis: Array
) -> Iterator[tuple[str, Array]]:
    """What the design leaves of each weighted square, with a length of 1."""
    squares = np.empty((len(candidates), len(basis)))
    for square, values in zip(squares, candidates.values(), strict=True):
        square[:] = (
            np.ma.filled(values - values.mean(), 0.0) if has_gaps(values) else values - values.sum() / len(square)
        )
    squares *= squares
    squares *= root_weights
    for name, square, left in zip(candidates, squares, squares - squares @ basis @ basis.T, strict=True):
        if (size := np.linalg.norm(left)) > 1e-7 * np.linalg.norm(square):
            yield name, left / size


def _correlation_tests(model: PlugIn, candidates: dict[str, Array], scores: Array, df: int) -> Iterator[_Curve]:
    residuals = scores - scores @ model.basis @ model.basis.T
    if not (size := float(np.linalg.norm(residuals))):
        return
    for name, column in _new_squares(candidates, model.root_information, model.basis):
        r = float(column @ residuals) / size
        p_value = float(t_p_value(df, r * np.sqrt(df / max(1 - r * r, 1e-300))))
        yield _Curve(name, r, p_value, _robust_p_value(column, residuals))


def _score_tests(model: PlugIn, candidates: dict[str, Array], scores: RowScores) -> Iterator[_Curve]:
    squares = list(_new_squares(candidates, 1.0, basis_of(model.columns())))
    for category, signal in _signals(model, scores):
        size = float(np.linalg.norm(signal.values))
        # Scores that vary more than the model says are a fault of the dispersion, and no sign of a curve.
        excess = max(1.0, size / np.sqrt(max(signal.variances.sum(), 1e-300)))
        for name, column in squares:
            p_value = float(2 * special.ndtr(-abs(signal.score(column)) / excess))
            r = float(column @ signal.values) / max(size, 1e-300) * (-1 if model.spec.family.link.falls else 1)
            yield _Curve(name, r, p_value, _robust_p_value(column, signal.values), category)


def _signals(model: PlugIn, scores: RowScores) -> Iterator[tuple[str | None, Signal]]:
    """The scores in eta; or in the log odds of each category against all the others."""
    family = model.spec.family
    if not family.predictor_for_each_category:
        yield None, scores.of_predictor(0)
        return
    counts = np.bincount(model.spec.y.astype(np.intp), minlength=len(family.categories))
    for code in range(len(counts) == 2, len(counts)):  # Of two, either says it all.
        if counts[code] >= _FEWEST_IN_A_CATEGORY:
            yield family.categories[code], scores.of_predictor(code - 1) if code else scores.of_first_category()


def _robust_p_value(column: Array, residuals: Array) -> float:
    """Of adding a column, whatever each row's variance: with c and e what the design leaves, Σ c e / sqrt(Σ c² e²)."""
    products = column * residuals
    return float(2 * special.ndtr(-abs(products.sum()) / max(float(np.linalg.norm(products)), 1e-300)))
