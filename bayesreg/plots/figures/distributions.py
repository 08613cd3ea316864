"""Plots of one quantity's uncertainty: half-eyes, histograms and overlaid densities."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bayesreg.arguments import Array
from bayesreg.plots.figures import theme


@dataclass(frozen=True)
class Curve:
    """A density on a grid; or, if ``steps``, the probability of each whole number.

    ``beyond`` is the share of the probability that lies off the grid.
    """

    name: str
    color: str
    x: Array
    height: Array
    beyond: float = 0.0
    steps: bool = False
    dashed: bool = False


@dataclass(frozen=True)
class Eye:
    """A density over a point and two intervals."""

    curve: Curve
    estimate: float
    inner: Array
    outer: Array


def halfeyes(
    by_panel: Mapping[str, Sequence[Eye]], words: str, ax: Axes | None, x_label: str = "", *, named: bool = False,
    one_scale: bool = False, no_effect: float | None = None, window: tuple[float, float] | None = None,
) -> Any:  # fmt: skip
    """A panel for each quantity, with a row in it for each eye. Panels have their own scales, unless ``one_scale``.

    Several eyes have their names beside them, and a single one only if ``named``.
    """
    rows = max(map(len, by_panel.values()))
    size = (3.8 if rows > 1 else 3.3, 0.85 + 0.5 * rows)
    figure, axes = theme.panels(len(by_panel), ax, size=size, sharex=one_scale)
    for panel, (title, eyes) in zip(axes, by_panel.items(), strict=True):
        for row, eye in enumerate(eyes):
            curve = eye.curve
            top = 0.8 * curve.height / max(float(curve.height.max(initial=0)), 1e-300) - row
            panel.fill_between(
                curve.x, -row, top, color=curve.color, alpha=0.4, lw=0, step="mid" if curve.steps else None
            )
            for ends, width in ((eye.outer, 1.3), (eye.inner, 3.5)):
                panel.plot(
                    theme.drawable(panel, ends), [-row, -row], color=curve.color, lw=width, solid_capstyle="butt"
                )
            panel.plot(theme.drawable(panel, np.array([eye.estimate])), -row, "o", color=theme.INK, mec="white", ms=6)
        if no_effect is not None:
            panel.axvline(no_effect, color=theme.GREY, lw=1, ls="--")
        if window is not None:
            panel.set_xlim(window)
        panel.tick_params(labelbottom=True)
        theme.hide_heights(panel)
        if rows > 1 or named:
            panel.set_yticks(0.2 - np.arange(len(eyes)), [theme.literal(eye.curve.name, 22) for eye in eyes])
            panel.tick_params(axis="y", length=0)
        panel.grid(False, axis="y")
        panel.locator_params(axis="x", nbins=4)
        panel.set_ylim(0.75 - len(eyes), 0.95)
        theme.label(panel, x=x_label, title=title)
    theme.note_tails(axes[0], max(eye.curve.beyond for eyes in by_panel.values() for eye in eyes), "a density")
    theme.caption(axes, words)
    return figure


@dataclass(frozen=True)
class Tally:
    """Draws to count, with an interval to shade and a value to mark."""

    draws: Array
    inside: Array | None
    marked: float
    note: str = ""


def bin_edges(values: Array, bins: int | None, also: float = np.nan, *, whole: bool = False) -> Array:
    """Whole numbers get bins that hold equally many of them; wild tails are left outside, unless ``whole``."""
    values = values[np.isfinite(values)]
    if not len(values):
        return np.array([0.0, 1.0])
    first, low, high, last = np.quantile(values, [0, 0.025, 0.975, 1])
    if high > low and not whole:
        first, last = max(first, low - (high - low)), min(last, high + (high - low))
    count = bins or int(np.clip(np.sqrt(len(values)), 8, 45))
    distinct = np.unique(values)
    if len(distinct) > 1:
        step = np.diff(distinct).min()
    elif np.isfinite(also):  # One value alone gets a bar that is narrow beside its distance from the marked one.
        step = max(abs(also - first) / 40, 1e-6 * abs(first))
    else:
        step = 1.0
    step = step or 1.0
    with np.errstate(over="ignore"):
        places = (distinct - distinct[0]) / step
    if bins is None and places[-1] < 1e6 and np.allclose(places, np.round(places), atol=1e-6, rtol=0):
        first = distinct[distinct >= first][0]
        width = step * np.ceil(((last - first) / step + 1) / count)
        return first - step / 2 + width * np.arange((last - first + step / 2) // width + 2)
    return np.linspace(first, last if last > first else first + step, count + 1)


def histograms(
    by_panel: Mapping[str, Tally], color: str, words: str, bins: int | None, ax: Axes | None, x_label: str = ""
) -> Any:
    figure, axes = theme.panels(len(by_panel), ax)
    beyond = 0.0
    for panel, (title, tally) in zip(axes, by_panel.items(), strict=True):
        draws = theme.drawable(panel, tally.draws)[~np.isnan(tally.draws)]
        edges = bin_edges(draws, bins, tally.marked)
        counts = np.histogram(draws, edges)[0]
        beyond = max(beyond, (len(draws) - counts.sum()) / len(tally.draws))
        panel.stairs(counts, edges, fill=True, color=color, alpha=0.55)
        if tally.inside is not None:
            panel.axvspan(*tally.inside, color=color, alpha=0.1, lw=0)
            for end in tally.inside:
                panel.axvline(end, color=color, lw=1.2, ls="--")
        if np.isfinite(tally.marked):
            panel.axvline(tally.marked, color=theme.INK, lw=1.6)
        panel.locator_params(axis="x", nbins=4)
        theme.label(panel, " ".join(filter(None, [x_label, tally.note])), "count" if panel is axes[0] else "", title)
    theme.note_tails(axes[0], beyond, "a panel's draws")
    theme.caption(axes, words)
    return figure


def draw_curves(ax: Axes, curves: Sequence[Curve], *, fill: bool) -> dict[str, Any]:
    handles = {}
    for curve in curves:
        style = {"ls": "--" if curve.dashed else "-", "drawstyle": "steps-mid" if curve.steps else "default"}
        (handles[curve.name],) = ax.plot(curve.x, curve.height, color=curve.color, lw=1.4, **style)
        if fill:
            ax.fill_between(
                curve.x, curve.height, color=curve.color, alpha=0.18, lw=0, step="mid" if curve.steps else None
            )
    ax.set_ylim(bottom=0)
    ax.locator_params(axis="x", nbins=4)
    theme.hide_heights(ax)
    return handles


def densities(
    by_panel: Mapping[str, Sequence[Curve]], words: str, ax: Axes | None, *, fill: bool = True,
    x_labels: Mapping[str, str] | None = None,
) -> Any:  # fmt: skip
    figure, axes = theme.panels(len(by_panel), ax, size=(3.3, 2.1))
    handles: dict[str, Any] = {}
    for panel, (title, curves) in zip(axes, by_panel.items(), strict=True):
        handles |= draw_curves(panel, curves, fill=fill)
        if not all(len(curve.x) for curve in curves):
            theme.note(panel, "A density that is undefined is not drawn.")
        theme.label(panel, x=(x_labels or {}).get(title, ""), title=title)
    theme.note_tails(axes[0], max(curve.beyond for curves in by_panel.values() for curve in curves), "a density")
    if len(handles) > 1:
        theme.legend(axes, [(handle, name) for name, handle in handles.items()])
    theme.caption(axes, words)
    return figure
