"""Plots of whether a model fits."""

from typing import Any

import numpy as np
import pandas as pd

from bayesreg.analysis.inference import Inference
from bayesreg.analysis.predictive_checks import CheckedStatistic, over_replicates
from bayesreg.analysis.residuals import PlugIn, plug_in
from bayesreg.analysis.sample import Sample
from bayesreg.arguments import Array, blocks, check_choice, check_level
from bayesreg.classical.estimates import Estimates
from bayesreg.classical.influence import influence_table
from bayesreg.design.columns import Labels
from bayesreg.errors import BayesregError
from bayesreg.plots import curves, scenes
from bayesreg.plots.estimates import check_bins
from bayesreg.plots.figures import distributions, replicates, residuals, theme
from bayesreg.plots.fitted_curves import MAX_LINES
from bayesreg.spec import Spec

_DRAWS = {"density": 50, "ecdf": 50, "polygons": 50, "intervals": 400, "rootogram": 200}
_OVERLAID = ("density", "ecdf", "polygons")
_CALIBRATION_DRAWS = 200
# With very many rows, fewer data sets are simulated by default: as many as hold this many values, but at least so many.
_DEFAULT_VALUES, _FEWEST_DRAWS = 20_000_000, 20
_MOST_VALUES_AS_LEVELS = 5


def plot_statistic(checked: CheckedStatistic, method: str, bins: int | None, ax: Any) -> Any:
    theme.check_panels(len(checked.groups))
    color, titles = theme.METHOD_COLORS[method], list(checked.groups) or [""]
    shares = [f"(share above: {share:.2f})" if np.isfinite(share) else "" for share in checked.p_values]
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
    words = f"The {checked.name} of {len(checked.replicated):,} simulated data sets."
    if shares[0]:
        words += " The line is the data's."
    return distributions.histograms(by_panel, color, words, check_bins(bins), ax, checked.name)


def plot_null(null: Array, statistic: float, name: str, words: str, bins: int | None, ax: Any) -> Any:
    """A permutation test, whose statistic is called ``name``."""
    tally = distributions.Tally(null, None, statistic)
    return distributions.histograms({"": tally}, theme.METHOD_COLORS["bootstrap"], words, check_bins(bins), ax, name)


def ppc(inference: Inference, kind: str | None, draws: int | None, level: float, seed: int | None, ax: Any) -> Any:
    spec, level, color = inference.spec, check_level(level), theme.METHOD_COLORS[inference.method]
    kind = _choose_kind(spec, kind)
    seed, name = inference.seed(seed), spec.design.outcome_parts[0].text.strip("`")
    if kind == "calibration":
        predicted = _mean_probabilities(inference.simulation_draws(draws or _CALIBRATION_DRAWS, seed))
        event = f"{name} = {spec.event}" if spec.event else name
        return replicates.calibration(predicted, spec.y, spec.response.trials, event, color, level, ax)
    if draws is None:
        draws = min(_DRAWS.get(kind, replicates.PANEL_SETS), max(_FEWEST_DRAWS, _DEFAULT_VALUES // len(spec)))
    sample = inference.simulation_draws(draws, seed)
    theme.check_values(len(sample), len(spec))
    if kind in _OVERLAID and len(sample) > MAX_LINES:
        raise BayesregError(f"kind={kind!r} draws a curve for each data set, so draws must be at most {MAX_LINES:,}.")
    simulated = over_replicates(sample, seed, lambda each: np.clip(each.y, -theme.LARGEST, theme.LARGEST))
    expected = np.median(simulated, axis=0) if sample.moments is not None else plug_in(sample).expected
    data_sets = replicates.DataSets(spec.response.values, simulated, expected, name, color, level, curves.smooth)
    return replicates.BY_KIND[kind](data_sets, ax)


def _choose_kind(spec: Spec, kind: str | None) -> str:
    family = spec.family
    if family.takes_trials and spec.response.values is not None:
        default = "calibration"
    else:
        default = "rootogram" if family.discrete else "density"
    kind = check_choice("kind", kind or default, [*replicates.BY_KIND, "calibration"])
    if (kind == "rootogram" and not family.discrete) or (kind == "calibration" and not family.takes_trials):
        needs = "counts" if kind == "rootogram" else "a binomial outcome"
        raise BayesregError(f"kind={kind!r} is for {needs}, not for the {family.name} family; try {default!r}.")
    return kind


def _mean_probabilities(sample: Sample) -> Array:
    spec = sample.spec
    parts = blocks(len(spec), len(sample))
    return np.concatenate([sample.distribution(spec.encoded[p], spec.response[p]).mean().mean(axis=1) for p in parts])


def qq(inference: Inference, seed: int | None, ax: Any) -> Any:
    color = theme.METHOD_COLORS[inference.method]
    return residuals.uniform_qq(inference.residuals("quantile", seed), "quantile residual", color, ax)


def quantile_residuals(inference: Inference, x: str | None, reference: bool, seed: int | None, ax: Any) -> Any:
    spec, seed = inference.spec, inference.seed(seed)
    model = plug_in(inference.uncertainty, seed)
    levels: tuple[str, ...] = ()
    if x is None:
        positions = pd.Series(_predictions_to_rank(model)).rank(pct=True).to_numpy()
    else:
        positions = spec.column(x)
        if isinstance(positions, Labels) or len(np.unique(positions)) <= _MOST_VALUES_AS_LEVELS:
            labels = spec.labels_of(x)
            positions, levels = labels.codes * 1.0, labels.levels
    by_panel = {"data" if reference else "": model.uniform_residuals(seed)}
    if reference:
        simulated = over_replicates(model.as_sample(1, seed), seed, lambda each: each.y)[0]
        by_panel["simulated from the model"] = model.uniform_residuals(seed, simulated)
    color = theme.METHOD_COLORS[inference.method]
    return residuals.quantile_panels(positions, x or "prediction, ranked", levels, by_panel, color, ax)


def _predictions_to_rank(model: PlugIn) -> Array:
    """The linear predictor orders the rows as the mean does, unless the mean depends on another formula too."""
    spec = model.spec
    if any(predictor.parameter in spec.family.parameters_in_mean for predictor in spec.predictors):
        return model.distribution.mean()
    return model.eta


def standard_residuals(inference: Inference) -> Any:
    """R's ``plot(fit)``."""
    spec, fit = inference.spec, inference.uncertainty
    assert isinstance(fit, Estimates)
    table = influence_table(fit).assign(fitted=fit.eta, residual=inference.residuals("pearson"))
    if spec.family.link.name == "identity":
        x_label = f"fitted {scenes.axis_label(inference.quantity('mean', False))}"
    else:
        x_label = "linear predictor"
    coefficients = None if spec.several_formulas else spec.coefficient_count
    return residuals.standard_four(table, coefficients, x_label, theme.METHOD_COLORS[inference.method])
