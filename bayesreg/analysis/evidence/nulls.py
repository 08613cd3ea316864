"""The Bayes factor of equalities, against the model as it was fitted.

The null is the same model with its prior conditional on the equalities, so the answer is Savage and Dickey's ratio of
densities. But it is found as a ratio of evidences, with the null sampled too, which is as accurate in the farthest tail
as at the centre. Parameters that the equalities pin down become constants. What is left, as ``a = b``, is imposed by
observing a - b to be zero, with noise far too small to matter.
"""

import math

import numpy as np
from scipy import linalg, special

from bayesreg.analysis.bridging.draws import Estimate
from bayesreg.analysis.bridging.on_kernel import checked
from bayesreg.analysis.evidence.fair_priors import check_chosen
from bayesreg.analysis.evidence.models import evidence_by_width
from bayesreg.analysis.evidence.refitting import PriorWidths, Refits, Weighing, added
from bayesreg.analysis.evidence.tested import centered_rows, drawn_towards, tested_parameters
from bayesreg.analysis.hypothesis.restrictions import Restrictions
from bayesreg.analysis.joint_density import LOG_ROOT_TWO_PI
from bayesreg.arguments import Array
from bayesreg.design.factorization import upper_triangle
from bayesreg.errors import BayesregError, listing
from bayesreg.families.thresholds import THRESHOLD
from bayesreg.priors.altered import given_values, normal_priors_of, widened
from bayesreg.priors.in_force import PriorsInForce
from bayesreg.spec import Spec

# In posterior standard deviations. For a null z of those away, it adds (z * _NOISE)² / 2 to the log.
_NOISE = 1e-4
_ROUNDING = 1e-10
_PRIOR_DRAWS = 50_000
_TWO_MODELS = "Fit that model too, and use br.bayes_factor(a, b)."


def weigh_null(model: Refits, restrictions: Restrictions) -> Weighing:
    original = model.original
    spec, priors = original.fit.sample.spec, original.priors
    if restrictions.linear is None:
        raise BayesregError(
            f"The Bayes factor of {restrictions.name!r} depends on how it is written, since it is not linear. "
            "Write it so, as in 'x = log(2)' for 'exp(x) = 2', or 'a = 2 * b' for 'a / b = 2'."
        )
    tested = tested_parameters(priors, restrictions)
    values, table = _solved(centered_rows(priors, restrictions.linear), restrictions.name)
    weights, aim = table[:, :-1], -table[:, -1]
    _check_can_be_imposed(spec, restrictions.name, tested, values, weights)
    check_chosen(
        spec, tested, f"The Bayes factor of {restrictions.name!r}", "the wider that is, the better the null looks"
    )
    unrestricted, nulls = evidence_by_width(model, tested), PriorWidths(model, len(tested), has_original=False)

    def null_evidence(width: float) -> Estimate:
        null = given_values(widened(priors, tested, width), values)
        if not len(weights):
            return nulls.fit_for(null, width).log_integral(null)
        density = _log_prior_density(null, weights, aim, model.rng)
        gaps = original.centered @ weights.T
        root = _NOISE * upper_triangle(gaps - gaps.mean(axis=0)).T / math.sqrt(len(gaps))
        fit = nulls.fit_for(drawn_towards(null, weights, aim, aim, root, original), width)
        return added(fit.log_integral(null, _log_normal(fit.centered @ weights.T - aim, root)), density, -1)

    def at(width: float) -> Estimate:
        found = checked(
            null_evidence(width), f"The evidence of {restrictions.name!r}", "its priors are too far from normal"
        )
        return added(found, unrestricted(width), -1)

    return Weighing(at, [priors.names[index] for index in tested], [model])


def _solved(table: Array, name: str) -> tuple[dict[int, float], Array]:
    """The value of each parameter that the rows pin down, and independent rows for what they say of the others."""
    used = np.flatnonzero(table[:, :-1].any(axis=0))
    sizes = np.abs(table[:, used]).max(axis=0)
    pivots = used[linalg.qr(table[:, used] / sizes, mode="r", pivoting=True)[1][: len(table)]]
    if np.linalg.matrix_rank(table[:, used] / sizes) < len(table):
        raise BayesregError(f"A part of {name!r} is about what a constant() prior fixes. Leave that part out.")
    inverse = np.linalg.inv(table[:, pivots])
    reduced = inverse @ table
    reduced[np.abs(reduced) < _ROUNDING * (np.abs(inverse) @ np.abs(table))] = 0.0
    reduced[:, pivots] = np.eye(len(table))
    alone = np.count_nonzero(reduced[:, :-1], axis=1) == 1
    return dict(zip(pivots[alone].tolist(), (0.0 - reduced[alone, -1]).tolist(), strict=True)), reduced[~alone]


def _check_can_be_imposed(spec: Spec, name: str, tested: list[int], values: dict[int, float], weights: Array) -> None:
    parameters = spec.parameters
    for index, value in values.items():
        parameter = parameters[index]
        if not parameter.lower <= value <= parameter.upper:
            raise BayesregError(
                f"{name!r} cannot hold: {parameter.name!r} lies between {parameter.lower:g} and {parameter.upper:g}."
            )
        if value in (parameter.lower, parameter.upper):
            simpler = "the formula without that group term" if parameter.role == "sd" else "a simpler model"
            raise BayesregError(
                f"{name!r} is at the end of a parameter's range, where it means {simpler}. {_TWO_MODELS}"
            )
    others = [k for k in tested if k >= spec.coefficient_count and (k not in values or parameters[k].role == THRESHOLD)]
    if others:
        raise BayesregError(
            f"{name!r} cannot be imposed on {listing(spec.labels[k] for k in others)}. Equalities may relate "
            f"coefficients, or give a value to a parameter of the family, a standard deviation or all of a term's "
            f"correlations. {_TWO_MODELS}"
        )
    for group in spec.groups:
        correlations = [values[k] for k in range(len(parameters))[group.correlations] if k in values]
        try:
            group.correlation_matrix.root(np.array(correlations or [0.0] * len(group.term.pairs)))
        except np.linalg.LinAlgError:
            raise BayesregError(f"{name!r} cannot hold: no matrix has those correlations.") from None
    related = np.flatnonzero(weights.any(axis=0))
    if np.isin(related, spec.priors.joint_indices).any() and not normal_priors_of(spec.priors, weights):
        raise BayesregError(f"{name!r} relates a part of the joint prior to a prior that is not normal. {_TWO_MODELS}")


def _log_normal(gaps: Array, root: Array) -> Array:
    scores = np.linalg.solve(root, gaps.T)
    return -np.sum(scores**2, axis=0) / 2 - np.linalg.slogdet(root)[1] - len(root) * LOG_ROOT_TWO_PI


def _log_prior_density(priors: PriorsInForce, weights: Array, aim: Array, rng: np.random.Generator) -> Estimate:
    """Of ``weights @ parameters`` at ``aim``.

    Unless that is normal: draw all but the widest of them, and average the density of the values that those then need.
    """
    if normals := normal_priors_of(priors, weights):
        parts = [math.log(chance) + _log_normal((aim - mean)[None], root)[0] for chance, mean, root in normals]
        return Estimate(float(special.logsumexp(parts)), 0.0)
    used = np.flatnonzero(weights.any(axis=0))
    scales = [priors.marginals[index].location_and_scale[1] for index in used.tolist()]
    solved, drawn = np.split(used[linalg.qr(weights[:, used] * scales, mode="r", pivoting=True)[1]], [len(weights)])
    ranks = (np.arange(_PRIOR_DRAWS) + 0.5) / _PRIOR_DRAWS
    draws = np.array([priors.marginals[index].quantile(rng.permutation(ranks)) for index in drawn])
    needed = np.linalg.solve(weights[:, solved], aim[:, None] - weights[:, drawn] @ draws)
    heights = np.sum([priors.marginals[k].log_density(row) for k, row in zip(solved, needed, strict=True)], axis=0)
    if not np.isfinite(heights.max()):
        raise BayesregError("The priors give these equalities no density, so they rule the hypothesis out already.")
    relative = np.exp(heights - heights.max())
    value = heights.max() + math.log(relative.mean()) - np.linalg.slogdet(weights[:, solved])[1]
    return Estimate(float(value), float(relative.std() / relative.mean() / math.sqrt(_PRIOR_DRAWS)))
