"""The data beside data sets simulated from the model. ``simulated`` is always data sets by rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from scipy import special

from bayesreg.arguments import Array, tails
from bayesreg.plots.figures import theme
from bayesreg.plots.figures.distributions import bin_edges
from bayesreg.plots.figures.regression import scatter, shortened

PANEL_SETS = 8
_MOST_INTERVALS = 400
_MOST_BARS = 60
# Points to join, and the share of the values that they leave out.
Line = tuple[Array, Array, float]


@dataclass(frozen=True)
class DataSet:
    """``number`` counts the simulated sets from 1, and is None for the observed data."""

    values: Array
    color: str
    number: int | None = None

    @property
    def title(self) -> str:
        return "data" if self.number is None else f"simulated {self.number}"


@dataclass(frozen=True)
class DataSets:
    """The observed outcome beside simulated ones.

    ``expected`` is each row's mean, and ``smooth`` turns values into a grid, a density and the share off it.
    """

    observed: Array | None
    simulated: Array
    expected: Array
    name: str
    color: str
    level: float
    smooth: Callable[[Array], Line]

    def sets(self, most: int | None = None) -> list[DataSet]:
        """The data, if there are any, and the first simulated sets."""
        data = [] if self.observed is None else [DataSet(self.observed, theme.INK)]
        return data + [DataSet(values, self.color, k + 1) for k, values in enumerate(self.simulated[:most])]

    @cached_property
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
        pooled = np.concatenate([each.values for each in self.sets(PANEL_SETS)])
        low, high = self.limits
        inside = pooled[(pooled >= low) & (pooled <= high)]
        edges = bin_edges(inside, None, whole=True)
        return edges if len(edges) < 32 or np.all(inside == np.round(inside)) else np.linspace(low, high, 26)


def _note_tails(ax: Axes, data_sets: DataSets, sets: list[DataSet], cut: list[float]) -> None:
    """``cut`` is the share of each set that its own curve leaves out, whatever the axis shows."""
    low, high = data_sets.limits
    off_axis = [float(np.mean((each.values < low) | (each.values > high))) for each in sets]
    theme.note_tails(ax, max(*off_axis, *cut), "a data set")


def _caption(axes: list[Axes], data_sets: DataSets, words: str) -> None:
    if np.abs([data_sets.simulated.min(), data_sets.simulated.max()]).max() >= theme.LARGEST:
        theme.note(axes[0], theme.CAPPED)
    theme.caption(axes, words)


def _legend(axes: list[Axes], has_data: bool, color: str) -> None:
    entries = [(Line2D([], [], color=theme.INK, lw=2), "data")] if has_data else []
    theme.legend(axes, [*entries, (Line2D([], [], color=color, lw=2), "simulated")])


def _finish(axes: list[Axes], data_sets: DataSets, words: str) -> None:
    _legend(axes, data_sets.observed is not None, data_sets.color)
    _caption(axes, data_sets, words)


def _overlay(data_sets: DataSets, ax: Axes | None, y_label: str, line: Callable[[Array], Line], **style: Any) -> Any:
    figure, (panel,) = theme.panels(1, ax, size=(6.6, 3.6))
    sets, peaks, cut = data_sets.sets(), [], []
    for each in reversed(sets):
        x, y, beyond = line(each.values)
        width, alpha = (2, 1) if each.number is None else (0.7, 0.3)
        panel.plot(x, y, color=each.color, lw=width, alpha=alpha, **style)
        peaks.append(y.max(initial=0))
        cut.append(beyond)
    panel.set_xlim(data_sets.limits)
    top = 1.05 * min(max(peaks), 2 * max(peaks[-1], float(np.median(peaks)))) or 1
    panel.set_ylim(0, top)
    _note_tails(panel, data_sets, sets, cut)
    if tall := sum(peak > top for peak in peaks):
        theme.note(panel, f"Curves that run off the top: {tall:,}.")
    theme.label(panel, data_sets.name, y_label)
    _finish([panel], data_sets, f"The data beside {len(data_sets.simulated)} data sets simulated from the model.")
    return figure


def density(data_sets: DataSets, ax: Axes | None) -> Any:
    return _overlay(data_sets, ax, "density", data_sets.smooth)


def ecdf(data_sets: DataSets, ax: Axes | None) -> Any:
    def steps(values: Array) -> Line:
        points, counts = np.unique(values, return_counts=True)
        shares = np.cumsum(counts) / len(values)
        # Each step that crosses a thousandth is kept, so the curve is right to less than a pixel.
        kept = np.unique(np.searchsorted(shares, np.linspace(0, shares[-1], 1001)))
        return np.append(points[0], points[kept]), np.append(0, shares[kept]), 0.0

    return _overlay(data_sets, ax, "share at or below", steps, drawstyle="steps-post")


def _panel_sets(data_sets: DataSets) -> tuple[list[DataSet], str]:
    """The sets that get a place of their own, and words for any that do not."""
    count = len(data_sets.simulated)
    words = f" The first {PANEL_SETS} of {count:,} simulated sets are shown." if count > PANEL_SETS else ""
    return data_sets.sets(PANEL_SETS), words


def _small_multiples(data_sets: DataSets, ax: Axes | None, draw: Callable[[Axes, Array, str], float]) -> Any:
    """``draw`` returns the share of the values that it left out."""
    (sets, left_out), cut = _panel_sets(data_sets), []
    figure, axes = theme.panels(len(sets), ax, size=(2.8, 1.8), sharex=True, sharey=True)
    for panel, each in zip(axes, sets, strict=True):
        cut.append(draw(panel, each.values, each.color))
        panel.set_xlim(data_sets.limits)
        theme.hide_heights(panel)
        theme.label(panel, data_sets.name if panel.get_subplotspec().is_last_row() else "", title=each.title)
    _note_tails(axes[0], data_sets, sets, cut)
    _caption(axes, data_sets, f"If the model is right, the data look like any other panel.{left_out}")
    return figure


def densities(data_sets: DataSets, ax: Axes | None) -> Any:
    def draw(panel: Axes, values: Array, color: str) -> float:
        x, height, beyond = data_sets.smooth(values)
        panel.fill_between(x, height, color=color, alpha=0.6, lw=0)
        return beyond

    return _small_multiples(data_sets, ax, draw)


def _binned(values: Array, edges: Array) -> Line:
    counts = np.histogram(values, edges)[0]
    return (edges[1:] + edges[:-1]) / 2, counts * 1.0, 1 - counts.sum() / len(values)


def histograms(data_sets: DataSets, ax: Axes | None) -> Any:
    edges = data_sets.edges()

    def draw(panel: Axes, values: Array, color: str) -> float:
        _, counts, beyond = _binned(values, edges)
        panel.stairs(counts, edges, fill=True, color=color, alpha=0.7)
        return beyond

    return _small_multiples(data_sets, ax, draw)


def frequency_polygons(data_sets: DataSets, ax: Axes | None) -> Any:
    edges = data_sets.edges()
    return _overlay(data_sets, ax, "rows", lambda values: _binned(values, edges))


def box_plots(data_sets: DataSets, ax: Axes | None) -> Any:
    figure, (panel,) = theme.panels(1, ax, size=(6.6, 3.6))
    sets, left_out = _panel_sets(data_sets)
    for position, each in enumerate(sets):
        pen = {"color": each.color}
        dots = {"marker": ".", "markersize": 3, "markeredgecolor": each.color, "alpha": 0.5}
        panel.boxplot(
            each.values,
            positions=[position],
            widths=0.6,
            boxprops=pen,
            whiskerprops=pen,
            capprops=pen,
            medianprops=pen,
            flierprops=dots,
        )
    panel.set_xticks(range(len(sets)), ["data" if each.number is None else str(each.number) for each in sets])
    theme.label(panel, "data set", data_sets.name)
    _finish([panel], data_sets, f"If the model is right, the data's box looks like any other.{left_out}")
    return figure


def intervals(data_sets: DataSets, ax: Axes | None) -> Any:
    figure, (panel,) = theme.panels(1, ax, size=(6.6, 3.6))
    count = len(data_sets.expected)
    rows = np.argsort(data_sets.expected)[np.linspace(0, count - 1, min(count, _MOST_INTERVALS)).round().astype(int)]
    if len(rows) < count:
        theme.note(panel, f"Of {count:,} rows, {len(rows):,} evenly spaced in that order are drawn.")
    places = np.arange(len(rows))
    for level, alpha in ((data_sets.level, 0.3), (0.5, 0.7)):
        ends = np.quantile(data_sets.simulated[:, rows], tails(level), axis=0)
        panel.vlines(places, *ends, color=data_sets.color, alpha=alpha, lw=float(np.clip(300 / len(rows), 0.8, 4)))
    if data_sets.observed is not None:
        panel.plot(places, data_sets.observed[rows], ".", color=theme.INK, ms=4)
    theme.label(panel, "rows, in order of their prediction", data_sets.name)
    _finish([panel], data_sets, f"Each row's 50% and {theme.percent(data_sets.level)} predictive intervals.")
    return figure


def rootogram(data_sets: DataSets, ax: Axes | None) -> Any:
    figure, (panel,) = theme.panels(1, ax, size=(6.6, 3.6))
    reference = data_sets.simulated if data_sets.observed is None else data_sets.observed
    top = max(5.0, np.floor(np.quantile(reference, 0.97)) + 2)
    if reference.max() <= max(_MOST_BARS, 1.5 * top):  # A short tail costs little room.
        top = max(top, reference.max())
    width = np.ceil(top / _MOST_BARS)
    # Zero keeps a bin of its own, since it is so often where a model of counts fails.
    edges = np.append(-0.5, 0.5 + width * np.arange(np.ceil(top / width) + 1))
    centers, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
    roots = np.sqrt([np.histogram(values, edges)[0] / widths for values in data_sets.simulated])
    if data_sets.observed is not None:
        panel.bar(
            centers,
            np.sqrt(np.histogram(data_sets.observed, edges)[0] / widths),
            widths * 0.85,
            color=theme.INK,
            alpha=0.4,
        )
    panel.fill_between(
        centers, *np.quantile(roots, tails(data_sets.level), axis=0), color=data_sets.color, alpha=0.3, lw=0, zorder=3
    )
    panel.plot(centers, np.sqrt((roots**2).mean(axis=0)), ".-", color=data_sets.color, lw=1.3, ms=4, zorder=4)
    theme.label(panel, data_sets.name, "√(rows with this count)")
    if width > 1:
        theme.note(panel, f"Past zero, each step averages {width:,.6g} counts.")
    _note_large_counts(panel, data_sets, np.floor(edges[-1]))
    _finish(
        [panel],
        data_sets,
        f"How often each count occurs, with the model's expectation and its {theme.percent(data_sets.level)} band.",
    )
    return figure


def _note_large_counts(ax: Axes, data_sets: DataSets, top: float) -> None:
    rows = data_sets.simulated.shape[1]
    expected = np.count_nonzero(data_sets.simulated > top) / len(data_sets.simulated)
    words = f"the model expects {float(f'{expected:.3g}'):,g} of {rows:,} rows there"
    observed = 0
    if data_sets.observed is not None and (observed := int(np.sum(data_sets.observed > top))):
        words += f", and the data have {observed:,}, up to {data_sets.observed.max():,.10g}"
    elif data_sets.observed is not None:
        words += ", and the data have none"
    if expected or observed:
        theme.note(ax, f"Counts above {top:,.10g} are not drawn: {words}.")


def survival(
    observed: tuple[Array, Array] | None, simulated: list[tuple[Array, Array]], name: str, color: str, ax: Axes | None
) -> Any:
    """Each data set is its rising values, and the share above each."""
    figure, (panel,) = theme.panels(1, ax, size=(6.6, 3.6))
    low, high = np.clip(np.median([values[[0, -1]] for values, _ in simulated], axis=0), -theme.LARGEST, theme.LARGEST)
    if observed is not None:
        reach = np.ptp(observed[0]) / 2
        low, high = (
            np.clip(low, observed[0][0] - reach, observed[0][0]),
            np.clip(high, observed[0][-1], observed[0][-1] + reach),
        )

    def draw(values: Array, above: Array, **style: Any) -> None:
        # Each step that crosses a thousandth is kept, and the last, where the data end.
        kept = np.diff(np.floor(1000 * above), prepend=np.inf) != 0
        kept[-1] = True
        x = np.clip(np.append(values[0], values[kept]), -theme.LARGEST, theme.LARGEST)
        panel.plot(x, np.append(1.0, above[kept]), drawstyle="steps-post", **style)

    for steps in simulated:
        draw(*steps, color=color, lw=0.7, alpha=0.3)
    if observed is not None:
        draw(*observed, color=theme.INK, lw=2)
    margin = (high - low) / 25 or 0.5
    panel.set(xlim=(low - margin, high + margin), ylim=(0, 1.03))
    if cut := sum(values[0] < low - margin or values[-1] > high + margin for values, _ in simulated):
        theme.note(panel, f"Curves that run off the side: {cut:,}.")
    theme.label(panel, name, "share above")
    _legend([panel], observed is not None, color)
    words = f"Kaplan-Meier curves of {len(simulated)} data sets simulated from the model"
    theme.caption(
        [panel], f"{words}." if observed is None else f"{words} and censored as the data were, and the data's."
    )
    return figure


def shares(
    labels: Sequence[str], observed: Array | None, simulated: Array, name: str, color: str, level: float,
    ax: Axes | None,
) -> Any:  # fmt: skip
    """A line for each category, so that many long labels can still be read."""
    figure, (panel,) = theme.panels(1, ax, size=(6.6, max(2.6, 1.0 + 0.22 * len(labels))))
    places = np.arange(len(labels))
    if observed is not None:
        panel.barh(places, observed, 0.75, color=theme.INK, alpha=0.3)
    panel.hlines(places, *np.quantile(simulated, tails(level), axis=0), color=color, lw=2, zorder=3)
    panel.plot(simulated.mean(axis=0), places, "o", color=color, ms=5, zorder=4)
    panel.set_yticks(places, [theme.literal(shortened(label)) for label in labels])
    panel.set(xlim=(0, None), ylim=(len(labels) - 0.4, -0.6))
    theme.label(panel, "share of the rows", name)
    _legend([panel], observed is not None, color)
    theme.caption([panel], f"Each category's share, with the model's expectation and its {theme.percent(level)} range.")
    return figure


@dataclass(frozen=True)
class Forecasts:
    """For each row. ``inflation`` is its variance over a binomial's, and ``frequencies`` how often it counts."""

    predicted: Array
    successes: Array
    trials: Array
    inflation: Array
    frequencies: Array | None

    def bins(self) -> Array:
        cases = len(self.predicted) if self.frequencies is None else self.frequencies.sum()
        ranks = np.linspace(0, 1, int(np.clip(cases // 20, 3, 10)) + 1)[1:-1]
        cuts = np.unique(np.quantile(self.predicted, ranks, method="inverted_cdf", weights=self.frequencies))
        return np.unique(np.searchsorted(cuts, self.predicted), return_inverse=True)[1]


def calibration(rows: Forecasts, name: str, color: str, level: float, ax: Axes | None) -> Any:
    """Rows are binned by their predicted probability; each bin's share gets an exact binomial interval.

    Correlated trials count as the fewer independent ones that would have the same variance.
    """
    figure, (panel,) = theme.panels(1, ax, size=(6.6, 4.0))
    bins, counts = rows.bins(), 1.0 if rows.frequencies is None else rows.frequencies
    columns = (rows.trials, rows.successes, rows.predicted * rows.trials, rows.inflation * rows.trials)
    sums = np.array([np.bincount(bins, counts * column) for column in columns])
    total, hits, forecast = sums[:3] * (sums[0] / sums[3])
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
        x, y = (theme.drawable(panel, values[title]) for values in (observed, replicated))
        scatter(panel, x, y, color)
        panel.axline((float(np.median(y[~np.isnan(y)])),) * 2, slope=1, color=theme.INK, lw=1, ls="--")
        theme.label(panel, f"{name} of the data", "of simulated data", title)
    theme.caption(axes, words)
    return figure
