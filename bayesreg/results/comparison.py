"""``br.compare``: several results side by side."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayesreg.analysis.inference import Inference
from bayesreg.analysis.named_terms import Terms, terms_of_each
from bayesreg.analysis.spread import COLUMNS, EQUAL_TAILED
from bayesreg.design.transforms import outcome_transform
from bayesreg.errors import BayesregError
from bayesreg.files import PathLike
from bayesreg.report.contents import write_report
from bayesreg.report.document import Block, Note
from bayesreg.report.side_by_side import side_by_side
from bayesreg.report.tables import ResultTable, readable
from bayesreg.results.grouped import has_effects_in_mean
from bayesreg.results.means import Means, saying_outcomes, stack_hypotheses, stack_methods
from bayesreg.results.result import Result, Storable

if TYPE_CHECKING:
    from bayesreg.plots.menu import Plots


class Comparison(Storable):
    """Results side by side. Each table is theirs, stacked under a ``method`` level.

    Beside a result that has a row for each ``category``, one that has none leaves that level blank.
    """

    def __init__(self, results: Mapping[str, Result]) -> None:
        self._results = dict(results)

    def __getitem__(self, name: str) -> Result:
        return self._results[name]

    @property
    def _inferences(self) -> dict[str, Inference]:
        return {name: result._inference for name, result in self._results.items()}

    def _stacked(self, verb: Callable[[Result, str], pd.DataFrame], interval: str = EQUAL_TAILED) -> pd.DataFrame:
        inferences = self._inferences
        tables = {
            name: verb(result, inferences[name].interval_among(inferences.values(), interval))
            for name, result in self._results.items()
        }
        inputs = (pd.DataFrame(each.inputs_at(), range(len(each))) for each in tables.values())
        return ResultTable.of(stack_methods(tables), {name: column.array for name, column in pd.concat(inputs).items()})

    def tidy(
        self, level: float = 0.95, *, interval: str = EQUAL_TAILED, terms: Terms = None, **options: Any
    ) -> pd.DataFrame:
        """Every result's ``tidy``. A result that lacks the ``interval`` asked for gives its equal-tailed one.

        Each of the ``terms`` need only belong to one result.
        """
        named = dict(zip(self._results.values(), terms_of_each(list(self._inferences.values()), terms), strict=True))

        def rows(result: Result, ends: str) -> pd.DataFrame:
            table = result.tidy(level, interval=ends, terms=named[result] or None, **options)
            return table.head(0) if named[result] == [] else table

        return self._stacked(rows, interval)

    def predict(
        self, new: Any = None, kind: str = "mean", level: float = 0.95, *, interval: str = EQUAL_TAILED, **options: Any
    ) -> pd.DataFrame:
        """Every result's ``predict``."""
        return self._stacked(
            lambda result, ends: result.predict(new, kind, level, interval=ends, **self._suited(result, options)),
            interval,
        )

    def _suited(self, result: Result, options: dict[str, Any]) -> dict[str, Any]:
        """Beside ``log(y)``, a model of ``y`` itself has nothing for ``back_transform`` to undo."""
        transformed = [each for each in self._results.values() if outcome_transform(each._spec.design) is not None]
        if transformed and result not in transformed:
            return options | {"back_transform": False}
        return options

    def means(self, columns: str | list[str] | None = None, *arguments: Any, **options: Any) -> Means:
        """Every result's ``means``, with one table, one set of contrasts and one plot."""
        each = {
            name: result.means(columns, *arguments, **self._suited(result, options))._first
            for name, result in self._results.items()
        }
        return Means(each, {name: result._cautions() for name, result in self._results.items()}, compared=True)

    def marginal_effects(
        self,
        columns: str | list[str] | None = None,
        level: float = 0.95,
        *,
        interval: str = EQUAL_TAILED,
        **options: Any,
    ) -> pd.DataFrame:
        """Every result's ``marginal_effects``."""

        def effects(result: Result, ends: str) -> pd.DataFrame:
            return result.marginal_effects(columns, level, interval=ends, **self._suited(result, options))

        table, subjects = self._stacked(effects, interval), {}
        for name, result in self._results.items():
            undone = self._suited(result, options).get("back_transform", False)
            subjects[name] = result._inference.one_fit.quantity("mean", undone, options.get("parameter")).subject_name
        return saying_outcomes(table, subjects)

    @readable
    def hypothesis(self, statement: str | list[str], level: float = 0.95) -> pd.DataFrame:
        """Every result's ``hypothesis``: a test from theory, and from draws a ``probability``."""
        return stack_hypotheses({name: each.hypothesis(statement, level) for name, each in self._results.items()})

    @readable
    def glance(self) -> pd.DataFrame:
        """Every result's ``glance``, a row each."""
        rows = [result.glance() for result in self._results.values()]
        table = self._saying_what_counts(pd.DataFrame(rows, self._methods))
        if restricted := [name for name, row in zip(self._results, rows, strict=True) if "reml_criterion" in row]:
            words = f"log_lik, aic and bic are REML's in {', '.join(restricted)}, and compare only REML fits"
            table.columns.name = f"{table.columns.name}; {words} with the same coefficients"
        return table

    @readable
    def r_squared(self, level: float = 0.95) -> pd.DataFrame:
        """Every result's ``r_squared``, a row each."""
        rows = [result.r_squared(level) for result in self._results.values()]
        return self._saying_what_counts(pd.DataFrame(rows, self._methods).reindex(columns=COLUMNS))

    def _saying_what_counts(self, table: pd.DataFrame) -> pd.DataFrame:
        grouped = [name for name, result in self._results.items() if has_effects_in_mean(result._spec)]
        words = f"r_squared counts the group effects in {', '.join(grouped)}"
        return table.rename_axis(columns=words if grouped else None)

    @property
    def _methods(self) -> pd.Index:
        return pd.Index(list(self._results), name="method")

    @property
    def plot(self) -> "Plots":
        """Plots with every result in one figure."""
        from bayesreg.plots.menu import Plots  # Matplotlib is slow to import.

        return Plots(self._inferences)

    def report(self, path: PathLike) -> Path:
        """Write one self-contained HTML page of all the results."""
        return write_report(path, self._results)

    def _pack(self) -> dict[str, Any]:
        return {"kind": "comparison", "results": [[name, result._pack()] for name, result in self._results.items()]}

    def _blocks(self) -> list[Block]:
        cautions = [
            f"{name}: {words}" for name, result in self._results.items() for words in result._cautions() if words
        ]
        return [*side_by_side(self._results), *(Note(caution, warning=True) for caution in cautions)]


def compare(**results: Result) -> Comparison:
    """Put results side by side, under names of your choosing: ``compare(ols=fit, posterior=post)``."""
    if not results:
        raise BayesregError("compare takes named results, as in compare(ols=model.ols(), posterior=model.sample()).")
    for name, result in results.items():
        if not isinstance(result, Result):
            raise BayesregError(
                f"compare takes the results of ols, glm, bootstrap, sample_prior or sample; {name} is a "
                f"{type(result).__name__}. For draws from PyMC, Bambi, NumPyro or Stan, use br.from_arviz({name})."
            )
    return Comparison(results)
