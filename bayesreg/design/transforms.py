"""Recognise an outcome that is a log or a square root, and undo it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bayesreg.arguments import Array
from bayesreg.design.affine import Affine, AffineReader
from bayesreg.design.design import Design
from bayesreg.design.syntax import Node

_LOG_BASES = {"log": math.e, "log1p": math.e, "log2": 2.0, "log10": 10.0}


@dataclass(frozen=True)
class OutcomeTransform:
    """``log(scale * inner + shift) / rate``, or ``sqrt(scale * inner + shift)`` when ``rate`` is None."""

    inner: Node
    rate: float | None
    scale: float
    shift: float

    @property
    def name(self) -> str:
        return self.inner.value if self.inner.kind == "name" else self.inner.text

    def negated(self) -> "OutcomeTransform":
        """The same outcome, as a transform of minus ``inner``."""
        return replace(self, scale=-self.scale)

    def forward(self, values: Array) -> Array:
        argument = self.scale * values + self.shift
        return np.sqrt(argument) if self.rate is None else np.log(argument) / self.rate

    def inverse(self, values: Array) -> Array:
        with np.errstate(over="ignore"):
            return self.from_argument(np.maximum(values, 0) ** 2 if self.rate is None else np.exp(self.rate * values))

    def from_argument(self, argument: Array) -> Array:
        """``inner``, given what the log or square root was taken of."""
        return (argument - self.shift) / self.scale

    def log_slope(self, values: Array) -> Array:
        """The log of the transform's absolute Jacobian, at transformed ``values``."""
        with np.errstate(divide="ignore"):
            outer = -np.log(2 * values) if self.rate is None else -self.rate * values - math.log(self.rate)
        return outer + math.log(abs(self.scale))


def outcome_transform(design: Design) -> OutcomeTransform | None:
    """The transform in ``log(y)``, ``log10(y + 1/2)``, ``log(200 - y, 2)``, ``sqrt(y / 10)`` and the like."""
    outcome, reader = design.outcome, _reader(design)
    while outcome.kind == "brackets" or outcome.is_call("I"):
        outcome = outcome.children[0]
    if outcome.kind != "call" or outcome.value not in (*_LOG_BASES, "sqrt") or not outcome.children:
        return None
    argument, *rest = (part.children[0] if part.kind == "keyword" else part for part in outcome.children)
    rate = None
    if outcome.value != "sqrt":
        base = reader.constant(rest[0]) if rest else _LOG_BASES[outcome.value]
        if base is None or base <= 1:
            return None
        rate = math.log(base)
    line = _line(reader, argument)
    return OutcomeTransform(line.inner, rate, line.scale, line.shift + float(outcome.value == "log1p"))


def in_own_units(design: Design, outcome: Array) -> tuple[Array, Array | float]:
    """The values behind an ``outcome`` such as ``log(y)`` or ``I(y / 10)``, and the log of its absolute Jacobian."""
    if (transform := outcome_transform(design)) is not None:
        return transform.inverse(outcome), transform.log_slope(outcome)
    line = _line(_reader(design), design.outcome)
    return (outcome - line.shift) / line.scale, math.log(abs(line.scale))


def _reader(design: Design) -> AffineReader:
    return AffineReader(design.outcome_columns, design.state)


def _line(reader: AffineReader, node: Node) -> Affine:
    """An expression such as a / b has no units of its own to return to, so 100 * (a / b) stays a percentage."""
    line = reader.read(node)
    return line if line.inner.kind == "name" or line.scale == 1 else Affine(node)
