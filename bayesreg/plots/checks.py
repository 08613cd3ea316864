"""Plots of whether a model fits."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.analysis.inference import MAX_SIMULATIONS, Inference
from bayesreg.analysis.observed_survival import observed_survival
from bayesreg.analysis.predictive_checks import CheckedStatistic, Replicates, over_replicates, recorded_replicates
from bayesreg.analysis.residuals import PlugIn, normal_scores, plug_in
from bayesreg.analysis.sample import Sample
from bayesreg.arguments import Array, blocks, check_choice, check_count, check_level
from bayesreg.classical.estimates import Estimates
from bayesreg.classical.influence import influence_table
from bayesreg.design.columns import Labels
from bayesreg.errors import BayesregError
from bayesreg.families.response import Response
from bayesreg.families.thresholds import THRESHOLD
from bayesreg.plots import curves, scenes
from bayesreg.plots.estimates import check_bins
from bayesreg.plots.figures import distributions, replicates, residuals, theme
from bayesreg.plots.fitted_curves import MAX_LINES
from bayesreg.spec import Spec
from bayesreg.spec.outside import OutsideSpec

_DRAWS = {"density": 50, "ecdf": 50, "polygons": 50, "intervals": 400, "rootogram": 200, "survival": 50, "shares": 400}
_OVERLAID = ("density", "ecdf", "polygons", "survival")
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
    if isinstance(spec, OutsideSpec):
        return _recorded_ppc(spec, kind, draws, level, color, ax)
    kind = _choose_kind(spec, kind)
    seed, name = inference.seed(seed), spec.design.outcome_parts[0].text.strip("`")
    if kind == "calibration":
        return _calibration(inference.simulation_draws(draws or _CALIBRATION_DRAWS, seed), name, color, level, ax)
    if kind != "shares":
        spec = spec.as_cases(f"plot.ppc({kind!r})")
    sample = replace(inference.simulation_draws(_count_of_sets(kind, draws, len(spec)), seed), spec=spec)
    _check_room(kind, len(sample), len(spec))
    if kind == "shares":
        return _shares(sample, seed, name, color, level, ax)
    if kind == "survival":
        observed = None if spec.response.values is None else _survival_steps(spec, spec.response)
        simulated_steps = [_survival_steps(spec, each) for each in _recorded(sample, seed)]
        return replicates.survival(observed, simulated_steps, name, color, ax)
    simulated = over_replicates(sample, seed, lambda each: np.clip(each.recorded.y, -theme.LARGEST, theme.LARGEST))
    if spec.design.additions.is_censored and spec.response.values is not None:
        name = f"{name} as recorded, with censored rows at their limits"
    expected = np.median(simulated, axis=0) if sample.moments is not None else plug_in(sample).expected
    data_sets = replicates.DataSets(spec.response.values, simulated, expected, name, color, level, curves.smooth)
    return replicates.BY_KIND[kind](data_sets, ax)


def _count_of_sets(kind: str, draws: int | None, rows: int) -> int:
    if draws is None:
        return min(_DRAWS.get(kind, replicates.PANEL_SETS), max(_FEWEST_DRAWS, _DEFAULT_VALUES // rows))
    return check_count("draws", draws, most=MAX_SIMULATIONS)


def _check_room(kind: str, count: int, rows: int) -> None:
    theme.check_values(count, rows)
    if kind in _OVERLAID and count > MAX_LINES:
        raise BayesregError(f"kind={kind!r} draws a curve for each data set, so draws must be at most {MAX_LINES:,}.")


def _recorded_ppc(spec: OutsideSpec, kind: str | None, draws: int | None, level: float, color: str, ax: Any) -> Any:
    outcome, rows = spec.outcome, spec.outcome.layout.size
    typical = recorded_replicates(spec, _count_of_sets("intervals", None, rows))
    are_counts = bool(outcome.discrete) and typical.min() >= 0
    kind = check_choice("kind", kind or ("rootogram" if are_counts else "density"), replicates.BY_KIND)
    if kind == "rootogram" and not are_counts:
        raise BayesregError(f"kind='rootogram' is for counts, which {outcome.layout.name!r} is not; try 'density'.")
    simulated = np.clip(recorded_replicates(spec, _count_of_sets(kind, draws, rows)), -theme.LARGEST, theme.LARGEST)
    _check_room(kind, len(simulated), rows)
    expected, name = np.median(typical, axis=0), outcome.layout.name
    data_sets = replicates.DataSets(outcome.observed, simulated, expected, name, color, level, curves.smooth)
    return replicates.BY_KIND[kind](data_sets, ax)


def _choose_kind(spec: Spec, kind: str | None) -> str:
    family, default = spec.family, _default_kind(spec)
    kind = check_choice("kind", kind or default, [*replicates.BY_KIND, "calibration", "survival", "shares"])
    outcome = f"the {family.name} family"
    if family.has_categories != (kind == "shares"):
        needs = "numbers" if family.has_categories else "categories"
    elif kind == "rootogram" and not family.discrete:
        needs = "counts"
    elif kind == "calibration" and not family.takes_trials:
        needs = "a binomial outcome"
    elif kind == "calibration" and spec.design.additions.is_censored:
        needs, outcome = "exact counts of successes", "censored ones"
    else:
        return kind
    raise BayesregError(f"kind={kind!r} is for {needs}, not for {outcome}; try {default!r}.")


def _default_kind(spec: Spec) -> str:
    family = spec.family
    if family.has_categories:
        return "shares"
    if spec.design.additions.is_censored:
        return "survival"
    if family.takes_trials and spec.response.values is not None:
        return "calibration"
    if family.discrete:
        return "rootogram"
    # A density would smear the rows that lie exactly at an end of the range.
    has_atoms = any(each.governs == "zeros" or each.role == THRESHOLD for each in family.parameters)
    return "ecdf" if has_atoms else "density"


def _recorded(sample: Sample, seed: int) -> list[Response]:
    """A simulated data set for each draw, as the study would have seen it."""

    def columns(each: Replicates) -> Array:
        seen = each.recorded
        return np.stack(np.broadcast_arrays(seen.y, seen.censoring, seen.interval_end), axis=1)

    return [
        replace(sample.spec.response, values=y, censoring=kinds, interval_end=ends)
        for y, kinds, ends in over_replicates(sample, seed, columns)
    ]


def _survival_steps(spec: Spec, response: Response) -> tuple[Array, Array]:
    """From the least value recorded to the greatest."""
    curve = observed_survival(response, discrete=spec.family.discrete, least=spec.family.support[0])
    values = np.union1d(curve.ends, [response.y.min(), response.y.max()])
    return values, curve.at(values)


def _shares(sample: Sample, seed: int, name: str, color: str, level: float, ax: Any) -> Any:
    spec, labels, observed = sample.spec, sample.spec.family.categories, None
    simulated = over_replicates(sample, seed, lambda each: each.category_counts().sum(axis=2).T) / spec.case_count
    if spec.response.values is not None:
        observed = np.bincount(spec.y.astype(np.intp), spec.frequencies, len(labels)) / spec.case_count
    return replicates.shares(labels, observed, simulated, name, color, level, ax)


def _calibration(sample: Sample, name: str, color: str, level: float, ax: Any) -> Any:
    spec = sample.spec
    predicted, inflation = np.empty(len(spec)), np.ones(len(spec))
    for part in blocks(len(spec), len(sample)):
        outcome = sample.distribution(spec.encoded[part], spec.response[part])
        chances = outcome.mean()
        predicted[part] = chances.mean(axis=1)
        if spec.family.parameters:  # Trials in one row are then correlated.
            binomial = spec.response.trials[part] * np.mean(chances * (1 - chances), axis=1)
            inflation[part] = np.maximum(outcome.variance().mean(axis=1) / np.maximum(binomial, 1e-300), 1.0)
    event = f"{name} = {spec.event}" if spec.event else name
    rows = replicates.Forecasts(predicted, spec.y, spec.response.trials, inflation, spec.frequencies)
    return replicates.calibration(rows, event, color, level, ax)


def qq(inference: Inference, seed: int | None, ax: Any) -> Any:
    color, seed = theme.METHOD_COLORS[inference.method], inference.seed(seed)
    model = plug_in(inference.uncertainty, seed).of_cases("plot.qq()")
    return residuals.uniform_qq(model.uniform_residuals(seed), "quantile residual", color, ax)


def quantile_residuals(inference: Inference, x: str | None, reference: bool, seed: int | None, ax: Any) -> Any:
    seed = inference.seed(seed)
    model = plug_in(inference.uncertainty, seed).of_cases("plot.quantile_residuals()")
    spec = model.spec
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
        (simulated,) = _recorded(model.as_sample(1, seed), seed)
        by_panel["simulated from the model"] = model.with_response(simulated).uniform_residuals(seed)
    color, x_label = theme.METHOD_COLORS[inference.method], x or "prediction, ranked"
    return residuals.quantile_panels(positions, x_label, levels, by_panel, color, _how_ranked(model), ax)


def _how_ranked(model: PlugIn) -> str:
    if model.is_censored:
        return " A censored row is placed at random among the ranks that it allows."
    if model.spec.family.predictor_for_each_category:
        return " Ranks follow the order in which the categories are listed."
    return ""


def _predictions_to_rank(model: PlugIn) -> Array:
    """The linear predictor orders the rows as the mean does, unless the mean depends on another formula too."""
    spec = model.spec
    if any(predictor.parameter in spec.family.parameters_in_mean for predictor in spec.predictors):
        return model.distribution.mean()
    return -model.eta if spec.family.link.falls else model.eta


def standard_residuals(inference: Inference) -> Any:
    """R's ``plot(fit)``."""
    spec, fit = inference.spec, inference.uncertainty
    assert isinstance(fit, Estimates)
    if spec.family.predictor_for_each_category:
        raise BayesregError(
            f"plot.residuals() needs one prediction for each row, and the {spec.family.name} family has one for each "
            "category. Use check_residuals(), or predictive_check() of a category by a column."
        )
    if spec.family.link.name == "identity" and spec.family.mean_is_linked:
        x_label = f"fitted {scenes.axis_label(inference.quantity('mean', False))}"
    else:
        x_label = "linear predictor"
    model, color = plug_in(fit), theme.METHOD_COLORS[inference.method]
    if model.is_like_a_glm:
        table = influence_table(fit).assign(fitted=fit.eta, residual=inference.residuals("pearson"))
        if spec.frequencies is not None:
            table = table.iloc[spec.case_rows("plot.residuals()")]
        return residuals.standard_four(table, None if spec.several_formulas else spec.coefficient_count, x_label, color)
    model = model.of_cases("plot.residuals()")
    scores = normal_scores(model.uniform_residuals(inference.seed()))
    columns = {"fitted": model.eta, "residual": scores, "standardized": scores, "leverage": model.leverage}
    words = f" Residuals are quantile residuals on the normal scale.{_how_ranked(model)}"
    return residuals.standard_four(pd.DataFrame(columns, model.spec.table.index), None, x_label, color, words)
