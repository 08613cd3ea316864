"""``br.compare``: several results side by side."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayesreg.analysis.spread import COLUMNS, EQUAL_TAILED
from bayesreg.errors import BayesregError, counted, listing
from bayesreg.files import PathLike
from bayesreg.report.document import Block, Facts, Heading, Note, Table
from bayesreg.results.result import Result, Storable
from bayesreg.spec import Spec

if TYPE_CHECKING:
    from bayesreg.results.plotting.estimates import LinePlots


def interval_for(results: Mapping[str, Result], result: Result, interval: str) -> str:
    """An interval that only some of the results have applies to those; the others stay equal-tailed."""
    elsewhere = interval not in result._intervals and any(interval in other._intervals for other in results.values())
    return EQUAL_TAILED if elsewhere else interval


class Comparison(Storable):
    """Results side by side. Each table is theirs, stacked under a ``method`` level."""

    def __init__(self, results: Mapping[str, Result]) -> None:
        self._results = dict(results)

    def __getitem__(self, name: str) -> Result:
        return self._results[name]

    def _stacked(self, verb: Callable[[Result, str], pd.DataFrame], interval: str = EQUAL_TAILED) -> pd.DataFrame:
        tables = {name: verb(each, interval_for(self._results, each, interval)) for name, each in self._results.items()}
        stacked = pd.concat(tables, names=["method"])
        units = {name: table.columns.name for name, table in tables.items()}
        if len(set(units.values())) == 1:
            return stacked
        return stacked.rename_axis(columns="; ".join(f"{name} {words}" for name, words in units.items() if words))

    def tidy(self, level: float = 0.95, *, interval: str = EQUAL_TAILED, **options: Any) -> pd.DataFrame:
        """Every result's ``tidy``. A result that lacks the ``interval`` asked for gives its equal-tailed one."""
        return self._stacked(lambda result, own: result.tidy(level, interval=own, **options), interval)

    def predict(
        self, new: Any = None, kind: str = "mean", level: float = 0.95, *, interval: str = EQUAL_TAILED, **options: Any
    ) -> pd.DataFrame:
        """Every result's ``predict``."""
        return self._stacked(lambda result, own: result.predict(new, kind, level, interval=own, **options), interval)

    def marginal_effects(
        self,
        columns: str | list[str] | None = None,
        level: float = 0.95,
        *,
        interval: str = EQUAL_TAILED,
        **options: Any,
    ) -> pd.DataFrame:
        """Every result's ``marginal_effects``."""
        return self._stacked(
            lambda result, own: result.marginal_effects(columns, level, interval=own, **options), interval
        )

    def glance(self) -> pd.DataFrame:
        """Every result's ``glance``, a row each."""
        return pd.DataFrame([result.glance() for result in self._results.values()], self._methods)

    def r_squared(self, level: float = 0.95) -> pd.DataFrame:
        """Every result's ``r_squared``, a row each."""
        rows = [result.r_squared(level) for result in self._results.values()]
        return pd.DataFrame(rows, self._methods).reindex(columns=COLUMNS)

    @property
    def _methods(self) -> pd.Index:
        return pd.Index(list(self._results), name="method")

    @property
    def plot(self) -> "LinePlots":
        """Plots with every result in one figure."""
        from bayesreg.results.plotting.estimates import LinePlots

        return LinePlots(self._results)

    def report(self, path: PathLike) -> Path:
        """Write one self-contained HTML page of all the results."""
        from bayesreg.results.report import write_report

        return write_report(path, self._results)

    def _side_by_side(self) -> list[Block]:
        """The estimates term by term, after whatever differs between the results besides their method."""
        table = self.tidy()[COLUMNS].swaplevel()
        by_term = table.iloc[pd.factorize(table.index.get_level_values("term"))[0].argsort(kind="stable")]
        traits = {name: _traits(result._spec) for name, result in self._results.items()}
        first = next(iter(traits.values()))
        differing = [trait for trait in first if any(each[trait] != first[trait] for each in traits.values())]
        blocks: list[Block] = [Heading("Comparison" if "formula" in differing else f"Comparison: {first['formula']}")]
        if differing:
            described = {name: "; ".join(each[trait] for trait in differing) for name, each in traits.items()}
            blocks.append(Facts(described))
        blocks += [Note("95% intervals"), Table(by_term)]
        if recoded := _coded_differently([result._spec for result in self._results.values()]):
            words = (
                f"The results code {listing(recoded)} differently, by another baseline, centre or basis, so rows with "
                "one name estimate different things. Compare predict() or marginal_effects() instead."
            )
            blocks.append(Note(words, warning=True))
        return blocks

    def _blocks(self) -> list[Block]:
        cautions = [
            f"{name}: {words}" for name, result in self._results.items() for words in result._cautions() if words
        ]
        return [*self._side_by_side(), *(Note(caution, warning=True) for caution in cautions)]


def _traits(spec: Spec) -> dict[str, str]:
    return {
        "formula": spec.design.formula,
        "family": f"{spec.family.name} with the {spec.family.link.name} link",
        "event": "no event" if spec.event is None else f"models {spec.design.outcome_name} = {spec.event}",
        "weights": f"weighted by {spec.weights}" if spec.weights else "unweighted",
        "rows": counted(len(spec), "row"),
    }


def _coded_differently(specs: list[Spec]) -> list[str]:
    """The factors and transforms whose coefficients have one name in several models, but not one meaning."""
    codings: dict[str, list[Any]] = {}
    for spec in specs:
        for key, learnt in spec.design.layout.state.items():
            if key.startswith("compared:"):  # The labels that a comparison has seen; they code nothing.
                continue
            # Under treatment contrasts a coefficient depends on no level but its own and the baseline.
            meaning = learnt["levels"][0] if learnt.get("contrast") == "treatment" else learnt
            codings.setdefault(key, []).append(meaning)
    differing = (key for key, meanings in codings.items() if any(meaning != meanings[0] for meaning in meanings))
    return list(dict.fromkeys(key.removeprefix("levels:") for key in differing))


def compare(**results: Result) -> Comparison:
    """Put results side by side, under names of your choosing: ``compare(ols=fit, posterior=post)``."""
    if not results:
        raise BayesregError("compare takes named results, as in compare(ols=model.ols(), posterior=model.sample()).")
    for name, result in results.items():
        if not isinstance(result, Result):
            raise BayesregError(
                f"compare takes the results of ols, glm, bootstrap, sample_prior or sample; {name} is a "
                f"{type(result).__name__}."
            )
    return Comparison(results)
