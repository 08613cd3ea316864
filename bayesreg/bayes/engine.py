"""What an engine must give: a log density and its gradient. The search for peaks and the samplers ask nothing else.

The kernel gives them as machine code, and the general engine from ``to_pymc()``.
"""

from typing import Protocol

from bayesreg.arguments import Array, Mask
from bayesreg.bayes.kernel.target import Whitening


class WhitenedDensity(Protocol):
    """A point is the whitened parameters, then any standardised group effects; ``dimension`` counts both."""

    dimension: int

    @property
    def draws_done(self) -> int:
        """How many draws NUTS has made of it."""

    def evaluate(self, points: Array) -> tuple[Array, Array]:
        """The log density and its gradient at each row of ``points``; minus infinity where either fails."""

    def parameters(self, points: Array) -> Array:
        """Each point with its parameters on their own scales."""


class Density(Protocol):
    """Of ``dimension`` parameters between ``lower`` and ``upper``. A ``fixed`` one has an unused coordinate."""

    dimension: int
    lower: Array
    upper: Array
    fixed: Mask

    def unconstrain(self, theta: Array) -> tuple[Array, Array]:
        """The parameters' coordinates before whitening, and the slope of the map into their bounds."""

    def whitened(self, whitening: Whitening, *, with_effects: bool = False) -> WhitenedDensity:
        """Without ``with_effects``, the standardised effects stay at zero."""
