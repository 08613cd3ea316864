"""Arithmetic on named quantities: a tree that can be evaluated, spelt out, and recognised as linear."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import special

from bayesreg.arguments import Array
from bayesreg.errors import BayesregError

LARGEST = 1e100  # Its square, over that of any standard error, still fits in a float.


@dataclass(frozen=True)
class Function:
    """``edges`` are the values of its first argument at which it stops being smooth or defined."""

    apply: Callable[..., Array]
    edges: tuple[float, ...] = ()
    arguments: int = 1


FUNCTIONS = {
    "abs": Function(np.abs, (0,)),
    "sqrt": Function(np.sqrt, (0,)),
    "exp": Function(np.exp),
    "expm1": Function(np.expm1),
    "log": Function(np.log, (0,)),
    "log2": Function(np.log2, (0,)),
    "log10": Function(np.log10, (0,)),
    "log1p": Function(np.log1p, (-1,)),
    **dict.fromkeys(("plogis", "inv_logit", "expit"), Function(special.expit)),
    **dict.fromkeys(("qlogis", "logit"), Function(special.logit, (0, 1))),
    "pnorm": Function(special.ndtr),
    "qnorm": Function(special.ndtri, (0, 1)),
    "sin": Function(np.sin),
    "cos": Function(np.cos),
    "atan": Function(np.arctan),
    "tanh": Function(np.tanh),
    "atanh": Function(np.arctanh, (-1, 1)),
    "min": Function(np.minimum, arguments=2),
    "max": Function(np.maximum, arguments=2),
}
_OPERATORS: dict[str, Callable[..., Array]] = {
    "sum": lambda *parts: reduce(np.add, parts),
    "negative": np.negative,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
}


@dataclass(frozen=True)
class Expression:
    """``kind`` is "number", "quantity", an operator or a function. A quantity's ``value`` is its position."""

    kind: str
    text: str
    operands: tuple["Expression", ...] = ()
    value: float = 0.0

    @property
    def is_number(self) -> bool:
        return self.kind == "number"

    def walk(self) -> Iterator["Expression"]:
        yield self
        for operand in self.operands:
            yield from operand.walk()

    def evaluate(self, quantities: Array) -> Array:
        """The last axis of ``quantities`` goes. A value that does not exist, as the log of -1, is refused."""
        if self.is_number:
            return np.full(quantities.shape[:-1], self.value)
        if self.kind == "quantity":
            return quantities[..., int(self.value)]
        parts = [operand.evaluate(quantities) for operand in self.operands]
        apply = _OPERATORS.get(self.kind) or FUNCTIONS[self.kind].apply
        with np.errstate(all="ignore"):
            result = apply(*parts)
        undefined = np.isnan(result) & ~np.isnan(parts).any(axis=0)
        if undefined.any():
            example = " and ".join(
                f"{operand.text} is {part[undefined].flat[0]:.3g}"
                for operand, part in zip(self.operands, parts, strict=True)
                if not operand.is_number
            )
            where = f" in {undefined.sum():,} of {undefined.size:,} draws" if undefined.size > 1 else ""
            raise BayesregError(
                f"{self.text} has no value{where}{f', as when {example}' if example else ''}. "
                "State the hypothesis on a scale where it always has one."
            )
        return result

    def linear(self, count: int) -> Array | None:
        """The weights of ``count`` quantities followed by a constant, or None if it is not linear in them."""
        if self.kind in ("number", "quantity"):
            row = np.zeros(count + 1)
            row[-1 if self.is_number else int(self.value)] = self.value if self.is_number else 1.0
            return row
        rows = [each for operand in self.operands if (each := operand.linear(count)) is not None]
        if len(rows) < len(self.operands):
            return None
        with np.errstate(all="ignore"):
            if self.kind in ("sum", "negative"):
                return _OPERATORS[self.kind](*rows)
            if self.kind == "*" and self.operands[0].is_number:
                return rows[1] * rows[0][-1]
            if self.kind in ("*", "/") and self.operands[1].is_number:
                return rows[0] * (rows[1][-1] if self.kind == "*" else 1 / rows[1][-1])
        return None

    def edges(self) -> Iterator["Edge"]:
        """Every place where a part of it stops being smooth."""
        for part in self.walk():
            if part.kind == "/" and not part.operands[1].is_number:
                yield Edge(part, part.operands[1], 0, is_pole=True)
            elif part.kind == "^" and not part.operands[0].is_number:
                base, power = part.operands
                if not (power.is_number and power.value >= 0 and power.value % 1 == 0):
                    yield Edge(part, base, 0, is_pole=power.is_number and power.value < 0)
            elif part.kind in ("min", "max"):
                yield Edge(part, difference(*part.operands), 0)
            elif part.kind in FUNCTIONS:
                yield from (Edge(part, part.operands[0], at) for at in FUNCTIONS[part.kind].edges)


@dataclass(frozen=True)
class Edge:
    """``whole`` has a corner, an end or a pole where ``argument`` equals ``at``."""

    whole: Expression
    argument: Expression
    at: float
    is_pole: bool = False

    def refusal(self, method: str, level: float) -> BayesregError:
        if self.is_pole:
            return BayesregError(
                f"{method} has no bounded interval for {self.whole.text}: the {level * 100:g}% interval of "
                f"{self.argument.text} includes zero. Multiply it out, as in 'a = 2 * b' for 'a / b = 2', "
                "or use sample()."
            )
        return BayesregError(
            f"{method} needs {self.whole.text} to be smooth, which it is not where {self.argument.text} is "
            f"{self.at:g}, inside its {level * 100:g}% interval. State the hypothesis without it, or use sample()."
        )


def number(value: float, text: str) -> Expression:
    if not abs(value) <= LARGEST:
        raise BayesregError(f"In the hypothesis, {text} is not a finite number below {LARGEST:g}.")
    return Expression("number", text, value=value)


def combine(kind: str, text: str, *operands: Expression) -> Expression:
    """Arithmetic on numbers alone is done at once, so that ``x < log(0.8)`` is linear."""
    made = Expression(kind, text, operands)
    if kind == "/" and operands[1].is_number and not operands[1].value:
        raise BayesregError(f"In the hypothesis, {text} divides by zero.")
    if all(operand.is_number for operand in operands):
        return number(float(made.evaluate(np.empty((1, 0)))[0]), text)
    return made


def difference(left: Expression, right: Expression) -> Expression:
    if right.is_number and not right.value:
        return left
    taken = f"({right.text})" if right.operands else right.text
    return combine("sum", f"{left.text} - {taken}", left, combine("negative", f"-{taken}", right))
