"""Does the spread, or the chance of an extra zero, vary in a way that the model lacks?

Each row gets a signal a_i, whose mean is the same in all rows under a true model: the size of its residual, as in
Levene's and Glejser's tests, or whether it is a zero less the chance of that. What the parameter's own formula explains
is taken out. With v_i the signal's variance, a direction then has the statistic

    Q = (Σ c_i a_i)² / Σ c_i² v_i      along a number, whose ranks' normal scores are c, or
    Q = Σ_k w_k (m_k - m)²             over levels, whose mean signals m_k have the precisions w_k.

A numeric predictor is tried again with |c| for c, less its straight line, which finds a rise followed by a fall.

The v_i are scaled to the signal's own sum of squares, so that errors of the wrong shape raise no alarm. Q over the
spare rows is then an R², with a beta distribution. Ranks and a cap on the sizes keep any one row from deciding it.
"""

import json
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy import special

from bayesreg.analysis.directions import Bend, Direction, Partition, Trend, advised_terms, directions, right_side
from bayesreg.analysis.efficient_scores import RowScores
from bayesreg.analysis.findings import FLAG_BELOW, UNEQUAL_SPREAD, UNEQUAL_ZEROS, Finding
from bayesreg.analysis.residuals import PlugIn, orthonormal_basis
from bayesreg.analysis.sample import normal_scores
from bayesreg.arguments import Array, Indices, Mask
from bayesreg.classical.clusters import Clusters

_FEWEST_SPARE_ROWS = 5
_FEWEST_ROWS_APART = 5  # From the commonest value or level. Fewer would make this a test for outliers.
_FEWEST_ZEROS = 5
_CAP = 4.0  # In median sizes: 2.7 standard deviations of a normal.
_MEAN_SIZE = np.sqrt(2 / np.pi)  # Of a standard normal.
_SAME_ORDER = 0.999  # The correlation from which the prediction only repeats a predictor.
_MOST_RANKED, _DRAWN_IN = 2000, 0.01
_MOST_STEPS = 4
_MOST_LEVELS_JOINTLY = 200
_LEAST_LEFT = 1e-3  # The share of a variance that fitting is always taken to leave.
_ROUNDING = 1e-10


@dataclass(frozen=True, eq=False)
class _Signal:
    """``variances`` are those of the ``values``, if unequal. ``unseen`` is the part of their sum averaged away.

    Fitting took ``explained`` times its transpose from their covariance, where that is known.
    """

    values: Array
    variances: Array | None
    unseen: float = 0.0
    explained: Array | None = None


@dataclass(frozen=True, eq=False)
class _Test:
    direction: Direction
    statistic: float
    df: int
    p_value: float


def check_unequal_spread(
    model: PlugIn, scores: Array | RowScores, zero: Mask, clusters: Clusters | None
) -> tuple[list[Finding], list[str]]:
    """The findings, with Bonferroni over the directions; and a sentence for each formula that left none to try.

    ``scores`` are the quantile residuals on the normal scale, or the likelihood's. ``zero`` marks the zeros.
    """
    findings, untested = [], []
    for parameter in model.spec.family.parameters:
        if parameter.governs == "spread":
            name, signal = (
                UNEQUAL_SPREAD,
                _sizes_in_ranges(scores) if isinstance(scores, RowScores) else _sizes(model, scores),
            )
        elif parameter.governs == "zeros":
            name, signal = UNEQUAL_ZEROS, _excess_zeros(model, zero)
        else:
            continue
        if signal is None:
            continue
        search = _Search(model, parameter.name, clusters)
        if not (tests := search.tests(signal)):
            if right_side(model.spec, parameter.name) is not None:
                untested.append(
                    f"There is no test of {name}: the formula for {parameter.name} leaves no direction to try."
                )
            continue
        worst = min(tests, key=lambda test: test.p_value)
        departure = _departure(name, worst, signal, len(tests))
        p_value, remedy = min(1.0, len(tests) * worst.p_value), ""
        if p_value < FLAG_BELOW:
            remedy = _remedy(model, parameter.name, search.needed(signal, tests), clusters)
        findings.append(Finding(name, worst.statistic / worst.df, 1.0, p_value, departure, remedy))
    return findings, untested


def _sizes(model: PlugIn, scores: Array) -> _Signal | None:
    """Fitting took the share h of each residual's variance, where h is its leverage.

    Normal noise of that variance would make the residuals independent and alike again, as one draw of the coefficients
    does. The size is averaged over that noise, so that no seed plays a part: the mean of a folded normal.
    """
    ordinary = np.abs(scores) < -special.ndtri(FLAG_BELOW / (2 * len(scores)))
    if not ordinary.any():
        return None
    if not ordinary.all() and not model.is_one_draw:
        # A gross outlier drags the fit, which leaves a trend in the size of all other residuals.
        columns = model.weighted_columns
        scores = scores - columns @ np.linalg.lstsq(columns[ordinary], scores[ordinary])[0]
    sizes, leverage = np.abs(scores), model.leverage
    if not (left := np.sqrt(1 - leverage[ordinary]).sum()) > _FEWEST_SPARE_ROWS / 2:
        return None
    noise = np.maximum(np.sqrt(leverage) * sizes[ordinary].sum() / (_MEAN_SIZE * left), _ROUNDING)
    ratio = sizes / noise
    averaged = noise * _MEAN_SIZE * np.exp(-(ratio**2) / 2) + sizes * special.erf(ratio / np.sqrt(2))
    cap = _CAP * np.partition(averaged, len(averaged) // 2)[len(averaged) // 2]
    below = averaged < cap
    # Under skewed errors, moving the fit changes the mean size. This takes that out.
    skew = np.sign(scores) @ below / len(scores) * scores * ordinary
    unseen = float((sizes**2 + noise**2 - averaged**2) @ below)
    return _Signal(np.minimum(averaged, cap) - skew, None, unseen)


def _sizes_in_ranges(scores: RowScores) -> _Signal:
    sizes = scores.sizes()
    return _Signal(sizes.values, np.maximum(sizes.variances, _ROUNDING), explained=sizes.explained)


def _excess_zeros(model: PlugIn, zero: Mask) -> _Signal | None:
    if not _FEWEST_ZEROS <= zero.sum() <= len(zero) - _FEWEST_ZEROS:
        return None
    chance = model.distribution.cdf(np.zeros(len(zero)))
    variances = chance * (1 - chance)
    # With a floor, one zero where almost none is expected does not decide the test.
    return _Signal(zero - chance, np.maximum(variances, max(variances.mean() / 2, _ROUNDING)))


class _Search:
    """Tests of one parameter's signal, along every direction that its formula lacks."""

    def __init__(self, model: PlugIn, parameter: str, clusters: Clusters | None) -> None:
        self.clusters, self.basis = clusters, _modelled_basis(model, parameter)
        self.spare_rows = len(model.spec) - self.basis.shape[1]
        found = directions(model.spec, parameter, model.eta)
        self.partitions = [each for each in found if isinstance(each, Partition) and self._has_room(each)]
        trends = [each for each in found if isinstance(each, Trend) and self.spare_rows > _FEWEST_SPARE_ROWS]
        self.contrasts = self._contrasts(trends)

    def _take_out_modelled(self, values: Array) -> Array:
        """In place, along the last axis."""
        if self.basis.shape[1] == 1:
            values -= values.sum(axis=-1, keepdims=True) / len(self.basis)
        else:
            values -= values @ self.basis @ self.basis.T
        return values

    def _has_room(self, partition: Partition) -> bool:
        counts = np.bincount(partition.codes)
        has_room = self.spare_rows - np.count_nonzero(counts) >= _FEWEST_SPARE_ROWS
        return bool(has_room and counts.sum() - counts.max() >= _FEWEST_ROWS_APART)

    def _contrasts(self, trends: list[Trend]) -> list[Trend | Bend]:
        """Each one's values become the part of their tamed form that is new, with a length of 1."""
        found: list[Trend | Bend] = []
        for trend in trends:
            if (line := _tamed(trend.values)) is None:
                continue
            bend = np.abs(line) if trend.may_bend else None
            if not trend.is_modelled:
                if self.basis.shape[1] > 1:
                    self._take_out_modelled(line)
                if not _scale_to_unit(line):
                    continue
                if trend.is_prediction and any(abs(each.values @ line) > _SAME_ORDER for each in found):
                    continue
                found.append(Trend(trend.name, trend.terms, line, trend.is_prediction))
            if bend is None:
                continue
            self._take_out_modelled(bend)
            if not trend.is_modelled:
                bend -= (bend @ line) * line
            if _scale_to_unit(bend) and np.abs(bend).max() ** 2 <= 1 / _FEWEST_ROWS_APART:
                found.append(Bend(trend.name, trend, bend))
        return found

    def tests(self, signal: _Signal) -> list[_Test]:
        values = self._take_out_modelled(signal.values.copy())
        total = values @ values + signal.unseen
        if not total > _ROUNDING * len(values):
            return []
        variances: Array | float = total / self.spare_rows
        explained = np.zeros((len(values), 0))
        if signal.variances is not None:
            if signal.explained is not None:
                explained = signal.explained * np.sqrt((1 - _LEAST_LEFT) * variances / signal.variances.mean())
            variances = variances * signal.variances / signal.variances.mean()
        by_row = np.broadcast_to(variances, len(values))
        found = [self._among(each.codes, values, by_row, explained) for each in self.partitions]
        found += [self._along(each.values, values, variances, explained) for each in self.contrasts]
        statistics, df = np.reshape(found, (-1, 2)).T
        p_values = special.betainc((self.spare_rows - df) / 2, df / 2, np.maximum(1 - statistics / self.spare_rows, 0))
        tested: list[Direction] = [*self.partitions, *self.contrasts]
        return [_Test(each, *test, p) for each, test, p in zip(tested, found, p_values.tolist(), strict=True)]

    def _along(self, contrast: Array, values: Array, variances: Array | float, explained: Array) -> tuple[float, int]:
        slope, variance = contrast @ values, variances if isinstance(variances, float) else contrast**2 @ variances
        variance -= np.sum((contrast @ explained) ** 2)
        if self.clusters is not None:
            variance = max(variance, np.sum(np.bincount(self.clusters.codes, contrast * values) ** 2))
        return float(slope**2 / variance), 1

    def _among(self, codes: Indices, values: Array, variances: Array, explained: Array) -> tuple[float, int]:
        counts, variance = np.bincount(codes), np.bincount(codes, variances)
        if explained.size and self.clusters is None and len(counts) <= _MOST_LEVELS_JOINTLY:
            return _among_jointly(codes, values, variances, explained)
        if self.clusters is not None:
            cells, cell = np.unique(codes * self.clusters.count + self.clusters.codes, return_inverse=True)
            variance = np.maximum(variance, np.bincount(cells // self.clusters.count, np.bincount(cell, values) ** 2))
        means, present = np.bincount(codes, values) / np.maximum(counts, 1), counts > 0
        precisions = counts[present] ** 2 / variance[present]
        gaps = means[present] - np.average(means[present], weights=precisions)
        return float(precisions @ gaps**2), len(gaps) - 1

    def needed(self, signal: _Signal, tests: list[_Test]) -> list[Direction]:
        """Take the clearest direction out of the signal, and look again. The prediction is the last resort.

        A predictor is taken once: a line on the log scale is a curve in the signal, and a curve holds the line.
        """
        chosen: list[Direction] = []
        while len(chosen) < _MOST_STEPS:
            failed = [test for test in tests if len(tests) * test.p_value < FLAG_BELOW]
            failed = [test for test in failed if not any(_overlap(each, test.direction) for each in chosen)]
            if not failed:
                break
            best = min(failed, key=lambda test: (_is_prediction(test.direction), test.p_value, -test.statistic))
            chosen.append(best.direction)
            if signal.explained is not None:  # This fault has bent the fit, so others can be judged only without it.
                break
            signal = replace(signal, values=_without(best.direction, self._take_out_modelled(signal.values.copy())))
            tests = self.tests(signal)
        return chosen


def _among_jointly(codes: Indices, values: Array, variances: Array, explained: Array) -> tuple[float, int]:
    """Of the levels' mean signals against each other, where fitting has made them correlated."""
    codes, counts = np.unique(codes, return_inverse=True, return_counts=True)[1:]
    contrasts = np.diff(np.eye(len(counts)), axis=0) / counts
    shared = np.column_stack([np.bincount(codes, column) for column in explained.T])
    covariance = contrasts @ (np.diag(np.bincount(codes, variances)) - shared @ shared.T) @ contrasts.T
    gaps = contrasts @ np.bincount(codes, values)
    return float(gaps @ np.linalg.solve(covariance, gaps)), len(gaps)


def _overlap(chosen: Direction, other: Direction) -> bool:
    return chosen.name == other.name or (isinstance(chosen, Bend) and _is_prediction(other))


def _without(direction: Direction, values: Array) -> Array:
    """The values, less the part that follows the direction."""
    if not isinstance(direction, Partition):
        return np.asarray(values - (direction.values @ values) * direction.values)
    codes = direction.codes
    return np.asarray(values - (np.bincount(codes, values) / np.maximum(np.bincount(codes), 1))[codes])


def _is_prediction(direction: Direction) -> bool:
    return isinstance(direction, Trend) and direction.is_prediction


def _modelled_basis(model: PlugIn, parameter: str) -> Array:
    """Orthonormal columns that span a constant and the columns of the parameter's formula."""
    spec = model.spec
    columns = [np.full((len(spec), 1), len(spec) ** -0.5)]
    for predictor in spec.predictors:
        if predictor.parameter == parameter:
            qr, matrix = spec.factorizations[predictor.number], spec.encoded.predictors[predictor.number].matrix
            columns.append(qr.full_rank.orthonormal(matrix[:, qr.independent]))
    return orthonormal_basis(np.hstack(columns), _ROUNDING) if len(columns) > 1 else columns[0]


def _tamed(values: Array) -> Array | None:
    """Centred, on a unit scale and with no far rows; None if nearly all rows share one value.

    These are the normal scores of the ranks. Among many rows it is enough to draw the ends in, which spares a sort.
    """
    rows = len(values)
    if rows > _MOST_RANKED:
        some = np.sort(values[:: rows // _MOST_RANKED])
        drawn_in = int(_DRAWN_IN * len(some))
        if (low := some[drawn_in]) < (high := some[-1 - drawn_in]):
            tamed = np.clip(values, low, high, dtype=np.float64)
            tamed -= tamed.mean()
            tamed *= 1 / (high - low)
            return np.asarray(tamed)
    order, tamed = values.argsort(), np.empty(rows)
    ordered, scores = values[order], _scores_of_ranks(rows) if rows <= _MOST_RANKED else normal_scores(rows)
    if np.count_nonzero(rises := ordered[1:] != ordered[:-1]) < rows - 1:  # Tied rows share their mean score.
        starts = np.flatnonzero(np.append(True, rises))
        counts = np.diff(starts, append=rows)
        if rows - counts.max() < _FEWEST_ROWS_APART:
            return None
        scores = np.repeat(np.add.reduceat(scores, starts) / counts, counts)
    tamed[order] = scores
    return np.asarray(tamed)


_scores_of_ranks = lru_cache(maxsize=1)(normal_scores)


def _scale_to_unit(values: Array) -> bool:
    """In place; False if there is only rounding error to scale."""
    if (squares := float(values @ values)) < _ROUNDING * len(values):
        return False
    values *= squares**-0.5
    return True


def _departure(name: str, test: _Test, signal: _Signal, tried: int) -> str:
    direction = test.direction
    subject = "the residuals' spread" if name == UNEQUAL_SPREAD else "the share of extra zeros"
    if tried * test.p_value >= FLAG_BELOW:
        return f"{subject} changes most with {direction.name}, of {tried:,} tried"
    if isinstance(direction, Partition):
        return f"{subject} differs among the levels of {direction.name}"
    if isinstance(direction, Bend):
        change = "falls and then rises" if direction.values @ signal.values > 0 else "rises and then falls"
        beside = ", beyond the line in its formula" if direction.line.is_modelled else ""
        return f"{subject} {change} with {direction.name}{beside}"
    low, high = (signal.values[side * direction.values > 0].mean() for side in (-1, 1))
    change = "rises" if direction.values @ signal.values > 0 else "falls"
    if name == UNEQUAL_SPREAD and min(low, high) > 0:
        return f"{subject} {change} with {direction.name}, and is {high / low:.2g} times as large in its upper part"
    return f"{subject} {change} with {direction.name}"


def _remedy(model: PlugIn, parameter: str, needed: list[Direction], clusters: Clusters | None) -> str:
    spec, present = model.spec, right_side(model.spec, parameter)
    terms = advised_terms(spec, parameter, needed)
    formula = json.dumps(f"{parameter} ~ {' + '.join(terms)}", ensure_ascii=False)
    remedy = f"add {formula} to the formula, after a ';'"
    if present is not None:
        remedy = f"change the formula for {parameter} to {formula}"
    if model.posterior is None and spec.least_squares:
        remedy += ", and use glm() or sample()"
    if clusters is not None:
        remedy += f". Errors clustered by {clusters.name} already allow for this in the coefficients' intervals"
    return remedy
