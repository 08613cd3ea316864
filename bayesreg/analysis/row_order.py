"""Whether rows were sorted by the outcome, wholly or in part, so that their order is not that of time."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from bayesreg.analysis.successions import Succession
from bayesreg.arguments import Array, Mask
from bayesreg.design.columns import Labels
from bayesreg.errors import DataError
from bayesreg.spec import Spec

_CLEARLY_ONE_WAY = 3.0  # Standard errors, in a sign test of rises against falls.
_NEARLY_AS_STEADY = 2 / 3  # A sort by the outcome leaves a predictor this steady only where it explains nearly all.
_FEW_CHANGES = 0.9  # As a share of those that a random order would give.
_FEWEST_IN_A_BLOCK = 5
_MOST_EDGES = 2  # Of a single block: one at either end of the data, and two in the middle.
_FEW_EDGES = 0.25  # As a share of those that a random order would give.


def outside_blocks(spec: Spec, succession: Succession) -> Succession:
    """Without the rows at zero, or at a limit of the outcome, if they were stored as a block of their own.

    Surveys often list those who work and then those who do not. A real series may begin with zeros too, so the other
    rows are still tested. An intermittent series has many runs of zeros, and is left whole.
    """
    if succession.time is not None:
        return succession
    outcome = spec.y / spec.response.trials if spec.family.takes_trials else spec.y
    whole = succession
    for value in dict.fromkeys([0.0, outcome.min(), outcome.max()]):
        tied = outcome == value
        if (
            np.count_nonzero(tied) < _FEWEST_IN_A_BLOCK or tied.all() or not np.ptp(outcome[~tied])
        ):  # Or 0/1: no others to test.
            continue
        edges = whole.steps(tied)
        count, by_chance = np.count_nonzero(edges), 2 * len(edges) * tied.mean() * (1 - tied.mean())
        if not 0 < count <= _FEW_EDGES * by_chance:
            continue
        confinements = _confinements(whole, _predictor_steps(spec, whole))
        if count <= _MOST_EDGES or any(_runs_one_way(edges, pairs) for pairs in confinements):
            succession = succession.only(~tied)
    return succession


def _predictor_steps(spec: Spec, succession: Succession) -> dict[str, Array]:
    names = dict.fromkeys([*spec.design.predictor_columns, *spec.design.grouping_columns])
    return {name: succession.steps(spec.table.columns[name]) for name in names}


def _confinements(succession: Succession, steps: dict[str, Array]) -> list[Mask]:
    """The pairs that a sort may have been confined to: all, those in one cell, and those within one column's values."""
    everywhere = np.ones(len(succession.earlier), dtype=bool)
    unchanged = [step == 0 for step in steps.values()]
    in_cells = np.logical_and.reduce([everywhere, *(mask for mask in unchanged if _holds_mostly(mask))])
    return [everywhere, in_cells, *filter(np.count_nonzero, unchanged)]


def _holds_mostly(mask: Mask) -> bool:
    return bool(2 * np.count_nonzero(mask) >= len(mask))


def sorted_by_outcome(spec: Spec, succession: Succession) -> bool:
    """Whether the rows were put in order of the outcome, overall or within the values of other columns.

    Their residuals are then correlated under any model. A series that simply grows is in order too, but then
    some predictor, such as its time, is nearly as much so.
    """
    if succession.time is not None:
        return False
    if spec.design.additions.status is not None and _comes_in_runs(spec.response.censoring, succession, _FEW_EDGES):
        return True  # Those with the event were listed together.
    steps = _predictor_steps(spec, succession)
    confinements = _confinements(succession, steps)
    if spec.family.discrete and _comes_in_runs(spec.y, succession):
        confinements += [succession.steps(column) == 0 for column in _other_columns(spec)]
    for outcome in map(succession.steps, _sort_keys(spec)):
        for pairs in confinements:
            if _runs_one_way(outcome, pairs) and not any(
                _shares_trend(steps[name][pairs], outcome[pairs]) for name in spec.numeric_ranges
            ):
                return True
    return False


def _comes_in_runs(y: Array, succession: Succession, few: float = _FEW_CHANGES) -> bool:
    """Runs of 0 and of 1 rise as often as they fall, so only the column that they were sorted within can tell."""
    shares = np.unique(y, return_counts=True)[1] / len(y)
    return bool(np.mean(succession.steps(y) != 0) < few * (1 - shares @ shares))


def _other_columns(spec: Spec) -> Iterator[Array | Labels]:
    for name in spec.frame.columns.difference(spec.design.columns):
        with suppress(DataError):  # It has gaps, or cannot be read.
            yield spec.column(name)


def _sort_keys(spec: Spec) -> list[Array]:
    """The outcome; and the share or the rate, where there are trials or an offset; and the censoring."""
    keys = [spec.y, spec.y / spec.response.trials] if spec.family.takes_trials else [spec.y]
    if spec.design.mean.layout.terms.offsets and not spec.family.has_categories:
        with np.errstate(divide="ignore", invalid="ignore"):
            keys.append(np.round(spec.family.link.forward(keys[-1]) - spec.encoded.mean.offset, 10))
    if np.ndim(spec.response.censoring):
        keys.append(spec.response.censoring)
    return keys


def _rises_and_falls(steps: Array) -> tuple[int, int]:
    return int(np.count_nonzero(steps > 0)), int(np.count_nonzero(steps < 0))


def _runs_one_way(steps: Array, pairs: Mask) -> bool:
    """However correlated, a series without a trend falls as often as it rises."""
    rises, falls = _rises_and_falls(steps[pairs])
    if abs(rises - falls) > _CLEARLY_ONE_WAY * np.sqrt(rises + falls):
        return True
    return min(rises, falls) == 0 < max(rises, falls) and _holds_mostly(pairs)  # A sorted 0/1 outcome rises once.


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
