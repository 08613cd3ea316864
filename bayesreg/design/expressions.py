"""Evaluate the inside of a term: columns, constants, operators and listed functions."""

import inspect
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np

from bayesreg.arguments import Array
from bayesreg.design.columns import Labels, Table, as_labels, check_not_disguised, label, near_duplicates
from bayesreg.design.functions import (
    CONSTANTS,
    CONTRASTS,
    FACTOR_FUNCTIONS,
    FUNCTIONS,
    Learn,
    NotNumbersError,
    items,
    numbers,
)
from bayesreg.design.syntax import Node
from bayesreg.errors import DataError, DataWarning, listing, suggestion, warn

# What a design has learnt, by the key of the piece of formula that learnt it. Plain JSON values only.
State = dict[str, dict[str, Any]]

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power,
    "%%": np.mod, "%/%": np.floor_divide,
    "<": np.less, ">": np.greater, "<=": np.less_equal, ">=": np.greater_equal, "==": np.equal, "!=": np.not_equal,
    "&": np.logical_and, "&&": np.logical_and, "|": np.logical_or, "||": np.logical_or,
}  # fmt: skip
_MAX_RANGE = 10_000


def columns_in(nodes: Iterable[Node], available: Collection[str]) -> list[str]:
    """The columns that the pieces read. Refuses unknown names and unlisted functions before any is run."""
    found: dict[str, None] = {}
    for root in nodes:
        contrasts = {id(argument) for argument in _contrast_arguments(root)}
        for node in root.walk():
            if node.kind == "call" and node.value not in FUNCTIONS:
                raise node.error(_unknown_function(node.value))
            if node.kind != "name" or id(node) in contrasts:
                continue
            if node.value in available:
                found[node.value] = None
            elif node is root or node.value not in CONSTANTS or node.value in CONTRASTS:
                raise node.error(f"The data have no column {node.value!r}. {suggestion(node.value, available)}")
    return list(found)


def _contrast_arguments(root: Node) -> list[Node]:
    calls = [node for node in root.walk() if node.is_call("C")]
    later = [part for call in calls for argument in call.children[1:] for part in argument.walk()]
    return [node for node in later if node.kind == "name" and node.value in CONTRASTS]


def _unknown_function(name: str) -> str:
    column, _, method = name.rpartition(".")
    if column and method in ("mean", "std", "min", "max", "median", "var"):
        return (
            f"{name}() would be computed anew on every set of rows. Write center({column}), scale({column}) or "
            f"{'sd' if method == 'std' else method}({column}), which keep their training values."
        )
    if name in ("offset", "cbind"):
        return f"{name}() stands on its own, {'as a term' if name == 'offset' else 'as the outcome'}."
    return f"{name!r} is not a function that a formula may call. {suggestion(name, FUNCTIONS)}"


class Evaluator:
    """Evaluates pieces of one formula on one table. While ``learning`` it adds to ``state``."""

    def __init__(self, table: Table, state: State, *, learning: bool) -> None:
        self.table, self.state, self.learning = table, state, learning
        self._may_be_discarded = False
        self._stand_in: tuple[Node, Array, Array] | None = None

    def learn_from(self, call: Node, points: Array, weights: Array) -> None:
        """Have ``call`` learn from weighted points, in place of its first argument's rows."""
        self._stand_in = call.children[0], points, weights
        self.value(call)
        self._stand_in = None

    def numeric(self, node: Node) -> Array:
        """A piece that must be one finite number a row."""
        value = self.value(node)
        if isinstance(value, Labels):
            raise self._not_numbers(node, "it holds labels where numbers are needed")
        if not isinstance(value, np.ndarray | np.generic | bool) or np.ndim(value) > 1:
            raise node.error(f"{node.text} must be one number for each row.")
        return np.broadcast_to(np.asarray(value, dtype=np.float64), len(self.table))

    def predictor(self, node: Node, inherited_levels: Iterable[str] = ()) -> Array | Labels:
        """An atom of a term: one column, a basis, or a factor under its learnt levels."""
        value = self.value(node)
        if not isinstance(value, Labels) and (not isinstance(value, np.ndarray) or value.ndim == 0):
            raise node.error(f"{node.text} does not vary by row, so it cannot be a term.")
        key = f"levels:{node.key}"
        # As in R a comparison is a factor, while a column of flags is the numbers 0 and 1.
        if self.learning and (isinstance(value, Labels) or value.dtype == bool):
            column = as_labels(value)
            present = self.checked_levels(node, column)
            known = set(present)
            order = dict.fromkeys([*(level for level in inherited_levels if level in known), *present])
            self.state[key] = {"levels": list(order), "contrast": column.contrast}
        if key in self.state:
            return self._under_levels(node, as_labels(value), self.state[key]["levels"])
        if isinstance(value, Labels):
            raise self._not_numbers(node, "it held numbers when the model was made, but holds labels here")
        return value

    def checked_levels(self, node: Node, column: Labels) -> list[str]:
        """The levels that occur, unless they look like an accident."""
        check_not_disguised(column, node.text)
        self.check_spelling(node, column)
        return column.present()

    def check_spelling(self, node: Node, column: Labels) -> None:
        if alike := near_duplicates(column.present()):
            message = f"{node.text} has levels that differ only in case or spacing: {listing(alike)}."
            if column.origin != "declared":
                raise DataError(
                    f"{message} Tidy them, for example with .str.strip().str.lower(); "
                    f"if they are distinct groups, write factor({node.text})."
                )
            warn(f"{message} They are kept as distinct groups.", DataWarning)

    def _under_levels(self, node: Node, column: Labels, levels: list[str]) -> Labels:
        recoded = column.recoded(levels)
        if (recoded.codes < 0).any():
            unseen = column[recoded.codes < 0].present()
            raise DataError(f"{node.text} has no level {listing(unseen)}; the model knows {listing(levels, 20)}.")
        return recoded

    def value(self, node: Node, *, keep_flags: bool = False) -> Any:
        """Any piece. Whatever is numeric is checked to be finite where it arises."""
        if self._stand_in and node is self._stand_in[0]:
            return self._stand_in[1]
        if node.kind == "name":
            value = self.table.columns.get(node.value, CONSTANTS.get(node.value))
            if isinstance(value, np.ndarray) and value.dtype == bool and not keep_flags:
                value = value.astype(np.float64)
        elif node.kind == "number":
            value = np.float64(node.value)
        elif node.kind == "text":
            value = node.value
        else:
            try:
                with np.errstate(all="ignore"):
                    value = self._call(node) if node.kind == "call" else self._operate(node)
            except NotNumbersError as error:
                raise self._not_numbers(node, str(error)) from None
            except ValueError as error:
                raise node.error(f"Cannot work out {node.text}: {error}.") from None
        if isinstance(value, np.ndarray | np.floating) and not self._may_be_discarded:
            self._check_finite(node, value)
        return value

    def _check_finite(self, node: Node, value: Any) -> None:
        finite = np.isfinite(value)
        if finite.all():
            return
        if finite.ndim == 0:
            raise node.error(f"{node.text} is not a finite number.")
        faulty = ~finite.reshape(len(finite), -1).all(axis=1)
        cause = "is infinite" if node.kind == "name" else "is infinite or undefined"
        needs = " Its argument must be positive." if node.value in ("log", "log2", "log10") and node.children else ""
        where = self.table.locate(faulty)
        raise DataError(node.underlined(f"{node.text} {cause} in {where}.{needs} Mend or drop those rows."))

    def _not_numbers(self, node: Node, cause: str) -> Exception:
        for part in node.walk():
            if part.kind == "name" and isinstance(column := self.table.columns.get(part.value), Labels):
                check_not_disguised(column, part.text)
                cause += f" ({part.text} holds {listing(column.present(), 3)})"
                break
        return DataError(node.underlined(f"Cannot use {node.text}: {cause}."))

    def _operate(self, node: Node) -> Any:
        if node.kind == "dot" or node.value == "~":
            raise ValueError("it has no meaning inside a call or an outcome")
        values = [self.value(child) for child in node.children]
        if node.kind == "brackets":
            return values[0]
        if node.kind == "prefix":
            return numbers(values[0]) == 0 if node.value == "!" else _OPERATORS[node.value](0.0, numbers(values[0]))
        if node.value == ":":
            first, last = (float(numbers(items(value)[0])) for value in values)
            if not 0 <= last - first <= _MAX_RANGE:
                raise ValueError(f"a range must rise, by at most {_MAX_RANGE:,}")
            return np.arange(first, last + 0.5).tolist()
        if node.value == "%in%" or (node.value in ("==", "!=") and any(isinstance(v, Labels | str) for v in values)):
            return self._matches(node, *values) ^ (node.value == "!=")
        total = values[0]
        for symbol, value in zip(node.value[1:] if node.kind == "sum" else [node.value], values[1:], strict=True):
            left, right = numbers(total), numbers(value)
            if {left.ndim, right.ndim} == {1, 2}:
                raise ValueError("a basis of several columns cannot be combined with one column; use ':'")
            total = _OPERATORS[symbol](left, right)
        return total

    def _matches(self, node: Node, left: Any, right: Any) -> Any:
        if isinstance(left, str):
            left, right = right, left
        if not isinstance(left, Labels) and np.ndim(left) != 1:
            raise ValueError("one side must be a column")
        column = as_labels(left)
        if isinstance(right, Labels):
            return column.codes == right.recoded(column.levels).codes
        wanted = [label(item) for item in items(right)]
        if self.learning:
            present = self.checked_levels(node.children[0], column) if column.origin != "declared" else column.present()
            if isinstance(left, Labels) and (absent := [level for level in wanted if level not in present]):
                raise ValueError(f"no row holds {listing(absent)}. {suggestion(absent[0], present).rstrip('.')}")
        return column.recoded(wanted).codes >= 0

    def _call(self, node: Node) -> Any:
        function = FUNCTIONS[node.value]
        positional, named = [], {}
        outer = self._may_be_discarded
        for position, argument in enumerate(node.children):
            inner = argument.children[0] if argument.kind == "keyword" else argument
            # ifelse(x > 0, log(x), 0) is fine: only the branch taken must be finite.
            self._may_be_discarded = outer or (node.value == "ifelse" and position > 0)
            if node.value == "C" and position and inner.kind == "name" and inner.value in CONTRASTS:
                value = CONTRASTS[inner.value]
            else:
                value = self.value(inner, keep_flags=node.value in FACTOR_FUNCTIONS)
            if argument.kind == "keyword":
                named[argument.value.lower().replace(".", "_")] = value
            else:
                positional.append(value)
        self._may_be_discarded = outer
        learn = Learn(self.state, node.key, self._stand_in[2] if self._stand_in else None)
        signature = inspect.signature(function)
        try:
            signature.bind(learn, *positional, **named)
        except TypeError as error:
            raise ValueError(
                f"{error}; {node.value}() takes {', '.join(list(signature.parameters)[1:]) or 'nothing'}"
            ) from None
        return function(learn, *positional, **named)
