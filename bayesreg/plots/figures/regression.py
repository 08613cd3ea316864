"""Plots against a predictor: fitted lines, bands, and resamples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from bayesreg.arguments import Array, Indices
from bayesreg.errors import counted
from bayesreg.plots.figures import theme

MAX_POINTS = 5_000
_MOST_LABELS = 30
_MOST_LEVEL_CHARACTERS = 50  # That fit side by side along an axis.


@dataclass(frozen=True)
class Marks:
    """What each point says beside its height.

    ``sides`` is 1 where the outcome is above the point, -1 where it is below, and otherwise 0. ``spans`` is rows by 2,
    and NaN in a row without one. ``sizes`` multiply the points' areas. ``words`` explain them all.
    """

    sides: Array
    spans: Array
    sizes: Array
    words: str = ""

    def __getitem__(self, rows: Any) -> "Marks":
        return Marks(self.sides[rows], self.spans[rows], self.sizes[rows], self.words)


@dataclass(frozen=True)
class Scene:
    """The data behind a fit. ``levels`` label a factor's positions on the x axis, and ``groups`` colour the points."""

    x_label: str
    y_label: str
    x: Array
    y: Array | None
    grid: Array
    levels: Sequence[str] = ()
    groups: Indices | None = None
    group_names: Sequence[str] = ()
    marks: Marks | None = None


@dataclass(frozen=True)
class Band:
    """Tables of ``estimate``, ``lower`` and ``upper`` along the grid, and at one marked point."""

    color: str
    mean: pd.DataFrame
    new: pd.DataFrame | None
    at: tuple[float, pd.Series, pd.Series | None] | None = None
    is_median: bool = False


def shown_rows(count: int) -> Indices:
    """A fixed random subset, since more points than this only make a blot."""
    return (
        np.sort(np.random.default_rng(0).choice(count, MAX_POINTS, replace=False))
        if count > MAX_POINTS
        else np.arange(count)
    )


def scatter(
    ax: Axes,
    x: Array,
    y: Array,
    color: Any = theme.INK,
    sizes: Any = 1.0,
    zorder: float = 2.0,
    marks: Marks | None = None,
) -> None:
    rows = shown_rows(len(x))
    if len(rows) < len(x):
        theme.note(ax, f"A random {len(rows):,} of {len(x):,} points are drawn.")
    if undefined := int(np.count_nonzero(~np.isfinite(x) | ~np.isfinite(y))):
        theme.note(ax, f"Not drawn, for want of a finite value: {counted(undefined, 'point')}.")
    area, alpha = (18, 0.65) if len(rows) < 150 else (9, 0.4) if len(rows) < 1500 else (5, 0.2)
    colors = color if isinstance(color, str) else color[rows]
    areas = area * np.broadcast_to(sizes, len(x))[rows]
    if marks is None:
        ax.scatter(x[rows], y[rows], s=areas, c=colors, alpha=alpha, lw=0, zorder=zorder)
    else:
        _marked_points(ax, x[rows], y[rows], np.broadcast_to(colors, len(rows)), areas, alpha, marks[rows])


def _marked_points(ax: Axes, x: Array, y: Array, colors: Array, areas: Array, alpha: float, marks: Marks) -> None:
    areas, spanned = areas * marks.sizes, ~np.isnan(marks.spans[:, 0]) & (areas > 0)
    if spanned.any():
        ax.vlines(x[spanned], *marks.spans[spanned].T, colors=colors[spanned], alpha=alpha / 1.5, lw=0.8, zorder=2)
    exact = marks.sides == 0
    ax.scatter(x[exact], y[exact], s=areas[exact], c=colors[exact], alpha=alpha, lw=0, zorder=2)
    for side, marker in ((1, "^"), (-1, "v")):
        if (rows := marks.sides == side).any():
            style = {"marker": marker, "facecolors": "none", "edgecolors": colors[rows], "lw": 0.8, "zorder": 2}
            ax.scatter(x[rows], y[rows], s=1.5 * areas[rows], alpha=min(1.0, 1.5 * alpha), **style)
    theme.note(ax, marks.words)


def jittered(x: Array) -> Array:
    return x + np.random.default_rng(0).uniform(-0.15, 0.15, len(x))


def shortened(name: str, longest: int = 23) -> str:
    """Both ends of a long name, since names often differ only at one."""
    return name if len(name) <= longest else f"{name[: longest // 2 - 1]}…{name[longest // 2 - longest :]}"


def label_levels(ax: Axes, levels: Sequence[str], *, crowded: bool = False) -> None:
    """A ``crowded`` panel is one of many, with a third of the room."""
    if levels:
        room = 3 if crowded else 1
        every = -(-len(levels) * room // _MOST_LABELS)
        if every > 1:
            theme.note(ax, f"Of {len(levels):,} levels, one in {every:,} is named.")
        slanted = room * sum(map(len, levels)) > _MOST_LEVEL_CHARACTERS
        names = [theme.literal(shortened(level)) for level in levels[::every]]
        rotation, alignment = (45, "right") if slanted else (0, "center")
        ax.set_xticks(range(0, len(levels), every), names, rotation=rotation, ha=alignment)


def _set_scene(ax: Axes, scene: Scene, title: str, first: bool) -> None:
    if scene.y is not None:
        color = theme.INK if scene.groups is None else np.array(theme.CYCLE)[scene.groups % len(theme.CYCLE)]
        scatter(ax, jittered(scene.x) if scene.levels else scene.x, scene.y, color, marks=scene.marks)
    label_levels(ax, scene.levels)
    theme.label(ax, scene.x_label, scene.y_label if first else "", title)


def _lay_out(
    scene: Scene, by_panel: Mapping[str, Sequence[Any]], ax: Axes | None, *, sharey: bool
) -> tuple[Any, Scene, list[tuple[Axes, Sequence[Any]]]]:
    """A panel for each result, with the data drawn; or, for more groups than colours, one for each group."""
    many = len(scene.group_names) > len(theme.CYCLE)
    panels = [(title, layers, scene) for title, layers in by_panel.items()]
    if many:
        panels = [
            (f"{title} {name}".strip(), [layer], _only(scene, group))
            for title, layers in by_panel.items()
            for group, (name, layer) in enumerate(zip(scene.group_names, layers, strict=True))
        ]
    size = (1.75, 1.6) if many else (3.5, 3.1) if len(panels) > 1 else (6.6, 4.0)
    figure, axes = theme.panels(
        len(panels), ax, columns=6 if many else 3, size=size, sharey=sharey or many, sharex=many
    )
    for panel, (title, _, shown) in zip(axes, panels, strict=True):
        place = panel.get_subplotspec()
        _set_scene(
            panel,
            shown if not many or place.is_last_row() else replace(shown, x_label=""),
            title,
            ax is not None or place.is_first_col(),
        )
    return (
        figure,
        replace(scene, group_names=()) if many else scene,
        [(p, each[1]) for p, each in zip(axes, panels, strict=True)],
    )


def _only(scene: Scene, group: int) -> Scene:
    rows = scene.groups == group
    y, marks = None if scene.y is None else scene.y[rows], None if scene.marks is None else scene.marks[rows]
    return replace(scene, x=scene.x[rows], y=y, groups=None, marks=marks)


def _group_entries(scene: Scene) -> list[tuple[Any, str]]:
    return [(Line2D([], [], color=theme.CYCLE[k % len(theme.CYCLE)]), name) for k, name in enumerate(scene.group_names)]


def _error_bar(ax: Axes, x: Any, table: Any, color: str, *, wide: bool) -> None:
    ax.vlines(x, table["lower"], table["upper"], color=color, lw=5 if wide else 1.6, zorder=4)
    if wide:
        ax.plot(x, table["estimate"], "o", color="white", mec=color, ms=4.5, zorder=5)
    else:
        ax.plot([x, x], [table["lower"], table["upper"]], "_", color=color, ms=9, mew=1.6, zorder=4)


def _drawable(ax: Axes, band: Band) -> Band:
    def held(table: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(
            {name: theme.drawable(ax, table[name].to_numpy()) for name in ("estimate", "lower", "upper")}
        )

    return replace(band, mean=held(band.mean), new=None if band.new is None else held(band.new))


def dodge(place: int, count: int) -> float:
    """How far from its level one of several bars stands."""
    return 0.6 * ((place + 0.5) / count - 0.5)


def draw_band(ax: Axes, scene: Scene, band: Band, shift: float, *, among_many: bool = False) -> None:
    """Along a factor it is bars, each moved by ``shift``. ``among_many`` it is paler, and its mark is not red."""
    band = _drawable(ax, band)
    if scene.levels:
        for table in filter(lambda table: table is not None, (band.new, band.mean)):
            _error_bar(ax, scene.grid + shift, table, band.color, wide=table is band.mean)
        return
    for table, opacity in ((band.new, 0.14), (band.mean, 0.22 if among_many else 0.38)):
        if table is not None:
            ax.fill_between(scene.grid, table["lower"], table["upper"], color=band.color, alpha=opacity, lw=0)
    ax.plot(scene.grid, band.mean["estimate"], color=band.color, lw=1.8, zorder=3)
    if band.at is not None:
        marked, mean, new = band.at
        if new is not None:
            _error_bar(ax, marked, new, theme.RED, wide=False)
        _error_bar(ax, marked, mean, band.color if among_many else theme.RED, wide=not among_many)


def draw_lines(ax: Axes, grid: Array, curves: Array, color: str) -> None:
    """``curves`` is draws by grid."""
    points = np.stack([np.broadcast_to(grid, curves.shape), curves], axis=2)
    alpha = float(np.clip(2.2 / np.sqrt(len(curves)), 0.04, 0.8))
    ax.add_collection(LineCollection(points, colors=color, alpha=alpha, linewidths=0.9, zorder=3))
    ax.autoscale_view()


def bands(
    scene: Scene, by_panel: Mapping[str, Sequence[Band]], names: tuple[str, str], words: str, ax: Axes | None
) -> Any:
    """``names`` describe the inner and the outer interval."""
    figure, scene, laid_out = _lay_out(scene, by_panel, ax, sharey=True)
    axes = [panel for panel, _ in laid_out]
    for panel, layers in laid_out:
        for place, band in enumerate(layers):
            draw_band(panel, scene, band, dodge(place, len(layers)))
    first = next(iter(by_panel.values()))[0]
    color = theme.GREY if scene.group_names or len(axes) > 1 else first.color
    marks = (
        [Line2D([], [], color=color, lw=width) for width in (5, 1.6)]
        if scene.levels
        else [Patch(color=color, alpha=a, lw=0) for a in (0.45, 0.16)]
    )
    drawn = names[:1] if first.new is None else names
    theme.legend(axes, [*_group_entries(scene), *zip(marks, drawn, strict=False)])
    theme.caption(axes, words)
    return figure


def lines(scene: Scene, by_panel: Mapping[str, Sequence[tuple[str, Array]]], words: str, ax: Axes | None) -> Any:
    """Each layer is a colour and its curves, draws by grid."""
    figure, scene, laid_out = _lay_out(scene, by_panel, ax, sharey=False)
    axes = [panel for panel, _ in laid_out]
    ranges = []
    for panel, layers in laid_out:
        shown = [theme.drawable(panel, curves) for _, curves in layers]
        for (color, _), curves in zip(layers, shown, strict=True):
            draw_lines(panel, scene.grid, curves, color)
        ranges.append(np.vstack([np.column_stack([each.min(axis=1), each.max(axis=1)]) for each in shown]))
    if len(laid_out) > len(by_panel):  # The groups' panels share one axis.
        ranges = [np.vstack(ranges)]
    if wild := sum(_ignore_wild_lines(panel, ends, scene.y) for panel, ends in zip(axes, ranges, strict=False)):
        theme.note(axes[0], f"Lines that run off the axis: {wild:,} of {sum(map(len, ranges)):,}.")
    if scene.group_names:
        theme.legend(axes, _group_entries(scene))
    theme.caption(axes, words)
    return figure


def _ignore_wild_lines(ax: Axes, ranges: Array, y: Array | None) -> int:
    """Keep a few lines from flattening the rest, and count those that then leave the panel."""
    lowest, highest = ranges.T
    low, high = np.quantile(lowest, 0.2, method="lower"), np.quantile(highest, 0.8, method="higher")
    if y is not None:
        low, high = min(low, y.min()), max(high, y.max())
    if high > low:
        bottom, top = max(lowest.min(), low - (high - low)), min(highest.max(), high + (high - low))
        bottom, top = min(bottom, low), max(top, high)
        ax.set_ylim(bottom - (top - bottom) / 20, top + (top - bottom) / 20)
    bottom, top = ax.get_ylim()
    return int(np.count_nonzero((lowest < bottom) | (highest > top)))


def resamples(scene: Scene, y: Array, counts: Array, curves: Array, original: Array, color: str, words: str) -> Any:
    """A panel for each resample: ``y`` and ``counts`` are resamples by rows, and ``curves`` by grid."""
    figure, axes = theme.panels(len(y), size=(2.9, 2.3), sharex=True, sharey=True)
    x = jittered(scene.x) if scene.levels else scene.x
    for number, panel in enumerate(axes):
        scatter(panel, x, y[number], sizes=counts[number], marks=scene.marks)
        (before,) = panel.plot(scene.grid, original, color=theme.RED, lw=1.2, ls="--")
        (after,) = panel.plot(scene.grid, curves[number], color=color, lw=1.8)
        label_levels(panel, scene.levels)
        theme.label(panel, title=f"resample {number + 1}")
        if panel.get_subplotspec().is_last_row():
            theme.label(panel, x=scene.x_label)
        if panel.get_subplotspec().is_first_col():
            panel.set_ylabel(theme.literal(scene.y_label, 25), fontsize=9.5)
    theme.legend(axes, [(after, "fit to the resample"), (before, "fit to the data")])
    theme.caption(axes, words)
    return figure
