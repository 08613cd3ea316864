"""What the bootstrap and the permutation test give."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesreg.analysis.sample import Sample
from bayesreg.analysis.spread import Spread, drawn_spread
from bayesreg.analysis.summaries import parameter_spread
from bayesreg.arguments import Array
from bayesreg.classical import quality
from bayesreg.classical.bootstrap import Resamples
from bayesreg.classical.permutation import permutation_p_value
from bayesreg.errors import FitError
from bayesreg.report.document import Block, Facts, Heading
from bayesreg.report.numbers import number, p_value
from bayesreg.results.drawn import Drawn
from bayesreg.results.priors import Priors
from bayesreg.results.result import Storable
from bayesreg.spec import Spec

if TYPE_CHECKING:
    from bayesreg.results.plotting.by_result import BootstrapPlots

_PRIOR_RANGE = (0.002, 0.998)


class Bootstrap(Drawn):
    """What ``Model.bootstrap()`` gives. Its estimates are those of the original fit."""

    _method = "bootstrap"
    _title = "Bootstrap"

    def __init__(self, resamples: Resamples) -> None:
        self._resamples, self._spec = resamples, resamples.fit.spec

    @property
    def _uncertainty(self) -> Sample:
        own = self._resamples
        values = own.table[:, :-1] if own.widening is None else own.widening.values
        return Sample(
            self._spec, values, own.noise, own.plan.seed, own.fit.values, lambda: own.jackknife[:, :-1],
            widening=own.widening,
        )  # fmt: skip

    @property
    def _intervals(self) -> tuple[str, ...]:
        return super()._intervals + ("bca",) * (self._resamples.plan.method == "cases")

    @property
    def failed(self) -> int:
        """How many resamples had no fit and were left out."""
        return self._resamples.failed

    def _describe(self) -> str:
        plan = self._resamples.plan
        clusters = f" by {plan.clusters.name} ({plan.clusters.count:,} clusters)" if plan.clusters else ""
        return f"{plan.resamples:,} {plan.method.removesuffix('s')} resamples{clusters}, seed {plan.seed}"

    def _cautions(self) -> list[str]:
        fit = self._resamples.fit
        return [fit.trouble, fit.describe_decided(), self._resamples.describe_failures()]

    def _own_columns(self, spread: Any) -> dict[str, Any]:
        return {"bias": spread.draws.mean(axis=1) - spread.estimate if spread.bias is None else spread.bias}

    def to_priors(self, widen: float = 1, joint: bool = True) -> Priors:
        """Priors on every parameter, for a later analysis. ``widen`` multiplies each standard deviation."""
        own, sample, count = self._resamples, self._uncertainty, self._spec.coefficient_count
        if len(own.fit.decided):
            raise FitError(f"Priors cannot be made from this bootstrap. {own.fit.describe_decided()}")
        if not sample.widened:
            return super().to_priors(widen, joint)
        # The moments of widened draws are ruled by their far tails. So the coefficients' resamples are scaled to
        # their standard errors, and the tails of the family's own parameters are cut.
        gaps = own.table[:, :count] - own.table[:, :count].mean(axis=0)
        errors = parameter_spread(sample, list(range(count))).std_error
        coefficients = own.fit.values[:count] + gaps * errors / np.maximum(gaps.std(axis=0, ddof=1), 1e-300)
        others = np.clip(sample.values[:, count:], *np.quantile(sample.values[:, count:], _PRIOR_RANGE, axis=0))
        table = np.column_stack([coefficients, others, own.table[:, -1]])
        return Bootstrap(replace(own, fit=replace(own.fit, sandwich=None), table=table)).to_priors(widen, joint)

    def _r_squared_spread(self) -> Spread:
        own = self._resamples
        original = np.array([quality.r_squared(own.fit)])
        return drawn_spread(own.table[:, -1:].T, original=original, jackknife=lambda: own.jackknife[:, -1:].T)

    @property
    def plot(self) -> "BootstrapPlots":
        """The plots of this bootstrap; each returns a Matplotlib figure."""
        from bayesreg.results.plotting.by_result import BootstrapPlots

        return BootstrapPlots(self)


class PermutationTest(Storable):
    """What ``Model.permutation_test()`` gives."""

    def __init__(
        self, spec: Spec, term: str, name: str, statistic: float, null: Array, alternative: str, seed: int
    ) -> None:
        self._spec, self._name, self._null = spec, name, null
        self.term, self.statistic, self.alternative, self.seed = term, statistic, alternative, seed

    @property
    def null(self) -> Array:
        """The statistic under each permutation."""
        return self._null.copy()

    @property
    def p_value(self) -> float:
        """The share of permutations, the observed order included, that are at least as extreme as the data."""
        return permutation_p_value(self.statistic, self._null, self.alternative)

    def plot(self, *, bins: int | None = None, ax: Any = None) -> Any:
        """The null distribution, with the observed statistic marked."""
        from bayesreg.results.plotting.checks import plot_null

        return plot_null(self, bins, ax)

    def _blocks(self) -> list[Block]:
        smallest = " (the smallest that this many permutations can give)" * (self.p_value * (1 + len(self._null)) < 1.5)
        facts = {
            "statistic": f"{self._name} = {number(self.statistic)}",
            "p_value": p_value(self.p_value) + smallest,
            "alternative": self.alternative,
            "permutations": f"{len(self._null):,}, seed {self.seed}",
        }
        return [Heading(f"Permutation test of {self.term} in {self._spec.design.formula}"), Facts(facts)]
