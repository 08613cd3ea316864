"""Plots of parameters and predictions, for one result or several."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesreg.analysis.negation import negated_spread
from bayesreg.analysis.prediction import predictive_spread
from bayesreg.analysis.sample import Sample
from bayesreg.analysis.spread import EQUAL_TAILED, Spread, Summary
from bayesreg.arguments import check_count
from bayesreg.errors import BayesregError
from bayesreg.parameters import R_SQUARED
from bayesreg.plots.figures import distributions, regression, theme
from bayesreg.results.comparison import interval_for
from bayesreg.results.drawn import Drawn
from bayesreg.results.plotting import curves, scenes
from bayesreg.results.result import Result

Terms = str | list[str] | None
DEFAULT_PANELS = 36
MAX_LINES = 5_000
_INTERVAL_WORDS = {EQUAL_TAILED: "", "hdi": "highest-density ", "bca": "BCa "}


def chosen_terms(result: Result, terms: Terms, most: int = DEFAULT_PANELS) -> list[int]:
    """By default all parameters; of very many, the first coefficients and the family's own."""
    spec = result._spec
    if terms is not None:
        indices = spec.names.select(terms)
        theme.check_panels(len(indices))
        return indices
    own = list(range(spec.coefficient_count, len(spec.parameters)))[: most - 1]
    return [*range(min(spec.coefficient_count, most - len(own))), *own]


def left_out(result: Result, terms: Terms, most: int = DEFAULT_PANELS) -> str:
    count = len(result._spec.parameters)
    return f" {most} of {count:,} terms are shown; terms= chooses others." if terms is None and count > most else ""


def term_spreads(result: Result, terms: Terms) -> Iterator[tuple[list[str], Spread]]:
    """Names and spreads of the terms, which for draws may include R²."""
    names = [terms] if isinstance(terms, str) else terms
    wants_r_squared = isinstance(names, list | tuple) and R_SQUARED in names and isinstance(result, Drawn)
    others = [name for name in names or () if name != R_SQUARED] if wants_r_squared else names
    if others or not wants_r_squared:
        indices = chosen_terms(result, others)
        yield [result._spec.labels[index] for index in indices], result._parameter_spread(indices)
    if wants_r_squared and isinstance(result, Drawn):
        yield [R_SQUARED], result._r_squared_spread()


@dataclass(frozen=True)
class Layer:
    name: str
    result: Result
    color: str
    summary: Summary

    def spread(self, rows: Any, kind: str, back_transform: bool) -> Spread:
        quantity = self.result._quantity(kind, back_transform)
        rows, groups = scenes.with_groups(self.result._spec, rows, kind)
        new = self.result._rows(rows, quantity, groups)
        spread = predictive_spread(self.result._uncertainty, new.predictors, new.size, quantity.rising())
        return negated_spread(spread) if quantity.falls else spread

    def colors(self, groups: int) -> Sequence[str]:
        """A few groups share a panel and differ in colour; many get a panel each."""
        return theme.CYCLE if 1 < groups <= len(theme.CYCLE) else [self.color] * groups

    def interval(self, kind: str) -> str:
        """BCa has no meaning for a new observation."""
        return EQUAL_TAILED if (kind, self.summary.interval) == ("prediction", "bca") else self.summary.interval

    @property
    def kinds(self) -> list[str]:
        """A new count of successes is not on the scale of a probability, so it is left out beside one."""
        return ["mean"] if self.result._spec.family.takes_trials else ["mean", "prediction"]


class Plots:
    """The plots that every result has."""

    def __init__(self, results: Result | Mapping[str, Result]) -> None:
        self._results = {results._method: results} if isinstance(results, Result) else results
        self._result = next(iter(self._results.values()))
        self._spec = self._result._spec
        self._color = theme.METHOD_COLORS[self._result._method]

    def _layers(self, level: float, interval: str) -> list[Layer]:
        colors = theme.colors_for([result._method for result in self._results.values()])
        return [
            Layer(name, result, color, result._summary(level, interval_for(self._results, result, interval)))
            for (name, result), color in zip(self._results.items(), colors, strict=True)
        ]

    def _interval_words(self, interval: str) -> str:
        own = f"{self._result._interval_name} " * (len(self._results) == 1 and interval != "hdi")
        return f"{_INTERVAL_WORDS[interval]}{own}interval"

    def _one_outcome(self, back_transform: bool) -> str:
        names = {
            scenes.outcome_label(each._spec, each._quantity("mean", back_transform)) for each in self._results.values()
        }
        if len(names) > 1:
            raise BayesregError(
                f"These results predict different things ({', '.join(sorted(names))}), so they share no axis."
            )
        return names.pop()

    def halfeye(
        self, terms: Terms = None, *, at: Any = None, level: float = 0.95, interval: str = EQUAL_TAILED,
        back_transform: bool = False, ax: Any = None,
    ) -> Any:  # fmt: skip
        """Each parameter's density over its intervals; or, ``at`` a point, the mean's against a new observation's."""
        layers = self._layers(level, interval)
        by_panel: dict[str, list[distributions.Eye]] = {}
        levels = f"{theme.percent(curves.inner_level(level))} and {theme.percent(level)}"
        words = f"Estimates with {levels} {self._interval_words(interval)}s."
        if at is not None:
            if terms is not None:
                raise BayesregError(
                    "halfeye shows either terms or the prediction at a point; give terms= or at=, not both."
                )
            outcome, by_panel = self._one_outcome(back_transform), self._eyes_at(layers, at, back_transform)
            return distributions.halfeyes(by_panel, words + self._describe_at(at, back_transform), ax, outcome)
        for layer, own_terms in zip(layers, self._terms_of_each(terms), strict=True):
            for names, spread in term_spreads(layer.result, own_terms) if own_terms != [] else ():
                for name, eye in zip(
                    names, curves.eyes(spread, layer.name, layer.color, level, layer.summary.interval), strict=True
                ):
                    by_panel.setdefault(name, []).append(eye)
        if len(layers) == 1:
            words += left_out(self._result, terms)
        else:
            words += "".join(f" For {each.name},{cut}" for each in layers if (cut := left_out(each.result, terms)))
        return distributions.halfeyes(by_panel, words, ax)

    def _describe_at(self, at: Any, back_transform: bool) -> str:
        said = []
        for result in self._results.values():
            rows, filled = scenes.held_rows(result._spec, at)
            if filled and len(self._results) > 1:
                said.append(" Other columns are held at typical values, or at a named group's own.")
            quantity = result._quantity("mean", back_transform)
            said += [scenes.describe_groups(result._spec, rows.iloc[[k]], quantity) for k in range(len(rows))]
        return "".join(dict.fromkeys(said))

    def _terms_of_each(self, terms: Terms) -> list[Terms]:
        """Models under comparison may differ in their terms; a name need only belong to one of them."""
        if terms is None:
            return [None] * len(self._results)
        names = list(terms) if isinstance(terms, list | tuple) and terms else [str(terms)]

        def has(result: Result, name: str) -> bool:
            lookup = result._spec.names
            return (
                (name == R_SQUARED and isinstance(result, Drawn))
                or lookup.find(name) is not None
                or bool(lookup.find_term(name))
            )

        for name in names:
            if not any(has(result, str(name)) for result in self._results.values()):
                self._spec.names.select(name)
        return [[name for name in names if has(result, name)] for result in self._results.values()]

    def _eyes_at(self, layers: list[Layer], at: Any, back_transform: bool) -> dict[str, list[distributions.Eye]]:
        by_panel: dict[str, list[distributions.Eye]] = {}
        for kind, shown in (("mean", "mean"), ("prediction", "new observation")):
            for layer in (layer for layer in layers if kind in layer.kinds):
                rows, filled = scenes.held_rows(layer.result._spec, at)
                theme.check_panels(len(rows))
                names = [name for name in rows.columns if name not in filled or len(layers) == 1]
                name = shown if len(layers) == 1 else f"{layer.name}: {shown}"
                for place, (_, row) in enumerate(rows.astype(object).iterrows()):
                    spread = layer.spread(rows.iloc[[place]], kind, back_transform)
                    eyes = curves.eyes(spread, name, layer.color, layer.summary.level, layer.interval(kind))
                    by_panel.setdefault(scenes.describe_point(row, list(row[names].dropna().index)), []).extend(eyes)
        return by_panel

    def fit(
        self, x: str | None = None, *, at: Any = None, by: str | None = None, level: float = 0.95,
        interval: str = EQUAL_TAILED, prediction: bool = True, back_transform: bool = False, ax: Any = None,
    ) -> Any:  # fmt: skip
        """The fitted curve along ``x`` over the data, with bands for the mean and for a new observation.

        ``at`` holds other columns at given values, and for ``x`` marks both intervals at that point.
        ``by`` draws a curve for each level of a column. Unless one of them names a group, the mean is a typical
        group's, whose effects are zero, and a new observation comes from a new group. A group that is named keeps its
        own value of whatever is constant within groups, such as a subject's sex or a room's ward.
        """
        self._one_outcome(back_transform)
        by_panel, held = {}, []
        for layer in self._layers(level, interval):
            sweep = scenes.sweep(layer.result._spec, x, at, by, layer.result._quantity("mean", back_transform))
            colors = layer.colors(len(sweep.frames))
            held.append((layer.name, sweep.held))
            by_panel[layer.name * (len(self._results) > 1)] = [
                _band(layer, sweep, frame, color, layer.kinds[: 1 + bool(prediction)], back_transform)
                for frame, color in zip(sweep.frames, colors, strict=False)
            ]
        names = (
            f"{theme.percent(level)} {self._interval_words(interval)} of the mean",
            f"{theme.percent(level)} of new observations",
        )
        marked = f" Bars mark {sweep.x} = {sweep.marked:g}." if sweep.marked is not None else ""
        words = f"{self._result._title if len(self._results) == 1 else 'Fits'} along {sweep.x}.{_joined(held)}{marked}"
        if any(band.is_median for bands in by_panel.values() for band in bands):
            words += " A curve whose mean would rest on a few draws shows their median."
        return regression.bands(sweep.scene, by_panel, names, words, ax)


def _joined(held: list[tuple[str, str]]) -> str:
    """What each result's curve is held at, said once if they agree."""
    if len({words for _, words in held}) == 1:
        return held[0][1]
    return "".join(f" {name}:{words}" for name, words in held if words)


def _band(
    layer: Layer, sweep: scenes.Sweep, frame: Any, color: str, kinds: list[str], back_transform: bool
) -> regression.Band:
    if sweep.marked is not None:
        frame = frame.iloc[[*range(len(frame)), 0]].assign(**{sweep.x: [*frame[sweep.x], sweep.marked]})

    def predicted(kind: str, point: str | None = None) -> Any:
        rows, groups = scenes.with_groups(layer.result._spec, frame, kind)
        options: dict[str, Any] = {"interval": layer.interval(kind), "back_transform": back_transform, "groups": groups}
        return layer.result.predict(rows, kind, layer.summary.level, point=point, **options)

    mean, new = predicted("mean"), predicted("prediction") if "prediction" in kinds else None
    # One curve must not jump between the mean and the median.
    if is_median := bool(np.isinf(mean["std_error"]).any()):
        mean = predicted("mean", "median")
    if sweep.marked is None:
        return regression.Band(color, mean, new, is_median=is_median)
    point = sweep.marked, mean.iloc[-1], None if new is None else new.iloc[-1]
    return regression.Band(color, mean.iloc[:-1], None if new is None else new.iloc[:-1], point, is_median)


class LinePlots(Plots):
    """The plots that need draws."""

    def lines(
        self, x: str | None = None, *, draws: int = 100, at: Any = None, by: str | None = None,
        back_transform: bool = False, ax: Any = None,
    ) -> Any:  # fmt: skip
        """One fitted line for each of some draws, along ``x`` and over the data."""
        count, by_panel = check_count("draws", draws, most=MAX_LINES), {}
        held = []
        self._one_outcome(back_transform)
        for layer in self._layers(0.95, EQUAL_TAILED):
            spec, quantity = layer.result._spec, layer.result._quantity("mean", back_transform)
            sweep, own = scenes.sweep(spec, x, at, by, quantity), layer.result._uncertainty
            # A classical fit in a comparison has no draws, and shows its one line.
            drawn = own.thinned(count) if isinstance(own, Sample) else Sample(spec, own.values[None], spec.family, 0)
            theme.check_values(len(drawn), sum(map(len, sweep.frames)))
            held.append((layer.name, sweep.held))
            rows = (
                layer.result._rows(frame, quantity, scenes.with_groups(spec, frame, "mean")[1])
                for frame in sweep.frames
            )
            lines = [quantity(drawn.eta(r.predictors), drawn.extras, r.size[:, None]).T for r in rows]
            by_panel[layer.name * (len(self._results) > 1)] = list(
                zip(layer.colors(len(sweep.frames)), lines, strict=False)
            )
        source = f"draws from the {self._result._title.lower()}" if len(self._results) == 1 else "draws"
        shown = max(len(layers[0][1]) for layers in by_panel.values())
        return regression.lines(sweep.scene, by_panel, f"The mean under each of {shown:,} {source}.{_joined(held)}", ax)


class DrawPlots(LinePlots):
    """The plots of one result's draws."""

    def histogram(
        self,
        terms: Terms = None,
        *,
        level: float = 0.95,
        interval: str = EQUAL_TAILED,
        bins: int | None = None,
        ax: Any = None,
    ) -> Any:
        """The draws of each term, or of "r_squared", with the interval marked."""
        summary = self._result._summary(level, interval)
        by_panel: dict[str, distributions.Tally] = {}
        for names, spread in term_spreads(self._result, terms):
            parts = zip(
                np.array(spread.draws), spread.limits(summary.level, summary.interval), spread.estimate, strict=True
            )
            by_panel |= {name: distributions.Tally(*each) for name, each in zip(names, parts, strict=True)}
        words = (
            f"{self._result._title}, with the estimate and its {theme.percent(level)} {self._interval_words(interval)}."
        )
        return distributions.histograms(
            by_panel, self._color, words + left_out(self._result, terms), check_bins(bins), ax
        )


def check_bins(bins: int | None) -> int | None:
    return None if bins is None else check_count("bins", bins, most=1000)
