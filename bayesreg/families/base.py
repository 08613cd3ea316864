"""What a family says of itself before it meets any parameter values: its links, how to read and start to fit it."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from bayesreg.arguments import Array, Indices, Mask, check_choice
from bayesreg.design.expressions import Evaluator
from bayesreg.design.syntax import Node
from bayesreg.errors import DataError
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.links import NUMERIC, Identity, Link, Log, Logit, LogOdds, Math
from bayesreg.families.response import Response


@dataclass(frozen=True)
class FamilyParameter:
    """A parameter of the family beside its mean: positive, or if ``upper`` is 1 a probability.

    A threshold and a category's log odds can be any number. Thresholds never have a formula, and log odds always do.

    ``default`` is its prior's text, or gives that from the outcome's spread and the mean weight. Where its likelihood
    can rise for ever, maximum likelihood stops at ``edge``, and ``at_edge`` says what that means.
    """

    name: str
    default: str | Callable[[float, float], str]
    lower: float = 0.0
    upper: float = math.inf
    in_outcome_units: bool = False
    edge: tuple[float, float] = (0.0, math.inf)
    at_edge: str = ""
    noise_power: float = 0.0  # If it is not in the outcome's units: the noise goes as this power of it.
    default_yields: bool = True  # Whether its default priors are widened where the data are clear.
    governs: Literal["spread", "zeros"] | None = None  # What the residual checks suggest a formula for it to mend.
    stands_apart: bool = False  # Whether its part of the likelihood is a factor by itself, with one peak.
    role: str = "scalar"  # Or "threshold", or "category".

    @property
    def levels_off(self) -> bool:
        """Whether the likelihood becomes flat towards an end of the range, where a simpler family takes over."""
        return bool(self.at_edge)

    @property
    def log_noise_slope(self) -> float:
        """d log(noise) / d log(parameter), if the parameter can take all noise away; and otherwise zero."""
        return 1.0 if self.in_outcome_units else self.noise_power

    @property
    def is_precision(self) -> bool:
        """Whether the noise falls as it rises."""
        return self.noise_power < 0

    @property
    def link(self) -> Link:
        """The scale on which a formula for it is linear."""
        if self.lower < 0:
            return LogOdds() if self.role == "category" else Identity()
        return Logit() if self.upper == 1 else Log()


@dataclass(frozen=True)
class Outcome:
    """The observed values; for a binomial also the event that counts as a success, and for categories their labels."""

    values: Array
    event: str | None = None
    categories: tuple[str, ...] = ()


class KernelPiece(NamedTuple):
    """Some ``rows`` that one compiled loop serves, and their ``response``."""

    family: "Family"
    rows: Indices | slice
    response: Response


class Family:
    """A kind of outcome, with its link. ``at`` binds it to values, and gives its ``distribution``."""

    name: str
    links: tuple[Link, ...]  # The first is the default.
    distribution: type[OutcomeDistribution]
    parameters: tuple[FamilyParameter, ...] = ()
    equation: str  # For the audit, in terms of mu; {weight}, {trials} and {errors} mark where those enter.
    weight_form = " / sqrt({})"
    remedies: Mapping[str, str] = {}  # What to try when a residual check fails, by the check's name.
    takes_weights = False
    takes_trials = False
    takes_known_errors = False
    has_tails = False  # Whether its distribution has ``log_tails``, which censoring and truncation need.
    is_for_times = False
    has_proportional_hazards = False
    has_categories = False  # Then an outcome is the number of one of the ``categories``.
    categories: tuple[str, ...] = ()
    thresholds_replace_intercept = False
    predictor_for_each_category = False
    has_one_peak = False  # Whether the log likelihood is concave in all parameters, so that one start will do.
    mean_is_linked = True  # Whether the outcome's mean is the inverse link of eta, whatever else there is.
    normal_errors = False  # Then least squares fits it, unless sigma has a formula.
    exponential = False  # The coefficients' score then follows from the mean and variance, as in R's glm.
    pearson_dispersion = False  # Whether R scales errors and deviance by a Pearson dispersion, and so uses t and F.
    several_peaks = False  # Whether a far row's pull fades, so that the likelihood can have several peaks.
    resists_outliers = False  # Whether its errors, y - eta, are heavy-tailed.
    parameters_in_mean: tuple[str, ...] = ()  # Those beside mu that the outcome's mean depends on.
    outcome_term_parameters: tuple[str, ...] = ()  # Those that the distribution's ``outcome_term`` reads.

    def __init__(self) -> None:
        self.link = self.links[0]

    def with_link(self, name: object) -> Self:
        links = {link.name: link for link in self.links}
        changed = copy.copy(self)
        changed.link = links[check_choice(f"The {self.name} family's link", name, links)]
        return changed

    def at(self, eta: Any, parameters: Sequence[Any], response: Response, math: Math = NUMERIC) -> OutcomeDistribution:
        return self.distribution(self.link, eta, parameters, response, math)

    @property
    def key(self) -> str:
        return f"{self.name}-{self.link.name}"

    @property
    def support(self) -> tuple[float, float]:
        return self.distribution.support

    @property
    def discrete(self) -> bool:
        return self.distribution.discrete

    @property
    def eta_range(self) -> tuple[float, float]:
        return self.link.eta_range

    @property
    def can_separate(self) -> bool:
        """Whether some rows can be fitted ever better as their linear predictor runs off to infinity."""
        return self.discrete

    @property
    def noise_can_vanish(self) -> bool:
        """Whether its first parameter is a dispersion, and every row's density rises without end as that shrinks."""
        return not self.discrete

    @property
    def eta_has_own_unit(self) -> bool:
        """Whether a small change in eta is one that is small beside the noise, rather than beside 1."""
        return self.link.is_bounded or any(parameter.in_outcome_units for parameter in self.parameters)

    def observe(self, outcomes: Array, seen: Response, rng: np.random.Generator) -> Response:
        """What the study that gave the response ``seen`` would have recorded of these simulated ``outcomes``.

        Their last axis is the rows. Only censoring hides anything.
        """
        return replace(seen, values=outcomes)

    def with_categories(self, categories: Sequence[str]) -> Self:
        return self

    def kernel_pieces(self, response: Response) -> Iterator[KernelPiece]:
        yield KernelPiece(self, slice(None), response)

    def check_response(self, response: Response, name: str) -> None:
        """Refuse what the outcome ``name`` and its other columns cannot be together."""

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

    def can_hold(self, y: Array) -> bool:
        """Whether simulated outcomes are far enough from the limits of floating point to be what was drawn."""
        low, high = self.support
        inside = self.discrete or (np.all(y > low + 1e-250) and np.all(y < high - 1e-12))
        return bool(inside and np.all(np.abs(y) < (1e9 if self.discrete else 1e30)))

    def default_center(self, response: Response, offset: Array) -> float | None:
        """The linear predictor, less the offset, of a typical row; None if that cannot be said without the outcome."""
        return self.link.default_center(response, offset)

    def default_spread(self, response: Response, offset: Array) -> float | None:
        """The unit of the link's scale, for default priors; None if that cannot be said without the outcome."""
        return self.link.default_spread(response, offset)

    def typical_weight(self, response: Response) -> float:
        """What a typical row multiplies a precision by, for that precision's default prior."""
        return response.average(response.weights)

    def noise_unit(self, response: Response, offset: Array) -> float | None:
        """Likewise, the unit of a parameter that is ``in_outcome_units``."""
        return self.default_spread(response, offset)

    def start_eta(self, response: Response) -> Array:
        """A linear predictor that nearly reproduces each row."""
        return self.link.forward(response.y)

    def start_trust(self, y: Array) -> Array | float:
        """How much each row counts in a first fit by least squares."""
        return 1.0

    def neutral_parameters(self) -> list[float]:
        """Values of the parameters to assume before anything is known."""
        return [min(1.0, parameter.upper / 2) for parameter in self.parameters]

    def start_parameters(self, response: Response, eta: Array, counts: Array) -> list[float]:
        """Rough values of the parameters, given the linear predictor; each row counts ``counts`` times."""
        return self.neutral_parameters()
