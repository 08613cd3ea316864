"""The prior of a family's thresholds: each has its own density, and they are then held to their order.

If all have the same, they are the sorted draws of it. The default for a few is of that kind, and so gives the
categories' chances a prior much like a flat Dirichlet. For many, see ``spacing``.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesreg.arguments import Array
from bayesreg.errors import PriorError, listing
from bayesreg.parts.parameters import CENTERED, Parameter
from bayesreg.parts.transforms import ORDERED, Bounds
from bayesreg.priors.distributions import Spaced
from bayesreg.priors.factors import IndependentFactor, KernelForm
from bayesreg.priors.marginal import Marginal
from bayesreg.priors.ordered import OrderedPriors


def check_thresholds_go_together(
    thresholds: Mapping[int, Parameter], chosen: Mapping[int, str], in_joint: Collection[int]
) -> None:
    """They are one ordered set, so their priors must all come from one place, and be all centred or all not."""

    def source(index: int) -> str:
        if index in chosen:
            return "a centred prior" if chosen[index].startswith(CENTERED) else "a prior of its own"
        return "a part in the joint prior" if index in in_joint else "no prior"

    first = min(thresholds)
    for index, threshold in thresholds.items():
        if source(index) != source(first):
            raise PriorError(
                f"{thresholds[first].name!r} has {source(first)}, but {threshold.name!r} has {source(index)}. The "
                "thresholds go together: give the rest a prior too, as in {'threshold': 'normal(0, 5)'}."
            )


def check_threshold_priors(parameters: Sequence[Parameter], marginals: Sequence[Marginal]) -> None:
    first = marginals[0].distribution
    for parameter, marginal in zip(parameters, marginals, strict=True):
        prior = marginal.distribution
        if prior.kind != first.kind or (isinstance(prior, Spaced) and prior != first):
            raise PriorError(
                f"The thresholds need priors of one kind, but {parameters[0].name!r} has {first!r} and "
                f"{parameter.name!r} has {prior!r}."
            )
        if prior.kind != "constant" and np.isfinite(prior.support).any():
            raise PriorError(
                f"{parameter.name!r} can be any number, so it cannot have the prior {prior!r}. Use a normal."
            )
    if first.kind == "constant" and np.any(np.diff([marginal.bounds[0] for marginal in marginals]) <= 0):
        raise PriorError(
            f"The constants for {listing(each.name for each in parameters)} must rise from one to the next."
        )


@dataclass(frozen=True, eq=False)
class ThresholdFactor(IndependentFactor):
    """Its values are the first threshold and then the gaps, as samplers hold them."""

    @property
    def bounds(self) -> Bounds:
        return ORDERED.sampled_bounds(len(self.places))

    def log_density(self, values: Array) -> Array:
        return super().log_density(ORDERED.from_sampled(values))

    def normalized_log_density(self, values: Array) -> Array:
        return self.log_density(values) - self._log_chance_of_order

    @cached_property
    def _log_chance_of_order(self) -> float:
        return OrderedPriors(self.marginals).log_chance() if self.kind.proper else 0.0

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        ordered = OrderedPriors(self.marginals)
        return ORDERED.to_sampled(np.sort(super().draw(rng, shape)) if ordered.are_alike else ordered.draw(rng, shape))

    def kernel_form(self) -> KernelForm | None:
        return KernelForm(self.kind, self.arguments, np.tri(len(self.places))) if self.kind.proper else None

    def to_variable(self, values: Array) -> Array:
        return ORDERED.from_sampled(values)

    def from_variable(self, draws: Array) -> Array:
        return ORDERED.to_sampled(draws)

    def pymc(self, name: str, dims: str | None) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        from bayesreg.priors.ordered_transform import OrderedFromAnyStart

        kind, parameters = self.kind.pymc(*self.arguments)
        thresholds = getattr(pm, kind)(name, **parameters, dims=dims, transform=OrderedFromAnyStart())
        return pt.concatenate([thresholds[:1], thresholds[1:] - thresholds[:-1]])
