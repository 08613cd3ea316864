"""Plots of group effects."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from bayesreg.arguments import Array
from bayesreg.plots.figures import theme
from bayesreg.plots.figures.regression import shortened

_MOST_LABELS = 40
_LABELS_AMONG_MANY = 15


def caterpillars(by_panel: Mapping[str, pd.DataFrame], words: str, ax: Axes | None, *, total: bool) -> Any:
    """Each table has ``estimate``, ``lower`` and ``upper`` for each level, in the order to draw them."""
    tallest = min(max(map(len, by_panel.values())), _MOST_LABELS)
    figure, axes = theme.panels(len(by_panel), ax, size=(3.6, 1.2 + 0.15 * max(tallest, 8)))
    for panel, (title, table) in zip(axes, by_panel.items(), strict=True):
        rows, few = np.arange(len(table)), len(table) <= _MOST_LABELS
        panel.hlines(
            rows, table["lower"], table["upper"], color=theme.BLUE, lw=1.4 if few else 0.6, alpha=1 if few else 0.5
        )
        panel.plot(table["estimate"], rows, "o", color=theme.INK, ms=3.5 if few else 1.5)
        if not total:
            panel.axvline(0, color=theme.GREY, lw=1, ls="--")
        named = rows if few else np.linspace(0, len(rows) - 1, _LABELS_AMONG_MANY).astype(int)
        if not few:
            theme.note(panel, f"All {len(rows):,} groups are drawn, and {len(named)} are named.")
        panel.set_yticks(named, [theme.literal(shortened(table.index[row])) for row in named], fontsize=7.5)
        panel.grid(False, axis="y")
        theme.label(panel, "the group's own coefficient" if total else "difference from a typical group", title=title)
    theme.caption(axes, words)
    return figure


def shrinkage(unpooled: Array, pooled: Array, center: Array, labels: Sequence[str], words: str, ax: Axes | None) -> Any:
    """``unpooled`` and ``pooled`` are groups by the two axes. ``center`` is NaN on an axis where groups share none."""
    figure, (panel,) = theme.panels(1, ax, size=(6.6, 4.2))
    small = len(unpooled) > 100
    panel.add_collection(
        LineCollection(np.stack([unpooled, pooled], axis=1), colors=theme.GREY, linewidths=0.8, alpha=0.6)
    )
    (alone,) = panel.plot(*unpooled.T, "o", mfc="none", color=theme.ORANGE, ms=2.5 if small else 5)
    (partial,) = panel.plot(*pooled.T, "o", color=theme.BLUE, ms=2.5 if small else 5)
    for line, value in zip((panel.axvline, panel.axhline), center, strict=True):
        if np.isfinite(value):
            line(value, color=theme.INK, lw=0.9, ls="--")
    theme.label(panel, *labels)
    entries = [(alone, "the group's rows alone"), (partial, "partially pooled")]
    if np.isfinite(center).any():
        entries.append((Line2D([], [], color=theme.INK, lw=0.9, ls="--"), "a typical group"))
    theme.legend([panel], entries)
    theme.caption([panel], words)
    return figure
