"""Fitted survival curves, over those that the data show."""

from typing import Any

import numpy as np
import pandas as pd

from bayesreg.analysis import observed_survival as observed
from bayesreg.analysis.column_values import level_values
from bayesreg.analysis.inference import Inference
from bayesreg.analysis.sample import Sample, Uncertainty
from bayesreg.analysis.spread import Summary
from bayesreg.analysis.survival import average_survival
from bayesreg.analysis.unobserved import without_limits
from bayesreg.arguments import Array, Indices, generator
from bayesreg.errors import BayesregError
from bayesreg.families.response import INTERVAL, RIGHT
from bayesreg.plots import scenes
from bayesreg.plots.figures import survival_curves, theme
from bayesreg.plots.layers import interval_words
from bayesreg.spec import Spec

_FEW_LEVELS, _MOST_LEVELS = 6, 36
_EVEN_TIMES, _QUANTILE_TIMES = 41, 20
_MOST_DRAWS = 1000
_ROWS_IN_ALL, _FEWEST_ROWS = 400, 40  # That the curves are averaged over: together, and for each.
_PRIOR_REACH = 0.8  # With no outcome, the axis holds this share of the times that the priors expect.


def survival(inference: Inference, by: str | None, level: float, interval: str, ax: Any) -> Any:
    spec, summary, uncertainty = inference.spec, inference.summary(level, interval), inference.uncertainty
    if isinstance(uncertainty, Sample):
        uncertainty = uncertainty.thinned(_MOST_DRAWS)
    members, times = _members(spec, by), _times(uncertainty)
    most, lack = max(_FEWEST_ROWS, _ROWS_IN_ALL // len(members)), observed.why_no_estimate(spec.response)
    curves, thinned, entered_late = [], False, False
    for name, rows in members.items():
        chosen, shares, is_part = _standing_for(uncertainty, rows, most)
        since = -np.inf if lack else _first_entry(spec, rows)
        fitted = _fitted(uncertainty, chosen, shares, times, since, summary)
        curves.append(
            survival_curves.SurvivalCurve(name, fitted, None if lack else _steps(spec, rows, fitted.index[0]))
        )
        thinned, entered_late = thinned or is_part, entered_late or since > -np.inf

    words = f"{inference.title}: survival, averaged over the rows{'' if by is None else f' of each {by}'}."
    if thinned:
        words += f" Where rows are many, {most} of them, evenly spread in risk, stand for all."
    if entered_late:
        words += " A curve that starts late is for those who lasted until its first entry."
    if lack:
        words += f" The data's own curve is not drawn, since {lack}."
    if any(curve.fitted["lower"].isna().any() for curve in curves):
        words += scenes.MISSING_BAND
    names = (
        f"fit and {theme.percent(level)} {interval_words(interval, inference)}",
        "Kaplan-Meier" if observed.is_right_censored_only(spec.response) else "Turnbull's estimate",
    )
    color = theme.METHOD_COLORS[inference.method]
    return survival_curves.survival_curves(curves, spec.design.outcome_name, names, color, words, ax)


def columns_to_split_by(spec: Spec) -> list[str]:
    """The predictors that have only a few values."""
    return [name for name in spec.design.predictor_columns if len(level_values(spec, name)) <= _FEW_LEVELS]


def _members(spec: Spec, by: str | None) -> dict[str, Indices]:
    if by is None:
        return {"": np.arange(len(spec))}
    labels = spec.labels_of(by)
    if len(labels.levels) > _MOST_LEVELS:
        raise BayesregError(
            f"by= takes a column with at most {_MOST_LEVELS} values; {by!r} has {len(labels.levels):,}. Add a column "
            "that cuts it into a few ranges, as pd.qcut does: it need not be in the formula."
        )
    return {f"{by} = {level}": np.flatnonzero(labels.codes == code) for code, level in enumerate(labels.levels)}


def _times(uncertainty: Uncertainty) -> Array:
    """Evenly spread, with more where the outcomes crowd."""
    spec = uncertainty.spec
    response, family = spec.response, without_limits(spec.family)
    if response.values is None:
        some = slice(None, None, max(1, len(spec) // _FEWEST_ROWS))
        outcome = spec.distribution(uncertainty.values, spec.encoded[some], response[some], family=family)
        simulated = outcome.simulate(generator(0, "survival"))
        seen = np.quantile(simulated, np.linspace(1 - _PRIOR_REACH, _PRIOR_REACH, _QUANTILE_TIMES))
    else:
        ends = np.broadcast_to(response.interval_end, len(spec))
        seen = np.append(response.y, ends[np.broadcast_to(response.censoring == INTERVAL, len(spec))])
    first = family.support[0] if np.isfinite(family.support[0]) else seen.min()
    crowded = np.quantile(np.unique(seen), np.linspace(0, 1, _QUANTILE_TIMES))
    times = np.append(np.linspace(first, seen.max(), _EVEN_TIMES), crowded)
    if family.discrete:  # The curve is level from each count until just before the next.
        times = np.append(np.floor(times), np.nextafter(np.floor(times) + 1, -np.inf))
    return np.unique(times)


def _first_entry(spec: Spec, rows: Indices) -> float:
    """The data say nothing of the time before anyone was at risk."""
    return float(observed.entries(spec.response[rows], discrete=spec.family.discrete).min())


def _standing_for(uncertainty: Uncertainty, rows: Indices, most: int) -> tuple[Indices, Array, bool]:
    """Rows to average over, their shares, and whether they are only some: quantiles of the linear predictor."""
    spec = uncertainty.spec
    counts = np.broadcast_to(spec.response.frequencies, len(spec))[rows]
    encoded, center = spec.encoded[rows], np.median(np.atleast_2d(uncertainty.values), axis=0, keepdims=True)
    # Rows that agree under these values by chance will not do so under random ones as well.
    values = np.vstack([center, generator(0, "survival").standard_normal(center.shape)])
    traits = [predictor.linear(encoded, values) for predictor in spec.predictors]
    known = [spec.response.weights, spec.response.trials, spec.response.errors]
    traits += [np.broadcast_to(column, len(spec))[rows] for column in known]
    _, firsts, kinds = np.unique(np.column_stack(traits), axis=0, return_index=True, return_inverse=True)
    shares = np.bincount(kinds.ravel(), counts) / counts.sum()
    if len(firsts) <= most:
        return rows[firsts], shares, False
    picked = np.searchsorted(np.cumsum(shares), (np.arange(most) + 0.5) / most)
    return rows[firsts[picked]], np.full(most, 1 / most), True


def _fitted(
    uncertainty: Uncertainty, rows: Indices, shares: Array, times: Array, since: float, summary: Summary
) -> pd.DataFrame:
    spec = uncertainty.spec
    if since > times[0]:
        times = np.append(since, times[times > since])
    spread = average_survival(uncertainty, spec.encoded[rows], spec.response[rows], shares, times, since)
    return spread.table(summary, pd.Index(times))


def _steps(spec: Spec, rows: Indices, start: float) -> survival_curves.Steps:
    response = spec.response[rows]
    curve = observed.observed_survival(response, discrete=spec.family.discrete, least=start)
    last = max(response.y.max(), curve.ends.max(initial=start))
    levels = np.append(1.0, curve.heights)
    times = np.concatenate([[start], np.column_stack([curve.starts, curve.ends]).ravel(), [last]])
    heights = np.repeat(levels, 2)
    censored = np.unique(response.y[np.broadcast_to(response.censoring == RIGHT, len(rows))])
    return survival_curves.Steps(times, heights, censored, curve.at(censored))
