"""Draws from a prior or a posterior, and ``br.compare_loo``."""

from concurrent.futures import Executor
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayesreg.analysis import prior_analysis
from bayesreg.analysis.conflict import describe_conflict
from bayesreg.analysis.cross_validation.comparison import check_same_data, compare_scores
from bayesreg.analysis.cross_validation.draws import Fit
from bayesreg.analysis.cross_validation.k_fold import DEFAULT_FOLD_SEED, assign_folds, k_fold
from bayesreg.analysis.cross_validation.leave_one_out import leave_one_out
from bayesreg.analysis.diagnostics import CONVERGENCE_COLUMNS, Diagnostics, diagnose, sample_and_diagnose
from bayesreg.analysis.group_effects import effects_table, intraclass_correlation
from bayesreg.analysis.sample import Sample
from bayesreg.analysis.spread import EQUAL_TAILED, Spread, drawn_spread
from bayesreg.analysis.summaries import bayesian_r_squared, prior_moments
from bayesreg.analysis.to_arviz import to_arviz
from bayesreg.analysis.unconverged import plainly_unconverged
from bayesreg.arguments import Array, check_level
from bayesreg.bayes.chains import Chains, RunRecord
from bayesreg.bayes.request import Request
from bayesreg.errors import BayesregError, ConvergenceWarning, FitError, PriorWarning, warn
from bayesreg.parallel import single_threaded_blas
from bayesreg.progress import stage
from bayesreg.results.checking import Fitted, Simulating
from bayesreg.results.diagnosis import Diagnosis
from bayesreg.results.drawn import Drawn
from bayesreg.results.loo import CrossValidation, LeaveOneOut
from bayesreg.results.priors import Priors
from bayesreg.spec import Spec

if TYPE_CHECKING:
    from bayesreg.results.plotting import by_result


class Bayesian(Drawn, Simulating):
    """Draws of the parameters under the model's priors."""

    _interval_name = "credible"

    def __init__(self, spec: Spec, chains: Chains, record: RunRecord) -> None:
        self._spec, self._chains, self._record = spec, chains, record

    @cached_property
    def _uncertainty(self) -> Sample:
        moments = prior_moments(self._spec) if self._method == "prior" else None
        return Sample(self._spec, self._chains.pooled(), self._spec.family, self._record.seed, moments=moments)

    @property
    def _chain_count(self) -> int:
        return len(self._chains.trace)

    @cached_property
    def _r_squared(self) -> Array:
        return bayesian_r_squared(self._uncertainty)

    def _r_squared_spread(self) -> Spread:
        return drawn_spread(self._r_squared[None])

    def _facts(self) -> dict[str, str]:
        # Printing must stay quick, and R² visits every row for every draw unless the QR stands in for them.
        quick = (self._spec.family.least_squares and not self._spec.groups) or len(self._spec) * len(
            self._uncertainty
        ) <= 20_000_000
        return super()._facts() if quick else {}

    def _describe(self) -> str:
        return f"{len(self._uncertainty):,} independent draws, seed {self.seed}"

    @property
    def priors(self) -> Priors:
        """The priors that were in force."""
        return Priors._of(self._spec.priors.as_set(self._spec.given), self._spec)

    def to_arviz(self, *, pointwise: bool | None = None) -> Any:
        """The draws for the installed ArviZ: an ``xarray.DataTree``, or under ArviZ 0 an ``InferenceData``.

        ``pointwise`` adds predictive draws and log likelihoods for every row; by default, unless they are huge.
        """
        return to_arviz(self._uncertainty, self._chains, self._method, pointwise)


class MarkovChains(Bayesian):
    """Draws by NUTS, which have to be diagnosed."""

    @cached_property
    def _diagnostics(self) -> Diagnostics:
        return diagnose(self._spec, self._chains, self._record.modes)

    def diagnose(self) -> Diagnosis:
        """R-hat, ESS, divergences, tree depth and E-BFMI, with the cause and remedy of any failure."""
        return Diagnosis(self._diagnostics, self._record)

    def _own_columns(self, spread: Any) -> dict[str, Any]:
        return dict(zip(CONVERGENCE_COLUMNS, self._diagnostics.convergence.T, strict=True))

    def _describe(self) -> str:
        settings = self._record.settings
        return f"NUTS by {self._record.sampler}, {settings.chains} × {settings.draws:,} draws, seed {self.seed}"

    def _cautions(self) -> list[str]:
        return [self.diagnose()._warning(), *super()._cautions()]

    def _doubt(self, verb: str) -> str:
        diagnosis = self.diagnose()
        if diagnosis.ok:
            return ""
        evidence = f"{diagnosis.problems[0]}. {diagnosis.advice}"
        if plainly_unconverged(self._diagnostics, diagnosis.cause):
            raise FitError(f"{verb} needs draws from the {self._method}, and these chains did not converge: {evidence}")
        return f"{verb} rests on draws that failed their diagnosis: {evidence}"

    def to_priors(self, widen: float = 1, joint: bool = True) -> Priors:
        """Priors on every parameter, for a later analysis. ``widen`` multiplies each standard deviation."""
        doubt = self._doubt("to_priors()")
        priors = super().to_priors(widen, joint)
        _warn_of(doubt)
        return priors


class PriorDraws(Bayesian):
    """What ``Model.sample_prior()`` gives: what the priors say before the outcome is seen."""

    _method = "prior"
    _title = "Prior"

    def predictive_summary(
        self,
        plausible: tuple[float | None, float | None] | None = None,
        level: float = 0.95,
        *,
        seed: int | None = None,
    ) -> pd.Series:
        """The median and range of the outcomes the priors expect, and their share outside a ``plausible`` range."""
        return prior_analysis.predictive_summary(self._uncertainty, plausible, check_level(level), self._seed(seed))

    @property
    def plot(self) -> "by_result.PriorPlots":
        """The plots of these draws; each returns a Matplotlib figure."""
        return _plots().PriorPlots(self)


class PriorChains(MarkovChains, PriorDraws):
    """What ``Model.sample_prior()`` gives when NUTS does the drawing."""

    @property
    def plot(self) -> "by_result.PriorChainPlots":
        """The plots of these draws; each returns a Matplotlib figure."""
        return _plots().PriorChainPlots(self)


class PosteriorDraws(Bayesian, Fitted):
    """Draws given the outcome, however they were made."""

    _method = "posterior"

    @cached_property
    def _conflict(self) -> str:
        return describe_conflict(self._spec, self._uncertainty.values)

    def _cautions(self) -> list[str]:
        aliases = self._spec.describe_aliases()
        return [self._conflict, aliases and f"Only the priors tell some coefficients apart: {aliases}."]

    def _doubt(self, verb: str) -> str:
        """What to say of a result built on these draws; or a refusal, if none should be built."""
        return ""

    def loo(
        self, *, refit: bool | None = None, seed: int | None = None, executor: Executor | None = None
    ) -> LeaveOneOut:
        """Leave-one-out cross-validation. Rows with a high Pareto k are refitted; past 100, only if ``refit``."""
        doubt = self._doubt("loo()")
        fit = Fit(self._uncertainty, self._chain_count, converged=isinstance(self, MarkovChains) and not doubt)
        result = LeaveOneOut(leave_one_out(fit, refit, self._seed(seed), executor), doubt)
        _warn_of(result._caution())
        return result

    def kfold(
        self,
        folds: int | None = None,
        by: str | None = None,
        *,
        refit: bool | None = None,
        seed: int | None = None,
        executor: Executor | None = None,
    ) -> CrossValidation:
        """Cross-validation by refitting, in 10 ``folds`` by default. ``by`` holds whole groups out together.

        The same rows get the same folds, unless ``seed`` asks for others. Each gross outlier takes one more fit;
        past 100 in a fold, only if ``refit``.
        """
        doubt = self._doubt("kfold()")
        assigned = assign_folds(self._spec, folds, by, DEFAULT_FOLD_SEED if seed is None else self._seed(seed))
        result = CrossValidation(k_fold(self._uncertainty, assigned, by, refit, self._seed(seed), executor), doubt)
        _warn_of(result._caution())
        return result

    def sensitivity(self) -> pd.DataFrame:
        """How far each parameter moves when the prior, or the likelihood, is given a little more weight."""
        doubt = self._doubt("sensitivity()")
        table = prior_analysis.sensitivity(self._uncertainty)
        _warn_of(doubt)
        return table


def _warn_of(caution: str) -> None:
    if caution:
        warn(caution, ConvergenceWarning)


class LaplaceApproximation(PosteriorDraws):
    """What ``Model.sample(sampler="laplace")`` gives: a normal at the mode, with scales on the log scale."""

    _title = "Laplace approximation to the posterior"

    @property
    def plot(self) -> "by_result.LaplacePlots":
        """The plots of these draws; each returns a Matplotlib figure."""
        return _plots().LaplacePlots(self)


class Posterior(MarkovChains, PosteriorDraws):
    """What ``Model.sample()`` gives."""

    _title = "Posterior"

    @property
    def plot(self) -> "by_result.PosteriorPlots":
        """The plots of this posterior; each returns a Matplotlib figure."""
        return _plots().PosteriorPlots(self)


class Grouped(PosteriorDraws):
    """The verbs of a posterior with group terms."""

    def group_effects(
        self, group: str | None = None, level: float = 0.95, *, total: bool = False, interval: str = EQUAL_TAILED
    ) -> pd.DataFrame:
        """How each group differs from a typical one; with ``total``, its own coefficients, as ``predict`` has them."""
        return effects_table(self._uncertainty, group, self._summary(level, interval), total=total)

    def icc(self, level: float = 0.95, *, interval: str = EQUAL_TAILED) -> pd.DataFrame:
        """The intraclass correlation: each grouping's share of the variance that the predictors leave."""
        return intraclass_correlation(self._uncertainty, self._summary(level, interval))


class GroupedLaplaceApproximation(LaplaceApproximation, Grouped):
    """What ``Model.sample(sampler="laplace")`` gives for a formula with group terms."""

    @property
    def plot(self) -> "by_result.GroupedLaplacePlots":
        """The plots of these draws; each returns a Matplotlib figure."""
        return _plots().GroupedLaplacePlots(self)


class GroupedPosterior(Posterior, Grouped):
    """What ``Model.sample()`` gives for a formula with group terms."""

    @property
    def plot(self) -> "by_result.GroupedPosteriorPlots":
        """The plots of this posterior; each returns a Matplotlib figure."""
        return _plots().GroupedPosteriorPlots(self)


def _plots() -> Any:
    return import_module("bayesreg.results.plotting.by_result")


def run_sampler(spec: Spec, request: Request, *, likelihood: bool) -> Any:
    """Sample, diagnose, and warn of anything that printing the result would."""
    with stage("Preparing to sample"), single_threaded_blas():
        chains, record, diagnostics = sample_and_diagnose(spec, request, likelihood=likelihood)
        result = bayesian_result(spec, chains, record, likelihood=likelihood)
        if diagnostics is not None:
            result._diagnostics = diagnostics
        cautions = list(filter(None, result._cautions()))
    failure = result.diagnose()._warning() if chains.statistics else ""
    for caution in cautions:
        warn(caution, ConvergenceWarning if caution == failure else PriorWarning)
    return result


def bayesian_result(spec: Spec, chains: Chains, record: RunRecord, *, likelihood: bool) -> Any:
    posteriors = (GroupedLaplaceApproximation, GroupedPosterior) if spec.groups else (LaplaceApproximation, Posterior)
    kinds = posteriors if likelihood else (PriorDraws, PriorChains)
    return kinds[bool(chains.statistics)](spec, chains, record)


def compare_loo(**models: PosteriorDraws | CrossValidation) -> pd.DataFrame:
    """Rank posteriors, or their ``loo()`` or ``kfold()`` results, with their differences and stacking weights."""
    if len(models) < 2 or not all(isinstance(model, PosteriorDraws | CrossValidation) for model in models.values()):
        got = ", ".join(type(model).__name__ for model in models.values()) or "nothing"
        raise BayesregError(
            f"compare_loo takes two or more named posteriors, as in compare_loo(a=post_a, b=post_b); got {got}."
        )
    check_same_data({name: model._spec for name, model in models.items()})
    scores = {}
    for name, model in models.items():
        try:
            result = model if isinstance(model, CrossValidation) else model.loo()
        except FitError as error:
            raise FitError(f"{name!r} cannot be scored. {error}") from None
        if result is model and (caution := result._caution()):
            _warn_of(f"{name!r}: {caution}")
        scores[name] = result._scores
    return compare_scores(scores)
