"""Plots of whether a model fits."""

from typing import Any

import numpy as np
import pandas as pd

from bayesreg.analysis.predictive_checks import CheckedStatistic, over_replicates
from bayesreg.analysis.residuals import plug_in
from bayesreg.analysis.sample import Sample
from bayesreg.arguments import Array, blocks, check_choice, check_level
from bayesreg.design.columns import Labels
from bayesreg.errors import BayesregError
from bayesreg.plots.figures import distributions, replicates, residuals, theme
from bayesreg.report.numbers import number, p_value
from bayesreg.results.checking import Fitted, Simulating
from bayesreg.results.classical import ClassicalFit
from bayesreg.results.plotting import curves, scenes
from bayesreg.results.plotting.estimates import MAX_LINES, Plots, check_bins

_DRAWS = {"density": 50, "ecdf": 50, "polygons": 50, "intervals": 400, "rootogram": 200}
_OVERLAID = ("density", "ecdf", "polygons")


def plot_statistic(checked: CheckedStatistic, method: str, bins: int | None, ax: Any) -> Any:
    theme.check_panels(len(checked.groups))
    color, titles = theme.METHOD_COLORS[method], list(checked.groups) or [""]
    shares = [f"(share above: {share:.2f})" * bool(np.isfinite(share)) for share in checked.p_values]
    if len(checked.observed) > 1:
        titles = [f"{title} {share}".strip() for title, share in zip(titles, shares, strict=True)]
        observed, replicated = (
            dict(zip(titles, values.T, strict=True)) for values in (checked.observed, checked.replicated)
        )
        words = "A point for each draw. Under the model, they fall on both sides of the line."
        return replicates.paired_statistic(observed, replicated, checked.name, color, words, ax)
    by_panel = {
        title: distributions.Tally(draws, None, observed, share)
        for title, draws, observed, share in zip(titles, checked.replicated.T, checked.observed[0], shares, strict=True)
    }
    words = (
        f"The {checked.name} of {len(checked.replicated):,} simulated data sets."
        + " The line is the data's." * bool(shares[0])
    )
    return distributions.histograms(by_panel, color, words, check_bins(bins), ax, checked.name)


def plot_null(test: Any, bins: int | None, ax: Any) -> Any:
    words = (
        f"{len(test.null):,} permutations, as if {test.term} had no effect. "
        f"The line is the data's {test._name} = {number(test.statistic)}; p = {p_value(test.p_value)} "
        f"({test.alternative})."
    )
    tally = distributions.Tally(test.null, None, test.statistic)
    return distributions.histograms(
        {"": tally}, theme.METHOD_COLORS["bootstrap"], words, check_bins(bins), ax, test._name
    )


class PredictivePlots(Plots):
    """Plots of simulated data."""

    _result: Simulating

    def ppc(
        self,
        kind: str | None = None,
        *,
        draws: int | None = None,
        level: float = 0.95,
        seed: int | None = None,
        ax: Any = None,
    ) -> Any:
        """The data beside simulated data sets.

        ``kind`` is "density", "ecdf", "densities", "histograms", "boxplots", "polygons", "intervals",
        "rootogram" (counts) or "calibration" (binomial). The default suits the family.
        """
        spec, family, level = self._spec, self._spec.family, check_level(level)
        default = (
            "calibration"
            if family.takes_trials and spec.outcome is not None
            else "rootogram"
            if family.discrete
            else "density"
        )
        kind = check_choice("kind", kind or default, [*replicates.BY_KIND, "calibration"])
        if (kind == "rootogram" and not family.discrete) or (kind == "calibration" and not family.takes_trials):
            needs = "counts" if kind == "rootogram" else "a binomial outcome"
            raise BayesregError(f"kind={kind!r} is for {needs}, not for the {family.name} family; try {default!r}.")
        seed, name = self._result._seed(seed), spec.design.outcome_parts[0].text.strip("`")
        if kind == "calibration":
            predicted = _mean_probabilities(self._result._simulator(draws or 200, seed))
            event = f"{name} = {spec.event}" if spec.event else name
            return replicates.calibration(predicted, spec.y, spec.size, event, self._color, level, ax)
        count = _DRAWS.get(kind, replicates.PANEL_SETS)
        sample = self._result._simulator(min(count, max(20, 20_000_000 // len(spec))) if draws is None else draws, seed)
        theme.check_values(len(sample), len(spec))
        if kind in _OVERLAID and len(sample) > MAX_LINES:
            raise BayesregError(
                f"kind={kind!r} draws a curve for each data set, so draws must be at most {MAX_LINES:,}."
            )
        simulated = over_replicates(sample, seed, lambda each: np.clip(each.y, -theme.LARGEST, theme.LARGEST))
        expected = np.median(simulated, axis=0) if sample.moments is not None else plug_in(sample).expected
        comparison = replicates.Comparison(spec.outcome, simulated, expected, name, self._color, level, curves.smooth)
        return replicates.BY_KIND[kind](comparison, ax)


def _mean_probabilities(sample: Sample) -> Array:
    spec = sample.spec
    parts = blocks(len(spec), len(sample))
    return np.concatenate(
        [sample.noise.mean(sample.eta(spec.predictors[p]), sample.extras).mean(axis=1) for p in parts]
    )


class ResidualPlots(PredictivePlots):
    """Plots of quantile residuals."""

    _result: Fitted

    def qq(self, *, seed: int | None = None, ax: Any = None) -> Any:
        """The quantile residuals against a uniform distribution."""
        return residuals.uniform_qq(
            self._result.residuals("quantile", seed=seed).to_numpy(), "quantile residual", self._color, ax
        )

    def quantile_residuals(
        self, x: str | None = None, *, reference: bool = False, seed: int | None = None, ax: Any = None
    ) -> Any:
        """The quantile residuals against the ranked prediction, or any column ``x``, with their running quartiles.

        ``reference`` adds a panel of data simulated from the model, to show what chance alone does.
        """
        seed = self._result._seed(seed)
        model = self._result._plug_in(seed)
        levels: tuple[str, ...] = ()
        if x is None:
            positions = pd.Series(model.eta).rank(pct=True).to_numpy()
        elif (
            isinstance(positions := self._spec.column(x), Labels)
            or positions.dtype == bool
            or len(np.unique(positions)) <= 5
        ):
            labels = self._spec.labels_of(x)
            positions, levels = labels.codes * 1.0, labels.levels
        by_panel = {"data" * reference: model.uniform_residuals(seed)}
        if reference:
            simulated = over_replicates(model.as_sample(1, seed), seed, lambda each: each.y)[0]
            by_panel["simulated from the model"] = model.uniform_residuals(seed, simulated)
        return residuals.quantile_panels(positions, x or "prediction, ranked", levels, by_panel, self._color, ax)


class StandardResidualPlots(Plots):
    """R's ``plot(fit)``."""

    _result: ClassicalFit

    def residuals(self) -> Any:
        """Residuals against fitted values and against leverage, a normal Q-Q plot, and scale against location."""
        fit, linear = self._result, self._spec.family.link.name == "identity"
        table = fit.influence().assign(fitted=fit._fit.eta, residual=fit.residuals("pearson").to_numpy())
        name = (
            f"fitted {scenes.outcome_label(self._spec, fit._quantity('mean', False))}" if linear else "linear predictor"
        )
        return residuals.standard_four(table, self._spec.coefficient_count, name, self._color)
