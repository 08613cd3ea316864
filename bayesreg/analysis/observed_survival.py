"""The survival curve of the data alone: Kaplan and Meier's, or Turnbull's for left and interval censoring."""

from dataclasses import dataclass

import numpy as np

from bayesreg.arguments import Array
from bayesreg.families.response import EXACT, INTERVAL, LEFT, RIGHT, Response

_MOST_STEPS, _SETTLED = 5_000, 1e-7
_MOST_VISITS = 50_000_000  # Of a row, in all steps together.


@dataclass(frozen=True)
class ObservedSurvival:
    """Survival is ``heights[k]`` from ``ends[k]`` on. It fell to that somewhere from ``starts[k]`` to ``ends[k]``."""

    starts: Array
    ends: Array
    heights: Array

    def at(self, times: Array) -> Array:
        return np.append(1.0, self.heights)[np.searchsorted(self.ends, times, side="right")]


def is_right_censored_only(response: Response) -> bool:
    return bool(np.isin(response.censoring, (EXACT, RIGHT)).all())


def why_no_estimate(response: Response) -> str:
    """Nothing, if ``observed_survival`` has one."""
    if response.values is None:
        return "the data have no outcome yet"
    if np.isfinite(response.upper).any():
        return "an upper bound keeps the longest times out of the data"
    if np.isfinite(response.lower).any() and not is_right_censored_only(response):
        return "it cannot allow for both late entry and left or interval censoring"
    return ""


def entries(response: Response, *, discrete: bool) -> Array:
    """A row is at risk after its entry, as in R. A bound that is itself a possible outcome counts as just before."""
    lower = np.broadcast_to(response.lower, len(response.y))
    return np.where(discrete | (response.y == lower), np.nextafter(lower, -np.inf), lower)


def observed_survival(response: Response, *, discrete: bool, least: float) -> ObservedSurvival:
    """``least`` is where the curve starts: no outcome is below it."""
    y = response.y
    counts, kinds = (np.broadcast_to(each, len(y)) for each in (response.frequencies, response.censoring))
    if is_right_censored_only(response):
        return _kaplan_meier(entries(response, discrete=discrete), y, kinds == EXACT, counts)
    after = np.where(kinds == LEFT, -np.inf, np.where(kinds == EXACT, np.nextafter(y, -np.inf), y))
    until = np.where(kinds == RIGHT, np.inf, np.where(kinds == INTERVAL, response.interval_end, y))
    found = _turnbull(after, until, counts)
    return ObservedSurvival(np.maximum(found.starts, least), found.ends, found.heights)


def _total_from(values: Array, counts: Array, times: Array) -> Array:
    """For each time, the counts of the values that are at least that."""
    order = np.argsort(values)
    return np.append(np.cumsum(counts[order][::-1])[::-1], 0)[np.searchsorted(values[order], times)]


def _kaplan_meier(entry: Array, y: Array, is_event: Array, counts: Array) -> ObservedSurvival:
    times, places = np.unique(y[is_event], return_inverse=True)
    events = np.bincount(places, counts[is_event], len(times))
    at_risk = _total_from(y, counts, times) - _total_from(entry, counts, times)
    return ObservedSurvival(times, times, np.cumprod(1 - events / np.maximum(at_risk, events)))


def _turnbull(after: Array, until: Array, counts: Array) -> ObservedSurvival:
    """Each outcome is in (after, until]. Turnbull (1976): all mass lies in the innermost overlaps of those intervals.

    Each step shares a row out among the overlaps that it covers, in proportion to their masses so far.
    """
    starts, ends = np.unique(after), np.unique(until)
    next_end = np.searchsorted(ends, starts, side="right")
    innermost = np.append(np.diff(next_end) > 0, True)
    starts, ends = starts[innermost], ends[next_end[innermost]]
    covered = np.column_stack([np.searchsorted(starts, after), np.searchsorted(ends, until, side="right")])
    covered, places = np.unique(covered, axis=0, return_inverse=True)
    (first, stop), shares = covered.T, np.bincount(places.ravel(), counts) / counts.sum()
    reached = np.linspace(0, 1, len(starts) + 1)
    for _ in range(min(_MOST_STEPS, max(100, _MOST_VISITS // len(shares)))):
        ratios = shares / np.maximum(reached[stop] - reached[first], 1e-300)
        gains = np.cumsum(np.bincount(first, ratios, len(reached)) - np.bincount(stop, ratios, len(reached)))[:-1]
        before, reached = reached, np.append(0, np.cumsum(np.diff(reached) * gains))
        if np.abs(reached - before).max() < _SETTLED:
            break
    finite = np.isfinite(ends)
    return ObservedSurvival(starts[finite], ends[finite], np.clip(1 - reached[1:], 0, 1)[finite])
