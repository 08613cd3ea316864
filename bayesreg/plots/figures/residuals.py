"""Residual plots: R's four, and those of quantile residuals."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import special

from bayesreg.arguments import Array
from bayesreg.errors import counted
from bayesreg.plots.figures import theme
from bayesreg.plots.figures.regression import MAX_POINTS, jittered, label_levels, scatter, shortened

_QUARTILES = (0.25, 0.5, 0.75)
_NAMED_ROWS = 3
_NAME_HEIGHT, _NAME_GAP = 0.06, 0.035  # As shares of the panel.
_QQ_POINTS = 1000
_LARGEST_SHAPE = 3.0


def running_quantiles(x: Array, y: Array, probabilities: Sequence[float]) -> tuple[Array, Array]:
    """Quantiles of ``y`` near each point along ``x``, weighted by a tricube over the ranks of ``x``."""
    known = np.isfinite(x) & np.isfinite(y)
    order = np.argsort(y[known])
    x, y = x[known][order], y[known][order]
    if len(x) < 5:
        return np.empty(0), np.empty((0, len(probabilities)))
    ranks = pd.Series(x).rank(pct=True).to_numpy()
    points = np.unique(np.quantile(x, np.linspace(0, 1, 25), method="nearest"))
    reach = 0.5 if len(x) < 100 else 0.3 if len(x) < 2000 else 0.15
    curves = []
    for point in points:
        weights = np.maximum(1 - (np.abs(ranks - ranks[np.argmax(x == point)]) / reach) ** 3, 0) ** 3
        near = weights > 0
        curves.append(np.interp(probabilities, (np.cumsum(weights[near]) - weights[near] / 2) / weights.sum(), y[near]))
    return points, np.array(curves)


def _name_extremes(ax: Axes, x: Array, y: Array, sizes: Array, index: pd.Index) -> None:
    """Mark the most extreme rows, and stack the names of neighbours so that none covers another."""
    drawn = np.flatnonzero(np.isfinite(x + y))
    rows = drawn[np.argsort(-np.nan_to_num(np.abs(sizes[drawn])))]
    if not index.is_unique:  # The cases of one row may lie on one point, which needs one name.
        rows = rows[~pd.MultiIndex.from_arrays([index.to_flat_index()[rows], sizes[rows]]).duplicated()]
    rows = rows[:_NAMED_ROWS]
    if len(x) > MAX_POINTS:  # The random subset of the points may lack them.
        ax.scatter(x[rows], y[rows], s=9, color=theme.INK, lw=0)
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    across, up = (x[rows] - left) / (right - left), (y[rows] - bottom) / (top - bottom)
    for row, place, height in zip(rows, across, _spread_apart(up), strict=True):
        side = -1 if place > 0.5 else 1
        ax.annotate(
            theme.literal(shortened(str(index[row]))),
            (x[row], y[row]),
            (place + side * _NAME_GAP, height),
            textcoords="axes fraction",
            ha="left" if side > 0 else "right",
            va="center",
            fontsize=7.5,
            color="#555555",
            arrowprops={
                "arrowstyle": "-",
                "color": theme.GREY,
                "lw": 0.5,
                "shrinkA": 0,
                "shrinkB": 2,
                "relpos": (side < 0, 0.5),
            },
        )


def _spread_apart(heights: Array) -> Array:
    """Heights within a panel, from 0 to 1, moved until each has a line to itself."""
    order, lines = np.argsort(heights), _NAME_HEIGHT * np.arange(len(heights))
    lowest = np.maximum.accumulate(heights[order] - lines)
    spread = np.empty(len(heights))
    spread[order] = np.minimum(lowest, 1 - _NAME_HEIGHT * (len(heights) - 0.5)) + lines
    return spread


def _draw_cooks_contours(ax: Axes, leverage: Array, coefficients: int) -> None:
    """Cook's distance is r^2 h / (p (1 - h)), for a standardized residual r, leverage h and p coefficients."""
    limits, along = ax.get_ylim(), np.linspace(1e-3, 1, 200) * min(1.05 * np.nanmax(leverage), 0.999)
    for distance, dashes in ((0.5, ":"), (1.0, "--")):
        residuals = np.sqrt(distance * coefficients * (1 - along) / along)
        for sign in (1, -1):
            ax.plot(along, sign * residuals, color=theme.RED, lw=0.9, ls=dashes)
    ax.set_ylim(limits)


def standard_four(
    table: pd.DataFrame, coefficients: int | None, fitted_label: str, color: str, remark: str = ""
) -> Any:
    """``table`` has fitted, residual, standardized and leverage, and perhaps cooks_distance.

    ``coefficients`` is None under several formulas, where Cook's distance does not follow from the axes.
    """
    figure, (spread, normal, location, influence) = theme.panels(4, size=(3.9, 3.0))
    fitted, residual, standard, leverage = (
        table[name].to_numpy() for name in ("fitted", "residual", "standardized", "leverage")
    )
    has_cook = "cooks_distance" in table
    cook = table["cooks_distance"].to_numpy() if has_cook else standard**2 * leverage
    scores = special.ndtri(
        (table["standardized"].rank(method="first").to_numpy() - 0.5) / table["standardized"].count()
    )
    panels = [
        (spread, fitted, residual, residual, (fitted_label, "residual", "Residuals against fitted")),
        (normal, scores, standard, standard, ("normal quantile", "standardized residual", "Normal Q-Q")),
        (
            location,
            fitted,
            np.sqrt(np.abs(standard)),
            standard,
            (fitted_label, "√|standardized residual|", "Scale and location"),
        ),
        (influence, leverage, standard, cook, ("leverage", "standardized residual", "Residuals against leverage")),
    ]
    for ax, x, y, _, labels in panels:
        scatter(ax, x, y)
        theme.label(ax, *labels)
        if x is fitted:
            ax.plot(*running_quantiles(x, y, [0.5]), color=color, lw=1.8)
    for ax in (spread, influence):
        ax.axhline(0, color=theme.GREY, lw=0.8)
    normal.axline((0, 0), slope=1, color=color, lw=1.2)
    words = f"Curves are running medians.{remark}"
    if coefficients is None and has_cook:
        words += " Beside leverage, the rows named have the largest Cook's distances over all the formulas."
    elif coefficients is not None:
        _draw_cooks_contours(influence, leverage, coefficients)
        words += " The dotted and dashed lines mark Cook's distances of 0.5 and 1."
    for ax, x, y, sizes, _ in panels:  # Last, since their places depend on the limits of the axes.
        _name_extremes(ax, x, y, sizes, table.index)
    theme.caption([spread, normal, location, influence], words)
    return figure


def uniform_qq(values: Array, name: str, color: str, ax: Axes | None) -> Any:
    figure, (panel,) = theme.panels(1, ax, size=(6.6, 4.0))
    count = len(values)
    ranks = np.unique(np.linspace(1, count, min(count, _QQ_POINTS)).round())
    if len(ranks) < count:
        theme.note(panel, f"Of {count:,} rows, {len(ranks):,} at evenly spaced ranks are drawn.")
    expected = ranks / (count + 1)
    band = [special.betaincinv(ranks, count + 1 - ranks, tail) for tail in (0.025, 0.975)]
    panel.fill_between(expected, *band, color=color, alpha=0.2, lw=0)
    panel.plot([0, 1], [0, 1], color=color, lw=1)
    scatter(panel, expected, np.sort(values)[ranks.astype(int) - 1])
    theme.label(panel, "uniform quantile", name)
    theme.caption([panel], "Under the model the points follow the line; the band holds each with probability 95%.")
    return figure


def quantile_panels(
    x: Array, x_label: str, levels: Sequence[str], by_panel: Mapping[str, Array], color: str, remark: str,
    ax: Axes | None,
) -> Any:  # fmt: skip
    figure, axes = theme.panels(len(by_panel), ax, size=(4.2, 3.4), sharey=True)
    for panel, (title, residuals) in zip(axes, by_panel.items(), strict=True):
        scatter(panel, jittered(x) if levels else x, residuals)
        if levels:
            quartiles = pd.Series(residuals).groupby(x).quantile(list(_QUARTILES))
            places = quartiles.index.get_level_values(0).to_numpy()
            panel.hlines(quartiles.to_numpy(), places - 0.3, places + 0.3, color=color, lw=2, zorder=3)
        else:
            panel.plot(*running_quantiles(x, residuals, _QUARTILES), color=color, lw=2, zorder=3)
        for quartile in _QUARTILES:
            panel.axhline(quartile, color=theme.GREY, lw=0.9, ls="--")
        panel.set_yticks([0, *_QUARTILES, 1])
        panel.set_ylim(-0.03, 1.03)
        label_levels(panel, levels)
        theme.label(panel, x_label, "quantile residual" if panel is axes[0] else "", title)
    theme.caption(axes, f"Under the model, the residuals' quartiles follow the dashed lines.{remark}")
    return figure


def pareto_shapes(shapes: Array, refitted: Array, threshold: float, ax: Axes | None) -> Any:
    figure, (panel,) = theme.panels(1, ax)
    rows, shown, high = np.arange(len(shapes)), np.minimum(shapes, _LARGEST_SHAPE), shapes > threshold
    if capped := int(np.count_nonzero(shapes > _LARGEST_SHAPE)):
        theme.note(panel, f"Drawn at {_LARGEST_SHAPE:g}, but higher: {counted(capped, 'row')}.")
    scatter(panel, rows[~high], shown[~high], theme.BLUE)
    for chosen, marker in ((high & refitted, "o"), (high & ~refitted, "x")):
        panel.plot(rows[chosen], shown[chosen], marker, color=theme.RED, ms=5)
    panel.axhline(threshold, color=theme.INK, lw=0.8, ls="--")
    theme.label(panel, "row", "Pareto k")
    theme.caption(
        [panel], "Above the line, importance sampling is unreliable: dots there were refitted, and crosses were not."
    )
    return figure
