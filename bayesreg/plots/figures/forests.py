"""Estimates one above another on one axis, with their names on the left and their numbers on the right."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from bayesreg.arguments import Array
from bayesreg.plots.figures import theme
from bayesreg.plots.figures.regression import shortened

_MOST_NAMED = 120
_LONGEST_NAME = 40
_LINE = 0.21  # Inches.
_ENDS = ["estimate", "lower", "upper"]
_FITTED = {"ls": "", "marker": "D", "ms": 4.5, "mfc": "white", "mew": 1.2, "zorder": 4}


class Pooled(NamedTuple):
    """Each has ``estimate``, ``lower`` and ``upper``."""

    mean: pd.Series
    new: pd.Series | None


class Section(NamedTuple):
    """``studies`` are indexed by name. Beside the interval they have a ``size`` up to 1, and may have ``fitted``."""

    heading: str
    studies: pd.DataFrame
    pooled: Pooled | None


@dataclass(frozen=True)
class _TextLine:
    place: float
    name: str
    numbers: str = ""
    bold: bool = False


def forest(sections: Sequence[Section], outcome: str, color: str, words: str, ax: Axes | None, *, ratios: bool) -> Any:
    """With ``ratios`` everything is exponentiated, on a log axis."""
    count = sum(len(section.studies) for section in sections)
    step = min(1.0, _MOST_NAMED / 3 / count) if count > _MOST_NAMED else 1.0
    figure, (panel,) = theme.panels(1, ax, size=(6.6, 1.0 + _LINE * (count * step + 3 * len(sections))))
    if ax is None:
        figure.set_figwidth(8.0)

    def shown(table: Any) -> Array:
        values = np.asarray(table, dtype=np.float64)
        with np.errstate(over="ignore"):
            return np.clip(np.exp(values), 1 / theme.LARGEST, theme.LARGEST) if ratios else values

    form = ".3g" if ratios else _common_format(sections)
    lines, place = [], 0.0
    for heading, studies, pooled in sections:
        if heading:
            lines.append(_TextLine(place, heading, bold=True))
            place += 1
        places, ends = place + step * np.arange(len(studies)), shown(studies[_ENDS])
        panel.hlines(places, ends[:, 1], ends[:, 2], color=theme.INK, lw=1 if step == 1 else 0.4)
        panel.scatter(ends[:, 0], places, (9 + 70 * studies["size"]) * step, theme.INK, marker="s", lw=0, zorder=3)
        if "fitted" in studies:
            panel.plot(shown(studies["fitted"]), places, color=color, **_FITTED | {"ms": _FITTED["ms"] * step**0.5})
        if step == 1:
            lines += map(_TextLine, places, studies.index, (_numbers(each, form) for each in ends))
        place += step * len(studies) + (1 - step) * min(1, len(studies))
        if pooled is not None:
            middle, low, high = ends = theme.drawable(panel, shown(pooled.mean[_ENDS]))
            panel.fill([low, middle, high, middle], place + np.array([0, 0.36, 0, -0.36]), color=color, zorder=3)
            lines.append(_TextLine(place, "pooled", _numbers(ends, form), bold=True))
            place += 1
        if pooled is not None and pooled.new is not None:
            ends = theme.drawable(panel, shown(pooled.new[_ENDS]))
            panel.plot(ends[1:], [place, place], color=color, lw=4, alpha=0.6, solid_capstyle="butt")
            lines.append(_TextLine(place, "true effect in a new study", _numbers(ends, form, estimate=False)))
            place += 1
        place += 0.5
    if step < 1:
        theme.note(panel, f"All {count:,} studies are drawn, but too many to name.")
    _set_axes(panel, lines, place, ratios)
    theme.label(panel, outcome)
    if "fitted" in sections[0].studies:
        theme.legend([panel], [(Line2D([], [], color=color, **_FITTED), "what a study's moderators predict")])
    theme.caption([panel], words)
    return figure


def _common_format(sections: Sequence[Section]) -> str:
    """As many decimals as show three digits of the narrowest study's interval."""
    widths = np.concatenate([section.studies["upper"] - section.studies["lower"] for section in sections])
    narrowest = np.fmin.reduce(widths)
    return f".{max(0, 2 - int(np.floor(np.log10(narrowest))))}f" if 1e-5 < narrowest < 1e9 else ".4g"


def _numbers(ends: Array, form: str, *, estimate: bool = True) -> str:
    middle, low, high = (format(each, form) for each in ends)
    if np.isnan(ends[1:]).any():
        return middle
    return f"{middle}  [{low}, {high}]" if estimate else f"[{low}, {high}]"


def _set_axes(ax: Axes, lines: Sequence[_TextLine], bottom: float, ratios: bool) -> None:
    if ratios:
        ax.set_xscale("log")
        low, high = ax.get_xlim()
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
        ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        ax.xaxis.set_minor_formatter(NullFormatter())
    (low, high), no_effect = ax.get_xlim(), float(ratios)
    if low - (high - low) / 2 < no_effect < high + (high - low) / 2:  # Far from the studies it would squeeze them.
        ax.axvline(no_effect, color=theme.GREY, lw=1, ls="--")
    ax.set_ylim(bottom - 0.7, -0.8)
    ax.grid(False, axis="y")
    places, numbers = [line.place for line in lines], ax.secondary_yaxis("right")
    ax.set_yticks(places, [theme.literal(shortened(line.name, _LONGEST_NAME)) for line in lines])
    numbers.set_yticks(places, [line.numbers for line in lines])
    for side in (ax, numbers):
        side.spines[["left", "right"]].set_visible(False)
        side.tick_params(axis="y", length=0, labelsize=8.5, labelcolor=theme.INK)
        for text, line in zip(side.get_yticklabels(), lines, strict=True):
            text.set_fontweight("bold" if line.bold else "normal")
