"""Survival curves with bands, over the data's own steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from bayesreg.arguments import Array
from bayesreg.plots.figures import theme
from bayesreg.plots.figures.regression import MAX_POINTS, shortened, shown_rows

_MOST_IN_A_PANEL = 4
_MARK = {"ls": "", "marker": "|", "ms": 6, "mew": 0.9}


@dataclass(frozen=True)
class Steps:
    """The corners of the data's curve, and the points on it where rows were censored."""

    times: Array
    heights: Array
    censored: Array
    censored_heights: Array


@dataclass(frozen=True)
class SurvivalCurve:
    """``fitted`` has ``estimate``, ``lower`` and ``upper``, and is indexed by time."""

    name: str
    fitted: pd.DataFrame
    steps: Steps | None


def survival_curves(
    curves: Sequence[SurvivalCurve], outcome: str, names: tuple[str, str], color: str, words: str, ax: Axes | None
) -> Any:
    """``names`` are those of the fitted curve and of the data's. A few curves share a panel; many get one each."""
    together = len(curves) <= (_MOST_IN_A_PANEL if ax is None else len(theme.CYCLE))
    entries: list[tuple[Any, str]] = []
    if together:
        figure, axes = theme.panels(1, ax, size=(6.6, 4.0))
        theme.label(axes[0], outcome, "survival")
    else:
        figure, axes = theme.small_multiples([shortened(each.name, 44) for each in curves], outcome, "survival", ax)
    if together and len(curves) > 1:
        for curve, its_color in zip(curves, theme.CYCLE, strict=False):
            _draw(axes[0], curve, its_color, its_color)
            entries.append((Line2D([], [], color=its_color), curve.name))
        color = theme.GREY
    else:
        for curve, panel in zip(curves, axes, strict=True):
            _draw(panel, curve, color, theme.INK)
    axes[0].set_ylim(-0.03, 1.03)
    entries.append(((Patch(color=color, alpha=0.25, lw=0), Line2D([], [], color=color, lw=2)), names[0]))
    if steps := [curve.steps for curve in curves if curve.steps is not None]:
        entries.append((Line2D([], [], color=theme.INK, lw=0.9), names[1]))
    if any(len(each.censored) for each in steps):
        entries.append((Line2D([], [], color=theme.INK, **_MARK), "right-censored"))
    theme.legend(axes, entries)
    theme.caption(axes, words)
    return figure


def _draw(ax: Axes, curve: SurvivalCurve, color: str, data_color: str) -> None:
    fitted, steps = curve.fitted, curve.steps
    ax.fill_between(fitted.index, fitted["lower"], fitted["upper"], color=color, alpha=0.22, lw=0)
    ax.plot(fitted.index, fitted["estimate"], color=color, lw=2, zorder=3)
    if steps is None:
        return
    ax.plot(steps.times, steps.heights, color=data_color, lw=0.9)
    marked = shown_rows(len(steps.censored))
    if len(marked) < len(steps.censored):
        theme.note(ax, f"At most {MAX_POINTS:,} censored times are marked on a curve.")
    ax.plot(steps.censored[marked], steps.censored_heights[marked], color=data_color, **_MARK)
