"""The data beside data sets simulated from the model. ``simulated`` is always data sets by rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from scipy import special

from bayesreg.arguments import Array, tails
from bayesreg.plots import theme
from bayesreg.plots.distributions import bin_edges
from bayesreg.plots.regression import shown_rows

PANEL_SETS = 8


@dataclass(frozen=True)
class Comparison:
    """``expected`` is each row's mean, and ``smooth`` turns values into a grid and a density."""

    observed: Array | None
    simulated: Array
    expected: Array
    name: str
    color: str
    level: float
    smooth: Callable[[Array], tuple[Array, Array]]

    def sets(self, most: int | None = None) -> list[tuple[str, Array, str]]:
        """Title, values and colour of the data and of the first simulated sets."""
        data = [] if self.observed is None else [("data", self.observed, theme.INK)]
        return data + [(f"simulated {k + 1}", values, self.color) for k, values in enumerate(self.simulated[:most])]

    def limits(self) -> tuple[float, float]:
        """A range that holds the data and most of a typical simulated set."""
        low, high = np.median(np.quantile(self.simulated, [0.005, 0.995], axis=1), axis=1)
        wide_low, wide_high = np.quantile(self.simulated, [0.02, 0.98])
        low, high = max(min(low, wide_low), low - 3 * (high - low)), min(max(high, wide_high), high + 3 * (high - low))
        if self.observed is not None:
            low, high = min(low, self.observed.min()), max(high, self.observed.max())
        margin = (high - low) / 25 or 0.5
        return float(low - margin), float(high + margin)

    def edges(self) -> Array:
        pooled = np.concatenate([values for _, values, _ in self.sets(PANEL_SETS)])
        low, high = self.limits()
        inside = pooled[(pooled >= low) & (pooled <= high)]
        edges = bin_edges(inside, None, whole=True)
        return edges if len(edges) < 32 or np.all(inside == np.round(inside)) else np.linspace(low, high, 26)


def _finish(axes: list[Axes], comparison: Comparison, words: str) -> None:
    entries = [(Line2D([], [], color=theme.INK, lw=2), "data")] * (comparison.observed is not None)
    theme.legend(axes, [*entries, (Line2D([], [], color=comparison.color, lw=2), "simulated")])
    theme.caption(axes, words)


def _overlay(
    comparison: Comparison, ax: Axes | None, y_label: str, line: Callable[[Array], tuple[Array, Array]], **style: Any
) -> Any:
    figure, (panel,) = theme.panels(1, ax, size=(6.6, 3.6))
    peaks = []
    for title, values, color in reversed(comparison.sets()):
        x, y = line(values)
        panel.plot(x, y, color=color, lw=2 if title == "data" else 0.7, alpha=1 if title == "data" else 0.3, **style)
        peaks.append(y.max(initial=0))
    panel.set_xlim(comparison.limits())
    panel.set_ylim(0, 1.05 * min(max(peaks), 2 * max(peaks[-1], float(np.median(peaks)))) or 1)
    theme.label(panel, comparison.name, y_label)
    _finish([panel], comparison, f"The data beside {len(comparison.simulated)} data sets simulated from the model.")
    return figure


def density(comparison: Comparison, ax: Axes | None) -> Any:
    return _overlay(comparison, ax, "density", comparison.smooth)


def ecdf(comparison: Comparison, ax: Axes | None) -> Any:
    def steps(values: Array) -> tuple[Array, Array]:
        points, counts = np.unique(values, return_counts=True)
        kept = np.unique(np.linspace(0, len(points) - 1, 1000).astype(int))
        return np.append(points[0], points[kept]), np.append(0, np.cumsum(counts)[kept] / len(values))

    return _overlay(comparison, ax, "share at or below", steps, drawstyle="steps-post")


def _small_multiples(comparison: Comparison, ax: Axes | None, draw: Callable[[Axes, Array, str], Any]) -> Any:
    sets = comparison.sets(PANEL_SETS)
    figure, axes = theme.panels(len(sets), ax, size=(2.8, 1.8), sharex=True, sharey=True)
    for panel, (title, values, color) in zip(axes, sets, strict=True):
        draw(panel, values, color)
        panel.set_xlim(comparison.limits())
        theme.hide_heights(panel)
        theme.label(panel, comparison.name * panel.get_subplotspec().is_last_row(), title=title)
    theme.caption(axes, "If the model is right, the data look like any other panel.")
    return figure


def densities(comparison: Comparison, ax: Axes | None) -> Any:
    return _small_multiples(
        comparison, ax, lambda panel, y, color: panel.fill_between(*comparison.smooth(y), color=color, alpha=0.6, lw=0)
    )


def histograms(comparison: Comparison, ax: Axes | None) -> Any:
    edges = comparison.edges()
    return _small_multiples(
        comparison,
        ax,
        lambda panel, y, color: panel.stairs(np.histogram(y, edges)[0], edges, fill=True, color=color, alpha=0.7),
    )


def frequency_polygons(comparison: Comparison, ax: Axes | None) -> Any:
    edges = comparison.edges()
    return _overlay(comparison, ax, "rows", lambda y: ((edges[1:] + edges[:-1]) / 2, np.histogram(y, edges)[0] * 1.0))


def box_plots(comparison: Comparison, ax: Axes | None) -> Any:
    figure, (panel,) = theme.panels(1, ax, size=(6.6, 3.6))
    sets = comparison.sets(PANEL_SETS)
    for position, (_, values, color) in enumerate(sets):
        pen = {"color": color}
        dots = {"marker": ".", "markersize": 3, "markeredgecolor": color, "alpha": 0.5}
        panel.boxplot(
            values,
            positions=[position],
            widths=0.6,
            boxprops=pen,
            whiskerprops=pen,
            capprops=pen,
            medianprops=pen,
            flierprops=dots,
        )
    panel.set_xticks(range(len(sets)), [title.removeprefix("simulated ") for title, _, _ in sets])
    theme.label(panel, "data set", comparison.name)
    _finish([panel], comparison, "If the model is right, the data's box looks like any other.")
    return figure


def intervals(comparison: Comparison, ax: Axes | None) -> Any:
    figure, (panel,) = theme.panels(1, ax, size=(6.6, 3.6))
    rows = shown_rows(len(comparison.expected))
    rows = rows[np.argsort(comparison.expected[rows])][:: -(-len(rows) // 400)]
    places = np.arange(len(rows))
    for level, alpha in ((comparison.level, 0.3), (0.5, 0.7)):
        ends = np.quantile(comparison.simulated[:, rows], tails(level), axis=0)
        panel.vlines(places, *ends, color=comparison.color, alpha=alpha, lw=float(np.clip(300 / len(rows), 0.8, 4)))
    if comparison.observed is not None:
        panel.plot(places, comparison.observed[rows], ".", color=theme.INK, ms=4)
    theme.label(panel, "rows, in order of their prediction", comparison.name)
    _finish([panel], comparison, f"Each row's 50% and {theme.percent(comparison.level)} predictive intervals.")
    return figure


def rootogram(comparison: Comparison, ax: Axes | None) -> Any:
    figure, (panel,) = theme.panels(1, ax, size=(6.6, 3.6))
    reference = comparison.simulated if comparison.observed is None else comparison.observed
    top = int(np.clip(np.quantile(reference, 0.97) + 2, 5, 1e9))
    width = -(-top // 60)
    # Zero keeps a bin of its own, since it is so often where a model of counts fails.
    edges = np.append(-0.5, np.arange(0.5, top + width, width))
    centers, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
    roots = np.sqrt([np.histogram(values, edges)[0] / widths for values in comparison.simulated])
    if comparison.observed is not None:
        panel.bar(
            centers,
            np.sqrt(np.histogram(comparison.observed, edges)[0] / widths),
            widths * 0.85,
            color=theme.INK,
            alpha=0.4,
        )
    panel.fill_between(
        centers, *np.quantile(roots, tails(comparison.level), axis=0), color=comparison.color, alpha=0.3, lw=0, zorder=3
    )
    panel.plot(centers, np.sqrt((roots**2).mean(axis=0)), ".-", color=comparison.color, lw=1.3, ms=4, zorder=4)
    theme.label(panel, comparison.name, "√(rows with this count)")
    _finish(
        [panel],
        comparison,
        f"How often each count occurs, with the model's expectation and its {theme.percent(comparison.level)} band.",
    )
    return figure


def calibration(
    predicted: Array, successes: Array, trials: Array, name: str, color: str, level: float, ax: Axes | None
) -> Any:
    """Rows are binned by their predicted probability; each bin's share gets an exact binomial interval."""
    figure, (panel,) = theme.panels(1, ax, size=(6.6, 4.0))
    cuts = np.unique(np.quantile(predicted, np.linspace(0, 1, int(np.clip(len(predicted) // 20, 3, 10)) + 1)[1:-1]))
    bins = np.unique(np.searchsorted(cuts, predicted), return_inverse=True)[1]
    total, hits, forecast = (np.bincount(bins, weights) for weights in (trials, successes, predicted * trials))
    low, high = tails(level)
    lower = np.nan_to_num(special.betaincinv(hits, total - hits + 1, low), nan=0.0)
    upper = np.nan_to_num(special.betaincinv(hits + 1, total - hits, high), nan=1.0)
    panel.vlines(forecast / total, lower, upper, color=color, lw=1.6)
    panel.plot(forecast / total, hits / total, "o", color=color)
    panel.axline((float(forecast[0] / total[0]),) * 2, slope=1, color=theme.GREY, lw=1, ls="--")
    theme.label(panel, "predicted probability", f"observed share of {name}")
    theme.caption(
        [panel],
        f"Rows binned by prediction, with {theme.percent(level)} intervals. A calibrated model follows the line.",
    )
    return figure


BY_KIND = {
    "density": density,
    "ecdf": ecdf,
    "densities": densities,
    "histograms": histograms,
    "boxplots": box_plots,
    "polygons": frequency_polygons,
    "intervals": intervals,
    "rootogram": rootogram,
}


def paired_statistic(
    observed: dict[str, Array], replicated: dict[str, Array], name: str, color: str, words: str, ax: Axes | None
) -> Any:
    """For a statistic that depends on the parameters, so that the data too give one value a draw."""
    figure, axes = theme.panels(len(observed), ax, size=(3.3, 3.0))
    for panel, title in zip(axes, observed, strict=True):
        x, y = observed[title], replicated[title]
        panel.scatter(x, y, s=7, color=color, alpha=0.35, lw=0)
        panel.axline((float(np.median(y)),) * 2, slope=1, color=theme.INK, lw=1, ls="--")
        theme.label(panel, f"{name} of the data", "of simulated data", title)
    theme.caption(axes, words)
    return figure
