"""Plots of an ordinal or categorical outcome along one column: ``fit``, ``lines`` and ``resamples``."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.analysis.quantities import Quantity
from bayesreg.arguments import Array
from bayesreg.plots import scenes, shares
from bayesreg.plots.figures import categories
from bayesreg.plots.figures.categories import CategoryCurve
from bayesreg.plots.figures.regression import Band
from bayesreg.plots.layers import Layer

Fitted = Callable[[Layer, Quantity, scenes.Sweep, pd.DataFrame], Band | Array]


def along(
    layers: Sequence[Layer], x: str, at: Any, by: str | None, category: shares.Category, fitted: Fitted, words: str,
    ax: Any,
) -> Any:  # fmt: skip
    """``fitted`` gives one category's band or lines at some rows."""
    by_view, held = {}, {}
    for layer in layers:
        spec, whole = layer.inference.spec, layer.inference.quantity("mean", False)
        chosen, cut = shares.chosen_categories(spec.family.categories, category)
        sweep, quantities = scenes.sweep(whole, x, at, by), whole.each_category()
        members, among = shares.comparable_rows(spec, sweep, by)
        held[layer.name] = sweep.held + among
        for frame, rows, group in zip(sweep.frames, members, sweep.scene.group_names or [""], strict=True):
            observed = _shares_by_label(whole, sweep, spec.y, rows * spec.response.frequencies)
            by_view[f"{layer.name if len(layers) > 1 else ''} {group}".strip()] = {
                _title(whole, name): CategoryCurve(
                    layer.color, fitted(layer, quantities[name], sweep, frame), observed[name]
                )
                for name in chosen
            }
    curves = [curve.fitted for view in by_view.values() for curve in view.values()]
    words += scenes.describe_each(held) + cut
    words += scenes.describe_bands(sweep, [curve for curve in curves if isinstance(curve, Band)])
    scene = replace(sweep.scene, y_label=_axis_label(whole, chosen))
    return categories.probabilities(scene, by_view, _is_ordered(whole), words, ax)


def resamples(
    whole: Quantity, sweep: scenes.Sweep, y: Array, counts: Array, category: shares.Category,
    curves: Callable[[Quantity], tuple[Array, Array]], color: str, words: str,
) -> Any:  # fmt: skip
    """``curves`` gives a quantity along the grid in each resample, and in the fit to the data."""
    chosen, cut = shares.chosen_categories(whole.family.categories, category, categories.MOST_IN_A_PANEL)
    (rows,), among = shares.comparable_rows(whole.spec, sweep, None)
    by_view: dict[str, dict[str, CategoryCurve]] = {f"resample {k + 1}": {} for k in range(len(y))}
    observed = [_shares_by_label(whole, sweep, outcome, rows * times) for outcome, times in zip(y, counts, strict=True)]
    for name in chosen:
        resampled, original = curves(whole.each_category()[name])
        for view, line, found in zip(by_view.values(), resampled, observed, strict=True):
            view[_title(whole, name)] = CategoryCurve(color, line[None], found[name], original)
    words += f"{among} Dashed lines are the fit to the data.{cut}"
    scene = replace(sweep.scene, y_label=_axis_label(whole, chosen))
    return categories.probabilities(scene, by_view, _is_ordered(whole), words, None)


def _shares_by_label(whole: Quantity, sweep: scenes.Sweep, y: Array, counts: Array) -> dict[str, categories.Shares]:
    labels, scene = whole.family.categories, sweep.scene
    found = shares.observed_shares(scene.x, y, np.asarray(counts, float), len(labels), binned=not scene.levels)
    return dict(zip(labels, found, strict=True))


def _title(whole: Quantity, category: str) -> str:
    return f"{whole.spec.design.outcome_name} = {category}"


def _axis_label(whole: Quantity, chosen: list[str]) -> str:
    return f"probability that {_title(whole, chosen[0])}" if len(chosen) == 1 else "probability"


def _is_ordered(whole: Quantity) -> bool:
    return whole.family.thresholds_replace_intercept
