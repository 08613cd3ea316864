"""How well a fit with group terms does as a whole."""

import math

import numpy as np

from bayesreg.families.explained import explained_share
from bayesreg.mixed.estimates import GroupedEstimates


def r_squared(fit: GroupedEstimates) -> float:
    """With the group effects counted as explained. Their modes are shrunk, and vary less than they themselves do.

    So each row counts twice, one conditional standard deviation either side of its fitted linear predictor.
    """
    spec, twice = fit.spec, np.tile(np.arange(len(fit.spec)), 2)
    spread = np.sqrt(fit.conditional_variance(spec.encoded))
    doubled = spec.distribution(fit.values[None])[twice]
    doubled = doubled.at(doubled.eta + np.append(spread, -spread)[:, None])
    return float(explained_share(spec.family, spec.y[twice], doubled.draws_first())[0])


def fit_statistics(fit: GroupedEstimates) -> dict[str, float]:
    """The entries of ``glance``. As in lme4, those of a REML fit rest on the restricted likelihood."""
    spec, size, height = fit.spec, fit.parameter_count, fit.summit.log_likelihood
    found: dict[str, float] = {"n": spec.case_count}
    found |= dict(
        zip(spec.labels[spec.coefficient_count :], fit.values[spec.coefficient_count :].tolist(), strict=False)
    )
    found["r_squared"] = r_squared(fit)
    if fit.restricted:
        found["reml_criterion"] = -2 * height
    return found | {
        "log_lik": height,
        "aic": 2 * size - 2 * height,
        "bic": math.log(spec.case_count) * size - 2 * height,
    }
