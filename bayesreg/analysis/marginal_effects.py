"""Average slopes and contrasts on the outcome's scale: move one column in every row, and compare the means."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.analysis.answers import CONTRAST, Answers, answers_over, index_of, of_each_imputation
from bayesreg.analysis.averaged_over import Averaging, averaged_over, column_names, parameters_moved
from bayesreg.analysis.averages import Averages
from bayesreg.analysis.combined import on_averages
from bayesreg.analysis.comparing import contrasted, slopes
from bayesreg.analysis.contrasts import COMPARISONS, DIFFERENCE
from bayesreg.analysis.formulas_read import FormulasRead
from bayesreg.analysis.inference import Inference
from bayesreg.analysis.population import Key
from bayesreg.analysis.quantities import Quantity
from bayesreg.analysis.settings import every_value, given_values, is_discrete
from bayesreg.analysis.slopes import compare_values_instead, design_slopes, moves, reads
from bayesreg.analysis.spread import COLUMNS, Summary
from bayesreg.arguments import check_choice
from bayesreg.errors import BayesregError, counted, listing, suggestion

_TERM = "term"


def marginal_effects(
    inference: Inference, quantity_of: Callable[[Inference], Quantity], columns: Any, values: object, asked: Averaging,
    comparison: object, summary: Summary,
) -> pd.DataFrame:  # fmt: skip
    quantity = quantity_of(inference.one_fit)
    names, comparison = _chosen_columns(quantity, columns), check_choice("comparison", comparison, COMPARISONS)
    if values is not None and (len(names) > 1 or not isinstance(values, list | tuple) or len(values) < 2):
        raise BayesregError(
            "values= takes two or more values of one column, such as marginal_effects('x', values=[0, 10])."
        )
    if columns is None:  # A factor has no effect within its own levels, or where it is held at one.
        held = [*column_names(asked.by, "by="), *(asked.at if isinstance(asked.at, Mapping) else ())]
        factors = [name for name in names if name in held and is_discrete(quantity.spec, quantity.formulas, name)]
        names = [name for name in names if name not in factors] or names

    def effects_of(name: str) -> Answers:
        return of_each_imputation(
            inference, lambda fit: _effects(fit, quantity_of(fit), name, values, asked, comparison)
        )

    keys, numbers = [], []
    for name in dict.fromkeys(names):
        effects = effects_of(name)
        found = effects.numbers(summary)
        numbers.append(np.column_stack([found[column] for column in COLUMNS]))
        keys.append(_keys(effects, name))
    table = pd.DataFrame(np.vstack(numbers), _stacked_index(keys), COLUMNS)
    remarks = [*effects.remarks(table), _describe_groups(effects, names)]
    remarks.append(_describe_left_out(quantity) if columns is None else "")
    table.columns.name = "; ".join(filter(None, remarks)) or None
    return table


def _effects(
    inference: Inference, quantity: Quantity, name: str, values: Any, asked: Averaging, comparison: str
) -> Answers:
    spec, formulas = quantity.spec, quantity.formulas
    if values is None and not is_discrete(spec, formulas, name):
        # The average row takes one pass, as merging would.
        rows = averaged_over(quantity, [], asked, merges=not quantity.is_linear)
        means = answers_over(inference, quantity, rows, [])
        assert isinstance(means.evaluated, Averages)
        _check_has_slope(means.evaluated, name)
        return slopes(means, name, comparison)
    moved = (
        every_value(spec, formulas, name) if values is None else given_values(spec, formulas, name, values, "values")
    )
    means = answers_over(inference, quantity, averaged_over(quantity, [], asked, moved), [name])
    return contrasted(means, "reference", comparison)


def _keys(effects: Answers, name: str) -> dict[str, Key]:
    if clashing := [key for key in effects.keys if key == _TERM or (key == CONTRAST and not effects.steps)]:
        raise BayesregError(f"Effects are listed under the name {clashing[0]!r}. Rename that column of the data.")
    same = np.zeros(len(effects), dtype=np.intp)
    slope = "slope" if effects.comparison == DIFFERENCE else f"{effects.comparison} per unit".replace("_", " ")
    return {_TERM: Key(same, [name]), CONTRAST: Key(same, [slope])} | dict(effects.keys)


def _stacked_index(parts: list[dict[str, Key]]) -> pd.Index:
    keys = {}
    for name in parts[0]:
        values = list(dict.fromkeys(value for part in parts for value in part[name].values))
        if name in (_TERM, CONTRAST):
            values.sort()
        places = {value: place for place, value in enumerate(values)}
        codes = [np.array([places[value] for value in part[name].values])[part[name].codes] for part in parts]
        keys[name] = Key(np.concatenate(codes), values, parts[0][name].title)
    return index_of(keys)


def _check_has_slope(averages: Averages, name: str) -> None:
    """A slope of exactly 0 would say that the column has no effect, where it only has no slope."""
    quantity = averages.quantity
    spec, formulas, choice = quantity.spec, quantity.formulas, averages.choice
    layouts = [each.layout for each in formulas.predictors]
    layouts += [term.layout for term in formulas.groups if term.name in choice.included or choice.averaged]
    nodes = [node for layout in layouts for node in layout.terms.nodes if reads(node, name)]
    # With no nodes, it acts only through group terms that were left out, so it truly has no effect.
    if not nodes or any(node.kind == "name" for node in nodes):
        return
    for table in (next(averages.portions()).table, spec.table):
        if any(map(moves, design_slopes(spec, formulas, name, choice, table).predictors)):
            return
    raise BayesregError(
        f"The prediction moves with {name!r} only by steps, in {listing(dict.fromkeys(node.text for node in nodes))}, "
        f"so it has no slope. {compare_values_instead(name)}"
    )


def _columns_read(formulas: FormulasRead) -> list[str]:
    return list(dict.fromkeys([*formulas.predictor_columns, *formulas.offset_columns]))


def _chosen_columns(quantity: Quantity, columns: Any) -> list[str]:
    spec, formulas = quantity.spec, quantity.formulas
    if not formulas.predictors:
        raise BayesregError(
            f"{quantity.name} has no formula, so it is the same in every row and no column has an effect on it. "
            f"Give it one, as in '{spec.design.formula}; {quantity.name} ~ x'."
        )
    if columns is None:
        columns = formulas.predictor_columns
        if not columns and (quantity.parameter is not None or spec.design.predictor_columns):
            raise BayesregError(_describe_no_columns(quantity))
    names = list(columns) if isinstance(columns, list | tuple) else [columns]
    known = _columns_read(formulas)
    for name in names:
        if name in known:
            continue
        if name not in formulas.inputs(spec.design.groupings) and (moved := parameters_moved(spec, name)):
            raise BayesregError(
                f"{name!r} has no effect on {quantity.name}: it is only in the formula for {' and '.join(moved)}. "
                f"For its effect on that, use marginal_effects({name!r}, parameter={moved[0]!r})."
            )
        if name in spec.design.grouping_columns:
            raise BayesregError(f"{name!r} only says which group a row is in. group_effects() compares the groups.")
        raise BayesregError(f"{name!r} is not a column among the predictors. {suggestion(str(name), known)}")
    if not names:
        raise BayesregError("The model has no predictors, so there are no effects to average.")
    return names


def _describe_no_columns(quantity: Quantity) -> str:
    words = f"The formula for {quantity.name} has no predictors, so there are no effects to average."
    if quantity.formulas.groups:
        return f"{words} group_effects() compares its groups."
    for name in quantity.spec.design.predictor_columns:
        if moved := parameters_moved(quantity.spec, name):
            return f"{words} For the effects on {moved[0]}, use marginal_effects(parameter={moved[0]!r})."
    return words


def _describe_groups(effects: Answers, names: list[str]) -> str:
    """Where the groups' own effects enter, the interval leaves out that other groups might have been sampled."""
    averages, _ = on_averages(effects.evaluated, np.arange(0))
    formulas = effects.quantity.formulas
    terms = [term for term in formulas.groups if term.name in averages.choice.included]
    if effects.quantity.is_linear and effects.comparison == DIFFERENCE:  # An intercept that is not moved cancels.
        nodes = [node for term in terms for node in (*term.layout.terms.nodes, *term.factors)]
        terms = terms if any(reads(node, name) for node in nodes for name in names) else []
    return "in these very groups" if terms else ""


def _describe_left_out(quantity: Quantity) -> str:
    """Words for the columns that have no row, since they leave the mean alone."""
    spec = quantity.spec
    if quantity.parameter is not None or not spec.several_formulas:
        return ""
    read = quantity.formulas.inputs(spec.design.groupings)
    names = [name for name in spec.design.predictor_columns if name not in read]
    if not names:
        return ""
    moved = " and ".join(dict.fromkeys(each for name in names for each in parameters_moved(spec, name)))
    return f"{names[0]} moves only {moved}" if len(names) == 1 else f"{counted(len(names), 'column')} move only {moved}"
