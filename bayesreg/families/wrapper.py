"""What all wrappers share. Censoring, truncation, known errors, hurdles and extra zeros each wrap another family."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from bayesreg.arguments import Array
from bayesreg.design.expressions import Evaluator
from bayesreg.design.syntax import Node
from bayesreg.families.base import Family, Outcome
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.links import NUMERIC, Math
from bayesreg.families.response import Response

# A wrapper has these as the family inside has them, until it says otherwise.
_TAKEN_OVER = (
    "name", "links", "link", "parameters", "equation", "weight_form", "remedies", "takes_weights", "takes_trials",
    "has_tails", "several_peaks", "parameters_in_mean", "mean_is_linked", "outcome_term_parameters",
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class WrappedOutcome(OutcomeDistribution):
    """The inner family's parameters come first, and then any of the wrapper's own."""

    family: "WrappedFamily" = field(kw_only=True)

    @property
    def inner(self) -> OutcomeDistribution:
        inner = self.family.inner
        return inner.at(self.eta, self.parameters[: len(inner.parameters)], self.response, self.math)

    @property
    def support(self) -> tuple[float, float]:  # type: ignore[override]
        return self.family.support

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        return self.family.discrete

    def eta_unit(self) -> Array:
        return self.inner.eta_unit()

    def outcome_term(self, y: Any) -> Any:
        return self.inner.outcome_term(y)


class WrappedFamily(Family):
    distribution: type[WrappedOutcome]

    def __init__(self, inner: Family) -> None:
        self.inner = inner
        vars(self).update({name: getattr(inner, name) for name in _TAKEN_OVER})

    def with_link(self, name: object) -> Any:
        changed = super().with_link(name)
        changed.inner = self.inner.with_link(name)
        return changed

    def at(self, eta: Any, parameters: Sequence[Any], response: Response, math: Math = NUMERIC) -> OutcomeDistribution:
        return self.distribution(self.link, eta, parameters, response, math, family=self)

    @property
    def support(self) -> tuple[float, float]:
        return self.inner.support

    @property
    def discrete(self) -> bool:
        return self.inner.discrete

    @property
    def can_separate(self) -> bool:
        return self.inner.can_separate

    @property
    def noise_can_vanish(self) -> bool:
        return False

    @property
    def eta_has_own_unit(self) -> bool:
        return self.inner.eta_has_own_unit

    def read_outcome(self, parts: Sequence[Node], evaluator: Evaluator, trials: Array | None) -> Outcome:
        return self.inner.read_outcome(parts, evaluator, trials)

    def can_hold(self, y: Array) -> bool:
        return self.inner.can_hold(y)

    def default_center(self, response: Response, offset: Array) -> float | None:
        return self.inner.default_center(response, offset)

    def default_spread(self, response: Response, offset: Array) -> float | None:
        return self.inner.default_spread(response, offset)

    def noise_unit(self, response: Response, offset: Array) -> float | None:
        return self.inner.noise_unit(response, offset)

    def start_eta(self, response: Response) -> Array:
        return self.inner.start_eta(response)

    def start_trust(self, y: Array) -> Array | float:
        return self.inner.start_trust(y)

    def start_parameters(self, response: Response, eta: Array, counts: Array) -> list[float]:
        return self.inner.start_parameters(response, eta, counts)
