"""Recognise an outcome that is a log or square root of one column, and undo it."""

import math
from dataclasses import dataclass

import numpy as np

from bayesreg.arguments import Array
from bayesreg.design.syntax import Node

_LOG_BASES = {"log": math.e, "log1p": math.e, "log2": 2.0, "log10": 10.0}


@dataclass(frozen=True)
class OutcomeTransform:
    """``log(inner + added) / rate``, or ``sqrt(inner + added)`` when ``rate`` is None."""

    inner: Node
    rate: float | None
    added: float = 0.0

    @property
    def name(self) -> str:
        return self.inner.value if self.inner.kind == "name" else self.inner.text

    def forward(self, values: Array) -> Array:
        return np.sqrt(values + self.added) if self.rate is None else np.log(values + self.added) / self.rate

    def inverse(self, values: Array) -> Array:
        if self.rate is None:
            return np.maximum(values, 0) ** 2 - self.added
        with np.errstate(over="ignore"):
            return np.exp(self.rate * values) - self.added

    def log_slope(self, values: Array) -> Array:
        """The log Jacobian of the transform, at transformed ``values``."""
        with np.errstate(divide="ignore"):
            return -np.log(2 * values) if self.rate is None else -self.rate * values - math.log(self.rate)


def outcome_transform(outcome: Node) -> OutcomeTransform | None:
    """The transform in ``log(y)``, ``log10(y + 1)``, ``log(y, 2)``, ``sqrt(y)`` and the like."""
    while outcome.kind == "brackets" or outcome.is_call("I"):
        outcome = outcome.children[0]
    if outcome.kind != "call" or outcome.value not in (*_LOG_BASES, "sqrt") or not outcome.children:
        return None
    inner, *rest = (part.children[0] if part.kind == "keyword" else part for part in outcome.children)
    if rest and rest[0].kind != "number":
        return None
    base = float(rest[0].value) if rest else _LOG_BASES.get(outcome.value)
    if base is not None and base <= 1:
        return None
    added = float(outcome.value == "log1p")
    if inner.kind == "sum" and len(inner.children) == 2:
        first, second = inner.children
        if second.kind == "number":
            inner, added = first, added + float(inner.value[1] + second.value)
        elif first.kind == "number" and inner.value == "++":
            inner, added = second, added + float(first.value)
    return OutcomeTransform(inner, base and math.log(base), added)
