"""Plots of how the chains behaved. Arrays are chains by draws."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from bayesreg.arguments import Array, Indices, Mask
from bayesreg.plots.figures import theme
from bayesreg.plots.figures.regression import shown_rows

# A trace is drawn in runs of draws, far finer than the screen, but few enough to keep in memory.
_MOST_RUNS, _MOST_RUNS_IN_ALL = 5_000, 2_000_000


def chain_color(chain: int) -> str:
    return theme.CYCLE[chain % len(theme.CYCLE)]


def _chain_entries(ax: Axes, count: int) -> list[tuple[Any, str]]:
    if count > len(theme.CYCLE):
        theme.note(ax, f"The {count:,} chains share {len(theme.CYCLE)} colours.")
    return [
        (Line2D([], [], color=chain_color(chain)), f"chain {chain}") for chain in range(min(count, len(theme.CYCLE)))
    ]


def _extremes(line: Array, run: int) -> Indices:
    """The places of the lowest and the highest of each ``run`` draws, so that no excursion is lost."""
    runs = np.pad(line, (0, -len(line) % run), "edge").reshape(-1, run)
    places = np.column_stack([runs.argmin(axis=1), runs.argmax(axis=1)]) + run * np.arange(len(runs))[:, None]
    return np.unique(places)


def traces(by_term: Mapping[str, Array], diverging: Mask, warm_up: int, left_out: str, ax: Axes | None) -> Any:
    """The first ``warm_up`` iterations are shaded, and numbered below zero."""
    figure, axes = theme.panels(len(by_term), ax, columns=1 if len(by_term) < 5 else 3, size=(3.6, 1.7))
    steps = np.arange(diverging.shape[1]) - warm_up
    run = -(-len(steps) // min(_MOST_RUNS, max(10, _MOST_RUNS_IN_ALL // (len(by_term) * len(diverging)))))
    if run > 2:
        theme.note(axes[0], f"Only the lowest and highest of every {run:,} draws are joined.")
    for panel, (term, values) in zip(axes, by_term.items(), strict=True):
        for chain, line in enumerate(values):
            shown = _extremes(line, run) if run > 2 else slice(None)
            panel.plot(steps[shown], line[shown], color=chain_color(chain), lw=0.6, alpha=0.75)
        if warm_up:
            panel.axvspan(-warm_up, 0, color=theme.GREY, alpha=0.18, lw=0)
        marks = steps[np.unique(np.flatnonzero(diverging.any(axis=0)) // run) * run]
        panel.plot(marks, np.zeros(len(marks)), "|", color=theme.RED, ms=10, transform=panel.get_xaxis_transform())
        panel.margins(x=0.01)
        theme.label(panel, x="draw" if panel.get_subplotspec().is_last_row() else "", title=term)
    entries = _chain_entries(axes[0], len(diverging))
    if diverging.any():
        entries.append((Line2D([], [], color=theme.RED, marker="|", ls=""), "divergence"))
    theme.legend(axes, entries)
    shaded = " The warm-up is shaded." if warm_up else ""
    theme.caption(axes, f"Chains should overlap and show no trend.{shaded}{left_out}")
    return figure


def by_chain(
    by_term: Mapping[str, tuple[Array, Array]], labels: tuple[str, str], reference: float, words: str, ax: Axes | None,
    band: tuple[float, float] | None = None,
) -> Any:  # fmt: skip
    """A line for each chain in each term's panel, against a reference level. With a ``band`` they are steps."""
    figure, axes = theme.panels(len(by_term), ax, size=(3.3, 2.1))
    for panel, (term, (x, values)) in zip(axes, by_term.items(), strict=True):
        for chain, line in enumerate(values):
            panel.plot(x, line, color=chain_color(chain), lw=1.2, drawstyle="steps-mid" if band else "default")
        panel.axhline(reference, color=theme.INK, lw=0.8, ls="--")
        if band:
            panel.axhspan(*band, color=theme.GREY, alpha=0.15, lw=0)
            panel.set_ylim(0, max(panel.get_ylim()[1], 2 * reference))
        theme.label(panel, labels[0], labels[1] if panel is axes[0] else "", term)
    theme.legend(axes, _chain_entries(axes[0], len(values)))
    theme.caption(axes, words)
    return figure


def running(draws: Array, by_term: Mapping[str, Array], thresholds: Sequence[float], left_out: str) -> Any:
    """Each term's array is checkpoints by (R-hat, bulk ESS, tail ESS)."""
    figure, axes = theme.panels(3, size=(3.2, 2.8))
    entries = []
    for column, (panel, name) in enumerate(zip(axes, ("R-hat", "bulk ESS", "tail ESS"), strict=True)):
        for k, (term, values) in enumerate(by_term.items()):
            few = len(by_term) <= len(theme.CYCLE)
            (line,) = panel.plot(
                draws, values[:, column], color=chain_color(k) if few else theme.BLUE, lw=1.3, alpha=1 if few else 0.4
            )
            if few and column == 0:
                entries.append((line, term))
        line = panel.axhline(thresholds[column], color=theme.INK, lw=0.8, ls="--")
        theme.label(panel, "draws in each chain", title=name)
    theme.legend(axes, [*entries, (line, "threshold")])
    theme.caption(
        axes,
        "As draws accumulate, R-hat should fall below its threshold and ESS should grow in a straight line." + left_out,
    )
    return figure


def pairs(by_term: Mapping[str, Array], diverging: Mask, color: str, left_out: str) -> Any:
    terms = list(by_term)
    side = len(terms) - 1
    figure, axes = theme.panels(
        side**2, columns=side, size=(2.4, 2.2) if side > 1 else (6.6, 4.2), sharex="col", sharey="row"
    )
    rows, divergent = shown_rows(len(diverging)), np.flatnonzero(diverging)
    marked = divergent[shown_rows(len(divergent))]
    for shown, total, what in ((rows, len(diverging), "draws"), (marked, len(divergent), "divergent ones")):
        if len(shown) < total:
            theme.note(axes[0], f"A random {len(shown):,} of {total:,} {what} are drawn.")
    for place, panel in enumerate(axes):
        row, column = divmod(place, side)
        if column > row:
            panel.remove()
            continue
        x, y = by_term[terms[column]], by_term[terms[row + 1]]
        panel.scatter(x[rows], y[rows], s=4, color=color, alpha=0.25, lw=0)
        panel.scatter(x[marked], y[marked], s=12, color=theme.RED, lw=0)
        for values, axis, set_scale in ((x, panel.xaxis, panel.set_xscale), (y, panel.yaxis, panel.set_yscale)):
            axis.set_major_locator(MaxNLocator(3))
            if 0 < 30 * values.min() < values.max():  # A funnel's neck shows only on the log scale.
                set_scale("log")
        panel.set_xlabel(theme.literal(terms[column], 24) if row == side - 1 else "", fontsize=9)
        panel.set_ylabel(theme.literal(terms[row + 1], 24) if column == 0 else "", fontsize=9)
    theme.caption(axes, f"Draws of each pair of terms, with divergent ones ({len(divergent):,}) in red.{left_out}")
    return figure


def rank_ecdfs(
    points: Array, by_term: Mapping[str, tuple[Array, bool]], band: Array, level: float, total: int = 0
) -> Any:
    """Each term has its ECDF's difference from uniform at ``points``, and whether it failed. There are ``total``."""
    figure, axes = theme.panels(len(by_term), size=(3.3, 2.1), sharex=True)
    if total > len(by_term):
        theme.note(axes[0], f"The {len(by_term)} least uniform of {total:,} quantities are shown.")
    x = np.r_[0, points, 1]
    for panel, (term, (curve, failed)) in zip(axes, by_term.items(), strict=True):
        panel.fill_between(x, *np.pad(band, ((0, 0), (1, 1))), color=theme.GREY, alpha=0.22, lw=0)
        panel.plot(x, np.pad(curve, 1), color=theme.RED if failed else theme.BLUE, lw=1.5)
        place = panel.get_subplotspec()
        x_label = "rank of the true value" if place.is_last_row() else ""
        theme.label(panel, x_label, "ECDF less uniform" if place.is_first_col() else "", term)
    theme.caption(axes, f"A right sampler's curve stays wholly inside the band {theme.percent(level)} of the time.")
    return figure
