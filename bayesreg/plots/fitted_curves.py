"""Plots of the fitted mean, or of a parameter of the family, along one column."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.analysis.inference import Inference
from bayesreg.analysis.quantities import Quantity
from bayesreg.analysis.sample import Sample
from bayesreg.arguments import Array, check_count
from bayesreg.plots import category_curves, scenes
from bayesreg.plots.figures import regression, theme
from bayesreg.plots.layers import Layer, interval_words, make_layers, shared_axis
from bayesreg.plots.shares import Category, refuse_category

MAX_LINES = 5_000
_MAX_RESAMPLES = 36


def fit(
    by_name: Mapping[str, Inference], x: str | None, at: Any, by: str | None, level: float, interval: str,
    prediction: bool, back_transform: bool, parameter: str | None, category: Category, ax: Any,
) -> Any:  # fmt: skip
    shared_axis(by_name, back_transform, parameter)
    layers = make_layers(by_name, level, interval)
    quantities = [layer.inference.quantity("mean", back_transform, parameter) for layer in layers]
    x = scenes.default_x(quantities) if x is None else x
    title = layers[0].inference.title if len(layers) == 1 else "Fits"
    of_interval = f"{theme.percent(level)} {interval_words(interval, *by_name.values())}"
    if quantities[0].by_category:
        words = f"{title}: each category's probability along {x}, with its {of_interval}."
        return category_curves.along(layers, x, at, by, category, _band, words, ax)
    refuse_category(category)
    by_panel, held = {}, {}
    for layer, quantity in zip(layers, quantities, strict=True):
        with_observations = prediction and parameter is None and "prediction" in layer.kinds
        sweep = scenes.sweep(quantity, x, at, by, with_observations=with_observations)
        held[layer.name] = sweep.held
        by_panel[layer.name if len(layers) > 1 else ""] = [
            _band(layer, quantity, sweep, frame, color, with_observations)
            for frame, color in zip(sweep.frames, layer.colors(len(sweep.frames)), strict=False)
        ]
    names = f"{of_interval} of {quantity.name}", f"{theme.percent(level)} of new observations"
    subject = title if parameter is None else f"{title} of {quantity.name}"
    words = f"{subject} along {x}.{scenes.describe_each(held)}"
    words += scenes.describe_bands(sweep, [band for bands in by_panel.values() for band in bands])
    return regression.bands(sweep.scene, by_panel, names, words, ax)


def _band(
    layer: Layer,
    quantity: Quantity,
    sweep: scenes.Sweep,
    frame: pd.DataFrame,
    color: str = theme.INK,
    with_observations: bool = False,
) -> regression.Band:
    inference = layer.inference
    if sweep.marked is not None:  # The marked point is predicted with the grid, as its last row.
        frame = frame.iloc[[*range(len(frame)), 0]].assign(**{sweep.x: [*frame[sweep.x], sweep.marked]})

    def predicted(kind: str, point: str | None = None) -> pd.DataFrame:
        rows, groups = scenes.with_groups(inference.spec, frame, kind)
        summary = inference.summary(layer.summary.level, layer.interval(kind), point)
        return inference.predict(rows, replace(quantity, kind=kind), summary, groups)

    mean, new = predicted("mean"), predicted("prediction") if with_observations else None
    # One curve must not jump between the mean and the median.
    if is_median := bool(np.isinf(mean["std_error"]).any()):
        mean = predicted("mean", "median")
    if sweep.marked is None:
        return regression.Band(color, mean, new, is_median=is_median)
    point = sweep.marked, mean.iloc[-1], None if new is None else new.iloc[-1]
    return regression.Band(color, mean.iloc[:-1], None if new is None else new.iloc[:-1], point, is_median)


def lines(
    by_name: Mapping[str, Inference], x: str | None, draws: int, at: Any, by: str | None, back_transform: bool,
    parameter: str | None, category: Category, ax: Any,
) -> Any:  # fmt: skip
    count = check_count("draws", draws, most=MAX_LINES)
    shared_axis(by_name, back_transform, parameter)
    layers = make_layers(by_name)
    quantities = [layer.inference.quantity("mean", back_transform, parameter) for layer in layers]
    x = scenes.default_x(quantities) if x is None else x
    samples = {layer.name: _some_draws(layer.inference, count) for layer in layers}
    source = f"draws from the {layers[0].inference.title.lower()}" if len(layers) == 1 else "draws"
    under_each = f"under each of {max(map(len, samples.values())):,} {source}."

    def curves(layer: Layer, quantity: Quantity, sweep: scenes.Sweep, frame: pd.DataFrame) -> Array:
        inference, sample = layer.inference, samples[layer.name]
        theme.check_values(len(sample), sum(map(len, sweep.frames)) * max(1, len(quantity.family.categories)))
        rows = inference.new_rows(frame, quantity, scenes.with_groups(inference.spec, frame, "mean")[1])
        return quantity(quantity.drawn_distribution(sample, rows.encoded, rows.response)).T

    if quantities[0].by_category:
        words = f"Each category's probability {under_each}"
        return category_curves.along(layers, x, at, by, category, curves, words, ax)
    refuse_category(category)
    by_panel, held = {}, {}
    for layer, quantity in zip(layers, quantities, strict=True):
        sweep = scenes.sweep(quantity, x, at, by)
        held[layer.name] = sweep.held
        by_panel[layer.name if len(layers) > 1 else ""] = [
            (color, curves(layer, quantity, sweep, frame))
            for frame, color in zip(sweep.frames, layer.colors(len(sweep.frames)), strict=False)
        ]
    words = f"{scenes.subject_of(quantity)} {under_each}{scenes.describe_each(held)}"
    return regression.lines(sweep.scene, by_panel, words, ax)


def _some_draws(inference: Inference, count: int) -> Sample:
    """A classical fit in a comparison shows its one line."""
    if inference.has_draws:
        return inference.sample.thinned(count)
    return Sample(inference.spec, inference.uncertainty.values[None], inference.spec.family, 0)


def resamples(inference: Inference, x: str | None, count: int, at: Any, category: Category) -> Any:
    spec, bootstrap, quantity = inference.spec, inference.resamples, inference.quantity("mean", False)
    assert bootstrap is not None
    sweep = scenes.sweep(quantity, scenes.default_x([quantity]) if x is None else x, at, None)
    y, counts = bootstrap.first_data(check_count("count", count, most=_MAX_RESAMPLES))
    rows = inference.new_rows(sweep.frames[0], quantity, scenes.with_groups(spec, sweep.frames[0], "mean")[1])
    fits = bootstrap.first_fits(len(y))

    def curves(shown: Quantity) -> tuple[Array, Array]:
        values = np.vstack([fits, bootstrap.fit.values])
        heights = shown(shown.distribution(values, rows.encoded, rows.response)).T
        return heights[:-1], heights[-1]

    words = f"The first {len(y)} of {inference.description}.{sweep.held}"
    color = theme.METHOD_COLORS[inference.method]
    if quantity.by_category:
        return category_curves.resamples(quantity, sweep, y, counts, category, curves, color, words)
    refuse_category(category)
    sizes = counts / spec.response.frequencies  # The marks already grow with the frequencies.
    return regression.resamples(sweep.scene, y / spec.response.trials, sizes, *curves(quantity), color, words)
