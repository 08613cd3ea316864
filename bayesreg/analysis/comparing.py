"""From means to their contrasts or slopes: which rows are compared, on what scale, and under what labels."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.analysis.answers import CONTRAST, Answers, pooled_answers
from bayesreg.analysis.averaged_over import column_names
from bayesreg.analysis.averages import MOST_KEPT, Averages
from bayesreg.analysis.by_category import CATEGORY
from bayesreg.analysis.combined import Contrasted, Evaluated, RatioPerUnit
from bayesreg.analysis.contrasts import COMPARISONS, DIFFERENCE, ODDS_RATIO, compared_labels, contrast_weights
from bayesreg.analysis.inference import Inference
from bayesreg.analysis.multiplicity import ADJUSTMENTS, Multiplicity
from bayesreg.analysis.population import Key, combination_codes
from bayesreg.analysis.sample import Sample
from bayesreg.arguments import blocks, check_choice
from bayesreg.design.matrix import MEAN
from bayesreg.design.transforms import outcome_transform
from bayesreg.errors import BayesregError, listing, suggestion
from bayesreg.families.response import Response


def describe_contrasts(answers: Answers) -> str:
    if not answers.steps:
        return ""
    words = ", of ".join(answers.steps[::-1])
    on_log_scale = answers.is_ratio and not answers.inference.has_draws
    return f"{words[0].upper()}{words[1:]}{', tested and bounded on the log scale' if on_log_scale else ''}."


def contrasted(
    answers: Answers, kind: Any, comparison: object = DIFFERENCE, adjust: object = None, by: Any = None
) -> Answers:
    if answers.imputations:
        parts = [contrasted(each, kind, comparison, adjust, by) for each in answers.imputations]
        return pooled_answers(answers.inference, parts)
    comparison = _checked_comparison(answers, comparison)
    keys = _keys_to_contrast(answers)
    compared = _compared(answers, list(keys), by)
    held = [name for name in keys if name not in compared]
    if CONTRAST in held:
        raise BayesregError(f"Contrasts are listed under the name {CONTRAST!r}. Rename that column of the data.")
    symbol, of_contrasts = "-" if comparison == DIFFERENCE else "/", answers.contrasted in compared
    weights = contrast_weights(
        kind, [keys[name] for name in compared], [keys[name] for name in held], symbol, bracketed=of_contrasts
    )
    new = {name: keys[name].at(weights.examples) for name in held}
    new[CONTRAST] = weights.names
    order = np.arange(len(weights.examples))
    if CATEGORY in held and answers.quantity.by_category:  # It stays the last level, and varies fastest.
        others = [new[name].codes for name in held if name != CATEGORY]
        new[CATEGORY] = new.pop(CATEGORY)
        runs = combination_codes(others, len(order))
        place_in_family = order - np.searchsorted(weights.families, weights.families)
        order = np.lexsort([new[CATEGORY].codes, place_in_family, runs])
    titles, adjustment = " and ".join(keys[name].title or name for name in compared), None
    if adjust is not None:
        adjustment = Multiplicity(
            _checked_adjustment(answers, adjust, kind), weights.families[order], weights.sizes[order]
        )
    return replace(
        answers,
        evaluated=Contrasted(answers.evaluated, weights.matrix[order], comparison),
        keys={name: key.at(order) for name, key in new.items()},
        compared=[name for name in held if name in _uncompared(answers, keys)],
        comparison=comparison,
        contrasted=", ".join(compared),
        adjustment=adjustment,
        steps=[*answers.steps, f"{comparison.replace('_', ' ')}s between the levels of {titles}"],
    )


def _keys_to_contrast(answers: Answers) -> dict[str, Key]:
    """Any earlier contrasts go on under the name of what they compared."""
    earlier = {} if answers.contrasted is None else {CONTRAST: answers.contrasted}
    return {earlier.get(name, name): key for name, key in answers.keys.items()}


def check_same_order(by_name: Mapping[str, Answers], kind: Any, by: Any) -> None:
    """Weights in a list go by position, so under one name they would be different contrasts."""
    if not isinstance(kind, Mapping) or all(isinstance(each, Mapping | pd.Series | Real) for each in kind.values()):
        return
    orders = {}
    for name, answers in by_name.items():
        keys = _keys_to_contrast(answers)
        orders[name] = tuple(compared_labels([keys[column] for column in _compared(answers, list(keys), by)]))
    if len(set(orders.values())) > 1:
        each = "; ".join(f"{name} has {listing(order, 4)}" for name, order in orders.items())
        raise BayesregError(
            f"The results do not have the same levels in the same order ({each}), so a list of weights would mean "
            "something else in each. Give the weights by label, as in {'name': {'A': -1, 'B': 1}}."
        )


def _uncompared(answers: Answers, names: Any) -> list[str]:
    """The keys that are still columns of the data."""
    earlier = set() if answers.comparison is None else set(names) - set(answers.compared)
    return [name for name in names if name not in earlier and not (name == CATEGORY and answers.quantity.by_category)]


def _compared(answers: Answers, names: list[str], by: Any) -> list[str]:
    held = column_names(by, "by=")
    for name in held:
        if name not in names:
            raise BayesregError(f"by= names {name!r}, which does not label these rows. {suggestion(name, names)}")
    columns = _uncompared(answers, names)
    if by is not None:
        compared = [name for name in columns if name not in held]
    else:
        compared = answers.compared or columns or ([] if answers.contrasted is None else [answers.contrasted])
    if not compared:
        raise BayesregError("There is nothing to contrast. Name a column with levels, as in means('g').")
    return compared


def _checked_comparison(answers: Answers, given: object) -> str:
    comparison = check_choice("comparison", given, COMPARISONS)
    if comparison == DIFFERENCE:
        return comparison
    if answers.comparison is None:
        assert isinstance(answers.evaluated, Averages)
        _check_has_ratios(answers.inference, answers.evaluated, comparison)
    elif not answers.is_ratio or comparison == ODDS_RATIO:
        raise BayesregError(
            "Differences are contrasted by their differences, and ratios or odds ratios by comparison='ratio'."
        )
    return comparison


def _checked_adjustment(answers: Answers, given: object, kind: Any) -> str:
    method = check_choice("adjust", given, ADJUSTMENTS)
    if answers.inference.has_draws:
        raise BayesregError(
            f"adjust= changes the p-values and intervals of a classical fit, and this "
            f"{answers.inference.title.lower()} has no p-values. Leave it out, or use the model's ols() or glm()."
        )
    if method == "tukey" and not (isinstance(kind, str) and kind == "pairwise"):
        raise BayesregError("Tukey's adjustment is for all pairs. Use contrasts('pairwise'), or adjust='holm'.")
    return method


def _check_has_ratios(inference: Inference, means: Averages, comparison: str) -> None:
    quantity, uncertainty = means.quantity, inference.uncertainty
    if quantity.is_of_categories and quantity.is_of_outcome:
        return
    transform = outcome_transform(quantity.spec.design)
    if transform is not None and quantity.transform is None and quantity.subject == MEAN:
        geometric = " For those of geometric means, take differences and use tidy(exponentiate=True)."
        advice = geometric if transform.rate == 1 else ""
        raise BayesregError(
            f"These are means of {quantity.spec.design.outcome.text}, and their ratios are not ratios of "
            f"{transform.name}. For ratios of its means, add back_transform=True.{advice}"
        )
    line = quantity.range_line(Response())
    is_probability = (
        quantity.transform is None and quantity.is_of_outcome and (line.low.item(), line.high.item()) == (0, 1)
    )
    if not quantity.is_of_outcome:
        is_probability = not quantity.is_linear and quantity.link.name in ("logit", "probit", "cloglog")
    if comparison == ODDS_RATIO and not is_probability:
        raise BayesregError(
            f"Only probabilities have odds, and {quantity.name} is not one here. Use comparison='ratio'."
        )
    if not quantity.is_linear and quantity.transform is None and not quantity.is_truncated:
        return
    center = uncertainty.values
    if isinstance(uncertainty, Sample):
        center = uncertainty.values.mean(axis=0) if uncertainty.original is None else uncertainty.original
    for part in blocks(len(means), quantity.spec.coefficient_count, MOST_KEPT):
        if (least := means(center[None], np.arange(part.start, part.stop)).min()) <= 0:
            raise BayesregError(
                f"A ratio needs means above zero, and one of these is {least:.4g}. Use comparison='difference'."
            )


def slopes(means: Answers, name: str, comparison: str) -> Answers:
    """The slopes of ``means`` in one column."""
    averages = means.evaluated
    assert isinstance(averages, Averages)
    evaluated: Evaluated = replace(averages, slope_of=name)
    if comparison != DIFFERENCE:
        _check_has_ratios(means.inference, averages, comparison)
        evaluated = RatioPerUnit(replace(averages, slope_of=name), averages, comparison)
    return replace(means, evaluated=evaluated, comparison=comparison, contrasted=name)
