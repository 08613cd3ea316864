"""What ``means()`` and ``contrasts()`` give, for one result or for a comparison."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesreg.analysis.answers import Answers
from bayesreg.analysis.by_category import CATEGORY, with_category_level
from bayesreg.analysis.comparing import check_same_order, contrasted, describe_contrasts
from bayesreg.analysis.contrasts import DIFFERENCE
from bayesreg.analysis.inference import Inference
from bayesreg.analysis.requirements import DRAWS, explain_absence, hide_absent_verbs
from bayesreg.analysis.spread import EQUAL_TAILED, Summary
from bayesreg.errors import BayesregError, suggestion
from bayesreg.memory import check_memory
from bayesreg.report.document import Block, Facts, Heading, Note, Printable, TableBlock
from bayesreg.report.tables import readable

if TYPE_CHECKING:
    from bayesreg.plots.menu import MeansPlots

_MOST_PRINTED = 120  # Rows.


def stack_methods(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """One under another, below an index level ``method``."""
    if len({table.index.nlevels for table in tables.values()}) > 1:  # Only some results have categories.
        tables = {name: _with_blank_category(table) for name, table in tables.items()}
    stacked = pd.concat(tables, names=["method"])
    units = {name: table.columns.name for name, table in tables.items()}
    if len(set(units.values())) == 1:
        return stacked
    return stacked.rename_axis(columns="; ".join(f"{name} {words}" for name, words in units.items() if words))


def _name_subjects(subjects: Mapping[str, str]) -> str:
    if len(set(subjects.values())) == 1:
        return next(iter(subjects.values()))
    return ", ".join(f"{subject} in {name}" for name, subject in subjects.items())


def saying_outcomes(table: pd.DataFrame, subjects: Mapping[str, str]) -> pd.DataFrame:
    """Under one heading, y and log(y) would pass for the same thing."""
    if len(set(subjects.values())) > 1:
        table.columns.name = "; ".join(filter(None, [f"of {_name_subjects(subjects)}", table.columns.name]))
    return table


def stack_hypotheses(answers: Mapping[str, pd.Series | pd.DataFrame]) -> pd.DataFrame:
    tables = {name: each.to_frame().T if isinstance(each, pd.Series) else each for name, each in answers.items()}
    return pd.concat(tables, names=["method", "hypothesis"]).infer_objects()


def _with_blank_category(table: pd.DataFrame) -> pd.DataFrame:
    return table if table.index.names[-1] == CATEGORY else table.set_axis(with_category_level(table.index, [""]))


@hide_absent_verbs
class Means(Printable):
    """Averaged predictions, or contrasts between them, with their uncertainty. Printing says what was averaged over.

    From a comparison, every table has an index level ``method``, and ``means["posterior"]`` is one result's part.
    """

    def __init__(self, by_name: Mapping[str, Answers], cautions: Mapping[str, list[str]], *, compared: bool) -> None:
        self._by_name, self._cautions, self._is_comparison = dict(by_name), cautions, compared

    @property
    def _first(self) -> Answers:
        return next(iter(self._by_name.values()))

    @property
    def _inferences(self) -> list[Inference]:
        return [answers.inference for answers in self._by_name.values()]

    def _why_absent(self, name: str) -> str | None:
        if name != "draws":
            return None
        if self._is_comparison:
            return "A comparison's means have no draws of their own. Choose one result, as in means[name].draws()."
        return explain_absence(name, [DRAWS], self._first.inference)

    def __getitem__(self, name: str) -> "Means":
        if not self._is_comparison:
            raise BayesregError("These are one result's means. For a row or a column of their table, index tidy().")
        if name not in self._by_name:
            raise BayesregError(f"The comparison has no result {name!r}. {suggestion(str(name), self._by_name)}")
        return Means({name: self._by_name[name]}, {name: self._cautions[name]}, compared=False)

    __iter__ = None  # Else Python would take ``__getitem__`` for a sequence's.

    def _each(self, verb: Callable[[Answers, Summary], Any], level: float, interval: str, point: Any) -> dict[str, Any]:
        found = {}
        for name, answers in self._by_name.items():
            inference = answers.inference
            found[name] = verb(
                answers, inference.summary(level, inference.interval_among(self._inferences, interval), point)
            )
        return found

    @readable
    def tidy(
        self, level: float = 0.95, *, interval: str = EQUAL_TAILED, point: str | None = None, exponentiate: bool = False
    ) -> pd.DataFrame:
        """A row for each mean or contrast: ``estimate``, ``std_error``, ``lower`` and ``upper``.

        A classical fit adds ``df`` where it uses t, and for contrasts ``statistic`` and ``p_value``. A ratio is tested
        against 1, on the log scale. From a prior or a posterior its estimate is the median. ``interval`` and ``point``
        are as in a result's ``tidy``. ``exponentiate`` gives the means of a log outcome as geometric means, and their
        differences as ratios.
        """
        tables = self._each(Answers.exponentiated_table if exponentiate else Answers.table, level, interval, point)
        if not self._is_comparison:
            return next(iter(tables.values()))
        return saying_outcomes(stack_methods(tables), self._subjects)

    @property
    def _subjects(self) -> dict[str, str]:
        return {name: answers.quantity.subject_name for name, answers in self._by_name.items()}

    def draws(self) -> pd.DataFrame:
        """A column for each mean or contrast, indexed by ``chain`` and ``draw`` as the result's own draws are."""
        answers = self._first
        count, chains = len(answers.inference.sample), answers.inference.chain_count
        check_memory("The draws", count, len(answers), 2, "Ask for fewer means; tidy() has no such limit.")
        drawn = np.vstack([np.asarray(answers.spread(which).draws) for which in answers.parts()])
        index = pd.MultiIndex.from_product([range(chains), range(count // chains)], names=["chain", "draw"])
        return pd.DataFrame(drawn.T, index, answers.index)

    @readable
    def hypothesis(self, statement: str | list[str], level: float = 0.95, *, interval: str = EQUAL_TAILED) -> Any:
        """As a result's ``hypothesis``, but about these rows: ``"B > A"``, or ``"-5 < B - A < 5"``.

        A row goes by its labels, joined by commas. Put backticks round one that is a number, as in ```"`8` > `4`"```.
        No adjustment for other tests is made.
        """
        found = self._each(lambda answers, summary: answers.hypothesis(statement, summary), level, interval, None)
        return stack_hypotheses(found) if self._is_comparison else next(iter(found.values()))

    def contrasts(
        self, kind: Any = "pairwise", comparison: str = DIFFERENCE, adjust: str | None = None, *,
        by: str | list[str] | None = None,
    ) -> "Means":  # fmt: skip
        """Compare the rows within each level of ``by``: the later less the earlier, as in B - A, C - A, C - B.

        ``kind`` is "pairwise", "reference" (each against the first), "consecutive", or a dict of named weights such as
        ``{"drugs": [-1, 0.5, 0.5]}`` or ``{"drugs": {"A": -1, "B": 0.5, "C": 0.5}}``.
        ``comparison`` is "difference", "ratio" or "odds_ratio".
        ``adjust`` is "tukey", "holm" or "bonferroni", and changes a classical fit's p-values and intervals.

        ``by`` is by default that of ``means``. Contrasts of contrasts then compare across it, which tests an
        interaction: ``means("a", by="b").contrasts("pairwise").contrasts("pairwise")``.
        """
        check_same_order(self._by_name, kind, by)
        spares_draws = not all(inference.has_draws for inference in self._inferences)
        by_name = {
            name: contrasted(each, kind, comparison, None if spares_draws and each.inference.has_draws else adjust, by)
            for name, each in self._by_name.items()
        }
        return Means(by_name, self._cautions, compared=self._is_comparison)

    @property
    def plot(self) -> "MeansPlots":
        """Plots of these rows on one axis; each returns a Matplotlib figure."""
        from bayesreg.plots.menu import MeansPlots  # Matplotlib is slow to import.

        return MeansPlots(self._by_name)

    def _shown_table(self) -> pd.DataFrame:
        if not self._is_comparison:
            return self._first.head(_MOST_PRINTED)
        most = max(1, _MOST_PRINTED // len(self._by_name))
        table = stack_methods({name: answers.head(most) for name, answers in self._by_name.items()})
        table = table.reorder_levels([*range(1, table.index.nlevels), 0])
        return table.iloc[table.index.droplevel(-1).factorize()[0].argsort(kind="stable")]

    def _blocks(self) -> list[Block]:
        first, inference = self._first, self._first.inference
        subject = _name_subjects(self._subjects)
        kind = "probabilities" if first.quantity.by_category else "means"
        title = f"{kind.title()} of {subject}" if first.comparison is None else f"Contrasts of the {kind} of {subject}"
        formulas = {each.spec.design.formula for each in self._inferences}
        blocks: list[Block] = [Heading(f"{title}: {formulas.pop()}" if len(formulas) == 1 else title)]
        if self._is_comparison:
            blocks.append(Note("95% intervals"))
        else:
            blocks.append(Note(f"{inference.title}; {inference.description}; 95% {inference.interval_name} intervals"))
        table = self._shown_table()
        blocks.append(TableBlock(table))
        if (count := sum(map(len, self._by_name.values()))) > len(table):
            blocks.append(Note(f"These are the first {len(table)} of {count:,} rows; tidy() has all."))
        words = {name: answers.words for name, answers in self._by_name.items()}
        if len(set(words.values())) > 1:
            blocks.append(Facts(words))
        remarks = [first.words if len(set(words.values())) == 1 else "", describe_contrasts(first)]
        remarks += [f"{table.columns.name[0].upper()}{table.columns.name[1:]}."] if table.columns.name else []
        if said := " ".join(filter(None, [*remarks, self._describe_adjustment()])):
            blocks.append(Note(said))
        for name, cautions in self._cautions.items():
            prefix = f"{name}: " if self._is_comparison else ""
            blocks += [Note(prefix + caution, warning=True) for caution in cautions if caution]
        return blocks

    def _describe_adjustment(self) -> str:
        adjusted = {name: each.adjustment for name, each in self._by_name.items() if each.adjustment is not None}
        if not adjusted:
            return ""
        others = [name for name in self._by_name if name not in adjusted]
        words = next(iter(adjusted.values())).words
        return f"{words} Those of {', '.join(others)} are not adjusted." if others else words
