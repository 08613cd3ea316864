"""What a hypothesis means in the priors' coordinates, and how to sample close to where it holds."""

import numpy as np

from bayesreg.analysis.evidence.refitting import WeighedFit
from bayesreg.analysis.hypothesis.restrictions import Restrictions
from bayesreg.arguments import Array
from bayesreg.errors import BayesregError
from bayesreg.families.thresholds import THRESHOLD
from bayesreg.priors.altered import given_observation, is_normal
from bayesreg.priors.distributions import Normal
from bayesreg.priors.in_force import PriorsInForce

_ROUNDING = 1e-12


def centered_rows(priors: PriorsInForce, table: Array) -> Array:
    """Rows of weights and a constant, in the priors' coordinates. Fixed parameters go into the constant."""
    mixing = priors.reported(np.eye(len(priors.names))).T
    weights, constants = table[:, :-1] @ mixing, table[:, -1].copy()
    weights[np.abs(weights) < _ROUNDING * (np.abs(table[:, :-1]) @ np.abs(mixing))] = 0.0
    for index in np.flatnonzero(priors.bounds.lower == priors.bounds.upper).tolist():
        constants += weights[:, index] * priors.marginals[index].bounds[0]
        weights[:, index] = 0.0
    return np.column_stack([weights, constants])


def tested_parameters(priors: PriorsInForce, restrictions: Restrictions) -> list[int]:
    """Those whose priors give the hypothesis its own: an intercept that is centred brings in the slopes."""
    table = restrictions.linear
    if table is None:
        table = np.eye(restrictions.count + 1)[restrictions.used]
    tested = set(np.flatnonzero(centered_rows(priors, table)[:, :-1].any(axis=0)).tolist())
    if not tested:
        raise BayesregError(f"{restrictions.name!r} is about what a constant() prior fixes, so the data have no say.")
    parameters = priors.blocks.parameters
    sets = {(parameters[k].role, parameters[k].group) for k in tested if parameters[k].role in (THRESHOLD, "cor")}
    return sorted(tested | {k for k, each in enumerate(parameters) if (each.role, each.group) in sets})


def drawn_towards(
    priors: PriorsInForce, weights: Array, aim: Array, observed: Array, root: Array, fit: WeighedFit
) -> PriorsInForce:
    """``given_observation``, for a posterior like that of ``fit`` but with ``weights @ parameters`` near ``aim``.

    A prior that is not normal is stood in for by a normal wide enough to cover that; reweighting then undoes it.
    """
    gaps = fit.centered @ weights.T
    slopes = np.linalg.lstsq((gaps - gaps.mean(axis=0)) / gaps.std(axis=0), fit.centered - fit.centered.mean(axis=0))[0]
    expected = fit.centered.mean(axis=0) + (aim - gaps.mean(axis=0)) / gaps.std(axis=0) @ slopes
    stand_ins = {}
    for index in np.flatnonzero(weights.any(axis=0)).tolist():
        if (marginal := priors.marginals.get(index)) is not None:
            center, scale = marginal.location_and_scale
            if not is_normal(marginal):
                scale = max(scale, float(np.hypot(expected[index] - center, fit.centered[:, index].std())))
            stand_ins[index] = Normal(center, scale)
    return given_observation(priors, weights, observed, root, stand_ins)
