"""Run a bootstrap of any family, and account for the resamples that have no fit."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesreg.arguments import Array, Indices
from bayesreg.classical.counting import has_other_formulas
from bayesreg.classical.estimates import Estimates
from bayesreg.classical.least_squares import beyond_least_squares
from bayesreg.classical.likelihood_bootstrap import LikelihoodBootstrap
from bayesreg.classical.linear_bootstrap import LinearBootstrap
from bayesreg.classical.maximum_likelihood import fit_maximum_likelihood
from bayesreg.classical.resampled_errors import ResampledErrorsFamily
from bayesreg.classical.resampling import Plan, check_whole_cases
from bayesreg.classical.widening import LEADING_CLUSTERS, Widening, leading_clusters
from bayesreg.errors import BayesregError, FitError
from bayesreg.families.base import Family
from bayesreg.memory import check_memory
from bayesreg.parallel import run_batches
from bayesreg.spec import Spec

_COPIES = 6  # The resamples, and what tidy() makes of them: widened, chosen, turned, sorted and centred.


@dataclass(frozen=True, eq=False)
class Resamples:
    """``table`` has a row for each usable resample: the parameters, then R². ``numbers`` says which they were.

    A wild cluster bootstrap keeps the ``multipliers`` of its leading clusters, to studentise any quantity later.
    """

    fit: Estimates
    plan: Plan
    table: Array
    numbers: Indices
    multipliers: Array | None = None

    @property
    def failed(self) -> int:
        return self.plan.resamples - len(self.table)

    @cached_property
    def engine(self) -> LinearBootstrap | LikelihoodBootstrap:
        return engine_for(self.fit, self.plan)

    @cached_property
    def widening(self) -> Widening | None:
        return None if self.fit.sandwich is None else Widening(self.fit, self.table[:, :-1], self.multipliers)

    @cached_property
    def jackknife(self) -> Array:
        if self.plan.method != "cases":
            raise BayesregError(f"BCa intervals need method='cases'; this bootstrap is {self.plan.method!r}.")
        table = self.engine.jackknife()
        return table[np.isfinite(table).all(axis=1)]

    @cached_property
    def noise(self) -> Family:
        """The distribution of a new observation about its mean."""
        if self.plan.method != "parametric" and isinstance(self.engine, LinearBootstrap):
            return ResampledErrorsFamily(self.engine.error_pool)
        return self.fit.spec.family

    def describe(self) -> str:
        plan = self.plan
        clusters = f" by {plan.clusters.name} ({plan.clusters.count:,} clusters)" if plan.clusters else ""
        return f"{plan.resamples:,} {plan.method.removesuffix('s')} resamples{clusters}, seed {plan.seed}"

    def describe_failures(self) -> str:
        if not self.failed:
            return ""
        cause = "lost a level or were otherwise singular"
        if not self.fit.spec.least_squares:
            cause = "lost a level, were singular, separated or did not converge"
        if self.fit.spec.family.has_categories:
            lost = (
                "the lowest or highest category" if self.fit.spec.family.thresholds_replace_intercept else "a category"
            )
            cause = f"lost a level or {lost}, or separated"
        elif self.fit.spec.several_formulas:
            cause = "lost a level, separated, or left a parameter with no finite estimate in some rows"
        count = f"{self.failed:,} of {self.plan.resamples:,} resamples {cause}, and are left out."
        if self.widening is not None and self.widening.clustered:
            return f"{count} The intervals are still no narrower than those of CR2 errors."
        return (
            f"{count} If that is many, the intervals are too narrow: merge rare levels, or use {_instead(self.plan)}."
        )

    def first_fits(self, count: int) -> Array:
        """The values that were fitted to the first usable resamples."""
        return self.table[:count, :-1]

    def first_data(self, count: int) -> tuple[Array, Array]:
        """The outcome and the count of each row, in each of the first usable resamples.

        Where outcomes are drawn anew, a row of several cases shows the first of them.
        """
        spec, numbers = self.fit.spec, self.numbers[:count]
        drawn = self.engine.first_resamples(int(numbers[-1]) + 1)[numbers]
        if self.plan.method == "cases":
            return np.broadcast_to(spec.y, drawn.shape), drawn
        if spec.frequencies is not None:
            drawn = drawn[:, np.searchsorted(spec.case_rows("The bootstrap"), np.arange(len(spec)))]
        if isinstance(self.engine, LinearBootstrap):  # It draws errors.
            drawn = self.fit.eta + drawn / np.sqrt(spec.response.weights)
        return drawn, np.ones_like(drawn)


def engine_for(fit: Estimates, plan: Plan) -> LinearBootstrap | LikelihoodBootstrap:
    if plan.method != "cases" and fit.spec.frequencies is not None:  # Each case gets an outcome of its own.
        purpose = f"The {plan.method} bootstrap"
        if (clusters := plan.clusters) is not None:
            codes = clusters.codes[fit.spec.case_rows(purpose)]
            plan = replace(plan, clusters=replace(clusters, codes=codes, frequencies=None))
        fit = replace(fit, spec=fit.spec.as_cases(purpose))
    return (LinearBootstrap if fit.spec.least_squares else LikelihoodBootstrap)(fit, plan)


def run_bootstrap(spec: Spec, plan: Plan, executor: Executor | None = None) -> Resamples:
    if plan.method in ("residual", "wild") and has_other_formulas(spec):
        raise BayesregError(
            f"The {plan.method} bootstrap refits by least squares, which takes one formula, and this model also has "
            f"one for {spec.predictors[1].parameter}. Use method='cases' or 'parametric'."
        )
    if plan.method in ("residual", "wild") and not spec.least_squares:
        raise BayesregError(
            f"The {plan.method} bootstrap is for the gaussian family, fitted by least squares; for "
            f"{beyond_least_squares(spec)} use 'cases' or 'parametric'."
        )
    if plan.clusters is not None and plan.method not in ("cases", "wild"):
        raise BayesregError(f"The {plan.method} bootstrap takes rows as independent; cluster= needs 'cases' or 'wild'.")
    if plan.method == "cases" and plan.clusters is None:
        check_whole_cases(spec)
    width = len(spec.parameters)
    if plan.clusters is not None and plan.method == "wild":
        width += min(plan.clusters.count, LEADING_CLUSTERS)
    check_memory("The bootstrap", plan.resamples, width, _COPIES, "Ask for fewer resamples.")
    fit = fit_maximum_likelihood(spec, "HC2" if plan.method == "wild" else "classical", plan.clusters)
    if fit.separated:
        raise FitError(f"There is no estimate to resample. {fit.trouble}")
    engine = engine_for(fit, plan)
    table = np.vstack(run_batches("Resampling", engine, engine.batches(), executor))
    usable = np.flatnonzero(np.isfinite(table).all(axis=1))
    if len(usable) < max(2, plan.resamples / 20):
        raise FitError(
            f"Only {len(usable):,} of {plan.resamples:,} resamples could be fitted: the others lost a level, were "
            f"singular or separated. Merge rare levels, or use {_instead(plan)}."
        )
    multipliers = None
    if plan.method == "wild" and (leading := len(leading_clusters(fit))):
        multipliers = np.vstack([plan.multipliers(*batch, leading) for batch in engine.batches()])[usable]
    return Resamples(fit, plan, table[usable], usable, multipliers)


def _instead(plan: Plan) -> str:
    return "sample()" if plan.method == "parametric" else "method='parametric' or sample()"
