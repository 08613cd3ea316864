"""What the general engine gives the search for peaks. Without group terms, the starts are the same as the kernel's."""

from bayesreg.bayes.general.grouped import GeneralGroupedPosterior
from bayesreg.bayes.general.log_density import ModelDensity
from bayesreg.bayes.general.target import GeneralTarget
from bayesreg.bayes.plan import SamplingPlan, Unknowns, reduced_rows
from bayesreg.bayes.problem import Problem
from bayesreg.bayes.rows import with_constants_in_offsets
from bayesreg.bayes.ungrouped import posterior_problem, prior_problem
from bayesreg.spec import Spec


def general_problems(spec: Spec, plan: SamplingPlan) -> list[Problem]:
    """Nothing is integrated out, and the reduced rows serve only to find starts."""
    if plan.unknowns is Unknowns.PRIOR:
        return [prior_problem(spec, GeneralTarget(ModelDensity(spec, likelihood=False), spec.priors.bounds))]
    rows = with_constants_in_offsets(spec, reduced_rows(spec))
    if spec.groups:
        return GeneralGroupedPosterior(spec, rows, raw=plan.unknowns is Unknowns.RAW_EFFECTS).problems()
    return [posterior_problem(spec, rows, GeneralTarget(ModelDensity(spec, likelihood=True), spec.priors.bounds))]
