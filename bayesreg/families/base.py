"""The contract that every family keeps.

Throughout, ``eta`` is the linear predictor, ``extras`` holds the family's own parameters in order, and
``size`` is the number each row brings with it: its precision weight or its trials, and otherwise 1.
All three broadcast against each other and against ``y``.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayesreg.arguments import Array, Mask
from bayesreg.design.expressions import Evaluator
from bayesreg.design.syntax import Node
from bayesreg.errors import DataError
from bayesreg.families.links import NUMERIC, Link, Math, symbolic

Extras = Sequence[Any]


@dataclass(frozen=True)
class Extra:
    """A parameter of the family. ``default`` gives its prior's text from the outcome's spread."""

    name: str
    default: Callable[[float], str]
    upper: float = math.inf
    in_outcome_units: bool = False


@dataclass(frozen=True)
class Outcome:
    """The observed values; for a binomial also their trials, and the event that counts as a success."""

    values: Array
    trials: Array | None = None
    event: str | None = None


class Family:
    """A distribution for the outcome, with its link."""

    name: ClassVar[str]
    links: ClassVar[tuple[Link, ...]]  # The first is the default.
    extras: ClassVar[tuple[Extra, ...]] = ()
    equation: ClassVar[str]  # For the audit, in terms of mu; {size} marks where weights or trials enter.
    support: ClassVar[tuple[float, float]] = (-math.inf, math.inf)
    discrete: ClassVar[bool] = False
    least_squares: ClassVar[bool] = False
    takes_weights: ClassVar[bool] = False
    takes_trials: ClassVar[bool] = False
    # Whether the kernel compiles ``log_density`` because PyMC's own is slower or unstable in the tails.
    bare_kernel: ClassVar[bool] = False

    def __init__(self, link: Link) -> None:
        self.link = link

    @property
    def key(self) -> str:
        return f"{self.name}-{self.link.name}"

    def read_outcome(self, parts: Sequence[Node], evaluator: Evaluator) -> Outcome:
        """The outcome's values, checked against the support."""
        if len(parts) > 1:
            raise parts[0].error(f"cbind(successes, failures) is for family='binomial', not {self.name!r}.")
        return Outcome(evaluator.numeric(parts[0]))

    def refuse(self, faulty: Mask, values: Array, node: Node, evaluator: Evaluator, expected: str) -> None:
        if faulty.any():
            raise DataError(
                f"The {self.name} family needs {node.text} to be {expected}, but it is not in "
                f"{evaluator.table.locate(faulty)}, where it is {values[faulty][0]:g}."
            )

    def link_scale(self, y: Array | None, offset: Array, size: Array) -> tuple[float | None, float | None]:
        """Centre and spread of the outcome on the link's scale, for default priors; None where y is needed."""
        raise NotImplementedError

    def start_eta(self, y: Array, size: Array) -> Array:
        """A linear predictor that nearly reproduces each row."""
        return self.link.forward(y)

    def information(self, eta: Array, extras: Extras, size: Any) -> Array:
        """Each row's expected information about its linear predictor."""
        slope = self.link.slope(eta) * (size if self.takes_trials else 1)
        return np.asarray(slope**2 / np.maximum(self.variance(eta, extras, size), 1e-300))

    def start_extras(self, y: Array, eta: Array, size: Array, counts: Array) -> list[float]:
        """Rough values of the extras, given the linear predictor; each row counts ``counts`` times."""
        return []

    def mean(self, eta: Array, extras: Extras) -> Array:
        """The expected outcome; of one trial, where there are trials."""
        return self.link.inverse(eta)

    def expected(self, eta: Array, extras: Extras, size: Any) -> Array:
        """The expected outcome, on the scale of ``y``."""
        return self.mean(eta, extras) * size if self.takes_trials else self.mean(eta, extras)

    def variance(self, eta: Array, extras: Extras, size: Any) -> Array:
        raise NotImplementedError

    def log_density(self, y: Any, eta: Any, extras: Extras, size: Any, m: Math = NUMERIC) -> Any:
        raise NotImplementedError

    def cdf(self, y: Array, eta: Array, extras: Extras, size: Any) -> Array:
        raise NotImplementedError

    def simulate(self, rng: np.random.Generator, eta: Array, extras: Extras, size: Any) -> Array:
        """One outcome for each element of ``eta``."""
        raise NotImplementedError

    def pymc(self, eta: Any, extras: Extras, size: Any) -> tuple[Any, dict[str, Any]]:
        """The PyMC distribution and its parameters."""
        raise NotImplementedError

    def kernel_density(self, y: Any, eta: Any, extras: Extras, size: Any) -> Any:
        """The symbolic log density that the sampler compiles."""
        if self.bare_kernel:
            return self.log_density(y, eta, extras, size, symbolic())
        import pymc as pm

        distribution, parameters = self.pymc(eta, extras, size)
        return pm.logp(distribution.dist(**parameters), y)
