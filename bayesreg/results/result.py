"""The verbs that every kind of result shares."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from bayesreg.analysis.derived_priors import derive_priors
from bayesreg.analysis.heavy_tails import with_median_where_unstable
from bayesreg.analysis.marginal_effects import marginal_effects
from bayesreg.analysis.negation import negated_table
from bayesreg.analysis.new_rows import NewRows, read_new_rows
from bayesreg.analysis.prediction import in_portions, prediction_table
from bayesreg.analysis.quantities import Quantity, make_quantity
from bayesreg.analysis.sample import Sample, Uncertainty
from bayesreg.analysis.spread import EQUAL_TAILED, Spread, Summary
from bayesreg.analysis.summaries import parameter_spread
from bayesreg.arguments import check_choice, check_level, check_number
from bayesreg.errors import BayesregError, counted, listing
from bayesreg.files import PathLike
from bayesreg.report.document import Block, Document, Facts, Heading, Note, Printable, Table
from bayesreg.report.numbers import number, p_value
from bayesreg.results.priors import Priors
from bayesreg.spec import Spec

if TYPE_CHECKING:
    from bayesreg.results.plotting.estimates import Plots


class Storable(Printable):
    """Something that ``br.load`` can bring back."""

    def save(self, path: PathLike) -> Path:
        """Write one file, without pickle, that holds the columns used and all else needed to carry on."""
        from bayesreg.results.storage import save

        return save(self, path)


class Result(Storable):
    """A model with one kind of uncertainty on it."""

    _method: ClassVar[str]  # theory, bootstrap, prior or posterior: it fixes the colour.
    _interval_name: ClassVar[str] = "confidence"
    _spec: Spec

    @property
    def _title(self) -> str:
        raise NotImplementedError

    @property
    def _uncertainty(self) -> Uncertainty:
        raise NotImplementedError

    @property
    def _intervals(self) -> tuple[str, ...]:
        return (EQUAL_TAILED,)

    @property
    def formula(self) -> str:
        """The formula, as written."""
        return self._spec.design.formula

    def _summary(self, level: object, interval: object = EQUAL_TAILED, point: object = None) -> Summary:
        if interval in ("prediction", "confidence"):
            kind = "prediction" if interval == "prediction" else "mean"
            raise BayesregError(
                f"For R's interval={interval!r}, write kind={kind!r}. Here interval= chooses how ends are placed."
            )
        if interval not in self._intervals:
            raise BayesregError(
                f"For this {self._title.lower()}, interval must be {listing(self._intervals)}; got {interval!r}. "
                "'hdi' needs draws, and 'bca' a case bootstrap."
            )
        return Summary(
            check_level(level),
            str(interval),
            None if point is None else check_choice("point", point, ("mean", "median")),
        )

    def _quantity(self, kind: object, back_transform: bool) -> Quantity:
        uncertainty = self._uncertainty
        noise = uncertainty.noise if isinstance(uncertainty, Sample) else self._spec.family
        return make_quantity(self._spec, noise, kind, back_transform)

    def _rows(self, new: Any, quantity: Quantity, groups: object = True) -> NewRows:
        own = self._uncertainty
        seed = own.seed if isinstance(own, Sample) else 0
        return read_new_rows(self._spec, new, sized=quantity.sized, groups=groups, seed=seed)

    def tidy(
        self, level: float = 0.95, *, interval: str = EQUAL_TAILED, point: str | None = None, exponentiate: bool = False
    ) -> pd.DataFrame:
        """One row a parameter: ``estimate``, ``std_error``, ``lower``, ``upper``, and the method's own columns.

        ``exponentiate`` turns coefficients into odds or rate ratios. The estimate from draws is their mean, or
        their median where a few draws would decide the mean; ``point`` may insist on "mean" or "median".
        """
        spec = self._spec
        if exponentiate and not spec.coefficients_are_log_ratios:
            raise BayesregError(
                f"With the {spec.family.link.name} link, the exponential of a coefficient is not a ratio of anything. "
                "marginal_effects() gives effects on the outcome's scale."
            )
        summary = self._summary(level, interval, point)
        spread = self._parameter_spread(list(range(len(spec.parameters))), summary.point, exponentiate=exponentiate)
        return spread.table(summary, pd.Index(spec.labels, name="term")).assign(**self._own_columns(spread))

    def _parameter_spread(self, indices: list[int], point: str | None = None, *, exponentiate: bool = False) -> Spread:
        spread = parameter_spread(self._uncertainty, indices, exponentiate=exponentiate)
        ratios = (np.array(indices) < self._spec.coefficient_count) & exponentiate
        return with_median_where_unstable(spread, self._uncertainty, point, ratios)

    def _own_columns(self, spread: Any) -> dict[str, Any]:
        return {}

    def glance(self) -> pd.Series:
        """The fit as a whole, in one Series."""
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
    ) -> pd.DataFrame:
        """One row for each row of ``new``, or of the data used.

        ``kind`` is "mean", "prediction" (a new observation) or "link". ``back_transform`` gives a log or
        square-root outcome in its column's own units: y for ``log(200 - y)``. For ``log(a / b)`` it gives a / b, and
        the table's heading says so. ``extrapolates`` marks rows outside the data.

        A label that the data lacked gets a new effect of its own. ``groups=False`` predicts for a typical group,
        whose effects are zero; unless the link is the identity, that is not the average over the groups.

        The estimate from draws is their mean. Where a few draws would decide it, it is their median, and the
        ``std_error`` of an unbounded outcome is then infinite. ``point`` may insist on "mean" or "median".
        """
        summary, quantity = self._summary(level, interval, point), self._quantity(kind, back_transform)
        tables = [
            prediction_table(self._uncertainty, self._rows(rows, quantity, groups), quantity.rising(), summary)
            for rows in in_portions(self._spec, new)
        ]
        table = tables[0] if len(tables) == 1 else pd.concat(tables)
        return quantity.labelled(negated_table(table) if quantity.falls else table)

    def marginal_effects(
        self,
        columns: str | list[str] | None = None,
        level: float = 0.95,
        *,
        values: list[Any] | None = None,
        interval: str = EQUAL_TAILED,
        point: str | None = None,
        back_transform: bool = False,
        groups: bool | str | list[str] = True,
    ) -> pd.DataFrame:
        """The average slope of a numeric column, or contrasts with a factor's baseline, on the outcome's scale.

        The average is over the rows used. A slope leaves out the jumps of steps such as ``ifelse`` and ``floor``.
        ``values`` asks for contrasts between particular values of one column, jumps included. ``point`` and
        ``back_transform`` are as in ``predict``.

        With group terms each row stays in its own groups, so the answer is the effect in these very groups. Its
        interval leaves out that other groups might have been sampled, and can be much narrower than the coefficient's.
        ``groups=False`` gives the effect in a typical group of the population, whose effects are zero: use it to
        generalise beyond these groups. ``groups="school"`` keeps only the groupings named.
        """
        summary, quantity = self._summary(level, interval, point), self._quantity("mean", back_transform)
        return quantity.labelled(marginal_effects(self._uncertainty, columns, values, quantity, summary, groups))

    def to_priors(self, widen: float = 1, joint: bool = True) -> Priors:
        """Priors on every parameter, for a later analysis. ``widen`` multiplies each standard deviation."""
        factor = check_number("widen", widen, positive=True)
        derived = derive_priors(self._uncertainty, self._title.lower(), joint=joint)
        return Priors._of(derived if factor == 1 else derived.widen(factor), self._spec)

    @property
    def plot(self) -> "Plots":
        """The plots of this result; each returns a Matplotlib figure."""
        raise NotImplementedError

    def report(self, path: PathLike) -> Path:
        """Write one self-contained HTML page of the audit, estimates, checks and plots."""
        from bayesreg.results.report import write_report

        return write_report(path, {self._method: self})

    def summary(self, level: float = 0.95) -> Document:
        """What printing the result shows, at any level."""
        return Document(self._blocks(check_level(level)))

    def _describe(self) -> str:
        """How the uncertainty was found, in a few words."""
        raise NotImplementedError

    def _cautions(self) -> list[str]:
        return []

    def _facts(self) -> dict[str, str]:
        shown = self.glance().drop(["n", *self._spec.labels], errors="ignore")
        return {str(name): p_value(value) if name == "p_value" else number(value) for name, value in shown.items()}

    def _blocks(self, level: float = 0.95) -> list[Block]:
        spec = self._spec
        family = "" if spec.family.least_squares else f"{spec.family.name} with the {spec.family.link.name} link; "
        event = f"models {spec.design.outcome_name} = {spec.event}; " * (spec.event is not None)
        return [
            Heading(f"{self._title}: {self.formula}"),
            Note(
                f"{counted(len(spec), 'row')}; {family}{event}{self._describe()}; {100 * level:g}% "
                f"{self._interval_name} intervals"
            ),
            Table(self.tidy(level)),
            *([Facts(facts)] if (facts := self._facts()) else []),
            *(Note(caution, warning=True) for caution in self._cautions() if caution),
        ]
