"""Forest plots of terms, means and contrasts, and half-eyes of the last two."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayesreg.analysis.answers import CONTRAST, Answers
from bayesreg.analysis.contrasts import DIFFERENCE
from bayesreg.analysis.inference import Inference
from bayesreg.analysis.named_terms import Terms, terms_of_each
from bayesreg.analysis.summaries import describe_ratios, log_ratios, may_be_of_log_ratios
from bayesreg.arguments import Array
from bayesreg.design.columns import label
from bayesreg.errors import BayesregError, listing
from bayesreg.plots import curves, scenes
from bayesreg.plots.figures import distributions, forests, theme
from bayesreg.plots.figures.forests import Intervals, RowName
from bayesreg.plots.layers import Layer, interval_words, make_layers
from bayesreg.spec import Spec

_MOST_INTERVALS = 120
_MOST_EYES = 40
_ENDS = [0, 2, 3]  # Of ``COLUMNS``: the estimate and its limits.


def _describe_intervals(layers: list[Layer], interval: str, levels: str) -> str:
    inferences = [layer.inference for layer in layers]
    subject = inferences[0].title if len(layers) == 1 else "Estimates"
    return f"{subject}, with {levels} {interval_words(interval, *inferences)}s."


def _intervals(layer: Layer, names: list[RowName], ends: Array) -> Intervals:
    return Intervals(layer.name, layer.color, dict(zip(names, ends, strict=True)), layer.inference.method == "prior")


def _describe_cut(shown: int, count: int, what: str, remedy: str, which: str = "first") -> str:
    return f" The {which} {shown:,} of {count:,} {what} are shown; {remedy}." if shown < count else ""


# Terms.


def terms_forest(
    by_name: Mapping[str, Inference], terms: Terms, level: float, interval: str, exponentiate: bool, ax: Any
) -> Any:
    layers, drawn, cuts = make_layers(by_name, level, interval), [], {}
    for layer, named in zip(layers, terms_of_each([layer.inference for layer in layers], terms), strict=True):
        spec = layer.inference.spec
        if named == []:
            continue
        chosen = _default_terms(spec, exponentiate) if named is None else spec.names.select(named)
        indices = layer.inference.foremost(chosen, max(1, _MOST_INTERVALS // len(layers)))
        which = "first" if spec.has_formula else "worst"
        cuts[layer.name] = _describe_cut(len(indices), len(chosen), "terms", "terms= chooses others", which)
        names = [RowName("", spec.parameters[index].name) for index in indices]
        drawn.append(_intervals(layer, names, _ends_of_terms(layer, indices, exponentiate)))
    words = _describe_intervals(layers, interval, theme.percent(level)) + scenes.describe_each(cuts)
    axis = "estimate"
    if exponentiate:
        names_of_ratios = {_ratio_name(layer.inference.spec, terms) for layer in layers}
        axis = names_of_ratios.pop() if len(names_of_ratios) == 1 else "exp(coefficient)"
    return forests.intervals(drawn, axis, words, ax, no_effect=float(exponentiate), log_axis=exponentiate)


def _default_terms(spec: Spec, exponentiate: bool) -> list[int]:
    """Effects on the mean. An intercept has no "no effect", and would squeeze the others."""
    if not spec.has_formula:
        return list(range(len(spec.parameters)))
    predictors = [each for each in spec.predictors if each is spec.mean or each.category is not None]
    if exponentiate and not may_be_of_log_ratios(spec):
        describe_ratios(spec)  # This refuses a model that has none.
        marked = log_ratios(spec)
        if not marked[spec.mean.coefficients.places].any():
            predictors = [each for each in spec.predictors if marked[each.coefficients.places].any()]
    indices = [index for each in predictors for index in each.coefficients.indices]
    effects = [index for index in indices if spec.parameters[index].role != "intercept"]
    return effects or indices or list(range(len(spec.parameters)))


def _ends_of_terms(layer: Layer, indices: list[int], exponentiate: bool) -> Array:
    inference, spec = layer.inference, layer.inference.spec
    if exponentiate and not spec.has_formula:
        describe_ratios(spec)  # This refuses it.
    if exponentiate and may_be_of_log_ratios(spec) and set(indices) <= set(spec.mean.coefficients.indices):
        return _exponentiated(inference.parameter_spread(indices).numbers(_with_median(layer).summary)[:, _ENDS])
    if exponentiate and (others := [spec.labels[index] for index in indices if not log_ratios(spec)[index]]):
        raise BayesregError(
            f"The exponential of {listing(others)} is not a ratio of anything. Leave out exponentiate=, or choose "
            "other terms."
        )
    return inference.parameter_spread(indices, exponentiate=exponentiate).numbers(layer.summary)[:, _ENDS]


def _with_median(layer: Layer) -> Layer:
    return replace(layer, summary=replace(layer.summary, point="median")) if layer.inference.is_bayesian else layer


def _exponentiated(ends: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.exp(ends)


def _ratio_name(spec: Spec, terms: Terms) -> str:
    family = spec.family
    if spec.design.additions.status is not None:
        return "ratio of times"
    if terms is None and family.link.ratio == "odds ratio":
        return "odds ratio"
    return (
        "rate ratio"
        if terms is None and family.discrete and family.link.name == "log" and not family.takes_trials
        else "exp(coefficient)"
    )


# Means and contrasts.


def _row_names(answers: Answers, count: int) -> list[RowName]:
    """A row goes by what is compared, under a heading made of its other keys."""
    keys = answers.keys
    own = [CONTRAST] if answers.comparison is not None else answers.compared or list(keys)[-1:]
    names = []
    for row in range(count):
        values = {name: label(key.values[key.codes[row]]) for name, key in keys.items()}
        heading = ", ".join(
            f"{keys[name].title or name} = {value}" for name, value in values.items() if name not in own
        )
        names.append(RowName(heading, ", ".join(values[name] for name in own) or str(answers.index[0])))
    return names


def _axis(by_name: Mapping[str, Answers]) -> str:
    labels = {_axis_of(answers) for answers in by_name.values()}
    if len(labels) > 1:
        raise BayesregError(f"These are different things ({'; '.join(sorted(labels))}), so they share no axis.")
    return labels.pop()


def _axis_of(answers: Answers) -> str:
    quantity = answers.quantity
    subject = scenes.axis_label(quantity)
    if quantity.by_category:
        subject = f"probability of each {quantity.spec.design.outcome_name}"
    if answers.comparison is None:
        is_plain_mean = quantity.parameter is None and not (quantity.family.takes_trials or quantity.by_category)
        return f"mean {subject}" if is_plain_mean else subject
    return (
        f"difference in {subject}"
        if answers.comparison == DIFFERENCE
        else f"{answers.comparison.replace('_', ' ')} of {subject}"
    )


def _describe(by_name: Mapping[str, Answers], shown: int) -> str:
    first = next(iter(by_name.values()))
    words = scenes.describe_each({name: f" {each.words}" if each.words else "" for name, each in by_name.items()})
    for name, answers in by_name.items():
        if answers.adjustment is not None:
            method = "Tukey" if answers.adjustment.method == "tukey" else "Bonferroni"
            words += (
                f" {'The intervals' if len(by_name) == 1 else f'Those of {name}'} are adjusted by {method}'s method."
            )
    titles = [first.keys[name].title for name in first.compared if first.keys[name].title]
    words += f" The rows are levels of {listing(titles)}." if titles and first.comparison is None else ""
    what = "means" if first.comparison is None else "contrasts"
    return words + _describe_cut(shown, max(map(len, by_name.values())), what, "at= chooses others")


def _no_effect(answers: Answers) -> float | None:
    return None if answers.comparison is None else float(answers.is_ratio)


def answers_forest(by_name: Mapping[str, Answers], level: float, interval: str, exponentiate: bool, ax: Any) -> Any:
    layers = make_layers({name: answers.inference for name, answers in by_name.items()}, level, interval)
    first, axis, drawn = next(iter(by_name.values())), _axis(by_name), []
    most, no_effect = max(1, _MOST_INTERVALS // len(layers)), _no_effect(first)
    exponentiate = exponentiate and not first.is_ratio
    for layer, answers in zip(layers, by_name.values(), strict=True):
        which, summary = np.arange(min(len(answers), most)), (_with_median(layer) if exponentiate else layer).summary
        if exponentiate:
            answers.check_is_on_log_scale()
        ends = answers.summarized(which, summary)[:, _ENDS]
        drawn.append(_intervals(layer, _row_names(answers, len(which)), _exponentiated(ends) if exponentiate else ends))
    if exponentiate:
        axis, no_effect = f"exp({axis})", None if no_effect is None else 1.0
    words = _describe_intervals(layers, interval, theme.percent(level)) + _describe(by_name, most)
    return forests.intervals(drawn, axis, words, ax, no_effect=no_effect, log_axis=exponentiate or first.is_ratio)


def answers_halfeye(by_name: Mapping[str, Answers], level: float, interval: str, ax: Any) -> Any:
    layers = make_layers({name: answers.inference for name, answers in by_name.items()}, level, interval)
    most, axis = max(1, _MOST_EYES // len(layers)), _axis(by_name)
    by_panel: dict[str, list[distributions.Eye]] = {}
    reach: list[Array] = []
    for layer, answers in zip(layers, by_name.values(), strict=True):
        which = np.arange(min(len(answers), most))
        spread, ends = answers.spread(which), layer.summary.interval
        eyes = curves.eyes(spread, layer.name, layer.color, level, ends)
        rows = zip(_row_names(answers, len(which)), eyes, answers.limits(spread, which, level, ends), strict=True)
        for row, eye, outer in rows:
            # Several methods get a panel for each row, and one method a panel for each heading.
            title, name = (row.heading, row.name) if len(layers) == 1 else ("; ".join(filter(None, row)), layer.name)
            by_panel.setdefault(title, []).append(replace(eye, curve=replace(eye.curve, name=name), outer=outer))
            if layer.inference.method != "prior":
                reach += [eye.curve.x, outer]
    levels = f"{theme.percent(curves.inner_level(level))} and {theme.percent(level)}"
    words = _describe_intervals(layers, interval, levels) + _describe(by_name, most)
    no_effect = _no_effect(next(iter(by_name.values())))
    window = None
    if reach and any(layer.inference.method == "prior" for layer in layers):  # It would squeeze the others to points.
        window = forests.axis_range(np.concatenate(reach), no_effect, log_axis=False)
        words += " The axis spans the other results, and a prior may go on beyond it."
    return distributions.halfeyes(
        by_panel, words, ax, axis, named=True, one_scale=True, no_effect=no_effect, window=window
    )
