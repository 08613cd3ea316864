"""Each row's log density as a quadratic in its linear predictors.

These shape only a change of variables, so a rough one costs leapfrog steps and never bias.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayesreg.arguments import Array
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.ordinal import OrdinalOutcome
from bayesreg.likelihood.likelihoods import eta_unit
from bayesreg.likelihood.penalized import Regression
from bayesreg.spec import Spec

_STEP = 1e-4
_NORMAL_INFORMATION = 2.0  # Of one normal observation, about log(sigma).
_SIMULATED_CELLS, _LEAST_SIMULATIONS, _MOST_SIMULATIONS = 20_000, 4, 100


@dataclass(frozen=True)
class RowQuadratics:
    """Near e = ``etas``, row i's log density is s'(eta - e) - (eta - e)'W(eta - e) / 2, up to a constant.

    ``etas`` and the ``scores`` s are predictors by rows, and the ``weights`` W predictors by predictors by rows.
    In an ordinal model, raising the first threshold or a gap by 1 acts like lowering eta by its ``threshold_shares``.
    """

    etas: Array
    scores: Array
    weights: Array
    threshold_shares: Array | None = None


def family_parameters(spec: Spec, etas: Array | Sequence[Array], scalars: Array) -> list[Any]:
    """In the family's order, from the predictors and the parameters that have none."""
    by_name: dict[str, Any] = {each.name: value for each, value in zip(spec.scalars, scalars, strict=True)}
    by_name |= {each.parameter: each.link.to_parameter(etas[each.number]) for each in spec.predictors[1:]}
    return [by_name[parameter.name] for parameter in spec.family.parameters]


def row_quadratics(spec: Spec, rows: Regression, etas: Array, scalars: Array, wobble: Array | None) -> RowQuadratics:
    """``wobble`` is draws by rows: how far the mean's predictor may be from ``etas[0]``.

    Residuals about fitted effects are too small, and a sigma that was fitted to them would be too. So the other
    predictors' scores are averaged over that doubt, as in REML.
    """
    weights, scores = rows.weights_and_scores(etas[0], family_parameters(spec, etas, scalars))
    if len(etas) == 1:
        fit = rows.at(etas[0], scalars)
        shares = _threshold_shares(fit, rows.y) if isinstance(fit, OrdinalOutcome) else None
        return RowQuadratics(etas, scores[None], weights[None, None], shares)
    if spec.family.predictor_for_each_category:
        return _in_closed_form(rows.at(etas[0], etas[1:]), rows, etas)

    def outcome(moved: Sequence[Array]) -> OutcomeDistribution:
        return rows.at(moved[0], family_parameters(spec, moved, scalars))

    def score(at: list[Array], k: int, y: Array, step: Array | float = _STEP) -> Array:
        ahead, behind = (outcome([*at[:k], at[k] + move, *at[k + 1 :]]).log_density(y) for move in (step, -step))
        return np.nan_to_num((ahead - behind) / (2 * step), posinf=0.0, neginf=0.0)

    others = range(1, len(etas))
    wobbled = [etas[0][None] if wobble is None else etas[0] + wobble, *etas[1:]]
    all_scores = np.array([scores, *(rows.counts * score(wobbled, k, rows.y).mean(axis=0) for k in others)])
    if spec.family.normal_errors:
        diagonal = np.array([weights, _NORMAL_INFORMATION * rows.counts])
        return RowQuadratics(etas, all_scores, np.eye(2)[:, :, None] * diagonal)

    # Fisher's information is the covariance of the scores, here of simulated outcomes.
    simulations = int(np.clip(_SIMULATED_CELLS // len(rows.y), _LEAST_SIMULATIONS, _MOST_SIMULATIONS))
    y = outcome([np.tile(etas[0], (simulations, 1)), *etas[1:]]).simulate(np.random.default_rng(0))
    mean_step = _STEP * np.maximum(eta_unit(spec.family, outcome(list(etas))), 1e-150)
    simulated = np.array([score(list(etas), 0, y, mean_step), *(score(list(etas), k, y) for k in others)])
    information = np.einsum("jsi,ksi->jki", simulated, simulated) * (rows.counts / simulations)
    rescaled = np.sqrt(weights / np.maximum(information[0, 0], 1e-300))  # The mean's own is known better.
    information[0] *= rescaled
    information[:, 0] *= rescaled
    information[0, 0] = weights
    return RowQuadratics(etas, all_scores, information)


def _threshold_shares(fit: OrdinalOutcome, y: Array) -> Array:
    """Rows by thresholds. Those below a row's category move both its limits, and its own gap only the upper one."""
    low, high = (fit.link.log_slope(limit)[0] for limit in fit.latent_limits(y)[:2])
    numbers = np.arange(len(fit.parameters))
    return (numbers < y[:, None]) + (numbers == y[:, None]) * special.expit(high - low)[:, None]


def _in_closed_form(fit: OutcomeDistribution, rows: Regression, etas: Array) -> RowQuadratics:
    derivatives = fit.predictor_derivatives(rows.y)
    assert derivatives is not None
    scores, curvature = derivatives
    weights = np.empty((len(etas), *etas.shape))
    for (j, k), by_row in curvature.items():
        weights[j, k] = weights[k, j] = by_row * rows.counts
    return RowQuadratics(etas, np.array(scores) * rows.counts, weights)
