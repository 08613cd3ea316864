"""A mixture of priors for one parameter, as in ``"0.8 * normal(0.5, 0.1) + 0.2 * normal(0.5, 2)"``."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

from bayesreg.errors import PriorError
from bayesreg.priors.distributions import LKJ, Constant, Distribution, Spaced, as_distribution

MOST_COMPONENTS = 32
_EXAMPLE = "'0.8 * normal(0, 1) + 0.2 * normal(0, 10)'"
_TYPED_SUM = 0.011  # How far from 1 weights may add up, as three of 0.33 do.
_ROUNDING = 1e-9


@dataclass(frozen=True, repr=False, init=False)
class Mixture(Distribution):
    """``Mixture([(0.8, "normal(0, 1)"), (0.2, "normal(0, 10)")])``: one of these priors holds, with these chances.

    On a bounded parameter each component is cut to the range by itself, and keeps its weight.
    """

    weights: tuple[float, ...]
    components: tuple[Distribution, ...]
    kind = "mixture"

    def __init__(self, parts: Iterable[tuple[float, Distribution | str]]) -> None:
        try:
            weights, given = zip(*parts, strict=True)
        except (TypeError, ValueError):
            raise PriorError(
                "A Mixture takes pairs of a weight and a prior, as in [(0.8, 'normal(0, 1)'), (0.2, 'normal(0, 10)')]."
            ) from None
        components = tuple(map(as_distribution, given))
        for component in components:
            if not component.proper or isinstance(component, Constant | LKJ | Spaced | Mixture):
                remedy = " To weigh one exact value, use bayes_factor()." if isinstance(component, Constant) else ""
                raise PriorError(f"{component!r} cannot be a part of a mixture.{remedy}")
        object.__setattr__(self, "weights", checked_weights(weights, least=2))
        object.__setattr__(self, "components", components)

    @property
    def parts(self) -> list[tuple[float, Distribution]]:
        """Each weight with its prior."""
        return list(zip(self.weights, self.components, strict=True))

    def __repr__(self) -> str:
        return " + ".join(f"{weight!r} * {component!r}" for weight, component in self.parts)

    def rounded(self) -> str:
        """The text for reading."""
        return " + ".join(f"{weight:.3g} * {component.rounded()}" for weight, component in self.parts)

    @property
    def support(self) -> tuple[float, float]:
        """The lowest and highest values that any component allows."""
        lows, highs = zip(*(each.support for each in self.components), strict=True)
        return min(lows), max(highs)

    @property
    def moments(self) -> float:
        """The order from which moments stop existing."""
        return min(each.moments for each in self.components)

    @property
    def order_at_zero(self) -> float:
        """That of the component with most mass near zero."""
        return min(each.order_at_zero for each in self.components)

    def widen(self, factor: float) -> Self:
        """Each component is widened, and keeps its weight."""
        return type(self)((weight, component.widen(factor)) for weight, component in self.parts)


def checked_weights(weights: Iterable[Any], *, least: int) -> tuple[float, ...]:
    """Positive, and adding up to 1."""
    weights = tuple(weights)
    if not least <= len(weights) <= MOST_COMPONENTS:
        raise PriorError(f"A mixture has from {least} to {MOST_COMPONENTS} components; got {len(weights)}.")
    are_numbers = all(
        isinstance(each, Real) and not isinstance(each, bool) and 0 < float(each) <= 1 for each in weights
    )
    if not are_numbers or abs(math.fsum(weights) - 1) > _TYPED_SUM:
        raise PriorError(
            f"The weights of a mixture's components must be positive and add up to 1; got {weights!r:.200}."
        )
    total = 1.0 if abs(math.fsum(weights) - 1) < _ROUNDING else math.fsum(weights)
    return tuple(float(each) / total for each in weights)


def as_prior(value: object) -> Distribution:
    """As ``as_distribution``, but a weighted sum is a mixture."""
    if not isinstance(value, str) or ("*" not in value and not value.strip().lower().startswith("mix")):
        return as_distribution(value)
    parts = []
    for piece in re.split(r"(?<=\))\s*\+", value):
        weight, _, component = piece.partition("*")
        try:
            parts.append((float(weight), component))
        except ValueError:
            raise PriorError(
                f"Cannot read {value!r:.200}. Arguments are plain numbers, and a mixture is written as {_EXAMPLE}."
            ) from None
    return Mixture(parts)
