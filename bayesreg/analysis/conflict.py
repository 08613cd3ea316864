"""Notice priors that the data contradict. R-hat cannot: the sampler may converge perfectly on the compromise."""

import numpy as np
from scipy import special

from bayesreg.analysis.sample import normal_nodes
from bayesreg.arguments import Array
from bayesreg.classical.estimates import Estimates, t_below, t_quantile
from bayesreg.classical.maximum_likelihood import fit_maximum_likelihood
from bayesreg.errors import FitError
from bayesreg.priors.marginal import Marginal
from bayesreg.spec import Spec

# A model whose priors are right is warned of about this often.
FALSE_ALARMS = 0.002
_NODES = special.ndtr(normal_nodes(64, 1)[0])


def describe_conflict(spec: Spec, posterior: Array) -> str:
    """Words for each given prior that is far from what the data alone say; ``posterior`` is draws by parameters."""
    priors = spec.priors
    given = [
        k for k in range(len(spec.parameters)) if k not in priors.defaults and priors.marginal(k).distribution.proper
    ]
    if not given:
        return ""
    fit = data_alone(spec)
    own = priors.own(posterior[:, : len(spec.parameters)])
    found = []
    threshold = FALSE_ALARMS / len(given) / 2
    for index in given:
        prior = priors.marginal(index)
        if fit is None or index in fit.unbounded or index >= len(fit.values):
            # With no fit of the data alone, the posterior is a lower bound on how far they pull.
            source, (estimate, error) = "the posterior", (own[:, index].mean(), own[:, index].std())
            below = float(prior.cdf(own[:: max(1, len(own) // 200), index]).mean())
        else:
            source, (estimate, error, below) = "the data alone", _position(fit, index, prior)
        if min(below, 1 - below) < threshold:
            center, scale = prior.location_and_scale
            found.append(
                f"{priors.names[index]}: the prior says {_around(center, scale)}, {source} {_around(estimate, error)}"
            )
    if not found and fit is not None and not fit.separated:
        found = _joint_conflict(fit)
    if not found:
        return ""
    more = f"; and {len(found) - 5} more" * (len(found) > 5)
    return (
        f"The priors conflict with the data. {'; '.join(found[:5])}{more}. The posterior is a compromise that neither "
        "supports. If things have changed since the priors were formed, widen them (priors.widen(10)) or replace them."
    )


def data_alone(spec: Spec) -> Estimates | None:
    try:
        fit = fit_maximum_likelihood(spec)
    except FitError:
        return None
    return None if spec.factorization.fits_perfectly and spec.family.least_squares else fit


def _around(center: float, scale: float) -> str:
    digits = int(np.clip(3 + np.log10(max(abs(center), scale) / scale), 3, 15))
    return f"{float(f'{center:.{digits}g}'):.15g} ± {float(f'{scale:.2g}'):.15g}"


def _position(fit: Estimates, index: int, prior: Marginal) -> tuple[float, float, float]:
    """The estimate, its error, and the chance that the prior's parameter lies below the data's."""
    priors = fit.spec.priors
    estimate, error = priors.own(fit.values)[index], np.linalg.norm(priors.own(fit.reported_root.T)[:, index])
    center, scale = prior.location_and_scale
    if index >= fit.spec.coefficient_count:
        far = special.ndtr(np.linspace(-6, 6, 97))
        weights = np.exp(-(special.ndtri(far) ** 2) / 2)
        below = np.average(prior.cdf(fit.quantiles(far)[index]), weights=weights)
    elif prior.distribution.kind == "normal" and not prior.truncated:
        below = t_below(fit.df, (estimate - center) / np.hypot(error, scale))
    elif error < scale:  # Average over the narrower of the two, and use the wider one's exact tail.
        below = prior.cdf(estimate + error * t_quantile(fit.df, _NODES)).mean()
    else:
        below = t_below(fit.df, (estimate - prior.quantile(_NODES)) / error).mean()
    return float(estimate), float(error), float(below)


def _joint_conflict(fit: Estimates) -> list[str]:
    """Correlated priors can each look fine while their combination does not."""
    priors = fit.spec.priors
    if priors.joint is None:
        return []
    places = list(priors.joint_indices)
    gaps = priors.joint_whitener @ (fit.values[places] - priors.joint.mean)
    noise = priors.joint_whitener @ fit.reported_root[places]
    axes, lengths, _ = np.linalg.svd(noise, full_matrices=False)
    distance = float(np.sum((axes.T @ gaps) ** 2 / (1 + lengths**2)))
    count = len(places)
    if special.fdtrc(count, min(fit.df, 1e9), distance / count) > FALSE_ALARMS / 2:
        return []
    row = fit.spec.factorization.means[:-1]
    level = _around(row @ fit.values[: len(row)], float(np.linalg.norm(row @ fit.reported_root[: len(row)])))
    words = f"Taken together the coefficients are {np.sqrt(distance):.1f} standard deviations from their joint prior"
    if count == len(row):
        expected = _around(row[places] @ priors.joint.mean, float(np.linalg.norm(row[places] @ priors.joint.root)))
        words += f"; at the predictors' means the prior says {expected}, the data alone {level}"
    return [words]
