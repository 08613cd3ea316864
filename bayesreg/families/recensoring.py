"""Hide simulated outcomes as the study hid the real ones.

Each row gets limits, and perhaps points at which it is inspected, from the recorded data and chance alone. They never
depend on the simulated outcome, so the censoring is not informative and the usual likelihood is the right one.

This is the conditional bootstrap (Davison and Hinkley, 1997, section 3.5). A row censored at 7 keeps the limit 7. An
event at 3 shows only that its limit was 3 or more, so one is drawn from the Kaplan-Meier estimate of the limits beyond
3. If all limits are one number, as in a tobit model, that estimate has no other value.
"""

from dataclasses import replace

import numpy as np

from bayesreg.arguments import Array, Mask
from bayesreg.families.base import Family
from bayesreg.families.response import EXACT, INTERVAL, LEFT, RIGHT, Response

_SURE = 100.0  # A cumulative hazard that no draw gets past. It stands for infinity, which could not be subtracted.


def recensor(outcomes: Array, seen: Response, family: Family, rng: np.random.Generator) -> Response:
    """The last axis of ``outcomes`` is the rows. The values, kinds and intervals' ends come back in its shape."""
    y, shape = seen.y, outcomes.shape
    kinds, counts = np.broadcast_to(seen.censoring, y.shape), np.broadcast_to(seen.frequencies, y.shape)
    if set(np.unique(kinds)) == {LEFT, RIGHT}:  # Current status: each row was looked at once.
        return replace(seen, values=y + np.zeros(shape), censoring=np.where(outcomes > y, RIGHT, LEFT))
    ends = np.where(kinds == INTERVAL, seen.interval_end, y)
    starts = y - 1.0 * (kinds == EXACT) if family.discrete else y  # An exact count is above its left limit.
    ceiling = _draw_limits(ends, kinds == RIGHT, seen.lower, counts, shape, rng)
    floor = -_draw_limits(-starts, kinds == LEFT, -seen.upper, counts, shape, rng)

    # What is recorded is that the outcome lies in (low, high], or if they are equal that it is exact.
    low, high = _inspect(outcomes, seen, kinds, counts, rng) if np.any(kinds == INTERVAL) else (outcomes, outcomes)
    above, below = outcomes > ceiling, outcomes <= floor
    low = np.where(above, ceiling, np.where(below, -np.inf, np.maximum(low, floor)))
    high = np.where(above, np.inf, np.where(below, floor, np.minimum(high, ceiling)))
    largest = np.minimum(seen.upper, seen.trials) if family.takes_trials else seen.upper
    found = np.select([low == high, low == -np.inf, high == np.inf], [EXACT, LEFT, RIGHT], INTERVAL)
    found = np.where((found == INTERVAL) & (low < seen.lower), LEFT, found)
    values = np.where(found == LEFT, np.minimum(high, largest), np.maximum(low, seen.lower))
    if not np.any(kinds == INTERVAL):
        return replace(seen, values=values, censoring=found)
    new_ends = np.where(found == INTERVAL, np.minimum(high, largest), unused_ends(values, family))
    return replace(seen, values=values, censoring=found, interval_end=new_ends)


def unused_ends(values: Array, family: Family) -> Array:
    """For rows that are not intervals: ends at which the likelihood's unused branch stays finite."""
    return values + 1.0 if family.support[1] == np.inf else (values + family.support[1]) / 2


def _draw_limits(
    reached: Array, is_limit: Mask, entry: Array | float, counts: Array, shape: tuple[int, ...],
    rng: np.random.Generator,
) -> Array:  # fmt: skip
    """Upper limits, or infinity for none. A row's is ``reached`` where it ``is_limit``, and otherwise at least that."""
    if not is_limit.any():
        return np.full(shape, np.inf)
    limits, place = np.unique(reached[is_limit], return_inverse=True)
    stopped = np.bincount(place, counts[is_limit])

    def up_to_each_limit(values: Array | float) -> Array:
        first = np.searchsorted(limits, np.broadcast_to(values, reached.shape))
        return np.cumsum(np.bincount(first, counts, len(limits) + 1))[:-1]

    passed = np.maximum(up_to_each_limit(entry) - up_to_each_limit(reached), 0.0)
    with np.errstate(divide="ignore"):
        hazard = np.append(0.0, np.cumsum(np.minimum(np.log1p(stopped / passed), _SURE)))
    drawn = hazard[np.searchsorted(limits, reached)] + rng.standard_exponential(shape)
    return np.where(is_limit, reached, np.append(limits, np.inf)[np.searchsorted(hazard, drawn, side="right") - 1])


def _inspect(
    outcomes: Array, seen: Response, kinds: Array, counts: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The inspections just before and after each outcome. Both are the outcome, in a row that is seen exactly.

    They are taken from all the ends and limits in the data. A row whose own interval spans k of those is inspected at
    every k-th, so brackets that all rows share come out as they are. A row beyond a limit takes another row's k.
    """
    cuts = np.unique(
        np.append(seen.y[kinds != EXACT], np.broadcast_to(seen.interval_end, kinds.shape)[kinds == INTERVAL])
    )
    own = np.searchsorted(cuts, seen.y)
    spans = np.where(kinds == INTERVAL, np.searchsorted(cuts, seen.interval_end) - own, 0)
    within = (kinds == EXACT) | (kinds == INTERVAL)
    borrowed = rng.choice(spans[within], outcomes.shape, p=counts[within] / counts[within].sum())
    spans = np.where(within, spans, borrowed)
    step = np.maximum(spans, 1)
    before = own + (np.searchsorted(cuts, outcomes) - 1 - own) // step * step
    padded = np.concatenate([[-np.inf], cuts, [np.inf]])
    low, high = (padded[np.clip(place + 1, 0, len(cuts) + 1)] for place in (before, before + step))
    return np.where(spans > 0, low, outcomes), np.where(spans > 0, high, outcomes)
