"""What a hypothesis says, in the form that every method answers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesreg.analysis.hypothesis.arithmetic import Edge, Expression
from bayesreg.arguments import Array, Indices, Mask

COMPARISONS = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}
FLIPPED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


@dataclass(frozen=True)
class Bound:
    """Expression number ``row`` stands in this ``relation``, one of ``COMPARISONS``, to a number."""

    row: int
    relation: str
    value: float

    @property
    def alternative(self) -> str:
        return "less" if self.relation.startswith("<") else "greater"


@dataclass(frozen=True)
class Restrictions:
    """``expressions`` are of ``count`` quantities. Without ``bounds``, the hypothesis is that all of them are zero.

    Otherwise it is that every bound holds; or, for the ``outside`` of a range, that either does. An expression is the
    left side less the right, except that a range keeps what lies between its ends.
    """

    texts: list[str]
    expressions: list[Expression]
    count: int
    bounds: tuple[Bound, ...] = ()
    outside: bool = False

    @cached_property
    def linear(self) -> Array | None:
        """If every expression is linear, a row for each: the quantities' weights, and then a constant."""
        rows = [row for expression in self.expressions if (row := expression.linear(self.count)) is not None]
        return np.vstack(rows) if len(rows) == len(self.expressions) else None

    @cached_property
    def used(self) -> Indices:
        """The quantities that matter."""
        if self.linear is not None:
            return np.flatnonzero(self.linear[:, :-1].any(axis=0))
        parts = (part for expression in self.expressions for part in expression.walk())
        return np.unique([int(part.value) for part in parts if part.kind == "quantity"]).astype(np.intp)

    @cached_property
    def edges(self) -> list[Edge]:
        return [edge for expression in self.expressions for edge in expression.edges()]

    @property
    def is_of_single_quantities(self) -> bool:
        """Whether each expression only moves and scales one quantity."""
        return self.linear is not None and bool(np.all(np.count_nonzero(self.linear[:, :-1], axis=1) == 1))

    @property
    def compound_test(self) -> str | None:
        """What a classical test of several bounds is called."""
        if len(self.bounds) < 2:
            return None
        if self.outside:
            return "minimum effect"
        return "equivalence" if len(self.expressions) == 1 else "intersection-union"

    @property
    def name(self) -> str:
        return ", ".join(self.texts)

    def evaluate(self, quantities: Array) -> Array:
        """Draws by quantities, to draws by expressions."""
        if self.linear is not None:
            return quantities[..., self.used] @ self.linear[:, self.used].T + self.linear[:, -1]
        return np.stack([expression.evaluate(quantities) for expression in self.expressions], axis=-1)

    def edge_distances(self, quantities: Array) -> Array:
        """Draws by ``edges``: how far each argument is above its edge."""
        return np.stack([edge.argument.evaluate(quantities) - edge.at for edge in self.edges], axis=-1)

    def hold(self, evaluated: Array) -> Mask:
        """Whether the bounds hold, in each row of draws by expressions."""
        each = [COMPARISONS[bound.relation](evaluated[..., bound.row], bound.value) for bound in self.bounds]
        return np.any(each, axis=0) if self.outside else np.all(each, axis=0)
