"""``br.Model``: one formula, and each way to put uncertainty on it."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import pandas as pd

from bayesreg.analysis.calibration import calibrate
from bayesreg.analysis.new_rows import read_new_rows
from bayesreg.analysis.quantities import make_quantity
from bayesreg.analysis.time_order import check_rows_follow_time
from bayesreg.analysis.worth import prior_worth
from bayesreg.arguments import check_choice, check_count, choose_seed
from bayesreg.bayes.named_model import data_for_rows, write_named_model
from bayesreg.bayes.request import read_request
from bayesreg.classical.bootstrap import run_bootstrap
from bayesreg.classical.clusters import read_clusters
from bayesreg.classical.counting import has_other_formulas
from bayesreg.classical.dependent_rows import fit_classically
from bayesreg.classical.empty_cells import describe_empty_cells, without_empty_cells
from bayesreg.classical.estimates import ALTERNATIVES
from bayesreg.classical.least_squares import beyond_least_squares
from bayesreg.classical.permutation import permutation_null
from bayesreg.classical.resampling import METHODS, Plan
from bayesreg.design.columns import snapshot, with_weights
from bayesreg.design.partitions import is_partitioned
from bayesreg.errors import BayesregError, ConvergenceWarning, DataError, DataWarning, counted, warn
from bayesreg.families import make_family
from bayesreg.mixed.bootstrap import run_grouped_bootstrap
from bayesreg.mixed.checks import check_suits_reml
from bayesreg.mixed.estimates import fit_with_groups
from bayesreg.mixed.gaussian import has_normal_errors
from bayesreg.report.audit import audit, priors_in_force
from bayesreg.report.document import Block, Heading, Printable
from bayesreg.report.tables import readable
from bayesreg.results.bayesian import Posterior, PriorDraws, run_sampler
from bayesreg.results.calibration import Calibration
from bayesreg.results.classical import ClassicalFit
from bayesreg.results.explorer import Explorer
from bayesreg.results.planning import StudyPlan, plan_study
from bayesreg.results.priors import Priors, as_prior_set
from bayesreg.results.resampled import Bootstrap, PermutationTest
from bayesreg.review import review
from bayesreg.spec import Spec
from bayesreg.spec.building import build_spec
from bayesreg.spec.reduced import ReducedSpec, build_reduced_spec


class Model(Printable):
    """A regression model and its data. It never changes, and printing it shows what would be fitted.

    ``data`` is a pandas or Polars frame, a dict of columns, or for a Gaussian model a Dask DataFrame.
    ``priors`` is a ``br.Priors``, the path of a prior file, or a dict such as ``{"x": "normal(0, 1)"}``;
    parameters left out get weak defaults.
    ``weights`` is a column of precision weights, as in R's ``lm``, by name or as values; for the binomial, of trials.
    Rows of weight zero are left out. For rows that each stand for several, write ``"y | weights(w) ~ x"``; the left
    side also takes ``Surv``, ``cens``, ``trunc``, ``se`` and ``trials``.
    """

    def __init__(
        self,
        formula: str | Sequence[str],
        data: Any,
        family: str = "gaussian",
        link: str | None = None,
        priors: Any = None,
        weights: Any = None,
    ) -> None:
        settings = make_family(family, link), as_prior_set(priors)
        if is_partitioned(data):
            spec: Spec = build_reduced_spec(formula, data, *settings, weights)
        else:
            frame, weight_column = with_weights(snapshot(data), weights)
            spec = build_spec(formula, frame, *settings, weight_column)
        self._spec = review(spec)

    def __setattr__(self, name: str, value: object) -> None:
        if name != "_spec":
            raise AttributeError("A Model never changes; with_priors() and with_data() give changed copies.")
        super().__setattr__(name, value)

    @property
    def formula(self) -> str:
        """The formula, as written."""
        return self._spec.design.formula

    @property
    def priors(self) -> Priors:
        """Every prior in force, defaults included."""
        return Priors._of(self._spec.priors.as_set(self._spec.given), self._spec)

    def _changed(self, data: Any, priors: Any) -> "Model":
        spec = self._spec
        return Model(self.formula, data, spec.family.name, spec.family.link.name, priors, spec.weights)

    def with_priors(self, priors: Any) -> "Model":
        """A copy with these priors in place of the ones given before."""
        return self._changed(self._spec.source if isinstance(self._spec, ReducedSpec) else self._spec.frame, priors)

    def with_data(self, data: Any) -> "Model":
        """A copy on other data. Priors that were given stay, and defaults are scaled to the new data."""
        return self._changed(data, self._spec.given)

    def _estimable_spec(self) -> Spec:
        spec = without_empty_cells(self._spec)
        if words := describe_empty_cells(spec):
            warn(words, DataWarning)
        return spec

    def ols(
        self, cov: str = "classical", *, cluster: str | Sequence[str] | None = None, order: str | None = None
    ) -> ClassicalFit:
        """Least squares. ``cov`` may be "HC0" to "HC3"; ``cluster`` names a column of groups of dependent rows.

        Clustered errors are CR2, with Satterthwaite's degrees of freedom, unless ``cov`` is "HC0" or "HC1". A list of
        two columns clusters in both ways. ``cov="HAC"`` allows for serial correlation, in the order of the rows or of
        the column ``order``.
        """
        if self._spec.groups:
            verbs = "reml(), or glm() for maximum likelihood" if has_normal_errors(self._spec) else "glm()"
            raise BayesregError(
                f"ols() takes no group terms. Use {verbs}; or leave them out, and allow for the groups with "
                f"cluster={self._spec.design.grouping_columns[0]!r}."
            )
        if has_other_formulas(self._spec):
            raise BayesregError(
                f"ols() takes one formula, and this model also has one for {self._spec.predictors[1].parameter}. "
                "Fit it by maximum likelihood with glm()."
            )
        if not self._spec.least_squares:
            raise BayesregError(f"ols() is for least squares; fit {beyond_least_squares(self._spec)} with glm().")
        return self.glm(cov, cluster=cluster, order=order)

    def glm(
        self, cov: str = "classical", *, cluster: str | Sequence[str] | None = None, order: str | None = None
    ) -> ClassicalFit:
        """Maximum likelihood, which for the Gaussian family with one formula is ``ols()``.

        Under several formulas, even ``sigma ~ 1``, all parameters are fitted together, and the standard errors come
        from the observed information. They are too small in small samples, so the Gaussian's intervals and Wald tests
        use t on the residual degrees of freedom, times the ``widening`` that ``tidy`` shows. Other families use z.

        ``cov`` and ``cluster`` are as in ``ols()``, and cover the coefficients of every formula. With clusters the
        mean's errors are CR2, and the other formulas' come from refitting without each cluster, and include the bias.

        Group terms are integrated out: exactly for the Gaussian, as by ``lmer(REML = FALSE)``, and otherwise by
        Laplace's approximation, as by ``glmer``. Where that is far off, quadrature takes over or a warning says so.
        """
        if self._spec.groups:
            if cov != "classical" or cluster is not None or order is not None:
                raise BayesregError(
                    "Group terms already allow for rows that depend on each other, and take no cov= or cluster=. For "
                    "errors that do not lean on the model, use bootstrap(method='cases'), or leave the terms out."
                )
            return self._fit_with_groups(restricted=False)
        spec = self._estimable_spec()
        fit = fit_classically(spec, cov, cluster, order)
        if cov == "HAC" and order is None:
            check_rows_follow_time(spec)
        if fit.trouble:
            warn(fit.trouble, ConvergenceWarning if fit.unbounded else DataWarning)
        if fit.loses_intervals:
            warn(fit.describe_decided(), DataWarning)
        return ClassicalFit(fit)

    def reml(self) -> ClassicalFit:
        """Restricted maximum likelihood, as in ``lmer``, with Satterthwaite's degrees of freedom, as in lmerTest.

        It is for the Gaussian family with one formula, with or without known errors. Unlike ``glm()`` it does not
        understate the variances when groups are few. Without group terms it is ``ols()``.
        """
        check_suits_reml(self._spec)
        return self._fit_with_groups(restricted=True) if self._spec.groups else self.glm()

    def _fit_with_groups(self, *, restricted: bool) -> ClassicalFit:
        fit = fit_with_groups(self._estimable_spec(), restricted=restricted)
        if fit.trouble:
            warn(fit.trouble, ConvergenceWarning)
        if fit.summit.is_badly_off:
            warn(fit.summit.describe_approximation(), ConvergenceWarning)
        return ClassicalFit(fit)

    def bootstrap(
        self,
        resamples: int = 5000,
        method: str | None = None,
        seed: int | None = None,
        *,
        cluster: str | Sequence[str] | None = None,
        executor: Executor | None = None,
    ) -> Bootstrap:
        """Refit to resampled data. ``method`` is "cases", "residual", "wild" or "parametric".

        With ``cluster``, "cases" and "wild" resample whole clusters, and the draws are widened to allow for few.
        "residual" and "wild" need least squares: the Gaussian family, with one formula.

        The default is "cases"; but with group terms it is "parametric", which draws new effects and new noise. There
        "cases" resamples whole clusters of the outermost grouping, and the Gaussian is refitted by REML.
        """
        if method is None:
            method = "parametric" if self._spec.groups and cluster is None else "cases"
        method, count = check_choice("method", method, METHODS), check_count("resamples", resamples, 2)
        plan = Plan(method, count, choose_seed(seed), read_clusters(self._spec, cluster))
        found = (run_grouped_bootstrap if self._spec.groups else run_bootstrap)(self._estimable_spec(), plan, executor)
        lost = found.fit.describe_decided() if found.fit.loses_intervals else ""
        for caution in filter(None, (found.fit.trouble, lost, found.describe_failures())):
            warn(caution, DataWarning)
        return Bootstrap(found)

    def permutation_test(
        self, term: str, permutations: int = 10000, alternative: str = "two-sided", seed: int | None = None, *,
        executor: Executor | None = None,
    ) -> PermutationTest:  # fmt: skip
        """Test that a term has no effect, given the other predictors. ``alternative`` may be "less" or "greater".

        The term may be in any one formula, as ``"sigma_x"`` is. Under the categorical family ``"x"`` is the term in
        every category, and ``"bus_x"`` in one.
        """
        columns, seed = self._spec.names.select(term), choose_seed(seed)
        if check_choice("alternative", alternative, ALTERNATIVES) != "two-sided" and len(columns) > 1:
            raise BayesregError(
                f"{term!r} has {len(columns)} columns, so its effect has no one direction. Name one of them."
            )
        found = permutation_null(self._spec, columns, check_count("permutations", permutations), seed, executor)
        return PermutationTest(
            self._spec, term if isinstance(term, str) else " and ".join(term), *found, alternative, seed
        )

    def sample_prior(
        self, draws: int = 1000, chains: int = 4, sampler: str = "direct", seed: int | None = None
    ) -> PriorDraws:
        """Draw from the priors: exactly, or by NUTS with the likelihood off if ``sampler`` is one of ``sample``'s."""
        request = read_request(
            self._spec, sampler, draws, chains, seed, samplers=("direct", "nutpie", "general", "pymc")
        )
        return run_sampler(PriorDraws, self._spec, request)

    def sample(
        self,
        draws: int = 1000,
        chains: int = 4,
        tune: int | None = None,
        sampler: str = "nutpie",
        seed: int | None = None,
        *,
        target_accept: float | None = None,
        step_size: float | None = None,
        init: Mapping[str, float] | Sequence[Mapping[str, float]] | None = None,
        precondition: bool = True,
    ) -> Posterior:
        """Draw from the posterior, diagnose the draws, and warn if they fail or if priors and data conflict.

        ``sampler`` is "nutpie", "general" (nutpie on ``to_pymc()``, which is slower and compiles nothing),
        "pymc" (PyMC's own NUTS on that model) or "laplace" (an approximation).
        A run that fails is tried again with smaller steps, unless you chose ``tune`` or any of the options
        after ``seed``. ``init`` gives starting values by term, for all chains or as a list with one for each.
        """
        request = read_request(
            self._spec, sampler, draws, chains, seed, tune, target_accept, step_size, init, precondition
        )
        return run_sampler(Posterior, self._spec, request)

    def calibrate(
        self, simulations: int = 500, seed: int | None = None, *, executor: Executor | None = None, draws: int = 1000,
        chains: int = 4, sampler: str = "nutpie", tune: int | None = None, target_accept: float | None = None,
        step_size: float | None = None, init: Any = None, precondition: bool = True,
    ) -> Calibration:  # fmt: skip
        """Simulation-based calibration: does ``sample``, given these options, recover draws from the priors?"""
        request = read_request(
            self._spec, sampler, draws, chains, seed, tune, target_accept, step_size, init, precondition
        )
        ranks = calibrate(self._spec, request, check_count("simulations", simulations, 20, 100_000), executor)
        return Calibration(ranks, self.formula, request.seed)

    def plan(
        self, rows: int | Sequence[int] | None = None, test: str | list[str] | None = None, probability: float = 0.975,
        truth: Any = None, simulations: int = 500, seed: int | None = None, *,
        groups: Mapping[str, int | Sequence[int]] | None = None, level: float = 0.95, executor: Executor | None = None,
    ) -> StudyPlan:  # fmt: skip
        """Simulate studies of each size, fit each under these priors, and count how often they show the ``test``.

        A study passes if its posterior gives the ``test``, such as ``"x > 0"``, at least this ``probability``.
        Its predictors are resampled from the model's rows, which need no outcome. ``groups``, such as
        ``{"school": [10, 20]}``, resamples whole groups. ``level`` is that of the interval whose width is reported.

        ``truth`` is a dict of values, a result to draw them from, or by default the priors. What a dict leaves out is
        drawn from the posterior of the model's own rows, or from the priors if they have no outcome.
        """
        return plan_study(self._spec, rows, groups, test, probability, truth, simulations, level, seed, executor)

    def explore(self, seed: int = 0) -> Explorer:
        """In a notebook: sliders for the priors and for the number of rows, with pictures that follow them.

        The result's ``priors`` are those chosen so far, and its ``code`` gives them again. It needs ipywidgets.
        """
        return Explorer(self._spec, choose_seed(seed))

    @readable
    def prior_worth(self) -> pd.DataFrame:
        """How many ``rows`` like these each prior is worth, and its ``share`` of the posterior's precision.

        Priors for some of the rows, such as a control arm, add a first line for those, and count in such rows.
        """
        return prior_worth(self._spec)

    def to_pymc(self, likelihood: bool = True) -> Any:
        """The model as a ``pm.Model``, to extend or to sample in other ways. ``br.from_pymc`` takes it back.

        Each term is a variable. ``eta`` and ``mu`` are nodes along the dimension ``row``, and so is any other parameter
        that has a formula. The design ``X`` and the outcome ``observed`` are ``pm.Data``.
        ``likelihood=False`` leaves the outcome's distribution for you to add, with any weights, trials or censoring.
        Categories are numbered from 0. To predict from this model's own draws, give PyMC ``pymc_draws()``.
        """
        return write_named_model(self._spec, likelihood=bool(likelihood))

    def pymc_data(self, new: Any) -> dict[str, Any]:
        """What ``pm.set_data`` needs, for ``to_pymc()`` to predict at the rows of ``new``.

        Their ``observed`` is only a placeholder, which has no likelihood.
        """
        spec = self._spec
        rows = read_new_rows(make_quantity(spec, spec.family, "prediction", False), new)
        if not rows.table.kept.all():
            raise DataError(f"{counted(rows.table.dropped, 'new row')} cannot be used, for missing values. Drop them.")
        return dict(data_for_rows(spec, rows.encoded, rows.response))

    def _blocks(self) -> list[Block]:
        return [*audit(self._spec), Heading("Priors"), *priors_in_force(self._spec)]
