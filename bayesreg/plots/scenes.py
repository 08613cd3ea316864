"""Choose the rows at which a plot evaluates a model: one column varies, and the others are held."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.analysis.column_values import is_factor, level_values, typical
from bayesreg.analysis.quantities import Quantity
from bayesreg.arguments import Mask
from bayesreg.design.columns import Labels, label, snapshot
from bayesreg.design.matrix import MEAN
from bayesreg.errors import BayesregError, listing, suggestion
from bayesreg.plots.figures import theme
from bayesreg.plots.figures.regression import Band, Scene
from bayesreg.plots.group_values import group_values
from bayesreg.plots.marks import marks_of
from bayesreg.spec import Spec

MISSING_BAND = " Where a band is missing, the fit gives no interval; its summary says why."
_GRID_POINTS = 80
_MOST_GROUPS = 36
_MOST_NAMED = 6  # Columns whose values a caption gives.
_NO_PREDICTOR = "The model has no predictor to plot against; plot.halfeye() shows its parameters."


def _inputs(spec: Spec) -> list[str]:
    design = spec.design
    weights = [spec.weights] if spec.weights else []
    return list(dict.fromkeys([*design.predictor_columns, *design.offset_columns, *weights, *_known_columns(spec)]))


def _known_columns(spec: Spec) -> list[str]:
    """Those of se(), trials() and trunc() that a new observation needs."""
    needed = Quantity(spec, "prediction", spec.family).known_columns
    return [name for name in spec.design.known_columns if name in needed]


def rows_with(spec: Spec, name: str, value: Any) -> Mask:
    column = spec.table.columns[name]
    if isinstance(column, Labels):
        return np.asarray(column.recoded([label(value)]).codes == 0)
    return np.ma.filled(column == value, False)


def _given_rows(spec: Spec, at: Any) -> pd.DataFrame:
    given = snapshot({} if at is None else at, copy=False)
    allowed = [*spec.design.columns, *spec.design.outcome_columns]
    for name in given.columns:
        if name not in allowed and not isinstance(at, pd.DataFrame):
            raise BayesregError(f"at= names {name!r}, which the formula does not use. {suggestion(name, allowed)}")
    rows = given.reset_index(drop=True) if len(given) else pd.DataFrame(index=[0])
    if rows[[name for name in _inputs(spec) if name in rows.columns]].isna().any(axis=None):
        raise BayesregError("at= cannot hold a missing value.")
    return rows


def _completed(spec: Spec, rows: pd.DataFrame, moving: str | None = None) -> tuple[pd.DataFrame, list[str]]:
    """Fill in the columns that ``rows`` lack, and list those that were taken from a group.

    A column that is constant within a group that the row names gets that group's value; any other, a typical one.
    The column ``moving`` is about to be swept, so it neither names a group nor belongs to one.
    """
    inputs, groupings = _inputs(spec), spec.design.grouping_columns
    names = [name for name in dict.fromkeys([*inputs, *groupings]) if name != moving]
    naming = [name for name in names if name in rows.columns and (name in groupings or is_factor(spec, name))]
    of_groups = group_values(spec, rows, naming, [name for name in names if name not in rows.columns])
    filled = {name: typical(spec, name) for name in inputs if name not in rows.columns}
    for name, values in of_groups.items():
        usual = filled.get(name)
        filled[name] = pd.Series([usual if value is None else value for value in values], dtype=object)
        if not filled[name].isna().any():
            filled[name] = filled[name].infer_objects()
    return rows.assign(**filled), list(of_groups)


def held_rows(spec: Spec, at: Any) -> tuple[pd.DataFrame, list[str]]:
    """The rows of ``at``, completed; and the columns that were added."""
    given = _given_rows(spec, at)
    rows = _completed(spec, given)[0]
    return rows, [name for name in rows.columns if name not in given.columns]


def with_groups(spec: Spec, rows: pd.DataFrame, kind: str) -> tuple[pd.DataFrame, list[str]]:
    """Where rows name no group, the mean is a typical group's, and a new observation is from a new group."""
    unnamed = [name for name in spec.design.grouping_columns if name not in rows.columns or rows[name].isna().all()]
    rows = rows.infer_objects()
    if kind == "prediction":
        return rows.assign(**dict.fromkeys(unnamed, "(a new group)")), [term.name for term in spec.design.groups]
    return rows, [term.name for term in spec.design.groups if set(spec.design.inputs([term.name])).isdisjoint(unnamed)]


def describe_groups(spec: Spec, rows: pd.DataFrame, quantity: Quantity) -> str:
    """Whose mean is drawn where the rows name no group. Effects of zero are the average only on a straight scale."""
    included = with_groups(spec, rows, "mean")[1]
    names = dict.fromkeys(term.name for term in quantity.formulas.groups if term.name not in included)
    if not names:
        return ""
    words = f" {subject_of(quantity)} is for a typical group, with no effect of {' or '.join(names)}"
    return f"{words}." if quantity.is_linear else f"{words}; it is not the average over the groups."


def subject_of(quantity: Quantity) -> str:
    """To begin a sentence with."""
    if quantity.name == quantity.parameter:
        return quantity.name
    return quantity.name[0].upper() + quantity.name[1:]


def describe_point(row: pd.Series, names: list[str]) -> str:
    shown = [
        f"{name} = {f'{row[name]:.6g}' if isinstance(row[name], float) else row[name]}" for name in names[:_MOST_NAMED]
    ]
    return ", ".join(shown) + (f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else "")


@dataclass(frozen=True)
class Sweep:
    """``frames`` holds the grid's rows for each group. ``marked`` is the x that ``at=`` asked to mark, if any."""

    scene: Scene
    x: str
    frames: list[pd.DataFrame]
    marked: float | None
    held: str


def default_x(quantities: Sequence[Quantity]) -> str:
    """The first column that a curve depends on, or else any predictor; if possible, one that all models have."""
    designs = [quantity.spec.design for quantity in quantities]
    columns = [name for quantity in quantities for name in quantity.formulas.predictor_columns]
    columns += [name for design in designs for name in design.predictor_columns]
    shared = [name for name in columns if all(name in design.predictor_columns for design in designs)]
    if not columns:
        raise BayesregError(_NO_PREDICTOR)
    return (shared or columns)[0]


def sweep(quantity: Quantity, x: str, at: Any, by: str | None, *, with_observations: bool = False) -> Sweep:
    """``with_observations`` says that new observations are drawn too, and they depend on every formula."""
    spec, known = quantity.spec, quantity.spec.design.predictor_columns
    if not known:
        raise BayesregError(_NO_PREDICTOR)
    must_be_predictors = [x] if by is None or by in spec.design.grouping_columns else [x, by]
    for name in must_be_predictors:
        if name not in known:
            raise BayesregError(f"{name!r} is not a column among the predictors. {suggestion(str(name), known)}")
    at = at if at is None or isinstance(at, Mapping | pd.DataFrame | pd.Series) else {x: at}
    rows = _given_rows(spec, at)
    if len(rows) > 1:
        raise BayesregError(
            "Here at= takes one value for each column. To draw a curve for each level of a factor, use by=."
        )
    marked, column = None, spec.table.columns[x]
    levels: tuple[str, ...] = ()
    if is_factor(spec, x):
        values, labels = level_values(spec, x), spec.labels_of(x)
        positions, grid, levels = labels.codes * 1.0, np.arange(len(values)) * 1.0, labels.levels
    else:
        if x in rows.columns:
            marked = float(pd.to_numeric(rows[x], errors="coerce").iloc[0])
            if not np.isfinite(marked):
                raise BayesregError(f"at= needs a number for {x!r}; got {rows[x].iloc[0]!r}.")
        reach = [column.min(), column.max(), *([] if marked is None else [marked])]
        positions, grid = column, np.linspace(min(reach), max(reach), _GRID_POINTS)
        values = grid.tolist()
    groups, names = None, []
    if by is not None:
        members = level_values(spec, by)
        most = _MOST_GROUPS if by in spec.design.grouping_columns else len(theme.CYCLE)
        if by == x or len(members) > most:
            raise BayesregError(
                f"by= takes a column other than {x!r} with at most {most} values; {by!r} has {len(members):,}."
            )
        rows = rows.iloc[[0] * len(members)].reset_index(drop=True).assign(**{by: members})
        groups, names = spec.labels_of(by).codes, [f"{by} = {label(member)}" for member in members]
    rows, from_groups = _completed(spec, rows, x)
    frames = [rows.iloc[[k] * len(values)].reset_index(drop=True).assign(**{x: values}) for k in range(len(rows))]
    has_points = spec.response.values is not None and _is_of_outcome(quantity)
    y = quantity.back(spec.y / spec.response.trials) if has_points else None
    drawn = replace(quantity, kind="prediction") if with_observations else quantity
    words = _describe_held(drawn, rows, x, by, from_groups) + describe_groups(spec, frames[0], quantity)
    if x not in quantity.formulas.inputs(spec.design.groupings):
        words += f" {subject_of(quantity)} does not depend on {x}."
    marks = marks_of(quantity, spec.response) if has_points else None
    scene = Scene(x, axis_label(quantity), positions, y, grid, levels, groups, names, marks)
    return Sweep(scene, x, frames, marked, words)


def describe_each(words_by_result: Mapping[str, str]) -> str:
    """Said once if the results agree."""
    if len(distinct := set(words_by_result.values())) == 1:
        return distinct.pop()
    return "".join(f" {name}:{words}" for name, words in words_by_result.items() if words)


def describe_bands(swept: Sweep, bands: Sequence[Band]) -> str:
    words = ""
    if any(band.at is not None for band in bands):
        words += f" Bars mark {swept.x} = {swept.marked:g}."
    if any(band.is_median for band in bands):
        words += " A curve whose mean would rest on a few draws shows their median."
    if any(band.mean["lower"].isna().any() for band in bands):
        words += MISSING_BAND
    return words


def _describe_held(quantity: Quantity, rows: pd.DataFrame, x: str, by: str | None, from_groups: list[str]) -> str:
    """Columns that only other formulas read make no difference, so they go unmentioned."""
    design = quantity.spec.design
    unread = set(design.inputs(design.groupings)) - set(quantity.formulas.inputs(design.groupings))
    weights = quantity.spec.weights
    if quantity.needs_weights_or_trials:
        unread -= {weights}
    elif weights is not None and weights not in quantity.formulas.inputs(design.groupings):
        unread.add(weights)
    unread |= set(design.known_columns) - {*quantity.known_columns, *design.inputs(design.groupings)}
    differing = [name for name in from_groups if name not in unread and rows[name].nunique(dropna=False) > 1]
    same = [name for name in rows.columns if name not in (x, by, *differing, *unread)]
    words = f" Held at {describe_point(rows.astype(object).iloc[0], same)}." if same else ""
    if differing:
        words += f" Each {by} has its own {' and '.join(differing)}."
    if weights is not None and quantity.parameter in _weighted_parameters(quantity):
        words += f" {quantity.parameter} is for a weight of 1."
    return words


def _weighted_parameters(quantity: Quantity) -> list[str]:
    return [each.name for each in quantity.family.parameters if each.in_outcome_units or each.is_precision]


def axis_label(quantity: Quantity) -> str:
    spec = quantity.spec
    outcome = spec.design.outcome_name
    if spec.family.has_categories and quantity.parameter is None:
        return f"probability that {outcome} is {listing(spec.family.categories, len(spec.family.categories))}"
    if spec.family.predictor_for_each_category:
        return f"{quantity.predictors[0].linked_name} against {spec.family.categories[0]}"
    if not _is_of_outcome(quantity):
        return f"{quantity.name} of {outcome}"
    if spec.family.takes_trials and spec.event:
        return f"probability that {outcome} is {spec.event}"
    if spec.family.takes_trials:
        return f"share of {spec.design.outcome_parts[0].text}"
    return quantity.transform.name if quantity.transform else outcome


def _is_of_outcome(quantity: Quantity) -> bool:
    """Whether its curve should run through the data. Under zero inflation, that of mu does not."""
    family = quantity.family
    if quantity.parameter is None:
        return not family.has_categories
    return quantity.parameter == MEAN and family.mean_is_linked and not family.parameters_in_mean
