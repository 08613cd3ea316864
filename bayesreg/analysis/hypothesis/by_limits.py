"""A classical fit's answer to a hypothesis on sigma, a group's sd or the like, where the delta method fails.

Such estimates are skewed, and their errors grow with them: by Wald's test a variance that happens to be low looks far
too sure. But each has good confidence limits at every level, which make a distribution. Draws from those, with the
estimates' correlations between their normal scores, give the limits of any expression and the level at which they
reach a value. For one parameter that is the very test that its interval in ``tidy`` inverts.
"""

import numpy as np
import pandas as pd
from scipy import special

from bayesreg.analysis.hypothesis.restrictions import COMPARISONS, Restrictions
from bayesreg.analysis.sample import normal_scores
from bayesreg.analysis.spread import COLUMNS
from bayesreg.arguments import Array, Indices, generator, tails
from bayesreg.classical.estimates import Estimates
from bayesreg.classical.sandwich import root_of
from bayesreg.errors import BayesregError, FitError
from bayesreg.mixed.estimates import GroupedEstimates

_DRAWS, _MOST_CELLS = 50_000, 10_000_000
_LEAST_P_VALUE = 1e-4  # Beyond it, neither the draws nor a profile likelihood's knots reach.
_KNOTS = np.linspace(-4.3, 4.3, 173)  # Normal scores.


def limits_test(fit: Estimates, restrictions: Restrictions, level: float) -> pd.Series:
    alone = len(restrictions.expressions) == 1
    if not (alone or restrictions.bounds):
        raise BayesregError(
            f"Theory tests several equalities together only if they are of coefficients. Test the parts of "
            f"{restrictions.name!r} one at a time, or compare two fits with br.anova."
        )
    estimates, errors, _ = fit.linearized(restrictions.evaluate)
    draws = _confidence_draws(fit, restrictions.used)
    for pole in (edge for edge in restrictions.edges if edge.is_pole):
        lower, upper = np.quantile(pole.argument.evaluate(draws), tails(level))
        if lower <= 0 <= upper:
            raise pole.refusal("Theory", level)
    evaluated = restrictions.evaluate(draws)
    if not (np.isfinite(estimates + errors).all() and np.isfinite(np.quantile(evaluated, tails(level), axis=0)).all()):
        raise FitError(f"{restrictions.name!r} cannot be tested: it has no finite limits. {fit.describe_decided()}")
    entries: dict[str, object] = {}
    if alone:
        numbers = [*estimates, *errors, *np.quantile(evaluated, tails(level))]
        entries = dict(zip(COLUMNS, map(float, numbers), strict=True))
    p_value = float(np.clip(_p_value(evaluated, restrictions), _LEAST_P_VALUE, 1))
    test = restrictions.compound_test or "confidence limits"
    return pd.Series(entries | {"test": test, "p_value": p_value}, name=restrictions.name, dtype=object)


def _confidence_draws(fit: Estimates, used: Indices) -> Array:
    """Draws by parameters. Those that are not ``used`` may be left at zero."""
    terms = [parameter.group for parameter in (fit.spec.parameters[index] for index in used) if parameter.grouping]
    if isinstance(fit, GroupedEstimates) and len(set(terms)) < len(terms):  # Those of one term depend too closely.
        return fit.parameter_draws(min(_DRAWS, _MOST_CELLS // fit.parameter_count), 0)
    root = fit.reported_root[used]
    root = root / np.maximum(np.linalg.norm(root, axis=1, keepdims=True), np.finfo(float).tiny)
    scores = root_of(root @ root.T) @ generator(0, "limits").standard_normal((len(used), _DRAWS))
    limits, even_scores = fit.quantiles(special.ndtr(_KNOTS)), normal_scores(_DRAWS)
    draws = np.zeros((len(limits), _DRAWS))
    for index, drawn in zip(used, scores, strict=True):
        draws[index, np.argsort(drawn)] = np.interp(even_scores, _KNOTS, limits[index])
    return draws.T


def _p_value(evaluated: Array, restrictions: Restrictions) -> float:
    """As in the tests by t: an inequality is the alternative, and several have the largest of their p-values."""
    if not restrictions.bounds:
        return float(2 * min(np.mean(evaluated <= 0), np.mean(evaluated >= 0)))
    holding = [COMPARISONS[each.relation](evaluated[:, each.row], each.value) for each in restrictions.bounds]
    failing = 1 - np.mean(holding, axis=1)
    return float(min(failing) + 1 - max(failing) if restrictions.outside else max(failing))
