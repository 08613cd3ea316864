"""What a verb or a plot may need of a result, and what to tell a user whose result lacks it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from bayesreg.analysis.inference import Inference
from bayesreg.analysis.survival import has_one_shape, is_time_to_event, is_weibull
from bayesreg.errors import NotApplicableError
from bayesreg.priors.rivals import robust_choices
from bayesreg.spec.outside import OutsideSpec

Class = TypeVar("Class", bound=type)


@dataclass(frozen=True)
class Requirement:
    is_met: Callable[[Inference], bool]
    cause: str
    remedy: str
    is_of_outcome: bool = False  # Then an outside model may know a more exact cause.


def explain_absence(name: str, requirements: Iterable[Requirement], inference: Inference) -> str | None:
    """Why ``name`` does not apply, by the first requirement that is not met; None if it does apply."""
    for requirement in requirements:
        if not requirement.is_met(inference):
            title = inference.title.lower().replace("laplace", "Laplace").replace("reml", "REML")
            spec = inference.spec
            if requirement.is_of_outcome and isinstance(spec, OutsideSpec) and spec.outcome.lack:
                return f"This {title} has no {name}: {spec.outcome.lack}"
            return f"This {title} has no {name}: {requirement.cause}. {requirement.remedy}."
    return None


def hide_absent_verbs(cls: Class) -> Class:
    """Decorate a class whose ``_why_absent(name)`` gives the reason that a verb does not apply, or None.

    Such a verb is left out of ``dir``, and so of tab completion, and asking for it raises the reason.
    """

    def offered(self: Any) -> list[str]:
        return [name for name in object.__dir__(self) if not self._why_absent(name)]

    def look_up(self: Any, name: str) -> Any:
        if not name.startswith("_") and (reason := self._why_absent(name)):
            raise NotApplicableError(reason)
        return object.__getattribute__(self, name)

    cls.__dir__, cls.__getattribute__ = offered, look_up  # type: ignore[method-assign, assignment]
    return cls


FORMULA = Requirement(
    lambda inference: inference.spec.has_formula,
    "it needs a model that was written as a formula",
    "tidy(), hypothesis() and draws() work on any variable, and to_arviz() gives the draws to PyMC and ArviZ",
)
ONE_DATA_SET = Requirement(
    lambda inference: not inference.imputations,
    "it needs one data set, and each imputation has its own",
    "Use that of each of the fits",
)
DRAWN_HERE = Requirement(
    lambda inference: not (isinstance(inference.spec, OutsideSpec) and inference.spec.origin.imported),
    "the draws were made elsewhere",
    "Look in the code that made them",
)
LOG_LIKELIHOOD = Requirement(
    lambda inference: not isinstance(inference.spec, OutsideSpec) or inference.spec.outcome.log_likelihood is not None,
    "the draws came with no log likelihood for each observation",
    "Add that group: by compute_log_likelihood in PyMC and Bambi, or as log_lik in Stan",
    is_of_outcome=True,
)
REPLICATES = Requirement(
    lambda inference: not isinstance(inference.spec, OutsideSpec) or inference.spec.outcome.replicates is not None,
    "the draws came with no simulated outcomes",
    "Add the predictive group: by pm.sample_posterior_predictive in PyMC, predict(kind='response') in Bambi, or as "
    "y_rep in Stan",
    is_of_outcome=True,
)
ENERGIES = Requirement(
    lambda inference: inference.chains is not None and "energy" in inference.chains.statistics,
    "the sampler recorded no energies",
    "plot.trace() and plot.rank() need only the draws",
)
CLASSICAL_FIT = Requirement(
    lambda inference: inference.method == "theory",
    "it belongs to a classical fit",
    "Use the model's ols() or glm()",
)
LEAST_SQUARES = Requirement(
    lambda inference: inference.spec.least_squares,
    "it needs a fit by least squares",
    "glance() gives the deviance, and br.anova(fit) divides it among the terms",
)
ONE_FITTED_VALUE = Requirement(
    lambda inference: not inference.spec.family.predictor_for_each_category,
    "it fits several values to each row, so it has no hat matrix of rows by rows",
    "influence() gives each row's leverage",
)
DRAWS = Requirement(
    lambda inference: inference.has_draws,
    "it needs draws, and this uncertainty comes from theory",
    "Use the model's bootstrap() or sample()",
)
RESAMPLES = Requirement(
    lambda inference: inference.method == "bootstrap",
    "it needs resamples of the data",
    "Use the model's bootstrap()",
)
BAYESIAN = Requirement(
    lambda inference: inference.is_bayesian,
    "it needs draws from a prior or a posterior",
    "Use the model's sample() or sample_prior()",
)
PRIOR = Requirement(
    lambda inference: inference.method == "prior",
    "it needs draws from the priors alone",
    "Use the model's sample_prior()",
)
POSTERIOR = Requirement(
    lambda inference: inference.method == "posterior",
    "it needs draws from a posterior",
    "Use the model's sample()",
)
ROBUST_PRIOR = Requirement(
    lambda inference: bool(robust_choices(inference.spec.priors)),
    "no prior is a mixture of an informed part and a vague one",
    "Make one with to_priors(robust=0.2); sensitivity() shows the pull of any prior",
)
MARKOV_CHAINS = Requirement(
    lambda inference: inference.has_markov_chains,
    "it is for Markov chains, and these draws are independent",
    "For chains, draw with sampler='nutpie'",
)
GROUP_TERMS = Requirement(
    lambda inference: bool(inference.spec.groups),
    "the formula has no group terms",
    "Add one, such as (1 | school)",
)
NO_GROUP_TERMS = Requirement(
    lambda inference: not inference.spec.groups,
    "with group terms the fit is no projection onto the predictors",
    "influence() gives each row's leverage, br.anova(fit) tests the terms, and icc() divides the variance",
)
ONE_LEVERAGE_IN_GROUPS = Requirement(
    lambda inference: not (inference.spec.groups and inference.spec.family.predictor_for_each_category),
    "it has effects for every category in each group, which share no one leverage",
    "Use the model's sample(), whose loo() shows the rows that matter most",
)
SEEN_THE_GROUPS = Requirement(
    lambda inference: inference.method != "prior",
    "the priors have not seen the groups",
    "Use the model's reml(), glm() or sample()",
)
GROUPS_IN_THE_MEAN = Requirement(
    lambda inference: bool(inference.spec.mean.groups),
    "the mean's formula has no group terms",
    "tidy() gives the other formulas' standard deviations, and group_effects() each group's effect",
)
NOT_RESAMPLED = Requirement(
    lambda inference: inference.method != "bootstrap",
    "it checks one fit, and a bootstrap is many",
    "Check the fit that was resampled, which is the model's ols() or glm()",
)
FITTED_TO_OUTCOME = Requirement(
    lambda inference: inference.method != "prior",
    "it needs residuals, and the priors have not seen the outcome",
    "Use the model's sample(), or check the priors with predictive_check() and plot.ppc()",
)
TIME_TO_EVENT = Requirement(
    lambda inference: is_time_to_event(inference.spec),
    "it needs a time to an event, or another censored outcome",
    "Write Surv(time, event) or cens() on the left, or use family='weibull' or 'lognormal'",
)
WEIBULL = Requirement(
    lambda inference: is_weibull(inference.spec),
    "only under the weibull family are hazards in the same ratio at all times",
    "Use family='weibull'; under a log link, tidy(exponentiate=True) gives ratios of times",
)
ONE_SHAPE = Requirement(
    lambda inference: has_one_shape(inference.spec),
    "shape has a formula, and where shapes differ the ratio of two hazards changes with time",
    "Compare survival() at chosen times, or drop the formula for shape",
)
KNOWN_ERRORS = Requirement(
    lambda inference: inference.spec.has_formula and inference.spec.design.additions.errors is not None,
    "it draws estimates with known standard errors, as in 'y | se(error) ~ 1'",
    "plot.halfeye() shows this model's terms",
)
RESAMPLES_KEEP_ROWS = Requirement(
    lambda inference: (
        (inference.resamples is not None and inference.resamples.plan.method == "cases")
        or not (inference.spec.design.additions.is_censored or inference.spec.frequencies is not None)
    ),
    "these resamples draw each case and its censoring anew, so they no longer have the data's rows",
    "plot.lines() shows their fits, and method='cases' keeps the rows",
)
