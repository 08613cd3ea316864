"""Which rows follow one another in time, as far as a model can tell; and whether they were merely sorted."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from bayesreg.arguments import Array, Indices, Mask
from bayesreg.design.columns import Labels
from bayesreg.errors import DataError
from bayesreg.spec import Spec

_CLEARLY_ONE_WAY = 3.0  # Standard errors, in a sign test of rises against falls.
_NEARLY_AS_STEADY = 2 / 3  # A sort by the outcome leaves a predictor this steady only where it explains nearly all.
_FEW_CHANGES = 0.9  # As a share of those that a random order would give.
_FEWEST_PAIRS = 5


@dataclass(frozen=True, eq=False)
class Succession:
    """Pairs of rows: each of ``later`` comes next after the same place in ``earlier``.

    The order is that of the column ``time``, or else of the rows. With ``groups``, each row's code in the grouping
    called ``grouping``, no pair spans two groups.
    """

    earlier: Indices
    later: Indices
    time: str | None
    grouping: str | None
    groups: Indices | None

    def steps(self, column: Array | Labels) -> Array:
        """The sign of the column's change in each pair."""
        values = column.codes if isinstance(column, Labels) else column
        before, after = values[self.earlier], values[self.later]
        return (after > before).astype(np.int8) - (after < before)


def successions(spec: Spec) -> Iterator[Succession]:
    """The order of the rows and of any predictor that counts time; within each grouping, and among all rows."""
    groupings: dict[str | None, Indices | None] = {
        group.term.name: spec.group_rows(group).levels for group in spec.groups
    }
    # Where rows come group by group, their order within the groups is all there is to their order.
    if not any(np.mean(codes[1:] == codes[:-1]) > 0.5 for codes in groupings.values() if codes is not None):
        groupings[None] = None
    for grouping, groups in groupings.items():
        by_row = _succession(np.arange(len(spec)), None, grouping, groups)
        if len(by_row.earlier) < _FEWEST_PAIRS:
            continue
        yield by_row
        longest = len(spec) if groups is None else np.bincount(groups).max()
        for name, (low, high) in spec.numeric_ranges.items():
            values = spec.table.columns[name]
            if high - low < longest - 1 or low % 1 or high % 1 or abs(by_row.steps(values).mean()) == 1:
                continue  # Not a count of periods; or the rows are in its order already.
            by_time = _succession(np.argsort(values), name, grouping, groups)
            gaps = values[by_time.later] - values[by_time.earlier]
            if gaps.min() > 0 and np.mean(gaps == np.median(gaps)) > 0.5:
                yield by_time


def _succession(order: Indices, time: str | None, grouping: str | None, groups: Indices | None) -> Succession:
    if groups is None:
        return Succession(order[:-1], order[1:], time, None, None)
    order = order[np.argsort(groups[order], kind="stable")]
    together = groups[order[1:]] == groups[order[:-1]]
    return Succession(order[:-1][together], order[1:][together], time, grouping, groups)


def sorted_by_outcome(spec: Spec, succession: Succession) -> bool:
    """Whether the rows were put in order of the outcome, overall or within the values of other columns.

    Their residuals are then correlated under any model. A series that simply grows is in order too, but then
    some predictor, such as its time, is nearly as much so.
    """
    if succession.time is not None:
        return False
    design = spec.design
    names = dict.fromkeys([*design.predictor_columns, *design.grouping_columns])
    steps = {name: succession.steps(spec.table.columns[name]) for name in names}
    # The pairs that a sort by the outcome may have been confined to.
    everywhere = np.ones(len(succession.earlier), dtype=bool)
    unchanged = [step == 0 for step in steps.values()]
    in_cells = np.logical_and.reduce([everywhere, *(mask for mask in unchanged if mask.mean() >= 0.5)])
    if spec.family.discrete and _comes_in_runs(spec.y, succession):
        unchanged += [succession.steps(column) == 0 for column in _other_columns(spec)]
    for outcome in map(succession.steps, _sort_keys(spec)):
        for pairs in (everywhere, in_cells, *unchanged):
            if _runs_one_way(outcome, pairs) and not any(
                _shares_trend(steps[name][pairs], outcome[pairs]) for name in spec.numeric_ranges
            ):
                return True
    return False


def _comes_in_runs(y: Array, succession: Succession) -> bool:
    """Runs of 0 and of 1 rise as often as they fall, so only the column that they were sorted within can tell."""
    shares = np.unique(y, return_counts=True)[1] / len(y)
    return bool(np.mean(succession.steps(y) != 0) < _FEW_CHANGES * (1 - shares @ shares))


def _other_columns(spec: Spec) -> Iterator[Array | Labels]:
    for name in spec.frame.columns.difference(spec.design.columns):
        with suppress(DataError):  # It has gaps, or cannot be read.
            yield spec.column(name)


def _sort_keys(spec: Spec) -> list[Array]:
    """The outcome; and the share or the rate, where there are trials or an offset."""
    keys = [spec.y, spec.y / spec.size] if spec.family.takes_trials else [spec.y]
    if spec.design.layout.terms.offsets:
        with np.errstate(divide="ignore"):
            keys.append(np.round(spec.family.link.forward(keys[-1]) - spec.predictors.offset, 10))
    return keys


def _rises_and_falls(steps: Array) -> tuple[int, int]:
    return int(np.count_nonzero(steps > 0)), int(np.count_nonzero(steps < 0))


def _runs_one_way(steps: Array, pairs: Mask) -> bool:
    """However correlated, a series without a trend falls as often as it rises."""
    rises, falls = _rises_and_falls(steps[pairs])
    if abs(rises - falls) > _CLEARLY_ONE_WAY * np.sqrt(rises + falls):
        return True
    return bool(pairs.mean() >= 0.5) and min(rises, falls) == 0 < max(rises, falls)  # A sorted 0/1 outcome rises once.


def _shares_trend(predictor: Array, outcome: Array) -> bool:
    if np.mean(predictor != 0) <= 0.5:
        return False
    # A column that only breaks ties in the outcome is steady as well, but starts again wherever the outcome changes.
    keeps_going = _drift(predictor) * _drift(predictor[outcome != 0]) > 0
    return keeps_going and abs(_drift(predictor)) >= _NEARLY_AS_STEADY * abs(_drift(outcome))


def _drift(steps: Array) -> float:
    """From -1, where every change is a fall, to 1, where every change is a rise."""
    rises, falls = _rises_and_falls(steps)
    return (rises - falls) / max(rises + falls, 1)
