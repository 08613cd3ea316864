"""Notice priors that the data contradict. R-hat cannot: the sampler may converge perfectly on the compromise."""

import numpy as np
from scipy import special

from bayesreg.analysis.data_alone import DataAlone, data_alone
from bayesreg.analysis.spread import Spread
from bayesreg.arguments import Array
from bayesreg.classical.estimates import t_below
from bayesreg.priors.marginal import Marginal
from bayesreg.spec import Spec

# A model whose priors are right is warned of about this often.
FALSE_ALARMS = 0.002
_SCORES = np.linspace(-6, 6, 193)
_PROBABILITIES, _WEIGHTS = special.ndtr(_SCORES), special.softmax(-(_SCORES**2) / 2)


def describe_conflict(spec: Spec, posterior: Array) -> str:
    """Words for each given prior that is far from what the data alone say; ``posterior`` is draws by values."""
    priors = spec.priors
    given = [
        k for k in range(len(spec.parameters)) if k not in priors.defaults and priors.marginal(k).distribution.proper
    ]
    if not given:
        return ""
    alone, own, found = data_alone(spec), priors.centered(posterior[:, : len(spec.parameters)]), []
    for index in given:
        prior = priors.marginal(index)
        if alone is not None and index in alone.spreads:
            spread = alone.spreads[index]
            source, position = "the data alone", (spread.estimate[0], spread.std_error[0])
            below = _chance_below(prior, spread, alone.df if index < spec.coefficient_count else None)
        else:  # The posterior is then a lower bound on how far the data pull.
            source, position = "the posterior", (own[:, index].mean(), own[:, index].std())
            below = float(prior.cdf(own[:: max(1, len(own) // 200), index]).mean())
        if min(below, 1 - below) < FALSE_ALARMS / len(given) / 2:
            found.append(
                f"{priors.names[index]}: the prior says {_around(*prior.location_and_scale)}, {source} "
                f"{_around(*position)}"
            )
    if not found and alone is not None:
        found = _joint_conflict(spec, alone)
    if not found:
        return ""
    more = f"; and {len(found) - 5} more" * (len(found) > 5)
    return (
        f"The priors conflict with the data. {'; '.join(found[:5])}{more}. The posterior is a compromise that neither "
        "supports. If things have changed since the priors were formed, widen them or replace them."
    )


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


def _joint_conflict(spec: Spec, alone: DataAlone) -> list[str]:
    """Correlated priors can each look fine while their combination does not."""
    priors = spec.priors
    if priors.joint is None or priors.joint_factor is None:
        return []
    places = list(priors.joint_indices)
    gaps = priors.joint_factor.whitener @ (alone.estimate[places] - priors.joint.mean)
    axes, lengths, _ = np.linalg.svd(priors.joint_factor.whitener @ alone.root[places], full_matrices=False)
    distance, count = float(np.sum((axes.T @ gaps) ** 2 / (1 + lengths**2))), len(places)
    if special.fdtrc(count, min(alone.df, 1e9), distance / count) > FALSE_ALARMS / 2:
        return []
    words = f"Together the coefficients are {np.sqrt(distance):.1f} standard deviations from their joint prior"
    if count == spec.coefficient_count:
        row = spec.factorization.means[places]
        prior = _around(float(row @ priors.joint.mean), float(np.linalg.norm(row @ priors.joint.root)))
        data = _around(float(row @ alone.estimate[places]), float(np.linalg.norm(row @ alone.root[places])))
        words += f"; at the predictors' means the prior says {prior}, the data alone {data}"
    return [words]
