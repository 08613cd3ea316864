"""Read ``by=``, ``over=``, ``at=``, ``weights=`` and ``groups=`` into the rows to average over, and words for them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.analysis.by_category import CATEGORY
from bayesreg.analysis.formulas_read import FormulasRead
from bayesreg.analysis.group_choice import GroupChoice, choose_groups
from bayesreg.analysis.new_rows import as_frame, read_new_table
from bayesreg.analysis.population import Margin, Population
from bayesreg.analysis.quantities import Quantity
from bayesreg.analysis.reference_grid import nesting, reference_grid
from bayesreg.analysis.settings import given_values, is_labelled, subgroups, values_to_compare
from bayesreg.arguments import Array
from bayesreg.design.columns import Labels, Table, as_series, read_column, with_weights
from bayesreg.design.expressions import columns_in
from bayesreg.errors import BayesregError, DataError, counted, listing, suggestion
from bayesreg.spec import Spec

GRID, DATA = "grid", "data"
_MOST_NAMED = 8


@dataclass(frozen=True)
class Averaging:
    """The user's arguments, as they were given."""

    by: Any = None
    over: Any = GRID
    at: Any = None
    weights: Any = None
    groups: Any = True


@dataclass(frozen=True)
class AveragedOver:
    population: Population
    choice: GroupChoice
    words: str


def column_names(given: Any, argument: str) -> list[str]:
    names = [] if given is None else list(given) if isinstance(given, list | tuple | pd.Index) else [given]
    if not all(isinstance(name, str) for name in names):
        raise BayesregError(f"{argument} takes a column's name, or a list of names; got {given!r:.80}.")
    return names


def averaged_over(
    quantity: Quantity, columns: Sequence[str], asked: Averaging, moved: Margin | None = None, *, merges: bool = True
) -> AveragedOver:
    """A cell for each value of ``by`` and of the ``columns``, or of the column that an effect has ``moved``."""
    by = column_names(asked.by, "by=")
    keys = [*by, *columns, *(moved.keys if moved else ())]
    if twice := [name for name in keys if keys.count(name) > 1]:
        raise BayesregError(
            f"{twice[0]!r} is named twice. by= takes the columns within whose levels others are compared."
        )
    if quantity.by_category and CATEGORY in keys:
        raise BayesregError(
            f"The outcome's categories are under the name {CATEGORY!r}. Rename that column of the data."
        )
    settings = _settings(quantity, asked.at)
    if moved is not None:
        (name,) = moved.keys
        if name in settings:
            raise BayesregError(f"To compare chosen values of {name!r}, give them as values=, not at=.")
        settings[name] = moved
    choice = choose_groups(quantity, asked.groups)
    if isinstance(asked.over, str) and asked.over == GRID:
        if asked.groups is True:
            choice = _named_groups(quantity, [*keys, *settings])
        margins, words = _over_grid(quantity, keys, settings, asked, choice, next(iter(moved.keys)) if moved else None)
    else:
        margins, words = _over_rows(quantity, columns, by, settings, asked, choice)
        margins[0] = margins[0].merged() if merges else margins[0]
    given = [_describe_setting(name, each) for name, each in settings.items() if name not in keys]
    words += f" At {', '.join(given)}." if given else ""
    margins = [replace(each, keys={name: key for name, key in each.keys.items() if name in keys}) for each in margins]
    return AveragedOver(Population(margins, keys), choice, (words + _describe_groups(quantity, choice)).strip())


def _columns_needed(quantity: Quantity, choice: GroupChoice) -> list[str]:
    design = quantity.spec.design
    # In cbind(successes, failures), the outcome's own columns give the trials.
    has_cbind = quantity.needs_weights_or_trials and len(design.outcome_parts) > 1 and design.has_outcome
    counts = design.outcome_columns if has_cbind else ()
    return list(dict.fromkeys([*choice.inputs(quantity.formulas), *quantity.known_columns, *counts]))


def _settings(quantity: Quantity, at: Any) -> dict[str, Margin]:
    if at is None:
        return {}
    if not isinstance(at, Mapping):
        raise BayesregError(
            f"at= takes a dict of columns and their values, such as {{'x': [0, 10]}}; got a {type(at).__name__}. "
            "To average over rows of your own, pass them as over=."
        )
    design = quantity.spec.design
    known = [*design.inputs(design.groupings), *design.known_columns, *quantity.known_columns]
    for name in at:
        if name not in known:
            raise BayesregError(f"at= names {name!r}, which the formula does not use. {suggestion(str(name), known)}")
    return {name: given_values(quantity.spec, quantity.formulas, name, values) for name, values in at.items()}


def parameters_moved(spec: Spec, name: str) -> list[str]:
    """Those whose formula has the column, other than to group by."""
    each = {predictor.parameter: FormulasRead(spec.design, (predictor.parameter,)) for predictor in spec.predictors}
    return [parameter for parameter, read in each.items() if name in (*read.predictor_columns, *read.offset_columns)]


def _check_can_be_set(quantity: Quantity, name: str, choice: GroupChoice) -> None:
    spec, formulas = quantity.spec, quantity.formulas
    known = [*_columns_needed(quantity, choice), *formulas.predictor_columns]
    if name in known:
        return
    if name in formulas.inputs(spec.design.groupings):
        raise BayesregError(
            f"{name!r} only says which group a row is in, and these means leave its effects out. Name every column of "
            "its grouping, and leave groups= out."
        )
    if moved := parameters_moved(spec, name):
        raise BayesregError(
            f"{name!r} has no effect on {quantity.name}: it is only in the formula for {' and '.join(moved)}. "
            f"For that, add parameter={moved[0]!r}."
        )
    advice = suggestion(name, dict.fromkeys(known))
    if name in spec.frame.columns:
        advice = f"To split the data's rows by it, use by={name!r} with over='data'."
    raise BayesregError(f"{name!r} is not a column among the predictors. {advice}")


# Over a grid.


def _named_groups(quantity: Quantity, named: Sequence[str]) -> GroupChoice:
    """A grid leaves group effects out, but for a grouping that the user names and that is not made of predictors."""
    included, formulas = [], quantity.formulas
    for term in formulas.groups:
        columns = set(columns_in(term.factors, quantity.spec.design.columns))
        if columns <= set(named) and not columns <= set(formulas.inputs([])):
            included.append(term.name)
    return GroupChoice(included)


def _over_grid(
    quantity: Quantity, keys: list[str], given: dict[str, Margin], asked: Averaging, choice: GroupChoice,
    moved: str | None,
) -> tuple[list[Margin], str]:  # fmt: skip
    if asked.weights is not None:
        raise BayesregError(
            "A grid weighs all levels equally, and weights= is for the rows of a frame given as over=. To weigh levels "
            "as the data do, use over='data'."
        )
    settings, needed = dict(given), _columns_needed(quantity, choice)
    for name in keys:
        _check_can_be_set(quantity, name, choice)
        if name not in settings:
            settings[name] = values_to_compare(quantity.spec, quantity.formulas, name)
    grid = reference_grid(quantity, needed, settings, keys, choice.included, moved)
    words = f"Averaged equally over the levels of {_listed(grid.averaged)}." if grid.averaged else ""
    for inner, outers in grid.parents.items():
        if inner in (*grid.averaged, *settings):
            words += f" {inner} is nested in {_listed(outers)}."
        else:
            words += f" Each {outers[0]} has its own {inner}."
    if grid.held:
        words += f" Held at {_listed([f'{name} = {_shown(value)}' for name, value in grid.held.items()])}."
    return grid.margins, words


# Over the data, or a frame.


def _over_rows(
    quantity: Quantity, columns: Sequence[str], by: list[str], given: dict[str, Margin], asked: Averaging,
    choice: GroupChoice,
) -> tuple[list[Margin], str]:  # fmt: skip
    """A column is either set in every row, or splits the rows. The rows' own margin comes first."""
    spec, formulas, settings = quantity.spec, quantity.formulas, dict(given)
    is_data = isinstance(asked.over, str)
    if is_data and asked.over != DATA:
        raise BayesregError(f"over= takes 'grid', 'data' or a frame of rows; got {asked.over!r:.80}.")
    frame = spec.frame if is_data else as_frame(asked.over)
    fixed = _cannot_be_set(quantity) if is_data and columns else frame.columns
    for name in [*(name for name in columns if name not in fixed), *(name for name in by if name not in frame.columns)]:
        _check_can_be_set(quantity, name, choice)
        if name not in settings:
            settings[name] = values_to_compare(spec, formulas, name)
    splitting = [name for name in [*by, *columns] if name not in settings]
    if is_data:
        table, read = spec.table, {name: spec.column(name) for name in splitting}
        weights = np.broadcast_to(spec.response.trials * spec.response.frequencies, len(spec))
    else:
        table, read = _complete_rows(quantity, frame, settings, choice), {n: _whole(frame, n) for n in splitting}
        weights = np.ones(len(frame))
    if asked.weights is not None:
        weights = _read_weights(frame, asked.weights, table.kept)
    needed = set(_columns_needed(quantity, choice)) - set(settings)
    table = replace(table, columns={name: column for name, column in table.columns.items() if name in needed})
    margin = Margin(
        table, weights, {name: subgroups(spec, formulas, name, column, table) for name, column in read.items()}
    )
    words = f"Averaged over the {counted(len(table), 'row')} {'of the data' if is_data else 'given'}"
    words += f", split by {_listed(splitting)}" if splitting else ""
    if asked.weights is not None:
        words += f", weighted by {asked.weights}" if isinstance(asked.weights, str) else ", with their weights"
    if set_in_all := [name for name in [*by, *columns] if name in settings]:
        words += f", with {_listed(set_in_all)} set to each value in every row"
    return [margin if weights.all() else margin.rows(np.flatnonzero(weights)), *settings.values()], words + "."


def _cannot_be_set(quantity: Quantity) -> set[str]:
    """A row cannot be moved to another group or nest alone, since its other columns would no longer fit."""
    spec, formulas = quantity.spec, quantity.formulas
    parents = nesting(
        spec, formulas, [name for name in formulas.predictor_columns if is_labelled(spec, formulas, name)]
    )
    labelling = set(spec.design.grouping_columns) - set(formulas.predictor_columns)
    return {*labelling, *parents, *(outer for outers in parents.values() for outer in outers)}


def _complete_rows(
    quantity: Quantity, frame: pd.DataFrame, settings: Mapping[str, Margin], choice: GroupChoice
) -> Table:
    if not len(frame):
        raise DataError("over= has no rows to average over.")
    first = np.zeros(len(frame), dtype=np.intp)
    stand_ins = {name: as_series(each.table.columns[name][first]) for name, each in settings.items()}
    table = read_new_table(quantity, frame.assign(**stand_ins), choice)
    if len(table) < len(frame):
        cause = f"lacks {listing(table.missing)}" if table.missing else "has a weight of zero"
        raise DataError(
            f"over= {cause} in {counted(len(frame) - len(table), 'row')}, the first at index "
            f"{frame.index[~table.kept].tolist()[0]!r}. Fill or drop those rows."
        )
    return table


def _whole(frame: pd.DataFrame, name: str, kept: Any = slice(None)) -> Any:
    column, missing = read_column(frame, name)
    if count := int(missing[kept].sum()):
        raise DataError(f"Column {name!r} is missing in {counted(count, 'row')} of over=. Fill or drop those rows.")
    return column[kept]


def _read_weights(frame: pd.DataFrame, given: Any, kept: Array) -> Array:
    weights = _whole(*with_weights(frame, given), kept)  # type: ignore[arg-type]
    if not isinstance(weights, Labels):
        weights = np.asarray(weights, dtype=np.float64)
        if np.isfinite(weights).all() and weights.min() >= 0 and weights.any():
            return weights / weights.max()
    raise DataError("weights= must be finite numbers from 0 up, such as each row's count of people, and not all 0.")


# Words.


def _listed(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMED:
        return f"{', '.join(names[:_MOST_NAMED])} and {len(names) - _MOST_NAMED:,} more"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _shown(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _describe_setting(name: str, setting: Margin) -> str:
    values = [_shown(value) for value in setting.keys[name].values]
    return f"{setting.keys[name].title or name} = {_listed(values)}" + (
        " (averaged equally)" if len(values) > 1 else ""
    )


def _describe_groups(quantity: Quantity, choice: GroupChoice) -> str:
    groupings = list(dict.fromkeys(term.name for term in quantity.formulas.groups))
    kept = [name for name in groupings if name in choice.included]
    left_out = [name for name in groupings if name not in kept]
    words = f" With these groups' own effects of {_listed(kept)}." if kept else ""
    if left_out and choice.averaged:
        words += f" For the population of groups, with the effects of {_listed(left_out)} integrated out."
    elif left_out:
        words += f" For a typical group, with no effect of {_listed(left_out)}"
        words += "." if quantity.is_linear else "; groups='average' gives the population's mean."
    return words
