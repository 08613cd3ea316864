"""Plots of priors, alone and beside the likelihood and the posterior."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesreg.analysis.data_alone import data_alone
from bayesreg.analysis.inference import Inference
from bayesreg.analysis.spread import EQUAL_TAILED, Spread
from bayesreg.errors import PriorError
from bayesreg.plots import curves
from bayesreg.plots.figures import distributions, theme
from bayesreg.plots.terms import DEFAULT_PANELS, Terms, chosen_terms, left_out
from bayesreg.priors.marginal import Marginal


def _spread(marginal: Marginal) -> Spread:
    mean, sd = marginal.mean_and_sd()
    return Spread(np.array([mean]), np.array([sd]), lambda probabilities: marginal.quantile(probabilities)[None])


def plot_priors(marginals: Mapping[str, Marginal], level: float, ax: Any) -> Any:
    proper = {name: marginal for name, marginal in marginals.items() if marginal.distribution.proper}
    if not proper:
        raise PriorError("There is no proper prior to draw.")
    by_panel = {
        f"{name} ~ {marginal.describe()}": curves.eyes(
            _spread(marginal), name, theme.METHOD_COLORS["prior"], level, EQUAL_TAILED
        )
        for name, marginal in list(proper.items())[:DEFAULT_PANELS]
    }
    words = f"Priors, with their central {theme.percent(curves.inner_level(level))} and {theme.percent(level)}."
    if len(by_panel) < len(marginals):
        words += f" {len(by_panel)} of {len(marginals):,} are shown."
    return distributions.halfeyes(by_panel, words, ax)


def update(inference: Inference, terms: Terms, ax: Any) -> Any:
    spec, colors = inference.spec, theme.METHOD_COLORS
    priors, alone, by_panel = spec.priors, data_alone(spec), {}
    draws = priors.centered(inference.sample.values[:, : len(spec.parameters)])
    fixed = np.flatnonzero(priors.bounds.lower == priors.bounds.upper).tolist()  # In the priors' own coordinates.
    narrowed = False
    for index in chosen_terms(spec, terms, fixed=fixed):
        shown = [distributions.Curve("posterior", colors["posterior"], *curves.smooth(draws[:, index]))]
        if alone is not None and index in alone.spreads:
            shown[:0] = curves.curves(
                alone.spreads[index], "likelihood (the data alone)", colors["theory"], dashed=True
            )
        if priors.marginal(index).distribution.proper:
            prior, is_part = _prior_near(priors.marginal(index), np.concatenate([curve.x for curve in shown]))
            shown.insert(0, prior)
            narrowed |= is_part
        by_panel[priors.names[index]] = shown
    words = "How the data moved each prior."
    if any(name in by_panel for name in priors.names[spec.blocks.thresholds]):
        words += " A threshold's prior is drawn as stated, before the thresholds are held to their order."
    if narrowed:
        words += " A far wider prior is drawn only near the other curves."
    return distributions.densities(by_panel, words + left_out(spec, terms, fixed=fixed), ax)


def _prior_near(prior: Marginal, others: Any) -> tuple[distributions.Curve, bool]:
    """A much wider prior is drawn only near the other curves, where it shows as the flat line that it is there."""
    low, high = prior.quantile([0.002, 0.998])
    reach = 2 * np.ptp(others)
    if narrowed := bool(high - low > 3 * reach):
        low, high = max(others.min() - reach / 2, prior.bounds[0]), min(others.max() + reach / 2, prior.bounds[1])
    x = np.linspace(low, high, 202)[1:-1]
    return distributions.Curve("prior", theme.METHOD_COLORS["prior"], x, np.exp(prior.log_density(x))), narrowed
