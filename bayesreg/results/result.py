"""The verbs that every kind of result shares.

There is one class for each method: ``ClassicalFit``, ``Bootstrap``, ``PriorDraws`` and ``Posterior``. The sampler, the
family and the terms make no class of their own; ``verbs.py`` says which verbs need what.
"""

from operator import methodcaller
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayesreg.analysis.answers import means, of_each_imputation
from bayesreg.analysis.averaged_over import DATA, GRID, Averaging
from bayesreg.analysis.contrasts import DIFFERENCE
from bayesreg.analysis.derived_priors import derive_priors
from bayesreg.analysis.inference import MAX_SIMULATIONS, Inference
from bayesreg.analysis.marginal_effects import marginal_effects
from bayesreg.analysis.new_rows import inputs_of
from bayesreg.analysis.predictive_checks import check_recorded, check_statistic, read_statistic
from bayesreg.analysis.requirements import explain_absence, hide_absent_verbs
from bayesreg.analysis.residual_checks import check_residuals
from bayesreg.analysis.residuals import plug_in
from bayesreg.analysis.sample import Sample
from bayesreg.analysis.spread import EQUAL_TAILED, Spread
from bayesreg.analysis.summaries import describe_ratios
from bayesreg.analysis.survival import hazard_ratios, survival_table
from bayesreg.analysis.unobserved import unlimited_outcome
from bayesreg.arguments import check_count, check_level, check_number
from bayesreg.errors import listing
from bayesreg.files import PathLike
from bayesreg.priors.prior_set import PriorSet
from bayesreg.priors.robust import check_weight
from bayesreg.report.contents import write_report
from bayesreg.report.document import Block, Document, Facts, Heading, Note, Printable, TableBlock
from bayesreg.report.numbers import cell
from bayesreg.report.outcome import model_setting
from bayesreg.report.outside import leading_rows
from bayesreg.report.tables import ResultTable, readable
from bayesreg.results.checking import PredictiveCheck, ResidualChecks
from bayesreg.results.means import Means
from bayesreg.results.priors import Priors
from bayesreg.results.verbs import REQUIREMENTS
from bayesreg.spec import Spec
from bayesreg.spec.outside import OutsideSpec
from bayesreg.storage.archive import write_archive

if TYPE_CHECKING:
    from bayesreg.plots.menu import Plots


class Storable(Printable):
    """Something that ``br.load`` can bring back."""

    def _pack(self) -> dict[str, Any]:
        """All that it holds, as plain values, arrays and frames, with its ``kind``."""
        raise NotImplementedError

    def save(self, path: PathLike) -> Path:
        """Write one file, without pickle, that holds the columns used and all else needed to carry on."""
        return write_archive(path, self._pack())


@hide_absent_verbs
class Result(Storable):
    """A model with one kind of uncertainty on it. A verb that does not apply is absent, and says why if asked for."""

    _spec: Spec

    @property
    def _inference(self) -> Inference:
        raise NotImplementedError

    def _why_absent(self, name: str) -> str | None:
        return explain_absence(name, REQUIREMENTS[name], self._inference) if name in REQUIREMENTS else None

    @property
    def formula(self) -> str:
        """The formula, as written."""
        return self._spec.design.formula

    @readable
    def tidy(
        self, level: float = 0.95, *, interval: str = EQUAL_TAILED, point: str | None = None,
        exponentiate: bool = False, terms: str | list[str] | None = None,
    ) -> pd.DataFrame:  # fmt: skip
        """One row a parameter: ``estimate``, ``std_error``, ``lower``, ``upper``, and the method's own columns.

        ``terms`` chooses rows by name; the name of a factor or of a vector stands for all its rows.

        ``exponentiate`` turns coefficients into odds or rate ratios; those of a formula such as ``sigma ~ x``, into
        ratios of that parameter. If the mean's are no log ratios, they stay as they are, and the table's heading
        says which were changed.

        The estimate from draws is their mean, or their median where a few draws would decide the mean; ``point`` may
        insist on "mean" or "median". That of a ratio is the median, whose log is the coefficient's median.
        """
        spec, inference = self._spec, self._inference
        heading = describe_ratios(spec) if exponentiate else None
        summary = inference.summary(level, interval, point)
        spread = inference.parameter_spread(list(range(len(spec.parameters))), summary.point, exponentiate=exponentiate)
        table = spread.table(summary, pd.Index(spec.labels, name="term")).assign(**self._method_columns(spread))
        if terms is not None:
            table = table.iloc[spec.names.select(terms)]
        return table if heading is None else table.rename_axis(columns=heading)

    def _method_columns(self, spread: Spread) -> dict[str, Any]:
        """The columns that this method adds to ``tidy``."""
        return {}

    def glance(self) -> pd.Series:
        """The fit as a whole, in one Series."""
        raise NotImplementedError

    def hypothesis(self, statement: str | list[str], level: float = 0.95) -> Any:
        """Judge a statement about the parameters."""
        raise NotImplementedError

    def r_squared(self, level: float = 0.95) -> pd.Series:
        """R², with an interval."""
        raise NotImplementedError

    def predict(
        self,
        new: Any = None,
        kind: str = "mean",
        level: float = 0.95,
        *,
        interval: str = EQUAL_TAILED,
        point: str | None = None,
        back_transform: bool = False,
        groups: bool | str | list[str] = True,
        parameter: str | None = None,
    ) -> pd.DataFrame:
        """One row for each row of ``new``, or of the data used.

        ``kind`` is "mean", "prediction" (a new observation) or "link". ``back_transform`` gives a log or
        square-root outcome in its column's own units: y for ``log(200 - y)``. For ``log(a / b)`` it gives a / b, and
        the table's heading says so. ``extrapolates`` marks rows outside the data. The table prints with each row's
        inputs, and its ``with_inputs()`` makes them columns.

        ``parameter`` gives one parameter of the family in place of the outcome's mean, such as "sigma" (for a weight
        of 1) or "zero_prob"; with ``kind="link"``, its log or logit. "mu" is the one that the first formula is for:
        under zero inflation, the mean of the counts alone. ``new`` needs only the columns that the answer depends on.

        An ordinal or categorical outcome gives each category's probability, under an added index level ``category``.

        A label that the data lacked gets a new effect of its own. ``groups=False`` predicts for a typical group,
        whose effects are zero; unless the link is the identity, that is not the average over the groups.
        ``groups="average"`` is that average, over the whole population of groups.

        The estimate from draws is their mean. Where a few draws would decide it, it is their median, and the
        ``std_error`` of an unbounded outcome is then infinite. ``point`` may insist on "mean" or "median".
        """
        inference = self._inference
        summary = inference.summary(level, interval, point)
        quantity = inference.one_fit.quantity(kind, back_transform, parameter)
        return ResultTable.of(inference.predict(new, quantity, summary, groups), inputs_of(quantity, new, groups))

    def means(
        self,
        columns: str | list[str] | None = None,
        by: str | list[str] | None = None,
        over: Any = GRID,
        at: dict[str, Any] | None = None,
        weights: Any = None,
        groups: bool | str | list[str] = True,
        *,
        back_transform: bool = False,
        parameter: str | None = None,
    ) -> Means:
        """The average prediction, on the outcome's scale, for each value of the ``columns``; with none, overall.

        ``by`` gives them within each level of other columns, and their contrasts then stay within it too.

        ``over="grid"`` weighs the other factors' levels equally and holds numbers at their means, as emmeans does.
        ``over="data"`` sets the ``columns`` to each value in every row of the data, and ``by`` splits those rows.
        ``over=frame`` averages over a population's rows, with their counts in the column ``weights``. A named column
        that the frame has splits it, and one that it lacks is set in every row.
        ``at``, such as ``{"age": 40}`` or ``{"dose": [0, 10]}``, gives the values of any columns.

        Over a grid, group effects are zero unless their grouping is named; other rows stay in their own groups.
        ``groups``, ``back_transform`` and ``parameter`` are as in ``predict``.
        """
        inference, asked = self._inference, Averaging(by, over, at, weights, groups)
        answers = of_each_imputation(
            inference, lambda fit: means(fit, fit.quantity("mean", back_transform, parameter), columns, asked)
        )
        return Means({inference.method: answers}, {inference.method: self._cautions()}, compared=False)

    @readable
    def marginal_effects(
        self,
        columns: str | list[str] | None = None,
        level: float = 0.95,
        *,
        values: list[Any] | None = None,
        by: str | list[str] | None = None,
        over: Any = DATA,
        at: dict[str, Any] | None = None,
        weights: Any = None,
        comparison: str = DIFFERENCE,
        interval: str = EQUAL_TAILED,
        point: str | None = None,
        back_transform: bool = False,
        groups: bool | str | list[str] = True,
        parameter: str | None = None,
    ) -> pd.DataFrame:
        """The average slope of a numeric column, or contrasts with a factor's baseline, on the outcome's scale.

        The average is over the rows used. A slope leaves out the jumps of steps such as ``ifelse`` and ``floor``.
        ``values`` asks for contrasts between particular values of one column, jumps included. ``point``,
        ``back_transform`` and ``parameter`` are as in ``predict``.

        ``by`` gives the effect within each subgroup, and ``over`` at the rows of a frame; these, ``at`` and ``weights``
        are as in ``means``. ``comparison`` may be "ratio" or "odds_ratio". A slope is then the factor by which the
        mean, or its odds, grows for each unit.

        A column that is in several formulas acts through all that the mean depends on. One that moves only another
        parameter, such as sigma, has no row, and the table's heading says so.

        With group terms each row stays in its own groups, so the answer is the effect in these very groups. Its
        interval leaves out that other groups might have been sampled, and can be much narrower than the coefficient's.
        ``groups=False`` gives the effect in a typical group of the population, whose effects are zero: use it to
        generalise beyond these groups. ``groups="average"`` gives the effect on the population's mean, and
        ``groups="school"`` keeps only the groupings named.
        """
        inference = self._inference
        summary = inference.summary(level, interval, point)
        asked = Averaging(by, over, at, weights, groups)
        quantity_of = methodcaller("quantity", "mean", back_transform, parameter)
        return marginal_effects(inference, quantity_of, columns, values, asked, comparison, summary)

    def survival(
        self,
        times: Any,
        new: Any = None,
        level: float = 0.95,
        *,
        interval: str = EQUAL_TAILED,
        point: str | None = None,
        groups: bool | str | list[str] = True,
    ) -> pd.DataFrame:
        """The chance that the outcome is above each of the ``times``, for each row of ``new`` or of the data used.

        The table has a row for each row and time, under an added index level ``time``. Survival counts from the
        origin, as if there were no censoring, late entry or truncation, so ``new`` needs only the predictors.
        Intervals from theory are Wald's on the scale log(-log(survival)). ``groups`` is as in ``predict``.
        """
        inference = self._inference
        table = survival_table(inference, times, new, inference.summary(level, interval, point), groups)
        return ResultTable.of(table, inputs_of(unlimited_outcome(self._spec), new, groups))

    @readable
    def hazard_ratios(
        self, level: float = 0.95, *, interval: str = EQUAL_TAILED, point: str | None = None
    ) -> pd.DataFrame:
        """For the Weibull: exp(-shape * b) for each coefficient b but the intercept.

        A ratio above 1 means that events come sooner. The intervals carry the uncertainty of shape too. With group
        terms, each ratio compares rows within a typical group.
        """
        inference = self._inference
        return hazard_ratios(inference.uncertainty, inference.summary(level, interval, point))

    def predictive_check(
        self, stat: Any, by: str | None = None, *, draws: int = 1000, seed: int | None = None
    ) -> PredictiveCheck:
        """Compare a statistic of the data with its values in simulated data, optionally ``by`` a column's groups.

        ``stat`` is "mean", "sd", "median", "min", "max", "zeros" or "dispersion"; a number, for the share of
        rows equal to it; or a function of ``y``, or of ``y`` and the mean. It may also be a category's label, or
        "censored", for the share of such rows. Simulated data are censored as the real were. Not for a bootstrap.
        """
        inference = self._inference
        statistic, seed = read_statistic(stat), inference.seed(seed)
        if isinstance(self._spec, OutsideSpec):
            checked = check_recorded(self._spec, stat, by, check_count("draws", draws, most=MAX_SIMULATIONS))
        else:
            checked = check_statistic(inference.simulation_draws(draws, seed), statistic, by, seed)
        return PredictiveCheck(checked, inference.method, by)

    def residuals(self, kind: str = "response", *, seed: int | None = None) -> pd.Series:
        """The residuals of a classical fit or a posterior, one for each row used.

        ``kind`` is "response", "pearson", "deviance", or "quantile", which are uniform under a true model. A kind that
        has no meaning for the outcome is refused.
        """
        return pd.Series(self._inference.residuals(kind, seed), index=self._spec.table.index, name=f"{kind} residual")

    def check_residuals(self, *, simulations: int = 1000, seed: int | None = None) -> ResidualChecks:
        """Test the residuals for uniformity, dispersion, extra zeros, outliers, curvature and serial correlation.

        Unequal spread, and extra zeros that depend on a column, are tested too, and their advice is a formula to add.
        So are proportional odds, and scatter beyond known errors, where they apply. For a classical fit or a posterior.
        """
        inference = self._inference
        count, seed = check_count("simulations", simulations, 200, MAX_SIMULATIONS), inference.seed(seed)
        fit = inference.uncertainty
        clusters = None if isinstance(fit, Sample) or fit.sandwich is None or fit.sandwich.serial else fit.clusters
        return ResidualChecks(*check_residuals(plug_in(fit, seed), clusters, count, seed))

    def to_priors(self, widen: float = 1, joint: bool = True, *, robust: float = 0) -> Priors:
        """Priors on every parameter, for a later analysis.

        ``robust``, such as 0.2, is the chance that things have changed: that weight goes to a vague part, so the priors
        let go if the later data disagree. ``widen`` multiplies each standard deviation.
        """
        factor, weight = check_number("widen", widen, positive=True), check_weight(robust)
        derived = self._derived_priors(joint=joint)
        return Priors._of(derived if factor == 1 else derived.widen(factor), self._spec).robust(weight)

    def _derived_priors(self, *, joint: bool) -> PriorSet:
        return derive_priors(self._inference.uncertainty, self._inference.title.lower(), joint=joint)

    @property
    def plot(self) -> "Plots":
        """The plots of this result; each returns a Matplotlib figure."""
        from bayesreg.plots.menu import Plots  # Matplotlib is slow to import.

        return Plots(self._inference)

    def report(self, path: PathLike) -> Path:
        """Write one self-contained HTML page of the audit, estimates, checks and plots."""
        return write_report(path, {self._inference.method: self})

    def summary(self, level: float = 0.95) -> Document:
        """What printing the result shows, at any level."""
        return Document(self._blocks(check_level(level)))

    def _fit_with_residuals(self) -> "Result | None":
        """The result whose residuals stand for this one's in a report."""
        return self

    def _diagnosis_blocks(self) -> list[Block]:
        """What a report says of the sampler's convergence."""
        return []

    def _cautions(self) -> list[str]:
        """What to warn of whenever the result is shown. Empty texts are skipped."""
        return []

    def _facts(self) -> dict[str, str]:
        shown = self.glance().drop(["n", *self._spec.labels], errors="ignore")
        return {str(name): cell(name, value) for name, value in shown.items()}

    def _blocks(self, level: float = 0.95) -> list[Block]:
        spec, inference = self._spec, self._inference
        setting = [*model_setting(spec), inference.description, f"{100 * level:g}% {inference.interval_name} intervals"]
        table = self.tidy(level)
        blocks: list[Block] = [Heading(f"{inference.title}: {spec.title}"), Note("; ".join(setting))]
        blocks += [TableBlock(table)] if spec.has_formula else leading_rows(table, inference.foremost, "tidy()")
        if fixed := inference.fixed:
            fixer = "a constant() prior" if spec.has_formula else "the model"
            blocks.append(Note(f"Fixed by {fixer}: {listing(table.index[fixed])}."))
        if facts := self._facts():
            blocks.append(Facts(facts))
        return blocks + [Note(caution, warning=True) for caution in self._cautions() if caution]
