"""Estimates one above another on one axis, with their names on the left and their numbers on the right."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from bayesreg.arguments import Array
from bayesreg.plots.figures import theme
from bayesreg.plots.figures.regression import shortened

_MOST_NAMED = 120
_LONGEST_NAME = 40
_LINE = 0.21  # Inches.
_MARGIN = 0.06  # Of the range of the intervals, on either side of it.
_LARGEST_LOG = 100.0
_WIDE_RATIO = 5  # Limits further apart than this need different numbers of decimals.
_ENDS = ["estimate", "lower", "upper"]
_FITTED = {"ls": "", "marker": "D", "ms": 4.5, "mfc": "white", "mew": 1.2, "zorder": 4}


class Pooled(NamedTuple):
    """Each has ``estimate``, ``lower`` and ``upper``."""

    mean: pd.Series
    new: pd.Series | None
    new_name: str = "true effect in a new study"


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

    widths = np.concatenate([section.studies["upper"] - section.studies["lower"] for section in sections])
    form = ".3g" if ratios else _common_format(widths)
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
            lines.append(_TextLine(place, pooled.new_name, _numbers(ends, form, estimate=False)))
            place += 1
        place += 0.5
    if step < 1:
        theme.note(panel, f"All {count:,} studies are drawn, but too many to name.")
    _set_axes(panel, lines, place, ratios)
    (low, high), no_effect = panel.get_xlim(), float(ratios)
    if low - (high - low) / 2 < no_effect < high + (high - low) / 2:  # Far from the studies it would squeeze them.
        _mark_no_effect(panel, no_effect)
    theme.label(panel, outcome)
    if "fitted" in sections[0].studies:
        theme.legend([panel], [(Line2D([], [], color=color, **_FITTED), "what a study's moderators predict")])
    theme.caption([panel], words)
    return figure


def side_by_side(by_axis: Mapping[str, Section], color: str, words: str, ax: Axes | None) -> Any:
    """A forest for each quantity, on an axis of its own."""
    lines = min(max(len(each.studies) for each in by_axis.values()), _MOST_NAMED) + 3
    figure, axes = theme.panels(len(by_axis), ax, columns=2, size=(5.8, 0.7 + _LINE * lines))
    for panel, (name, section) in zip(axes, by_axis.items(), strict=True):
        forest([section], name, color, words, panel, ratios=False)
    return figure


class RowName(NamedTuple):
    heading: str
    name: str


class Intervals(NamedTuple):
    """One method's estimate and limits in each row. If it is ``vague``, the others set the axis's range."""

    name: str
    color: str
    by_row: Mapping[RowName, Array]
    vague: bool


def intervals(
    methods: Sequence[Intervals], axis: str, words: str, ax: Axes | None, *, no_effect: float | None, log_axis: bool
) -> Any:
    """A line for each method in each row, with the rows under their headings."""
    by_heading: dict[str, list[RowName]] = {}
    for row in dict.fromkeys(row for method in methods for row in method.by_row):
        by_heading.setdefault(row.heading, []).append(row)
    lines, places, place = [], {}, 0.0
    for heading, rows in by_heading.items():
        if heading:
            lines.append(_TextLine(place, heading, bold=True))
            place += 1
        for row in rows:
            for count, method in enumerate(method for method in methods if row in method.by_row):
                ends = method.by_row[row]
                is_wide = method.vague or (log_axis and ends[2] > _WIDE_RATIO * ends[1])
                numbers = _numbers(ends, "#.3g" if is_wide else _common_format(_widths(methods, row)))
                lines.append(_TextLine(place, "" if count else row.name, numbers))
                places[method.name, row], place = place, place + 1
            place += 0.5 if len(methods) > 1 else 0.2
        place += 0.3
    figure, (panel,) = theme.panels(1, ax, size=(6.6, 1.0 + _LINE * place))
    if ax is None:
        figure.set_size_inches(8.0, 1.3 + _LINE * place + (0.3 if len(methods) > 1 else 0))
    deciding = [method for method in methods if not method.vague] or methods
    every_end = np.concatenate([ends for method in deciding for ends in method.by_row.values()])
    low, high = axis_range(every_end, no_effect, log_axis=log_axis)
    for method in methods:
        at = np.array([places[method.name, row] for row in method.by_row])
        _draw_intervals(panel, at, np.array(list(method.by_row.values())), method.color, low, high)
    panel.set_xlim(low, high)
    _set_axes(panel, lines, lines[-1].place + 1.5, log_axis)
    if no_effect is not None:
        _mark_no_effect(panel, no_effect)
    theme.label(panel, axis)
    if len(methods) > 1:
        theme.legend([panel], [(Line2D([], [], color=each.color, marker="o", ms=5), each.name) for each in methods])
    theme.caption([panel], words)
    return figure


def _widths(methods: Sequence[Intervals], row: RowName) -> Array:
    with np.errstate(invalid="ignore"):
        return np.array([each.by_row[row][2] - each.by_row[row][1] for each in methods if row in each.by_row])


def axis_range(ends: Array, no_effect: float | None, *, log_axis: bool) -> tuple[float, float]:
    """With a margin, and without the ``ends`` that are infinite or undefined."""
    ends = ends if no_effect is None else np.append(ends, no_effect)
    with np.errstate(divide="ignore", invalid="ignore"):
        ends = np.log(ends) if log_axis else ends
    ends = ends[np.abs(ends) < (_LARGEST_LOG if log_axis else theme.LARGEST)]
    low, high = (ends.min(), ends.max()) if len(ends) else (0.0, 0.0)
    margin = _MARGIN * ((high - low) or abs(high) or 1)
    return (np.exp(low - margin), np.exp(high + margin)) if log_axis else (low - margin, high + margin)


def _draw_intervals(ax: Axes, places: Array, ends: Array, color: str, low: float, high: float) -> None:
    if np.isnan(ends).any():
        theme.note(ax, "Undefined values and intervals are not drawn.")
    shown = np.clip(ends, low, high)
    ax.hlines(places, shown[:, 1], shown[:, 2], color=color, lw=1.6)
    ax.plot(np.where(shown[:, 0] == ends[:, 0], ends[:, 0], np.nan), places, "o", color=color, ms=5, zorder=3)
    for edge, beyond, arrow in ((low, ends < low, "<"), (high, ends > high, ">")):
        if (cut := beyond.any(axis=1)).any():
            ax.plot(np.full(cut.sum(), edge), places[cut], arrow, color=color, ms=5, clip_on=False)
            theme.note(ax, "An arrow marks an interval that goes on beyond the axis.")


def _mark_no_effect(ax: Axes, value: float) -> None:
    ax.axvline(value, color=theme.GREY, lw=1, ls="--")


def _common_format(widths: Array) -> str:
    """As many decimals as show three digits of the narrowest interval."""
    narrowest = np.fmin.reduce(widths)
    return f".{max(0, 2 - int(np.floor(np.log10(narrowest))))}f" if 1e-5 < narrowest < 1e9 else ".4g"


def _numbers(ends: Array, form: str, *, estimate: bool = True) -> str:
    middle, low, high = (format(each, form).removesuffix(".") for each in ends)
    if np.isnan(ends[1:]).any():
        return middle
    return f"{middle}  [{low}, {high}]" if estimate else f"[{low}, {high}]"


def _set_axes(ax: Axes, lines: Sequence[_TextLine], bottom: float, ratios: bool) -> None:
    if ratios:
        ax.set_xscale("log")
        low, high = ax.get_xlim()
        logs = LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,))
        ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]) if high < 5 * low else logs)
        ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        ax.xaxis.set_minor_formatter(NullFormatter())
    ax.set_ylim(bottom - 0.7, -0.8)
    ax.grid(False, axis="y")
    places, numbers = [line.place for line in lines], ax.secondary_yaxis("right")
    ax.set_yticks(places, [theme.literal(shortened(line.name, _LONGEST_NAME)) for line in lines])
    numbers.set_yticks(places, [line.numbers for line in lines])
    for side in (ax, numbers):
        side.spines[["left", "right"]].set_visible(False)
        side.tick_params(axis="y", length=0, pad=6, labelsize=8.5, labelcolor=theme.INK)
        for text, line in zip(side.get_yticklabels(), lines, strict=True):
            text.set_fontweight("bold" if line.bold else "normal")
