"""How well a fit with group terms does as a whole."""

import math
from dataclasses import replace

import numpy as np

from bayesreg.arguments import Array
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.explained import explained_share
from bayesreg.mixed.estimates import GroupedEstimates
from bayesreg.mixed.row_errors import known_covariance
from bayesreg.spec import Spec


def explained_with_effects(spec: Spec, fit: OutcomeDistribution, y: Array, variances: Array, counts: Array) -> Array:
    """R² of fits that are problems by rows. The effects' modes are shrunk, and vary less than the effects themselves.

    So each row counts twice, one conditional standard deviation either side of its fitted linear predictor.
    """

    def twice(by_row: Array) -> Array:
        return np.concatenate([by_row, by_row], axis=-1) if np.shape(by_row)[-1:] == (len(spec),) else by_row

    spread = np.sqrt(np.maximum(variances, 0))
    doubled = replace(
        fit,
        eta=np.hstack([fit.eta + spread, fit.eta - spread]),
        parameters=[twice(each) for each in fit.parameters],
        response=fit.response.mapped(twice),
    )
    return explained_share(spec.family, twice(y), doubled, twice(counts))


def r_squared(fit: GroupedEstimates) -> float:
    """With the group effects counted as explained."""
    spec = fit.spec
    variances = known_covariance(fit.conditional, spec.encoded)[None, :, 0, 0]
    fitted = spec.distribution(fit.values[None]).draws_first()
    return float(explained_with_effects(spec, fitted, spec.y, variances, np.asarray(spec.response.frequencies))[0])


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
