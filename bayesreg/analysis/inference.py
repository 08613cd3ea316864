"""What one method found, as plain parts: all that tables, plots and pages are made from."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayesreg.analysis.heavy_tails import with_median_where_unstable, with_medians
from bayesreg.analysis.negation import negated_table
from bayesreg.analysis.new_rows import NewRows, read_new_rows
from bayesreg.analysis.prediction import in_portions, prediction_table
from bayesreg.analysis.quantities import Quantity, make_quantity
from bayesreg.analysis.residuals import plug_in
from bayesreg.analysis.sample import Sample, Uncertainty, as_sample
from bayesreg.analysis.spread import EQUAL_TAILED, Spread, Summary
from bayesreg.analysis.summaries import log_ratios, parameter_spread
from bayesreg.arguments import Array, Indices, check_choice, check_count, check_level, choose_seed
from bayesreg.bayes.chains import Chains
from bayesreg.classical.bootstrap import Resamples
from bayesreg.errors import BayesregError, listing
from bayesreg.spec import Spec
from bayesreg.spec.outside import OutsideSpec

Method = Literal["theory", "bootstrap", "prior", "posterior"]
MAX_SIMULATIONS = 100_000


@dataclass(frozen=True, eq=False)
class Inference:
    """A model with one kind of uncertainty on it.

    ``description`` says in a few words how the uncertainty was found. ``r_squared`` works out the draws of R², where
    there are draws. ``resamples`` are a bootstrap's, and ``chains`` a prior's or a posterior's.
    ``leading`` gives the parameters of an outside model in the order in which they deserve a look.
    Pooled fits have the ``imputations`` that they combine.
    """

    method: Method
    title: str
    description: str
    uncertainty: Uncertainty
    r_squared: Callable[[], Spread] | None = None
    resamples: Resamples | None = None
    chains: Chains | None = None
    leading: Callable[[], Indices] | None = None
    imputations: tuple["Inference", ...] = ()

    @property
    def one_fit(self) -> "Inference":
        """Itself; or of pooled fits the first, which stands for all in names and codings."""
        return self.imputations[0] if self.imputations else self

    @property
    def complete_df(self) -> float:
        """Of a classical fit's t distribution; for pooled fits, as if no value were missing."""
        return np.inf if isinstance(self.uncertainty, Sample) else self.uncertainty.df

    @property
    def spec(self) -> Spec:
        return self.uncertainty.spec

    @property
    def has_draws(self) -> bool:
        return isinstance(self.uncertainty, Sample)

    @property
    def is_bayesian(self) -> bool:
        return self.method in ("prior", "posterior")

    @property
    def has_markov_chains(self) -> bool:
        return self.chains is not None and self.chains.are_markov

    @property
    def sample(self) -> Sample:
        assert isinstance(self.uncertainty, Sample)
        return self.uncertainty

    @property
    def chain_count(self) -> int:
        return 1 if self.chains is None else len(self.chains.trace)

    @property
    def fixed(self) -> list[int]:
        """The parameters that a ``constant()`` prior holds still. Classical fits ignore priors."""
        return np.flatnonzero(self.spec.fixed).tolist() if self.is_bayesian else []

    def foremost(self, indices: Sequence[int], most: int) -> list[int]:
        """At most this many of the parameters: the first, or of an outside model those that most deserve a look."""
        if len(indices) <= most or self.leading is None:
            return list(indices[:most])
        leading = self.leading()
        return leading[np.isin(leading, indices)][:most].tolist()

    @property
    def interval_name(self) -> str:
        return "credible" if self.is_bayesian else "confidence"

    @property
    def intervals(self) -> list[str]:
        """The ways in which an interval's ends can be placed."""
        intervals = [EQUAL_TAILED]
        if self.has_draws:
            intervals.append("hdi")
        if self.resamples is not None and self.resamples.plan.method == "cases":
            intervals.append("bca")
        return intervals

    def interval_among(self, compared: Iterable["Inference"], interval: str) -> str:
        """An interval that only some of the ``compared`` have applies to those; the others stay equal-tailed."""
        if interval not in self.intervals and any(interval in other.intervals for other in compared):
            return EQUAL_TAILED
        return interval

    def summary(self, level: object, interval: object = EQUAL_TAILED, point: object = None) -> Summary:
        """Check the user's choice of interval and point estimate."""
        if interval in ("prediction", "confidence"):
            kind = "prediction" if interval == "prediction" else "mean"
            raise BayesregError(
                f"For R's interval={interval!r}, write kind={kind!r}. Here interval= chooses how ends are placed."
            )
        if interval not in self.intervals:
            raise BayesregError(
                f"For this {self.title.lower()}, interval must be {listing(self.intervals)}; got {interval!r}. "
                "'hdi' needs draws, and 'bca' a case bootstrap."
            )
        return Summary(
            check_level(level),
            str(interval),
            None if point is None else check_choice("point", point, ("mean", "median")),
        )

    def seed(self, given: int | None = None) -> int:
        """The ``given`` seed, or that of the draws. A fit that needed none uses 0, so that its checks repeat too."""
        if given is not None:
            return choose_seed(given)
        return self.sample.seed if self.has_draws else 0

    def parameter_spread(self, indices: list[int], point: str | None = None, *, exponentiate: bool = False) -> Spread:
        spread = parameter_spread(self.uncertainty, indices, exponentiate=exponentiate)
        if isinstance(self.spec, OutsideSpec):
            spread = spread.blanked(np.isnan(self.sample.values[:, indices]).any(axis=0))
        ratios = log_ratios(self.spec)[indices] & exponentiate
        # With no formula, nothing says which of a prior's variables lack a mean.
        unbounded = ratios | (self.method == "prior" and not self.spec.has_formula)
        spread = with_median_where_unstable(spread, self.uncertainty, point, unbounded)
        # The exponential of the median is the median of the exponential, so the two tables agree.
        return with_medians(spread, ratios, unbounded=False) if self.is_bayesian and point is None else spread

    def quantity(self, kind: object, back_transform: bool, parameter: object = None) -> Quantity:
        noise = self.sample.noise if self.has_draws else self.spec.family
        return make_quantity(self.spec, noise, kind, back_transform, parameter)

    def new_rows(self, new: Any, quantity: Quantity, groups: object = True) -> NewRows:
        return read_new_rows(quantity, new, groups, self.seed())

    def predict(self, new: Any, quantity: Quantity, summary: Summary, groups: object) -> pd.DataFrame:
        tables = [
            prediction_table(self.uncertainty, self.new_rows(rows, quantity, groups), quantity.rising(), summary)
            for rows in in_portions(self.spec, new)
        ]
        table = tables[0] if len(tables) == 1 else pd.concat(tables)
        return quantity.labelled(negated_table(table) if quantity.falls else table)

    def simulation_draws(self, count: int, seed: int) -> Sample:
        """Parameters to simulate data sets from."""
        return as_sample(self.uncertainty, check_count("draws", count, most=MAX_SIMULATIONS), seed)

    def residuals(self, kind: str, seed: int | None = None) -> Array:
        seed = self.seed(seed)
        # Only quantile residuals must follow their nominal distribution, which is what a seed asks of plug_in.
        return plug_in(self.uncertainty, seed if kind == "quantile" else None).residuals(kind, seed)
