"""Plots of the fitted mean, or of a parameter of the family, along one column."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.analysis.inference import Inference
from bayesreg.analysis.quantities import Quantity
from bayesreg.analysis.sample import Sample
from bayesreg.arguments import check_count
from bayesreg.plots import scenes
from bayesreg.plots.figures import regression, theme
from bayesreg.plots.layers import Layer, interval_words, make_layers, shared_axis

MAX_LINES = 5_000
_MAX_RESAMPLES = 36


def fit(
    by_name: Mapping[str, Inference], x: str | None, at: Any, by: str | None, level: float, interval: str,
    prediction: bool, back_transform: bool, parameter: str | None, ax: Any,
) -> Any:  # fmt: skip
    shared_axis(by_name, back_transform, parameter)
    layers = make_layers(by_name, level, interval)
    quantities = [layer.inference.quantity("mean", back_transform, parameter) for layer in layers]
    x = scenes.default_x(quantities) if x is None else x
    by_panel, held = {}, {}
    for layer, quantity in zip(layers, quantities, strict=True):
        with_observations = prediction and parameter is None and "prediction" in layer.kinds
        sweep = scenes.sweep(quantity, x, at, by, with_observations=with_observations)
        held[layer.name] = sweep.held
        by_panel[layer.name if len(layers) > 1 else ""] = [
            _band(layer, quantity, sweep, frame, color, with_observations)
            for frame, color in zip(sweep.frames, layer.colors(len(sweep.frames)), strict=False)
        ]
    names = (
        f"{theme.percent(level)} {interval_words(interval, *by_name.values())} of {quantity.name}",
        f"{theme.percent(level)} of new observations",
    )
    title = layers[0].inference.title if len(layers) == 1 else "Fits"
    subject = title if parameter is None else f"{title} of {parameter}"
    words = f"{subject} along {x}.{_describe_held(held)}"
    if sweep.marked is not None:
        words += f" Bars mark {sweep.x} = {sweep.marked:g}."
    if any(band.is_median for bands in by_panel.values() for band in bands):
        words += " A curve whose mean would rest on a few draws shows their median."
    if any(band.mean["lower"].isna().any() for bands in by_panel.values() for band in bands):
        words += " Where a band is missing, the fit gives no interval; its summary says why."
    return regression.bands(sweep.scene, by_panel, names, words, ax)


def _describe_held(held: Mapping[str, str]) -> str:
    """What each result's curve is held at, said once if they agree."""
    if len(distinct := set(held.values())) == 1:
        return distinct.pop()
    return "".join(f" {name}:{words}" for name, words in held.items() if words)


def _band(
    layer: Layer, quantity: Quantity, sweep: scenes.Sweep, frame: pd.DataFrame, color: str, with_observations: bool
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
    parameter: str | None, ax: Any,
) -> Any:  # fmt: skip
    count = check_count("draws", draws, most=MAX_LINES)
    shared_axis(by_name, back_transform, parameter)
    layers = make_layers(by_name)
    quantities = [layer.inference.quantity("mean", back_transform, parameter) for layer in layers]
    x = scenes.default_x(quantities) if x is None else x
    by_panel, held, most_drawn = {}, {}, 0
    for layer, quantity in zip(layers, quantities, strict=True):
        inference, spec = layer.inference, layer.inference.spec
        sweep = scenes.sweep(quantity, x, at, by)
        if inference.has_draws:
            sample = inference.sample.thinned(count)
        else:  # A classical fit in a comparison shows its one line.
            sample = Sample(spec, inference.uncertainty.values[None], spec.family, 0)
        theme.check_values(len(sample), sum(map(len, sweep.frames)))
        held[layer.name], most_drawn = sweep.held, max(most_drawn, len(sample))
        bundles = []
        for frame, color in zip(sweep.frames, layer.colors(len(sweep.frames)), strict=False):
            rows = inference.new_rows(frame, quantity, scenes.with_groups(spec, frame, "mean")[1])
            bundles.append((color, quantity(quantity.drawn_distribution(sample, rows.encoded, rows.response)).T))
        by_panel[layer.name if len(layers) > 1 else ""] = bundles
    source = f"draws from the {layers[0].inference.title.lower()}" if len(layers) == 1 else "draws"
    words = f"{parameter or 'The mean'} under each of {most_drawn:,} {source}.{_describe_held(held)}"
    return regression.lines(sweep.scene, by_panel, words, ax)


def resamples(inference: Inference, x: str | None, count: int, at: Any) -> Any:
    spec, bootstrap, quantity = inference.spec, inference.resamples, inference.quantity("mean", False)
    assert bootstrap is not None
    sweep = scenes.sweep(quantity, scenes.default_x([quantity]) if x is None else x, at, None)
    y, counts = bootstrap.first_data(check_count("count", count, most=_MAX_RESAMPLES))
    rows = inference.new_rows(sweep.frames[0], quantity)
    curves, original = (
        quantity(quantity.distribution(values, rows.encoded, rows.response)).T
        for values in (bootstrap.table[: len(y), :-1], bootstrap.fit.values[None])
    )
    heights = y / spec.response.trials
    words = f"The first {len(y)} of {inference.description}.{sweep.held}"
    color = theme.METHOD_COLORS[inference.method]
    return regression.resamples(sweep.scene, heights, counts, curves, original[0], color, words)
