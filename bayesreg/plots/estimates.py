"""Plots of the uncertainty of parameters, and of predictions at a point."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.analysis.inference import Inference
from bayesreg.analysis.named_terms import Terms, terms_of_each
from bayesreg.analysis.negation import negated_spread
from bayesreg.analysis.prediction import predictive_spread
from bayesreg.analysis.quantities import Quantity
from bayesreg.analysis.spread import Spread
from bayesreg.arguments import check_count
from bayesreg.errors import BayesregError
from bayesreg.plots import curves, scenes
from bayesreg.plots.figures import distributions, theme
from bayesreg.plots.layers import Layer, interval_words, make_layers, shared_axis
from bayesreg.plots.shares import Category, chosen_categories, refuse_category
from bayesreg.plots.terms import all_fixed, describe_fixed, left_out, term_spreads

_MAX_BINS = 1000
_KIND_NAMES = {"mean": "mean", "prediction": "new observation"}


def halfeye(
    by_name: Mapping[str, Inference], terms: Terms, at: Any, level: float, interval: str, back_transform: bool,
    category: Category, ax: Any,
) -> Any:  # fmt: skip
    layers = make_layers(by_name, level, interval)
    levels = f"{theme.percent(curves.inner_level(level))} and {theme.percent(level)}"
    words = f"Estimates with {levels} {interval_words(interval, *by_name.values())}s."
    if at is None:
        refuse_category(category)
        by_term = _eyes_of_terms(layers, terms)
        if any(each.spec.parameters[index].name in by_term for each in by_name.values() for index in each.fixed):
            words += " A point alone is fixed by its prior."
        return distributions.halfeyes(by_term, words + _describe_left_out(layers, terms), ax)
    family = layers[0].inference.spec.family
    if not family.has_categories:
        refuse_category(category)
    if terms is not None:
        raise BayesregError("halfeye shows either terms or the prediction at a point; give terms= or at=, not both.")
    outcome = shared_axis(by_name, back_transform)
    words += _describe_at(layers, at, back_transform)
    categories, cut = chosen_categories(family.categories, category)
    by_panel = _eyes_at(layers, at, back_transform, categories)
    return distributions.halfeyes(
        by_panel, words + cut, ax, "probability" if categories else outcome, named=bool(categories)
    )


def _eyes_of_terms(layers: list[Layer], terms: Terms) -> dict[str, list[distributions.Eye]]:
    by_panel: dict[str, list[distributions.Eye]] = {}
    for layer, its_terms in zip(layers, terms_of_each([layer.inference for layer in layers], terms), strict=True):
        if its_terms == []:
            continue
        for names, spread in term_spreads(layer.inference, its_terms):
            eyes = curves.eyes(spread, layer.name, layer.color, layer.summary.level, layer.summary.interval)
            for name, eye in zip(names, eyes, strict=True):
                by_panel.setdefault(name, []).append(eye)
    return by_panel


def _describe_left_out(layers: list[Layer], terms: Terms) -> str:
    if len(layers) == 1:
        return left_out(layers[0].inference.spec, terms)
    named = zip(layers, terms_of_each([layer.inference for layer in layers], terms), strict=True)
    cuts = {layer.name: left_out(layer.inference.spec, its_terms) for layer, its_terms in named if its_terms != []}
    return "".join(f" For {name},{cut}" for name, cut in cuts.items() if cut)


def _eyes_at(
    layers: list[Layer], at: Any, back_transform: bool, categories: list[str]
) -> dict[str, list[distributions.Eye]]:
    by_panel: dict[str, list[distributions.Eye]] = {}
    for layer, shown, quantity in _quantities(layers, back_transform, categories):
        rows, filled = scenes.held_rows(layer.inference.spec, at)
        theme.check_panels(len(rows))
        names = [name for name in rows.columns if name not in filled or len(layers) == 1]
        name = shown if len(layers) == 1 else f"{layer.name}: {shown}"
        for place, (_, row) in enumerate(rows.astype(object).iterrows()):
            spread = _predicted(layer.inference, rows.iloc[[place]], quantity)
            eyes = curves.eyes(spread, name, layer.color, layer.summary.level, layer.interval(quantity.kind))
            by_panel.setdefault(scenes.describe_point(row, list(row[names].dropna().index)), []).extend(eyes)
    return by_panel


def _quantities(
    layers: list[Layer], back_transform: bool, categories: list[str]
) -> Iterator[tuple[Layer, str, Quantity]]:
    """In the order of the eyes, each with its name: the categories' probabilities, or a mean and a new observation."""
    for category, layer in itertools.product(categories, layers):
        name = f"{layer.inference.spec.design.outcome_name} = {category}"
        yield layer, name, layer.inference.quantity("mean", False).each_category()[category]
    for (kind, name), layer in itertools.product(_KIND_NAMES.items(), layers):
        if kind in layer.kinds and not categories:
            yield layer, name, layer.inference.quantity(kind, back_transform)


def _predicted(inference: Inference, rows: pd.DataFrame, quantity: Quantity) -> Spread:
    rows, groups = scenes.with_groups(inference.spec, rows, quantity.kind)
    new = inference.new_rows(rows, quantity, groups)
    spread = predictive_spread(inference.uncertainty, new.encoded, new.response, quantity.rising())
    return negated_spread(spread) if quantity.falls else spread


def _describe_at(layers: list[Layer], at: Any, back_transform: bool) -> str:
    sentences = []
    for layer in layers:
        spec, quantity = layer.inference.spec, layer.inference.quantity("mean", back_transform)
        rows, filled = scenes.held_rows(spec, at)
        theme.check_panels(len(rows))
        if filled and len(layers) > 1:
            sentences.append(" Other columns are held at typical values, or at a named group's own.")
        sentences += [scenes.describe_groups(spec, rows.iloc[[k]], quantity) for k in range(len(rows))]
    return "".join(dict.fromkeys(sentences))


def histogram(inference: Inference, terms: Terms, level: float, interval: str, bins: int | None, ax: Any) -> Any:
    summary = inference.summary(level, interval)
    by_panel: dict[str, distributions.Tally] = {}
    for names, spread in term_spreads(inference, terms):
        parts = zip(
            np.array(spread.draws), spread.limits(summary.level, summary.interval), spread.estimate, strict=True
        )
        by_panel |= {name: distributions.Tally(*each) for name, each in zip(names, parts, strict=True)}
    fixed = [name for index in inference.fixed if (name := inference.spec.parameters[index].name) in by_panel]
    if len(fixed) == len(by_panel):
        raise all_fixed(inference.spec, fixed)
    by_panel = {name: tally for name, tally in by_panel.items() if name not in fixed}
    words = (
        f"{inference.title}, with the estimate and its {theme.percent(level)} {interval_words(interval, inference)}."
    )
    words += left_out(inference.spec, terms) + describe_fixed(fixed)
    return distributions.histograms(by_panel, theme.METHOD_COLORS[inference.method], words, check_bins(bins), ax)


def check_bins(bins: int | None) -> int | None:
    return None if bins is None else check_count("bins", bins, most=_MAX_BINS)
