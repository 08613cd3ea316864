"""Means, contrasts or effects under one method, with their labels: all that their tables and plots are made from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.analysis.averaged_over import AveragedOver, Averaging, averaged_over, column_names
from bayesreg.analysis.averages import MOST_KEPT, Averages
from bayesreg.analysis.by_category import CATEGORY
from bayesreg.analysis.combined import Evaluated, on_averages
from bayesreg.analysis.contrasts import ODDS_RATIO, RATIO
from bayesreg.analysis.heavy_tails import with_median_where_unstable, with_medians
from bayesreg.analysis.hypothesis import answer_hypothesis
from bayesreg.analysis.imputations import pooled_spread
from bayesreg.analysis.inference import Inference
from bayesreg.analysis.multiplicity import Multiplicity
from bayesreg.analysis.population import OVERALL, Key
from bayesreg.analysis.quantities import Quantity
from bayesreg.analysis.run_off import Blanks, run_off
from bayesreg.analysis.sample import Sample, is_classical
from bayesreg.analysis.spread import COLUMNS, Spread, Summary, t_spread
from bayesreg.analysis.spread_on_line import (
    LOG_STRETCH,
    Stretch,
    evaluations,
    held_still,
    spread_within_range,
    stretch_of,
)
from bayesreg.analysis.summaries import may_be_of_log_ratios
from bayesreg.arguments import Array, Indices, blocks
from bayesreg.classical.estimates import Estimates
from bayesreg.design.columns import label
from bayesreg.design.transforms import outcome_transform
from bayesreg.errors import BayesregError
from bayesreg.memory import check_memory

CONTRAST = "contrast"


@dataclass(frozen=True, eq=False)
class Answers:
    """``keys`` label each quantity. ``compared`` are the keys whose values the next contrasts would compare.

    ``comparison`` is None for means. ``contrasted`` names what the key "contrast" compares, where there is one.
    """

    inference: Inference
    quantity: Quantity
    evaluated: Evaluated
    keys: Mapping[str, Key]
    compared: list[str]
    words: str
    comparison: str | None = None
    contrasted: str | None = None
    adjustment: Multiplicity | None = None
    steps: list[str] = field(default_factory=list)  # What each round of contrasts compared, in words.
    imputations: tuple["Answers", ...] = ()  # Those that pooled answers combine.

    def __len__(self) -> int:
        return len(self.evaluated)

    @property
    def is_ratio(self) -> bool:
        return self.comparison in (RATIO, ODDS_RATIO)

    @cached_property
    def index(self) -> pd.Index:
        return index_of(self.keys) if self.keys else pd.Index([OVERALL], name="mean")

    @cached_property
    def labels(self) -> list[str]:
        """One text for each quantity."""
        spelt = [
            np.array([label(value) for value in key.values], dtype=object)[key.codes] for key in self.keys.values()
        ]
        return [", ".join(parts) for parts in zip(*spelt, strict=True)] or [OVERALL]

    # Uncertainty.

    def parts(self, interval: str = "") -> list[Indices]:
        """Runs of quantities whose draws are few enough to hold."""
        spec = self.inference.spec
        width = max(evaluations(self.inference.uncertainty), spec.coefficient_count, len(spec) * (interval == "bca"))
        return [np.arange(part.start, part.stop) for part in blocks(len(self), width, MOST_KEPT // 2)]

    @property
    def _stretch(self) -> Stretch | None:
        if self.comparison is not None:
            return LOG_STRETCH if self.is_ratio else None
        assert isinstance(self.evaluated, Averages)
        return stretch_of(self.quantity, self.evaluated.widest_bounds)

    def spread(self, which: Indices, point: str | None = None) -> Spread:
        """Every table, plot and draw of these quantities starts here."""
        uncertainty, quantity = self.inference.uncertainty, self.quantity
        if isinstance(uncertainty, Sample) and quantity.is_of_categories and self.comparison is None:
            uncertainty = replace(uncertainty, moments=None)  # Only the means of a prior's probabilities add up to 1.
        if self.imputations:
            spreads = [each.spread(which, point) for each in self.imputations]
            spread = pooled_spread(spreads, self._stretch, self.inference.complete_df)
        elif (exact := self._exact_spread(which)) is not None:
            spread = exact
        else:
            spread = spread_within_range(uncertainty, lambda values: self.evaluated(values, which), self._stretch)
        infinite, unknown = self._blanks(which)
        spread = replace(spread, estimate=np.where(infinite, np.nan, spread.estimate)).blanked(unknown)
        if quantity.is_unbounded and self.comparison is not None:
            # Infinity less infinity is undefined. A classical fit or a bootstrap has a fit of its own to judge by.
            judged = spread.estimate[~infinite] if is_classical(uncertainty) else spread.draws
            if np.isnan(np.asarray(judged)).any():
                raise BayesregError(
                    f"The effect of {self.contrasted!r} cannot be worked out: the predictions on both sides of it "
                    "overflow. Narrow the priors, or compare values nearer to the data."
                )
        if self.is_ratio or not quantity.is_linear:
            spread = with_median_where_unstable(spread, uncertainty, point, self.is_ratio or quantity.is_unbounded)
        if self.is_ratio and point is None and not is_classical(uncertainty):  # So that B / A is 1 over A / B.
            spread = with_medians(spread, np.ones(len(which), dtype=bool), unbounded=False)
        return spread

    def _exact_spread(self, which: Indices) -> Spread | None:
        """For a classical fit's sums of coefficients. The delta method's small steps lose digits beside 1e9."""
        fit, count = held_still(self.inference.uncertainty), self.inference.spec.coefficient_count
        if not isinstance(fit, Estimates) or (form := self.evaluated.linear_form(which)) is None:
            return None
        if np.any(form.multipliers.indices >= count):
            return None
        weights = form.multipliers[:, :count].toarray()
        errors = np.linalg.norm(weights @ fit.reported_root[:count], axis=1)
        reference = fit.df if fit.has_one_reference else fit.reference(weights @ fit.gradients)
        return t_spread(weights @ fit.values[:count] + form.constants, errors, reference)

    def _blanks(self, which: Indices) -> Blanks:
        uncertainty = self.inference.uncertainty
        infinite = unknown = np.zeros(len(which), dtype=bool)
        if isinstance(uncertainty, Estimates) and uncertainty.separated:
            infinite, unknown = run_off(uncertainty, *on_averages(self.evaluated, which))
        if self.inference.spec.design.has_empty_cells:
            values = uncertainty.values if isinstance(uncertainty, Estimates) else uncertainty.values[0]
            infinite = infinite | np.isnan(self.evaluated(values[None], which)[:, 0])
        if (at_edge := self.quantity.at_edge(uncertainty)).any():
            averages, weights = on_averages(self.evaluated, which)
            unknown = unknown | (np.abs(weights) @ np.tile(1.0 * at_edge, len(averages.population)) > 0)
        return Blanks(infinite, unknown | infinite)

    def summarized(self, which: Indices, summary: Summary) -> Array:
        """``COLUMNS``; and from theory the statistic, its degrees of freedom and its unadjusted p-value."""
        spread = self.spread(which, summary.point)
        numbers = spread.numbers(summary)
        if spread.reference is None:
            return numbers
        df = np.where(np.isnan(spread.std_error), np.nan, spread.reference.df)
        with np.errstate(divide="ignore", invalid="ignore"):
            statistic = spread.estimate / spread.std_error
            if self.is_ratio:
                statistic = statistic * np.log(spread.estimate)
        numbers[:, 2:] = self.limits(spread, which, summary.level, summary.interval)
        return np.column_stack([numbers, statistic, df, spread.reference.p_value(statistic)])

    def limits(self, spread: Spread, which: Indices, level: float, interval: str) -> Array:
        if self.adjustment is None or spread.reference is None:
            return spread.limits(level, interval)
        missed = self.adjustment.single_tails(level, np.broadcast_to(spread.reference.df, len(which)), which)
        return spread.quantile(np.column_stack([missed / 2, 1 - missed / 2]))

    def numbers(self, summary: Summary, first: int | None = None) -> dict[str, Array]:
        """By name, the columns of the table, or of its ``first`` rows."""
        parts = self.parts(summary.interval) if first is None else [np.arange(first)]
        numbers = np.vstack([self.summarized(which, summary) for which in parts])
        columns = dict(zip([*COLUMNS, "statistic", "df", "p_value"], numbers.T, strict=False))
        if "df" not in columns:
            return columns
        if self.adjustment is not None:
            columns["p_value"] = self.adjustment.p_values(columns["p_value"], columns["df"])
        if not np.isfinite(columns["df"]).any():
            del columns["df"]
        if self.comparison is None:  # That a mean is zero is seldom a question.
            del columns["statistic"], columns["p_value"]
        return columns

    def head(self, count: int) -> pd.DataFrame:
        """The first rows of the table. Only adjusted p-values need the others."""
        return self.table(Summary(), min(count, len(self)) if self.adjustment is None else None).head(count)

    def table(self, summary: Summary, first: int | None = None) -> pd.DataFrame:
        table = pd.DataFrame(self.numbers(summary, first), self.index[:first])
        table.columns.name = "; ".join(self.remarks(table)) or None
        return table

    def exponentiated_table(self, summary: Summary) -> pd.DataFrame:
        """Means of a log as geometric means, and their differences as ratios. Tests stay as they are."""
        if self.is_ratio:
            return self.table(summary)
        self.check_is_on_log_scale()
        if self.inference.is_bayesian and summary.point is None:
            summary = replace(summary, point="median")
        table = self.table(summary)
        with np.errstate(over="ignore"):
            table[["estimate", "lower", "upper"]] = np.exp(table[["estimate", "lower", "upper"]])
        table["std_error"] *= table["estimate"]
        heading = f"exp of the {'means' if self.comparison is None else 'differences'}"
        return table.rename_axis(columns="; ".join(filter(None, [heading, table.columns.name])))

    def check_is_on_log_scale(self) -> None:
        spec, transform = self.quantity.spec, outcome_transform(self.quantity.spec.design)
        is_log = (transform is not None and transform.rate == 1) or may_be_of_log_ratios(spec)
        if not (self.quantity.is_linear and is_log):
            raise BayesregError(
                "exponentiate=True is for means of the outcome's natural log, and these are not. For ratios, use "
                "contrasts(..., comparison='ratio') or comparison='odds_ratio'."
            )

    def remarks(self, table: pd.DataFrame) -> list[str]:
        """For a table's heading."""
        uncertainty, remarks = self.inference.uncertainty, []
        if self.quantity.units is not None and not self.is_ratio:
            remarks.append(self.quantity.units)
        if self.quantity.at_edge(uncertainty).any():
            remarks.append("NaN for a category with no rows")
        if isinstance(uncertainty, Estimates) and uncertainty.separated and table["std_error"].isna().any():
            remarks.append("NaN where a coefficient has no finite estimate")
        if self.inference.spec.design.has_empty_cells and table["estimate"].isna().any():
            remarks.append("NaN where a cell that has no rows is needed")
        return remarks

    def hypothesis(self, statements: object, summary: Summary) -> pd.Series | pd.DataFrame:
        if self.imputations:
            raise BayesregError("Pooled means have no hypothesis(). contrasts() tests any weighted sum of them.")
        uncertainty = self.inference.uncertainty
        check_memory("This hypothesis", evaluations(uncertainty), len(self), 3, "Ask for fewer means, with at=.")
        unknown = np.concatenate([self._blanks(which).unknown for which in self.parts()])

        def quantities(values: Array) -> Array:
            return np.where(unknown, np.nan, self.evaluated(values, np.arange(len(self))).T)

        return answer_hypothesis(
            statements, self.labels, held_still(uncertainty), quantities, summary, self._stretch, float(self.is_ratio)
        )


def of_each_imputation(inference: Inference, answer: Callable[[Inference], Answers]) -> Answers:
    """A result's ``answer``; or for pooled fits, the combination of theirs."""
    if not inference.imputations:
        return answer(inference)
    return pooled_answers(inference, list(map(answer, inference.imputations)))


def pooled_answers(inference: Inference, parts: list[Answers]) -> Answers:
    if not all(each.index.equals(parts[0].index) for each in parts):
        raise BayesregError(
            "The imputed data sets differ in the values that these rows are for. Choose those with at= or values=."
        )
    words = parts[0].words
    if any(each.words != words for each in parts):
        words += " That is in the first imputation; each has its own values."
    return replace(parts[0], inference=inference, words=words, imputations=tuple(parts))


def index_of(keys: Mapping[str, Key]) -> pd.Index:
    """Levels keep their order when the table is unstacked."""
    if len(keys) == 1:
        ((name, key),) = keys.items()
        return pd.Index(key.values, name=key.title or name, tupleize_cols=False)[key.codes]
    levels, codes = [key.values for key in keys.values()], [key.codes for key in keys.values()]
    names = [key.title or name for name, key in keys.items()]
    return pd.MultiIndex(levels, codes, names=names, verify_integrity=False)


def answers_over(inference: Inference, quantity: Quantity, rows: AveragedOver, compared: list[str]) -> Answers:
    width = quantity.width
    keys = {name: key._replace(codes=key.codes.repeat(width)) for name, key in rows.population.keys.items()}
    if quantity.by_category:
        keys[CATEGORY] = Key(np.tile(np.arange(width), len(rows.population)), list(quantity.categories))
    averages = Averages(quantity, rows.population, rows.choice, inference.seed(), evaluations(inference.uncertainty))
    return Answers(inference, quantity, averages, keys, compared, rows.words)


def means(inference: Inference, quantity: Quantity, columns: Any, asked: Averaging) -> Answers:
    names = column_names(columns, "means()")
    if not quantity.predictors:
        raise BayesregError(
            f"{quantity.name} has no formula, so it is the same in every row, and tidy() gives it. For it to vary, "
            f"write '{quantity.spec.design.formula}; {quantity.name} ~ x'."
        )
    answers = answers_over(inference, quantity, averaged_over(quantity, names, asked), names)
    assert isinstance(answers.evaluated, Averages)
    answers.evaluated.encode(next(answers.evaluated.portions()))  # A fault in at= is then raised by this very call.
    return answers
