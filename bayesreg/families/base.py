"""The contract that every family keeps.

Throughout, ``eta`` is the linear predictor, ``extras`` holds the family's own parameters in order, and
``size`` is the number each row brings with it: its precision weight or its trials, and otherwise 1.
All three broadcast against each other and against ``y``.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from bayesreg.arguments import Array, Mask
from bayesreg.design.expressions import Evaluator
from bayesreg.design.syntax import Node
from bayesreg.errors import BayesregError, DataError
from bayesreg.families.links import NUMERIC, Link, Math, symbolic

Extras = Sequence[Any]


@dataclass(frozen=True)
class Extra:
    """A positive parameter of the family.

    ``default`` gives its prior's text from the outcome's spread and the mean weight. Where its likelihood
    can rise for ever, maximum likelihood stops at ``edge``, and ``at_edge`` says what that means.
    """

    name: str
    default: Callable[[float, float], str]
    upper: float = math.inf
    in_outcome_units: bool = False
    edge: tuple[float, float] = (0.0, math.inf)
    at_edge: str = ""
    is_precision: bool = False  # Then its posterior is shaped like a gamma.


@dataclass(frozen=True)
class Outcome:
    """The observed values; for a binomial also the event that counts as a success."""

    values: Array
    event: str | None = None


class Family:
    """A distribution for the outcome, with its link."""

    name: ClassVar[str]
    links: ClassVar[tuple[Link, ...]]  # The first is the default.
    extras: ClassVar[tuple[Extra, ...]] = ()
    equation: ClassVar[str]  # For the audit, in terms of mu; {weight} and {trials} mark where those enter.
    weight_form: ClassVar[str] = " / sqrt({})"
    # What to try when a residual check fails, by the check's name.
    remedies: ClassVar[Mapping[str, str]] = {}
    support: ClassVar[tuple[float, float]] = (-math.inf, math.inf)
    discrete: ClassVar[bool] = False
    least_squares: ClassVar[bool] = False
    # An exponential family: the coefficients' score follows from the mean and variance, as in R's glm.
    exponential: ClassVar[bool] = False
    # Whether R scales errors and deviance by a Pearson dispersion, and so uses t and F.
    pearson_dispersion: ClassVar[bool] = False
    # Whether a far row's pull fades, so that the likelihood can have several peaks.
    several_peaks: ClassVar[bool] = False
    resists_outliers: ClassVar[bool] = False  # Whether its errors, y - eta, are heavy-tailed.
    mean_uses_extras: ClassVar[bool] = False
    takes_weights: ClassVar[bool] = False
    takes_trials: ClassVar[bool] = False
    # Whether the kernel compiles ``log_density`` because PyMC's own is slower or unstable in the tails.
    bare_kernel: ClassVar[bool] = False
    has_outcome_term: ClassVar[bool] = False

    def __init__(self, link: Link) -> None:
        self.link = link

    @property
    def key(self) -> str:
        return f"{self.name}-{self.link.name}"

    def read_outcome(self, parts: Sequence[Node], evaluator: Evaluator, trials: Array | None) -> Outcome:
        """The outcome's values, checked against the support. ``trials`` are those that came as ``weights=``."""
        if len(parts) > 1:
            raise parts[0].error(f"cbind(successes, failures) is for family='binomial', not {self.name!r}.")
        return Outcome(self.read_values(parts[0], evaluator))

    def read_values(self, node: Node, evaluator: Evaluator) -> Array:
        values, (low, high) = evaluator.numeric(node), self.support
        if self.discrete:
            # A count computed as rate * exposure may miss its whole number by rounding.
            faulty = (values < 0) | (np.abs(values - np.round(values)) > 1e-9)
            self.refuse(faulty, values, node, evaluator, "a count: a whole number from 0 up")
            return np.round(values) + 0.0
        expected = "above 0" if high == math.inf else f"strictly between {low:g} and {high:g}"
        self.refuse((values <= low) | (values >= high), values, node, evaluator, expected)
        return values

    def refuse(self, faulty: Mask, values: Array, node: Node, evaluator: Evaluator, expected: str) -> None:
        if faulty.any():
            raise DataError(
                f"The {self.name} family needs {node.text} to be {expected}. It is not in "
                f"{evaluator.table.locate(faulty)}, where it is {values[faulty][0]:.10g}. "
                "Mend those rows or choose another family."
            )

    def default_spread(self, y: Array | None, offset: Array, size: Array) -> float | None:
        """The unit of the link's scale, for default priors; None if that cannot be said without ``y``."""
        return 1.0

    def can_hold(self, y: Array) -> bool:
        """Whether simulated outcomes are far enough from the limits of floating point to be what was drawn."""
        low, high = self.support
        inside = self.discrete or (np.all(y > low + 1e-250) and np.all(y < high - 1e-12))
        return bool(inside and np.all(np.abs(y) < (1e9 if self.discrete else 1e30)))

    def start_eta(self, y: Array, size: Array) -> Array:
        """A linear predictor that nearly reproduces each row."""
        return self.link.forward(y)

    def start_trust(self, y: Array) -> Array | float:
        """How much each row counts in a first fit by least squares."""
        return 1.0

    def information(self, eta: Array, extras: Extras, size: Any) -> Array:
        """Each row's expected information about its linear predictor."""
        slope = self.link.slope(eta) * (size if self.takes_trials else 1)
        return np.asarray(slope**2 / np.maximum(self.variance(eta, extras, size), 1e-300))

    def neutral_extras(self) -> list[float]:
        """Values of the extras to assume before anything is known."""
        return [min(1.0, extra.upper / 2) for extra in self.extras]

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

    def spread(self, eta: Array, extras: Extras, size: Any) -> Array:
        """The standard deviation, or a scale in its place where that can be infinite."""
        return np.sqrt(self.variance(eta, extras, size))

    def link_variance(self, eta: Array, between: Array, extras: Extras, weight: float) -> Array:
        """An observation's own variance on the link scale, where groups vary by ``between`` about ``eta``."""
        return self.link.linked_variance(
            eta, between, lambda at: (self.mean(at, extras), self.variance(at, extras, weight))
        )

    def exponential_moment(self, rate: float, extras: Extras, size: Any) -> Array:
        """The mean of ``exp(rate * error)``, which undoing a log outcome needs."""
        raise BayesregError(
            f"Under the {self.name} family the mean cannot be taken back to the outcome's own units. "
            "kind='link' gives the median there, and kind='prediction' the range of a new observation."
        )

    def deviance(self, y: Array, eta: Array, extras: Extras, size: Any) -> Array:
        """Each row's shortfall from a perfect fit; at a dispersion of 1 where R reports it so."""
        unit = [1.0] if self.pearson_dispersion else extras
        perfect = np.clip(self.link.forward(y / size if self.takes_trials else y), *self.saturation)
        return np.maximum(2 * (self.log_density(y, perfect, unit, size) - self.log_density(y, eta, unit, size)), 0)

    @property
    def saturation(self) -> tuple[float, float]:
        """Linear predictors that stand for the infinite ones of an outcome at the edge of its range."""
        return (-50.0, 50.0 if self.takes_trials else math.inf) if self.discrete else (-math.inf, math.inf)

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

    def outcome_term(self, y: Any, extras: Extras, m: Math) -> Any:
        """A costly part of the log density that is free of eta, which the kernel sums over the distinct outcomes."""
        return 0.0

    def kernel_density(self, y: Any, eta: Any, extras: Extras, size: Any, *, whole: bool = True) -> Any:
        """The symbolic log density that the sampler compiles; unless ``whole``, without the ``outcome_term``."""
        if self.bare_kernel:
            return self.log_density(y, eta, extras, size, replace(symbolic(), with_outcome_term=whole))
        import pymc as pm

        distribution, parameters = self.pymc(eta, extras, size)
        return pm.logp(distribution.dist(**parameters), y)
