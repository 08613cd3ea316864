"""Choose, from a model's structure, the steps that make its posterior quick to sample.

No step changes the posterior, so long as its precondition holds. Each is written down here, and only here.
"""

from dataclasses import dataclass
from enum import Enum

from bayesreg.bayes.request import Request
from bayesreg.bayes.rows import ReducedRows, merged_rows, rotated_rows
from bayesreg.spec import Spec

_FEW_SPARE_ROWS = 10


class Unknowns(Enum):
    """What NUTS moves."""

    PRIOR = "the parameters, with the likelihood off"
    PARAMETERS = "the parameters, whitened at a mode"
    SIGMA_ALONE = "sigma, with the coefficients integrated out"
    STANDARDIZED_EFFECTS = "the scales, and the effects as standard normals; or the scales alone, if errors are normal"
    RAW_EFFECTS = "every effect as it is, funnel and all"


@dataclass(frozen=True)
class SamplingPlan:
    unknowns: Unknowns
    may_integrate_effects: bool


def choose_plan(spec: Spec, request: Request, *, likelihood: bool) -> SamplingPlan:
    whitens = request.precondition or request.sampler == "pymc"
    if not likelihood:
        unknowns = Unknowns.PRIOR
    elif spec.groups:
        unknowns = Unknowns.STANDARDIZED_EFFECTS if whitens else Unknowns.RAW_EFFECTS
    elif request.sampler != "pymc" and request.precondition and request.init is None and _has_few_rows(spec):
        unknowns = Unknowns.SIGMA_ALONE if _can_integrate_coefficients(spec) else Unknowns.PARAMETERS
    else:
        unknowns = Unknowns.PARAMETERS
    return SamplingPlan(unknowns, _likelihood_is_quadratic(spec))


def reduced_rows(spec: Spec) -> ReducedRows:
    """As few rows as give the same likelihood.

    Rotating by QR needs a sum of squares, and dense columns. Merging equal rows needs only that rows are independent
    given their predictors, as they are in every model.
    """
    return rotated_rows(spec) if _likelihood_is_quadratic(spec) and not spec.groups else merged_rows(spec)


def _likelihood_is_quadratic(spec: Spec) -> bool:
    """In the coefficients and effects, with one sigma to scale it. Under ``sigma ~ x`` it is not."""
    return spec.least_squares


def _has_few_rows(spec: Spec) -> bool:
    """The joint posterior is then a funnel in sigma, and may have no mode."""
    return spec.case_count - spec.factorization.rank < max(_FEW_SPARE_ROWS, spec.coefficient_count // 4)


def _can_integrate_coefficients(spec: Spec) -> bool:
    """Given sigma they must be normal, under a prior that does not involve sigma."""
    priors, count = spec.priors, spec.coefficient_count
    return (
        _likelihood_is_quadratic(spec)
        and all(priors.is_quadratic(index) and priors.marginal(index).distribution.proper for index in range(count))
        and all(index < count for index in priors.joint_indices)
    )
