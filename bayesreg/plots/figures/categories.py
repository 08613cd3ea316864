"""Each category's probability along a predictor, over its observed shares."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.lines import Line2D

from bayesreg.arguments import Array
from bayesreg.errors import BayesregError
from bayesreg.plots.figures import regression, theme
from bayesreg.plots.figures.regression import Band, Scene

MOST_IN_A_PANEL = 7
_MOST_BARS = 36
_BESIDE_A_BAR = 0.045
_PALEST = 0.88  # Beyond this the colour map is too light to see on white.


@dataclass(frozen=True)
class Shares:
    """A category's observed ``share`` of the ``cases`` at each position."""

    x: Array
    share: Array
    cases: Array


@dataclass(frozen=True)
class CategoryCurve:
    """``fitted`` is a band, or lines that are draws by grid. ``reference`` is one more line, to be dashed."""

    color: str  # Its method's, for a panel that it has to itself.
    fitted: Band | Array
    shares: Shares | None
    reference: Array | None = None


def probabilities(
    scene: Scene, by_view: Mapping[str, Mapping[str, CategoryCurve]], ordered: bool, words: str,
    ax: Axes | None,
) -> Any:  # fmt: skip
    """A view is one result, group or resample, and has a curve for each category.

    A few categories share each view's panel and differ in colour. Many get a panel each, which the views then share.
    """
    categories = list(next(iter(by_view.values())))
    is_crowded = len(categories) * len(scene.levels) > _MOST_BARS and len(by_view) == 1 and ax is None
    if len(categories) <= MOST_IN_A_PANEL and not is_crowded:
        names, by_panel = categories, {view: list(curves.values()) for view, curves in by_view.items()}
        colors = _rising_colors(len(names)) if ordered else theme.CYCLE
    else:
        names, colors = list(by_view), theme.CYCLE
        by_panel = {category: [curves[category] for curves in by_view.values()] for category in categories}
    if len(names) > len(theme.CYCLE):
        raise BayesregError(
            f"{len(names):,} curves for each of {len(categories):,} categories are too many to tell apart. Choose at "
            f"most {MOST_IN_A_PANEL} categories, with category=."
        )
    if len(by_panel) == 1:
        figure, axes = theme.panels(1, ax, size=(6.6, 4.0))
        theme.label(axes[0], scene.x_label, scene.y_label, *by_panel)
    else:
        titles = [regression.shortened(title, 44) for title in by_panel]
        figure, axes = theme.small_multiples(titles, scene.x_label, scene.y_label, ax)
    shown = [curve for curves in by_panel.values() for curve in curves]
    most_cases = max((curve.shares.cases.max(initial=0) for curve in shown if curve.shares), default=0) or 1
    for panel, curves in zip(axes, by_panel.values(), strict=True):
        for place, curve in enumerate(curves):
            shift = regression.dodge(place, len(curves)) if scene.levels else 0.0
            _draw(panel, scene, curve, colors[place] if len(names) > 1 else curve.color, shift, most_cases)
        regression.label_levels(panel, scene.levels, crowded=len(axes) > 4)
    axes[0].set_ylim(bottom=-0.03 * axes[0].get_ylim()[1])
    if len(names) > 1:
        theme.legend(axes, [(Line2D([], [], color=colors[k], lw=3), name) for k, name in enumerate(names)])
    theme.caption(axes, words)
    return figure


def _rising_colors(count: int) -> list[str]:
    """From dark to light, so that the order shows to any reader."""
    return [to_hex(each) for each in colormaps["viridis"](np.linspace(0, _PALEST, count))]


def _draw(ax: Axes, scene: Scene, curve: CategoryCurve, color: str, shift: float, most_cases: float) -> None:
    if isinstance(curve.fitted, Band):
        regression.draw_band(ax, scene, replace(curve.fitted, color=color), shift, among_many=True)
        shift += _BESIDE_A_BAR if scene.levels else 0.0
    else:
        regression.draw_lines(ax, scene.grid, theme.drawable(ax, curve.fitted), color)
        shift = 0.0
    if curve.reference is not None:
        ax.plot(scene.grid, curve.reference, color=color, lw=1, ls="--")
    if (shares := curve.shares) is not None:
        areas = 8 + 26 * shares.cases / most_cases
        ax.scatter(shares.x + shift, shares.share, areas, color, edgecolors=theme.INK, lw=0.7, zorder=6)
