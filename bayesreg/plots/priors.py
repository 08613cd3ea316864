"""Plots of priors, alone and beside the likelihood and the posterior."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesreg.analysis.borrowing import describe_borrowing
from bayesreg.analysis.data_alone import DataAlone, data_alone
from bayesreg.analysis.inference import Inference
from bayesreg.analysis.named_terms import Terms
from bayesreg.analysis.spread import COLUMNS, EQUAL_TAILED, Spread, t_spread
from bayesreg.analysis.subgroup_level import SubgroupLevel, subgroup_level
from bayesreg.arguments import Array
from bayesreg.errors import PriorError
from bayesreg.plots import curves
from bayesreg.plots.figures import distributions, forests, theme
from bayesreg.plots.terms import DEFAULT_PANELS, chosen_terms, left_out
from bayesreg.priors.in_force import PriorsInForce
from bayesreg.priors.marginal import Marginal, MixtureMarginal
from bayesreg.priors.rivals import robust_choices

_Part = tuple[str, float, Marginal]  # Of a prior: its name, its weight and its margin.


class _Panel(NamedTuple):
    title: str
    posterior: Array
    likelihood: Spread | None
    prior: list[_Part]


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


def plot_meta_priors(
    by_fit: Mapping[str, pd.DataFrame], average: pd.DataFrame, prior: pd.DataFrame, terms: list[str], total: int,
    level: float, ax: Any,
) -> Any:  # fmt: skip
    """The tables are like ``tidy``'s. The ``terms`` are some of a ``total``."""
    sections = {}
    for term in terms:
        studies = pd.DataFrame({name: table.loc[term, COLUMNS] for name, table in by_fit.items()}, dtype=float).T
        studies["size"] = (studies["std_error"].min() / studies["std_error"]) ** 2
        pooled = forests.Pooled(average.loc[term], prior.loc[term], "prior for a new study")
        sections[term] = forests.Section("", studies, pooled)
    words = f"Earlier fits, their average and the prior that they give, with {theme.percent(level)} intervals."
    if len(terms) < total:
        words += f" {len(terms)} of {total} parameters are shown."
    return forests.side_by_side(sections, theme.METHOD_COLORS["prior"], words, ax)


def update(inference: Inference, terms: Terms, ax: Any) -> Any:
    spec, colors = inference.spec, theme.METHOD_COLORS
    priors, alone, by_panel, narrowed = spec.priors, data_alone(spec), {}, False
    draws = priors.centered(inference.sample.values[:, : len(spec.parameters)])
    fixed = np.flatnonzero(priors.bounds.lower == priors.bounds.upper).tolist()  # In the priors' own coordinates.
    panels = [
        _Panel(priors.names[k], draws[:, k], alone.spreads.get(k) if alone else None, _parts_of_prior(priors, k))
        for k in chosen_terms(inference, terms, fixed=fixed)
    ]
    if terms is None and ax is None and (level := subgroup_level(spec)) and level.weights[1:].any():
        panels.insert(0, _of_level(level, priors, draws, alone))
    for title, posterior, likelihood, parts in panels:
        shown = [distributions.Curve("posterior", colors["posterior"], *curves.smooth(posterior))]
        if likelihood is not None:
            shown[:0] = curves.curves(likelihood, "likelihood (the data alone)", colors["theory"], dashed=True)
        drawn: list[distributions.Curve] = []
        for name, weight, prior in parts:
            x, is_part = _grid_near(prior, np.concatenate([curve.x for curve in drawn + shown]), bool(drawn))
            height = weight * np.exp(prior.log_density(x))
            drawn.append(distributions.Curve(name, colors["prior"], x, height, dashed=bool(drawn)))
            narrowed |= is_part
        by_panel[title] = drawn + shown
    words = f"How the data moved each prior. {describe_borrowing(inference.sample)}".strip()
    if any(name in by_panel for name in priors.names[spec.blocks.thresholds]):
        words += " A threshold's prior is drawn as stated, before the thresholds are held to their order."
    if narrowed:
        words += " A far wider prior is drawn only near the other curves."
    return distributions.densities(by_panel, words + left_out(spec, terms, fixed=fixed), ax)


def _of_level(level: SubgroupLevel, priors: PriorsInForce, draws: Array, alone: DataAlone | None) -> _Panel:
    likelihood, weights = None, level.weights[None]
    if alone is not None:
        error = np.linalg.norm(weights @ alone.normal.factor, axis=1)
        likelihood = t_spread(weights @ alone.normal.mean, error, alone.df)
    parts = _parts_of_prior(priors, None, lambda rival: level.prior(rival, draws.mean(axis=0)))
    return _Panel(f"{level.name}, at its average row", draws @ level.weights, likelihood, parts)


def _parts_of_prior(
    priors: PriorsInForce, index: int | None, margin: Callable[[PriorsInForce], Marginal | None] | None = None
) -> list[_Part]:
    """The informed part and the vague one; or the whole prior, if it is proper.

    It is that of the parameter at ``index``, or else the ``margin`` of something that the joint prior decides.
    """
    margin = margin or (lambda rival: rival.marginal(index or 0))
    if (whole := margin(priors)) is None or not whole.distribution.proper:
        return []
    for mixture in robust_choices(priors):
        if index == mixture.index or (mixture.index is None and index in priors.joint_indices):
            assert mixture.vague is not None
            parts = [(w, margin(mixture.taking(priors, k)) or whole) for k, w in enumerate(mixture.weights.tolist())]
            vague_weight, vague = parts.pop(mixture.vague)
            exact = tuple((weight / (1 - vague_weight), part) for weight, part in parts)
            informed = MixtureMarginal(parts[0][1].distribution, vague.floor, vague.ceiling, exact=exact)
            return [("prior: informed part", 1 - vague_weight, informed), ("prior: vague part", vague_weight, vague)]
    return [("prior", 1.0, whole)]


def _grid_near(prior: Marginal, others: Array, is_vague: bool) -> tuple[Array, bool]:
    """A much wider prior is drawn only near the other curves, where it shows as the flat line that it is there."""
    low, high = prior.quantile([0.002, 0.998])
    reach = np.ptp(others) / 4 if is_vague else 2 * np.ptp(others)
    if narrowed := bool(high - low > 3 * reach):
        low, high = max(others.min() - reach / 2, prior.bounds[0]), min(others.max() + reach / 2, prior.bounds[1])
    return np.linspace(low, high, 202)[1:-1], narrowed
