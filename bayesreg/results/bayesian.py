"""Draws from a prior or a posterior, ``br.compare_loo`` and ``br.bayes_factor``."""

from collections.abc import Sequence
from concurrent.futures import Executor
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypeVar, cast

import numpy as np
import pandas as pd

from bayesreg.analysis import prior_analysis
from bayesreg.analysis.borrowing import borrowing, describe_borrowing
from bayesreg.analysis.bridging.draws import Fit
from bayesreg.analysis.conflict import describe_conflict
from bayesreg.analysis.cross_validation.comparison import compare_scores
from bayesreg.analysis.cross_validation.held_out import assign_folds
from bayesreg.analysis.cross_validation.k_fold import DEFAULT_FOLD_SEED, grouping_columns, k_fold
from bayesreg.analysis.cross_validation.leave_one_out import leave_one_out
from bayesreg.analysis.cross_validation.same_data import common_scale
from bayesreg.analysis.diagnostics import CONVERGENCE_COLUMNS, Diagnostics, diagnose
from bayesreg.analysis.drawing import sample_and_diagnose
from bayesreg.analysis.evidence.fair_priors import check_proper
from bayesreg.analysis.evidence.models import weigh_model, weigh_models
from bayesreg.analysis.evidence.nulls import weigh_null
from bayesreg.analysis.evidence.odds import weigh_inequalities
from bayesreg.analysis.evidence.refitting import Refits
from bayesreg.analysis.hypothesis import read_restrictions
from bayesreg.analysis.inference import Inference, Method
from bayesreg.analysis.sample import Sample
from bayesreg.analysis.spread import Spread, drawn_spread
from bayesreg.analysis.summaries import bayesian_r_squared, prior_moments
from bayesreg.analysis.to_arviz import outside_to_arviz, to_arviz
from bayesreg.analysis.unconverged import plainly_unconverged
from bayesreg.arguments import Array, Indices, check_level
from bayesreg.bayes.chains import Chains, RunRecord
from bayesreg.bayes.named_model import draws_of_unknowns
from bayesreg.bayes.request import Request
from bayesreg.bayes.sampling import warn_of_fallback
from bayesreg.errors import BayesregError, BayesregWarning, ConvergenceWarning, FitError, PriorWarning, warn
from bayesreg.families.base import Family
from bayesreg.parallel import single_threaded_blas
from bayesreg.priors.prior_set import PriorSet
from bayesreg.progress import stage
from bayesreg.report.document import Block, Note
from bayesreg.report.outside import describe_draws
from bayesreg.report.tables import readable
from bayesreg.results.diagnosis import Diagnosis
from bayesreg.results.evidence import BayesFactor, Evidence
from bayesreg.results.grouped import GroupedDraws
from bayesreg.results.loo import CrossValidation, LeaveOneOut
from bayesreg.results.priors import Priors
from bayesreg.spec import Spec
from bayesreg.spec.outside import OutsideSpec
from bayesreg.storage.bayesian import pack_draws
from bayesreg.storage.outside import pack_outside

# R² visits every row for every draw, unless the QR stands in for them. Past this many visits, printing leaves it out.
_MOST_VISITS_TO_PRINT = 20_000_000
_LONGEST_HYPOTHESIS = 60  # Characters, for one to be quoted within a sentence.


class Caution(NamedTuple):
    text: str
    category: type[BayesregWarning]


class BayesianResult(GroupedDraws):
    """Draws of the parameters under the model's priors: independent ones, or Markov chains to be diagnosed."""

    _method: ClassVar[Method]

    def __init__(self, spec: Spec, chains: Chains, record: RunRecord, diagnostics: Diagnostics | None = None) -> None:
        self._spec, self._chains, self._record = spec, chains, record
        if diagnostics is not None:
            self._diagnostics = diagnostics

    @property
    def _title(self) -> str:
        raise NotImplementedError

    @property
    def _by_nuts(self) -> bool:
        return self._chains.are_markov

    @cached_property
    def _uncertainty(self) -> Sample:
        if not self._spec.has_formula:
            return Sample(self._spec, self._chains.pooled(), cast("Family", None), self._record.seed)
        moments = prior_moments(self._spec) if self._method == "prior" else None
        return Sample(self._spec, self._chains.pooled(), self._spec.family, self._record.seed, moments=moments)

    @property
    def _inference(self) -> Inference:
        record, sample = self._record, self._uncertainty
        if isinstance(self._spec, OutsideSpec):
            description = describe_draws(self._spec, self._chains, record.seed)
            return Inference(self._method, self._title, description, sample, chains=self._chains, leading=self._leading)
        if self._by_nuts:
            draws = f"NUTS by {record.nuts_by}, {record.settings.chains} × {record.settings.draws:,} draws"
        else:
            draws = f"{len(sample):,} independent draws"
            if record.engine == "general":
                draws += " from the general engine"
        description = f"{draws}, seed {record.seed}"
        return Inference(self._method, self._title, description, sample, self._r_squared_spread, chains=self._chains)

    def _leading(self) -> Indices:
        assert isinstance(self._spec, OutsideSpec)
        return self._diagnostics.leading if self._by_nuts else np.argsort(self._spec.in_long_vector, kind="stable")

    def _pack(self) -> dict[str, Any]:
        if isinstance(self._spec, OutsideSpec):
            return {"kind": f"outside {self._method}", **pack_outside(self._spec, self._chains, self._record)}
        return {"kind": self._method, **pack_draws(self._spec, self._chains, self._record)}

    @cached_property
    def _r_squared(self) -> Array:
        return bayesian_r_squared(self._uncertainty)

    def _r_squared_spread(self) -> Spread:
        return drawn_spread(self._r_squared[None])

    @readable
    def glance(self) -> pd.Series:
        """The cases, the family's own parameters and R². With no formula: the sizes, and the worst diagnostics."""
        if not isinstance(self._spec, OutsideSpec):
            return super().glance()
        chains, draws, elements = self._chains.values.shape
        entries: dict[str, float] = {"n": len(self._spec)} if self._spec.outcome.layout.name else {}
        entries |= {"parameters": elements, "chains": chains, "draws": chains * draws}
        if self._by_nuts and len(varying := self._diagnostics.varying):
            r_hat, bulk, tail = self._diagnostics.convergence[varying].T
            entries |= dict(zip(CONVERGENCE_COLUMNS, (r_hat.max(), bulk.min(), tail.min()), strict=True))
        return pd.Series(entries, dtype=float)

    def _facts(self) -> dict[str, str]:
        if not self._spec.has_formula:
            return {}
        uses_qr = self._spec.least_squares and not self._spec.groups
        visits = len(self._spec) * len(self._uncertainty) * max(1, len(self._spec.family.categories))
        if uses_qr or visits <= _MOST_VISITS_TO_PRINT:
            return super()._facts()
        return {}

    @property
    def priors(self) -> Priors:
        """The priors that were in force."""
        return Priors._of(self._spec.priors.as_set(self._spec.given), self._spec)

    def to_arviz(self, *, pointwise: bool | None = None) -> Any:
        """The draws for the installed ArviZ: an ``xarray.DataTree``, or under ArviZ 0 an ``InferenceData``.

        ``pointwise`` adds predictive draws and log likelihoods for every row; by default, unless they are huge.
        A parameter that a ``constant()`` prior fixes is in the group ``constant_data``, as are each row's censoring,
        bounds, known error, trials and weights. A row's log likelihood is that of all its cases together.
        """
        if isinstance(self._spec, OutsideSpec):
            return outside_to_arviz(self._spec, self._chains, self._method, pointwise)
        return to_arviz(self._uncertainty, self._chains, self._method, pointwise)

    def pymc_draws(self) -> Any:
        """The draws of the unknowns of ``model.to_pymc()``, for ``pm.sample_posterior_predictive``.

        ``to_arviz()`` will not do for that: it has other variables, and PyMC draws those it misses from their priors.
        """
        return draws_of_unknowns(self._spec, self._chains.values)

    @cached_property
    def _diagnostics(self) -> Diagnostics:
        return diagnose(self._spec, self._chains, self._record.modes)

    def diagnose(self) -> Diagnosis:
        """For NUTS: R-hat, ESS, divergences, tree depth and E-BFMI, with the cause and remedy of any failure."""
        return self._diagnosis

    @cached_property
    def _diagnosis(self) -> Diagnosis:
        return Diagnosis(self._diagnostics, self._record)

    def _diagnosis_blocks(self) -> list[Block]:
        return self.diagnose()._blocks() if self._by_nuts else []

    def _method_columns(self, spread: Spread) -> dict[str, Any]:
        if not self._by_nuts:
            return {}
        return dict(zip(CONVERGENCE_COLUMNS, self._diagnostics.convergence.T, strict=True))

    def _warnings(self) -> list[Caution]:
        """What is warned of when the draws are made, and shown with them ever after."""
        if self._by_nuts and (failure := self.diagnose()._warning()):
            return [Caution(failure, ConvergenceWarning)]
        return []

    def _cautions(self) -> list[str]:
        return [caution.text for caution in self._warnings()]

    def _doubt(self, verb: str) -> str:
        """What to say of a result built on these draws; or a refusal, if none should be built."""
        if not self._by_nuts or (diagnosis := self.diagnose()).ok:
            return ""
        evidence = f"{diagnosis.problems[0]}. {diagnosis.advice}"
        if plainly_unconverged(self._diagnostics, diagnosis.cause):
            raise FitError(f"{verb} needs draws from the {self._method}, and these chains did not converge: {evidence}")
        return f"{verb} rests on draws that failed their diagnosis: {evidence}"

    def _derived_priors(self, *, joint: bool) -> PriorSet:
        doubt = self._doubt("to_priors()")
        priors = super()._derived_priors(joint=joint)
        _warn_of(doubt)
        return priors


class PriorDraws(BayesianResult):
    """What ``Model.sample_prior()`` gives: what the priors say before the outcome is seen."""

    _method = "prior"
    _title = "Prior"

    def _fit_with_residuals(self) -> None:
        return None

    @readable
    def predictive_summary(
        self,
        plausible: tuple[float | None, float | None] | None = None,
        level: float = 0.95,
        *,
        seed: int | None = None,
    ) -> pd.Series:
        """The median and range of the outcomes the priors expect, and their share outside a ``plausible`` range."""
        return prior_analysis.predictive_summary(
            self._uncertainty, plausible, check_level(level), self._inference.seed(seed)
        )


class Posterior(BayesianResult):
    """What ``Model.sample()`` gives: draws given the outcome.

    With ``sampler="laplace"`` they are independent draws from an approximation about the mode.
    """

    _method = "posterior"

    @property
    def _title(self) -> str:
        return "Posterior" if self._by_nuts or not self._spec.has_formula else "Laplace approximation to the posterior"

    @cached_property
    def _conflict(self) -> str:
        return describe_conflict(self._spec, self._uncertainty.values)

    def _warnings(self) -> list[Caution]:
        cautions = super()._warnings()
        if not self._spec.has_formula:
            return cautions
        if self._conflict:
            cautions.append(Caution(self._conflict, PriorWarning))
        if (aliases := self._spec.describe_aliases()) and not self._spec.constants_settle_aliases():
            cautions.append(Caution(f"Only the priors tell some coefficients apart: {aliases}.", PriorWarning))
        return cautions

    def loo(
        self, *, refit: bool | None = None, seed: int | None = None, executor: Executor | None = None
    ) -> LeaveOneOut:
        """Leave-one-out cross-validation. Rows with a high Pareto k are refitted; past 100, only if ``refit``.

        Under ``weights()`` one case is left out at a time, as if the rows were repeated.
        """
        doubt = self._doubt("loo()")
        fit = Fit(self._uncertainty, self._inference.chain_count, converged=self._by_nuts and not doubt)
        result = LeaveOneOut(leave_one_out(fit, refit, self._inference.seed(seed), executor), doubt)
        _warn_of(result._caution())
        return result

    def kfold(
        self,
        folds: int | None = None,
        by: str | Sequence[str] | None = None,
        *,
        refit: bool | None = None,
        seed: int | None = None,
        executor: Executor | None = None,
    ) -> CrossValidation:
        """Cross-validation by refitting, in 10 ``folds`` by default. ``by`` holds whole groups out together.

        It is a column, or a list of columns whose combinations are the groups. Without it, the cases of a row with
        ``weights()`` are spread over the folds.
        The same rows get the same folds, unless ``seed`` asks for others. Each gross outlier takes one more fit;
        past 100 in a fold, only if ``refit``.
        """
        doubt, columns = self._doubt("kfold()"), grouping_columns(by)
        assigned = assign_folds(
            self._spec, folds, columns, DEFAULT_FOLD_SEED if seed is None else self._inference.seed(seed)
        )
        result = CrossValidation(
            k_fold(self._uncertainty, assigned, columns, refit, self._inference.seed(seed), executor), doubt
        )
        _warn_of(result._caution())
        return result

    def _refits(self, seed: int | None) -> Refits:
        return Refits(Fit(self._uncertainty, self._inference.chain_count, converged=True), self._inference.seed(seed))

    @property
    def _model_words(self) -> str:
        return f"{self._spec.design.formula}, {self._spec.family.name}"

    def log_evidence(self, *, seed: int | None = None) -> Evidence:
        """The log marginal likelihood, by bridge sampling, as ``estimate`` with its Monte Carlo ``std_error``.

        It is of the outcome as the formula has it. Every prior must be proper and your own, since each moves it.
        """
        doubt = self._doubt("log_evidence()")
        result = Evidence(weigh_model(self._refits(seed)), self._model_words, {}, doubt)
        _warn_of(result._doubt)
        return result

    def bayes_factor(self, statement: str | list[str], *, seed: int | None = None) -> BayesFactor:
        """The log Bayes factor for a hypothesis, as ``estimate`` with its Monte Carlo ``std_error``.

        Equalities, such as ``"x = 0"``, ``"a = b"`` or a whole term, are weighed against the model as it was fitted.
        Inequalities and ranges are weighed against their not holding. What is tested needs a prior of your own.
        """
        restrictions = read_restrictions(self._spec, statement)
        doubt = self._doubt("bayes_factor()")
        check_proper(self._spec, "bayes_factor()")
        if restrictions.bounds:
            weighing, rival = weigh_inequalities(self._refits(seed), restrictions), "its opposite"
        else:
            weighing, rival = weigh_null(self._refits(seed), restrictions), "the full model"
        title = statement if isinstance(statement, str) else ", ".join(statement)
        stated = restrictions.name if len(restrictions.name) <= _LONGEST_HYPOTHESIS else "the hypothesis"
        if not restrictions.bounds and "=" not in stated and stated == restrictions.name:
            stated += " = 0"
        result = BayesFactor(weighing, title, {"model": self._model_words}, doubt, (stated, rival))
        _warn_of(result._doubt)
        return result

    @readable
    def borrowing(self) -> pd.Series | pd.DataFrame:
        """The weight of a robust prior's informed part, in the ``prior`` and in the ``posterior``.

        If several priors are mixtures, each has a row. In one written by hand, the widest part is the vague one.
        """
        doubt, table = self._doubt("borrowing()"), borrowing(self._uncertainty)
        _warn_of(doubt)
        return table.iloc[0].rename("weight of the informed part") if len(table) == 1 else table

    def _blocks(self, level: float = 0.95) -> list[Block]:
        words = describe_borrowing(self._uncertainty) if self._spec.has_formula else ""
        return [*super()._blocks(level), *([Note(words)] if words else [])]

    @readable
    def sensitivity(self) -> pd.DataFrame:
        """How far each parameter moves when the prior, or the likelihood, is given a little more weight."""
        doubt = self._doubt("sensitivity()")
        table = prior_analysis.sensitivity(self._uncertainty)
        _warn_of(doubt)
        return table


def _warn_of(caution: str) -> None:
    if caution:
        warn(caution, ConvergenceWarning)


Sampled = TypeVar("Sampled", bound=BayesianResult)


def run_sampler(kind: type[Sampled], spec: Spec, request: Request) -> Sampled:
    """Sample, diagnose, and warn of anything that printing the result would."""
    with stage("Preparing to sample"), single_threaded_blas():
        result = kind(spec, *sample_and_diagnose(spec, request, likelihood=kind._method == "posterior"))
        cautions = result._warnings()
    warn_of_fallback(result._record.kernel_fault)
    warn_of_all(cautions)
    return result


def warn_of_all(cautions: list[Caution]) -> None:
    for caution in cautions:
        warn(caution.text, caution.category)


@readable
def compare_loo(**models: Posterior | CrossValidation) -> pd.DataFrame:
    """Rank posteriors, or their ``loo()`` or ``kfold()`` results, with their differences and stacking weights."""
    if len(models) < 2 or not all(isinstance(model, Posterior | CrossValidation) for model in models.values()):
        got = ", ".join(type(model).__name__ for model in models.values()) or "nothing"
        raise BayesregError(
            f"compare_loo takes two or more named posteriors, as in compare_loo(a=post_a, b=post_b); got {got}."
        )
    for name, model in models.items():
        if isinstance(model, Posterior) and (reason := model._why_absent("loo")):
            raise BayesregError(f"{name!r} cannot be scored. {reason}")
    log_jacobians = common_scale({name: model._spec for name, model in models.items()})
    scores = {}
    for name, model in models.items():
        try:
            result = model if isinstance(model, CrossValidation) else model.loo()
        except FitError as error:
            raise FitError(f"{name!r} cannot be scored. {error}") from None
        if result is model and (caution := result._caution()):
            _warn_of(f"{name!r}: {caution}")
        scores[name] = result._scores
    return compare_scores(scores, log_jacobians)


def bayes_factor(a: Posterior, b: Posterior, *, seed: int | None = None) -> BayesFactor:
    """The log Bayes factor of ``a`` over ``b``, as ``estimate`` with its Monte Carlo ``std_error``.

    They are posteriors of the same rows. A parameter needs a prior of your own, unless both give it the same one.
    """
    if not isinstance(a, Posterior) or not isinstance(b, Posterior):
        raise BayesregError(
            f"br.bayes_factor takes two posteriors, from sample(); got {type(a).__name__} and {type(b).__name__}. "
            "For a hypothesis about one, use posterior.bayes_factor('x = 0')."
        )
    doubts = [model._doubt(f"The Bayes factor for {model._spec.design.formula!r}") for model in (a, b)]
    weighing, facts = (
        weigh_models(a._refits(seed), b._refits(seed)),
        {"first": a._model_words, "second": b._model_words},
    )
    sides = "the first model", "the second model"
    result = BayesFactor(weighing, " against ".join(sides), facts, " ".join(filter(None, doubts)), sides)
    _warn_of(result._doubt)
    return result
