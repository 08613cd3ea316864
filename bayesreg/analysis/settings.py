"""The values that a column is set to, or split by, when means are taken: in the model's order, and with their names."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from bayesreg.analysis.column_values import has_two_values
from bayesreg.analysis.formulas_read import FormulasRead
from bayesreg.analysis.population import Key, Margin, combination_codes, first_rows, table_of
from bayesreg.arguments import Indices
from bayesreg.design.columns import (
    EXACT_INTEGERS,
    Labels,
    Table,
    as_labels,
    gaps_in,
    label,
    read_column,
    read_table,
    with_stand_ins,
)
from bayesreg.design.expressions import columns_in
from bayesreg.design.spelling import in_known_precision
from bayesreg.design.syntax import Node
from bayesreg.errors import BayesregError, listing
from bayesreg.spec import Spec

_MOST_NUMBERS = 20  # A number with more values than this has no levels to speak of.


def key_of(formulas: FormulasRead, name: str, column: Any) -> Key:
    """The values that occur: in the order of the factor that the model makes of them, or else in their own."""
    if isinstance(column, Labels):
        values: list[Any] = column.present()
        codes = column.recoded(values).codes
    else:
        codes, distinct = pd.factorize(with_stand_ins(column), sort=True)
        values = _plain(distinct.tolist())
    spelt = [label(value) for value in values]
    for levels in formulas.factor_levels(name):
        places = {level: place for place, level in enumerate(levels)}
        if places.keys() >= set(spelt):
            order = np.argsort([places[each] for each in spelt], kind="stable")
            return Key(np.argsort(order)[codes], [values[place] for place in order])
    return Key(codes, values)


def _plain(values: list[Any]) -> list[Any]:
    """Whole numbers are shown as such."""
    if all(isinstance(value, float) and value.is_integer() and abs(value) < EXACT_INTEGERS for value in values):
        return [int(value) for value in values]
    return [float(label(value)) if isinstance(value, float) else value for value in values]


def is_labelled(spec: Spec, formulas: FormulasRead, name: str) -> bool:
    """Whether the model takes each of its values for a level."""
    column = spec.table.columns[name]
    if isinstance(column, Labels) or column.dtype == bool:
        return True
    return formulas.has_level_for_each_value(name, np.ma.compressed(column))


def is_discrete(spec: Spec, formulas: FormulasRead, name: str) -> bool:
    """A number with two values counts too, as in emmeans."""
    if is_labelled(spec, formulas, name):
        return True
    column = spec.table.columns[name]
    return has_two_values(spec, name) and bool(column.min() < column.max())


def _setting(spec: Spec, name: str, column: Any, key: Key) -> Margin:
    """A row for each of the key's values, taken from the ``column`` that it sorts."""
    count, bits = len(key.values), {each: width for each, width in spec.table.bits.items() if each == name}
    examples = first_rows(key.codes)
    return Margin(table_of({name: column[examples]}, count, bits), np.ones(count), {name: key.at(examples)})


def _present_rows(column: Any) -> Indices:
    return np.flatnonzero(~gaps_in(column))


def every_value(spec: Spec, formulas: FormulasRead, name: str) -> Margin:
    column = spec.table.columns[name]
    column = with_stand_ins(column[_present_rows(column)]) if gaps_in(column).any() else column
    return _setting(spec, name, column, key_of(formulas, name, column))


def given_values(spec: Spec, formulas: FormulasRead, name: str, given: Any, argument: str = "at") -> Margin:
    """In the order given. For ``factor(x > 0)`` they may be numbers, or the labels of its levels."""
    values = list(given) if types.is_list_like(given) and not isinstance(given, dict | set) else [given]
    frame = pd.DataFrame({name: pd.Series(values, dtype=None if values else float)})
    column, missing = read_column(frame, name)
    if missing.any() or not values:
        raise BayesregError(f"{argument}= cannot hold a missing value, or none at all; got {given!r:.80} for {name!r}.")
    shown = [column.levels[code] for code in column.codes] if isinstance(column, Labels) else _plain(column.tolist())
    if len(set(shown)) < len(shown):
        raise BayesregError(f"{argument}= repeats a value of {name!r}; got {given!r:.80}. Give each once.")
    are_labels = isinstance(column, Labels) or column.dtype == bool
    is_stepped = name in formulas.predictor_columns and are_labels and not is_discrete(spec, formulas, name)
    if is_stepped and (steps := levels_of(spec, formulas, name)) is not None:
        return _chosen_levels(steps, name, [label(value) for value in values], argument)
    return Margin(read_table(frame, [name]), np.ones(len(values)), {name: Key(np.arange(len(values)), shown)})


def _chosen_levels(steps: Margin, name: str, wanted: list[str], argument: str) -> Margin:
    key = steps.keys[name]
    if unknown := [each for each in wanted if each not in key.values]:
        raise BayesregError(f"{argument}= has {unknown[0]!r}, and the levels of {key.title} are {listing(key.values)}.")
    chosen = steps.rows(np.array([key.values.index(each) for each in wanted]))
    return replace(chosen, keys={name: Key(np.arange(len(wanted)), wanted, key.title)})


def _crossed_factors(node: Node) -> list[Node]:
    arguments = node.children if node.is_call("interaction") else ()
    return [part for part in arguments if part.kind != "keyword"]


def step_key(formulas: FormulasRead, name: str, table: Table) -> Key | None:
    """For a number that the model reads only through factors, as in ``factor(x > 0)``: each row's level."""
    design = formulas.design
    nodes = {node.key: node for layout in formulas.layouts for node in layout.terms.nodes}
    crossed = {part.key: part for node in nodes.values() for part in _crossed_factors(node)}
    alone = {key: node for key, node in nodes.items() if not node.is_call("interaction")}
    reading = [node for node in (crossed | alone).values() if name in columns_in([node], design.columns)]
    if not reading or any(columns_in([node], design.columns) != [name] for node in reading):
        return None
    is_factor = (node.key not in alone or f"levels:{node.key}" in design.state for node in reading)
    if not all(is_factor) or gaps_in(table.columns[name]).any():
        return None
    evaluator = design.evaluator(table)
    if not all(isinstance(evaluator.value(node), Labels) for node in reading if node.key in alone):
        return None  # A comparison is no factor, as in R.
    factors = [as_labels(evaluator.predictor(node) if node.key in alone else evaluator.value(node)) for node in reading]
    codes = combination_codes([factor.codes for factor in factors], len(table))
    examples = first_rows(codes)
    order = np.lexsort([factor.codes[examples] for factor in factors[::-1]])
    names = [", ".join(factor.levels[factor.codes[row]] for factor in factors) for row in examples[order]]
    return Key(np.argsort(order)[codes], names, ", ".join(node.text for node in reading))


def levels_of(spec: Spec, formulas: FormulasRead, name: str) -> Margin | None:
    """None for a column that varies continuously."""
    if is_discrete(spec, formulas, name):
        return every_value(spec, formulas, name)
    key = step_key(formulas, name, spec.table)
    return None if key is None else _setting(spec, name, spec.table.columns[name], key)


def subgroups(spec: Spec, formulas: FormulasRead, name: str, column: Any, table: Table) -> Key:
    """What splits the rows of ``table``, which have this ``column``: the model's levels of it, or else its values."""
    steps = step_key(formulas, name, table) if name in table.columns and not isinstance(column, Labels) else None
    return key_of(formulas, name, column) if steps is None or is_discrete(spec, formulas, name) else steps


def values_to_compare(spec: Spec, formulas: FormulasRead, name: str) -> Margin:
    """For a column that the user named: its levels, or a number's few values."""
    if (levels := levels_of(spec, formulas, name)) is not None:
        return levels
    count = len(pd.unique(np.ma.compressed(spec.table.columns[name])))
    if count > _MOST_NUMBERS and name not in spec.design.grouping_columns:
        raise BayesregError(
            f"{name!r} is a number with {count:,} values. Choose some with at={{{name!r}: [a, b]}}, or use "
            f"marginal_effects({name!r}) for its slope."
        )
    return every_value(spec, formulas, name)


def places_among(setting: Margin, name: str, column: Any) -> Indices:
    """For each row of a column of the data, the row of the ``setting`` that has its value; -1 if none has."""
    values = setting.table.columns[name]
    if isinstance(values, Labels):
        wanted = [values.levels[code] for code in values.codes]
    else:
        wanted = [label(value) for value in values.tolist()]
    if not isinstance(column, Labels):
        codes, distinct = pd.factorize(with_stand_ins(column))
        column = Labels(np.where(gaps_in(column), -1, codes), tuple(label(value) for value in distinct.tolist()))
    return in_known_precision(column, wanted).recoded(wanted).codes
