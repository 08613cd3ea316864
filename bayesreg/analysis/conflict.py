"""Notice priors that the data contradict. R-hat cannot: the sampler may converge perfectly on the compromise."""

import math

import numpy as np
from scipy import special
from scipy.linalg import solve_triangular

from bayesreg.analysis.data_alone import DataAlone, data_alone, empty_categories
from bayesreg.analysis.free_normal import FreeNormal
from bayesreg.analysis.held_parameters import contradicted
from bayesreg.analysis.prior_analysis import total_log_likelihood
from bayesreg.analysis.spread import Spread
from bayesreg.arguments import Array, blocks
from bayesreg.classical.estimates import t_below
from bayesreg.families.thresholds import THRESHOLD
from bayesreg.parts.parameters import Parameter
from bayesreg.priors.distributions import Constant
from bayesreg.priors.marginal import Marginal
from bayesreg.priors.rivals import choices, most_favoured, robust_choices
from bayesreg.spec import Spec

# A model whose priors are right is warned of about this often.
FALSE_ALARMS = 0.002
_MOST_LISTED = 5
_POSTERIOR_DRAWS = 200
_NEARLY_INFINITE_DF = 1e9
_SCORES = np.linspace(-6, 6, 193)
_PROBABILITIES, _WEIGHTS = special.ndtr(_SCORES), special.softmax(-(_SCORES**2) / 2)


def describe_conflict(spec: Spec, posterior: Array) -> str:
    """Words for each given prior that is far from what the data alone say; ``posterior`` is draws by values."""
    is_robust = bool(robust_choices(spec.priors))
    if choices(spec.priors):  # A mixture may let go of what the data contradict, so what it keeps is judged.
        spec = spec.with_priors_frozen(most_favoured(spec.priors, spec.priors.centered(_some(posterior))))
    priors = spec.priors
    given = [
        k for k in range(len(spec.parameters)) if k not in priors.defaults and priors.marginal(k).distribution.proper
    ]
    if not given:
        return ""
    alone, draws, found = data_alone(spec), priors.centered(posterior[:, : len(spec.parameters)]), {}
    constants = {index for index in given if isinstance(priors.marginal(index).distribution, Constant)}
    judged = _judged_by_data(spec, alone)
    for index in given:
        prior = priors.marginal(index)
        if alone is not None and index in judged:
            spread = alone.spreads[index]
            source, position = "the data alone", (spread.estimate[0], spread.std_error[0])
            if index in constants and _levels_off_towards(spec, index, prior.bounds[0], position[0]):
                below = _chance_below_constant(spec.parameters[index], prior.bounds[0], spread, alone.df)
            else:
                below = _chance_below(prior, spread, alone.df if spec.parameters[index].column else None)
        elif index in constants:  # The data do not settle it, which may be why it was fixed.
            continue
        else:  # The posterior is then a lower bound on how far the data pull.
            source, position = "the posterior", (draws[:, index].mean(), draws[:, index].std())
            below = float(prior.cdf(_some(draws)[:, index]).mean())
        if min(below, 1 - below) < FALSE_ALARMS / len(given) / 2:
            found[index] = f"{_prior_says(spec, index)}, {source} {_around(*position)}"
    if not found and alone is not None and (unjudged := sorted(constants - judged)):
        found = _constants_far_from_edge(spec, alone, unjudged, posterior)
    if not found:
        estimates = contradicted(spec, given, alone, posterior, FALSE_ALARMS / len(given) / 2)
        found = {k: f"{_prior_says(spec, k)}, the data alone say about {value:.2g}" for k, value in estimates.items()}
    conflicts = list(found.values()) or _missing_categories(spec, posterior)
    if not conflicts and alone is not None:
        conflicts = _joint_conflict(spec, alone, judged)
    if not conflicts:
        return ""
    if len(conflicts) > _MOST_LISTED:
        conflicts[_MOST_LISTED:] = [f"and {len(conflicts) - _MOST_LISTED} more"]
    if found and constants.issuperset(found):
        advice = "The other parameters have to make up for that. Check the constant, or give its prior some width."
    elif is_robust:
        advice = "That is so even though a mixture could let go. Check the data's units, or widen the priors."
    else:
        advice = (
            "The posterior is a compromise that neither supports. If things have changed since the priors were "
            "formed, widen them or replace them; or make them let go by themselves, with to_priors(robust=0.2) or a "
            "mixture that has a wide part."
        )
    return f"The priors conflict with the data. {'; '.join(conflicts)}. {advice}"


def _prior_says(spec: Spec, index: int) -> str:
    prior = spec.priors.marginal(index)
    center, scale = prior.location_and_scale
    says = f"fixes it at {center:g}" if isinstance(prior.distribution, Constant) else f"says {_around(center, scale)}"
    return f"{spec.priors.names[index]}: the prior {says}"


def _judged_by_data(spec: Spec, alone: DataAlone | None) -> set[int]:
    """With nu at its edge, sigma's standard error takes nu as known, and is far too small. Likewise for the others."""
    if alone is None:
        return set()
    return set(spec.mean.coefficients.indices) & alone.spreads.keys() if alone.at_edge else set(alone.spreads)


def _constants_far_from_edge(spec: Spec, alone: DataAlone, constants: list[int], posterior: Array) -> dict[int, str]:
    """With no standard error to go by, compare likelihoods: the data's best with the best of the posterior's draws."""
    best = spec.priors.reported(spec.blocks.from_free(alone.normal.mean))
    heights = total_log_likelihood(spec, np.vstack([best, _some(posterior)]))
    if special.chdtrc(len(best), 2 * max(0.0, heights[0] - heights[1:].max())) >= FALSE_ALARMS / 2:
        return {}
    return {
        index: f"{spec.labels[index]}: the prior fixes it at {posterior[0, index]:g}, the data alone "
        + ("put it at an end of its range" if index in alone.at_edge else f"say about {best[index]:.3g}")
        for index in constants
    }


def _missing_categories(spec: Spec, posterior: Array) -> list[str]:
    """Such a category has no standard error. So ask how likely it still is, after these data, that no row has it."""
    empty = empty_categories(spec)
    if not empty:
        return []
    draws, found = _some(posterior), []
    counts = np.broadcast_to(spec.response.frequencies, len(spec))
    for code in empty:
        expected = np.zeros(len(draws))
        for part in blocks(len(spec), len(draws) * len(spec.family.categories)):
            outcome = spec.distribution(draws, spec.encoded[part], spec.response[part])
            expected += counts[part] @ np.exp(outcome.log_density(np.full((1, 1), float(code))))
        if np.exp(-expected).mean() < FALSE_ALARMS / len(spec.family.categories) / 2:
            label = spec.family.categories[code]
            found.append(f"No row has the category {label!r}, where the posterior still expects {expected.mean():,.0f}")
    return found


def _some(draws: Array) -> Array:
    return draws[:: max(1, len(draws) // _POSTERIOR_DRAWS)]


def _levels_off_towards(spec: Spec, index: int, value: float, estimate: float) -> bool:
    """Whether ``value`` lies towards an end of the range that may itself fit the data, as a group sd of zero may."""
    parameter = spec.parameters[index]
    if parameter.column or parameter.role == THRESHOLD:
        return False
    if parameter.role == "cor":
        return abs(value) > abs(estimate)
    if parameter.role == "sd" or parameter.upper == 1:
        return value < estimate
    scalar = next(each for each in spec.scalars if each.name == parameter.name)
    # Effects can take the place of the noise, which falls as sigma does and as the others, such as theta, rise.
    if scalar.in_outcome_units:
        return (bool(spec.groups) or scalar.levels_off) and value < estimate
    return (bool(spec.groups) or math.isfinite(scalar.edge[1])) and value > estimate


def _chance_below_constant(parameter: Parameter, value: float, data: Spread, df: float) -> float:
    """Such an end is infinitely far on the free scale. So measure on the natural one, or for infinity its inverse."""
    estimate = data.estimate[0]
    distance = (estimate - value) / data.std_error[0]
    if math.isinf(parameter.upper) and value > estimate:
        distance *= estimate / value
    return float(t_below(df, distance))


def _around(center: float, scale: float) -> str:
    scale = max(scale, 1e-300)
    digits = int(np.clip(3 + np.log10(max(abs(center), scale) / scale), 3, 15))
    return f"{float(f'{center:.{digits}g}'):.15g} ± {float(f'{scale:.2g}'):.15g}"


def _chance_below(prior: Marginal, data: Spread, df: float | None) -> float:
    """The chance that the prior's parameter lies below the data's. ``df`` is given where the data's is a t."""
    estimate, error, (center, scale) = data.estimate[0], data.std_error[0], prior.location_and_scale
    if df is not None and prior.distribution.kind == "normal" and not prior.truncated:
        return float(t_below(df, (estimate - center) / np.hypot(error, scale)))
    if df is not None and error > scale:  # Average over the narrower of the two, and use the wider one's exact tail.
        return float(_WEIGHTS @ t_below(df, (estimate - prior.quantile(_PROBABILITIES)) / error))
    with np.errstate(over="ignore"):
        return float(_WEIGHTS @ prior.cdf(data.quantile(_PROBABILITIES)[0]))


def _joint_conflict(spec: Spec, alone: DataAlone, judged: set[int]) -> list[str]:
    """Correlated priors can each look fine while their combination does not."""
    priors = spec.priors
    if priors.joint is None:
        return []
    positions = [position for position, index in enumerate(priors.joint_indices) if index in judged]
    if not positions:
        return []
    joint, data = priors.joint.of([priors.joint.terms[position] for position in positions]).nearest, alone.normal
    places = [priors.joint_indices[position] for position in positions]
    # On the free scale, the gap between the two centres has the sum of the two covariances.
    gaps = solve_triangular(joint.root, data.mean[places] - joint.mean, lower=True)
    axes, lengths, _ = np.linalg.svd(solve_triangular(joint.root, data.factor[places], lower=True), full_matrices=False)
    distance, count = float(np.sum((axes.T @ gaps) ** 2 / (1 + lengths**2))), len(places)
    if special.fdtrc(count, min(alone.df, _NEARLY_INFINITE_DF), distance / count) > FALSE_ALARMS / 2:
        return []
    words = f"Together the parameters are {np.sqrt(distance):.1f} standard deviations from their joint prior"
    return [words + _at_the_means(spec, places, FreeNormal(joint.mean, joint.root), data)]


def _at_the_means(spec: Spec, places: list[int], prior: FreeNormal, data: FreeNormal) -> str:
    """Words for the level of the mean, which no one parameter shows when predictors are far from zero.

    ``prior`` has the parameters at ``places``. Among categories, this is the one whose level is furthest out.
    """
    found = []
    for predictor in spec.predictors if spec.family.predictor_for_each_category else [spec.mean]:
        weights, needed = np.zeros(len(spec.parameters)), set(predictor.coefficients.indices)
        weights[predictor.coefficients.places] = spec.column_means[0]
        subject = "" if predictor.category is None else f", for the {predictor.linked_name},"
        if spec.family.thresholds_replace_intercept:
            first, weights = spec.blocks.thresholds.start, -weights
            weights[first], subject, needed = 1.0, f", for {spec.labels[first]},", needed | {first}
        if needed <= set(places):
            by_prior, by_data = (
                (float(weights[places] @ mean), float(np.linalg.norm(weights[places] @ factor)))
                for mean, factor in [(prior.mean, prior.factor), (data.mean[places], data.factor[places])]
            )
            distance = abs(by_prior[0] - by_data[0]) / math.hypot(by_prior[1], by_data[1])
            words = f"the prior says {_around(*by_prior)}, the data alone {_around(*by_data)}"
            found.append((distance, f"; at the predictors' means{subject} {words}"))
    return max(found)[1] if found else ""
