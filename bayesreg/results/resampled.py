"""What the bootstrap and the permutation test give."""

from functools import cached_property
from typing import Any

import numpy as np

from bayesreg.analysis.inference import Inference
from bayesreg.analysis.sample import Sample
from bayesreg.analysis.spread import Spread, drawn_spread
from bayesreg.arguments import Array
from bayesreg.classical import quality
from bayesreg.classical.bootstrap import Resamples
from bayesreg.classical.clustered_r_squared import r_squared_quantiles
from bayesreg.classical.permutation import permutation_p_value
from bayesreg.classical.widening import rank_probabilities
from bayesreg.mixed.bootstrap import GroupedResamples
from bayesreg.report.document import Block, Facts, Heading
from bayesreg.report.numbers import number, p_value
from bayesreg.results.classical import ClassicalFit
from bayesreg.results.grouped import GroupedDraws
from bayesreg.results.result import Storable
from bayesreg.spec import Spec
from bayesreg.storage.classical import pack_bootstrap
from bayesreg.storage.grouped import pack_grouped_bootstrap
from bayesreg.storage.spec import pack_spec


class Bootstrap(GroupedDraws):
    """What ``Model.bootstrap()`` gives. Its estimates are those of the original fit."""

    def __init__(self, resamples: Resamples) -> None:
        self._resamples, self._spec = resamples, resamples.fit.spec

    @property
    def _uncertainty(self) -> Sample:
        resamples = self._resamples
        return Sample(
            self._spec,
            resamples.table[:, :-1] if resamples.widening is None else resamples.widening.values,
            resamples.noise,
            resamples.plan.seed,
            original=resamples.fit.values,
            jackknife=self._jackknife_values,
            widening=resamples.widening,
        )

    def _jackknife_values(self) -> Array:
        return self._resamples.jackknife[:, :-1]

    @property
    def _inference(self) -> Inference:
        description = self._resamples.describe()
        return Inference(
            "bootstrap", "Bootstrap", description, self._uncertainty, self._r_squared_spread, resamples=self._resamples
        )

    def _pack(self) -> dict[str, Any]:
        if isinstance(self._resamples, GroupedResamples):
            return {"kind": "bootstrap", **pack_grouped_bootstrap(self._resamples)}
        return {"kind": "bootstrap", **pack_bootstrap(self._resamples)}

    @property
    def failed(self) -> int:
        """How many resamples had no fit and were left out."""
        return self._resamples.failed

    def _fit_with_residuals(self) -> ClassicalFit:
        return ClassicalFit(self._resamples.fit)

    def _cautions(self) -> list[str]:
        return [*self._fit_with_residuals()._cautions(), self._resamples.describe_failures()]

    def _method_columns(self, spread: Any) -> dict[str, Any]:
        return {"bias": spread.draws.mean(axis=1) - spread.estimate if spread.bias is None else spread.bias}

    @cached_property
    def _r_squared_draws(self) -> Array:
        """Under clusters, each draw moves out to the jackknife's limit of the same rank, or is NaN if there is none."""
        fit, draws = self._resamples.fit, self._resamples.table[:, -1]
        if fit.clusters is None:
            return draws
        order, ranks = np.argsort(draws), rank_probabilities(len(draws))
        least, centered = r_squared_quantiles(fit, ranks), draws[order] - np.median(draws) + quality.r_squared(fit)
        widened = np.empty(len(draws))
        widened[order] = np.where(ranks < 0.5, np.minimum(centered, least), np.maximum(centered, least))
        return np.clip(widened, 0, 1)

    def _r_squared_spread(self) -> Spread:
        resamples = self._resamples
        return drawn_spread(
            self._r_squared_draws[None],
            original=np.array([self._fit_with_residuals()._r_squared]),
            jackknife=lambda: resamples.jackknife[:, -1:].T,
            widened=resamples.fit.clusters is not None,
        )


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
        from bayesreg.plots.checks import plot_null

        words = (
            f"{len(self._null):,} permutations, as if {self.term} had no effect. The line is the data's "
            f"{self._name} = {number(self.statistic)}; p = {p_value(self.p_value)} ({self.alternative})."
        )
        return plot_null(self._null, self.statistic, self._name, words, bins, ax)

    def _pack(self) -> dict[str, Any]:
        return {
            "kind": "permutation",
            "model": pack_spec(self._spec),
            "term": self.term,
            "name": self._name,
            "statistic": self.statistic,
            "null": self._null,
            "alternative": self.alternative,
            "seed": self.seed,
        }

    def _blocks(self) -> list[Block]:
        as_extreme = round(self.p_value * (1 + len(self._null)))  # The observed order is always one of them.
        smallest = " (the smallest that this many permutations can give)" if as_extreme == 1 else ""
        facts = {
            "statistic": f"{self._name} = {number(self.statistic)}",
            "p_value": p_value(self.p_value) + smallest,
            "alternative": self.alternative,
            "permutations": f"{len(self._null):,}, seed {self.seed}",
        }
        return [Heading(f"Permutation test of {self.term} in {self._spec.design.formula}"), Facts(facts)]
