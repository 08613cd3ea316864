"""Evaluate the inside of a term: columns, constants, operators and listed functions."""

import inspect
import keyword
from collections.abc import Callable, Collection, Iterable
from functools import cached_property
from typing import Any

import numpy as np

from bayesreg.arguments import Array, Mask
from bayesreg.design import comparisons
from bayesreg.design.columns import (
    EXACT_INTEGERS,
    Labels,
    Table,
    as_labels,
    check_not_disguised,
    has_gaps,
    is_long_integer,
    with_stand_ins,
)
from bayesreg.design.factor_functions import CONTRASTS, FACTOR_FUNCTIONS
from bayesreg.design.foreign_words import describe_foreign_word
from bayesreg.design.function_arguments import MAX_CONSTANTS, Learn, NotNumbersError, items, numbers, row_by_row
from bayesreg.design.functions import CONSTANTS, FUNCTIONS, LEARN_FROM_VALUES
from bayesreg.design.gaps import Gaps, ifelse_parts
from bayesreg.design.precision import check_digits
from bayesreg.design.rules import TODAY, Rules
from bayesreg.design.spelling import check_not_respelt, checked_labels, in_known_precision, look_alikes
from bayesreg.design.syntax import Node
from bayesreg.errors import DataError, listing, suggestion

# What a design has learnt, by the key of the piece of formula that learnt it. Plain JSON values only.
State = dict[str, dict[str, Any]]

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power,
    "%%": np.mod, "%/%": np.floor_divide,
    "<": np.less, ">": np.greater, "<=": np.less_equal, ">=": np.greater_equal, "==": np.equal, "!=": np.not_equal,
    "&": np.logical_and, "&&": np.logical_and, "|": np.logical_or, "||": np.logical_or,
}  # fmt: skip
_MAX_LISTED = 100_000
_COMPARISONS = ("<", ">", "<=", ">=", "==", "!=")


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
    if name in ("offset", "cbind", "Surv"):
        return f"{name}() stands on its own, {'as a term' if name == 'offset' else 'as the outcome'}."
    if foreign := describe_foreign_word(name):
        return foreign
    return f"{name!r} is not a function that a formula may call. {suggestion(name, [*FUNCTIONS, 'is.na'])}"


class Evaluator:
    """Evaluates pieces of one formula on one table. While ``learning`` it adds to ``state``."""

    def __init__(self, table: Table, state: State, *, learning: bool, rules: Rules = TODAY) -> None:
        self.table, self.state, self.learning, self.rules = table, state, learning, rules
        self._may_be_discarded = False
        self._stand_in: tuple[Node, Array, Array] | None = None

    def on(self, table: Table) -> "Evaluator":
        """The same, with the same state, on other rows."""
        return Evaluator(table, self.state, learning=self.learning, rules=self.rules)

    @cached_property
    def gaps(self) -> Gaps:
        return Gaps(self.table, self._truth)

    @cached_property
    def _incomplete(self) -> set[str]:
        return {name for name, column in self.table.columns.items() if has_gaps(column)}

    def unchecked(self, node: Node) -> Any:
        """A piece that need not be finite in every row."""
        outer, self._may_be_discarded = self._may_be_discarded, True
        value = self.value(node)
        self._may_be_discarded = outer
        return value

    def _truth(self, node: Node) -> Any:
        value = self.unchecked(node)
        if isinstance(value, Labels):
            raise self._not_numbers(node, "it holds labels where TRUE or FALSE is needed")
        if not isinstance(value, np.ndarray | np.generic | int) or np.ndim(value) > 1:
            raise node.error(f"{node.text} must be TRUE or FALSE in each row.")
        return np.abs(np.sign(numbers(value)))

    def _whole(self, node: Node) -> Any:
        """A piece that every row needs. Rows that lack it were dropped, but setting a column can make more."""
        if self._incomplete and (missing := self.gaps.of(node)).any():
            lacking = [name for name in columns_in([node], self.table.columns) if name in self._incomplete]
            raise DataError(
                f"With the values asked for, {node.text} needs {listing(lacking)} where it is missing: "
                f"{self.table.locate(missing)}. Fill it in, or use predict() at rows that give it."
            )
        return self.value(node)

    def _is_blank(self, node: Node) -> bool:
        """Whether a piece is missing in all of some new rows, so that not even its type is known."""
        return not self.learning and bool(self._incomplete) and bool(self.gaps.of(node).all())

    def _bits(self, node: Node, value: Any) -> int:
        """The width that a value came in, if it is a column's own."""
        if not self.table.bits or not isinstance(value, np.ndarray) or value.dtype != np.float64:
            return 64
        for name in self.table.bits.keys() & {part.value for part in node.walk() if part.kind == "name"}:
            if np.array_equal(value, with_stand_ins(self.table.columns[name])):
                return self.table.bits[name]
        return 64

    def learn_from(self, call: Node, points: Array, weights: Array) -> None:
        """Have ``call`` learn from weighted points, in place of its first argument's rows."""
        self._stand_in = call.children[0], points, weights
        self.value(call)
        self._stand_in = None

    def numeric(self, node: Node) -> Array:
        """A piece that must be one finite number a row."""
        value = self._whole(node)
        if isinstance(value, Labels):
            raise self._not_numbers(node, "it holds labels where numbers are needed")
        if not isinstance(value, np.ndarray | np.generic | int) or np.ndim(value) > 1:
            raise node.error(f"{node.text} must be one number for each row.")
        return np.broadcast_to(np.asarray(value, dtype=np.float64), len(self.table))

    def predictor(self, node: Node, inherited_levels: Collection[str] = ()) -> Array | Labels:
        """An atom of a term: one column, a logical, a basis, or a factor under its learnt levels."""
        value = self._whole(node)
        if not isinstance(value, Labels) and (not isinstance(value, np.ndarray) or value.ndim == 0):
            raise node.error(f"{node.text} does not vary by row, so it cannot be a term.")
        key = f"levels:{node.key}"
        if self.learning and (isinstance(value, Labels) or (value.dtype == bool and _is_operation(node))):
            value = self._learn_levels(node, as_labels(value), dict.fromkeys(inherited_levels))
        if key in self.state:
            if self.rules.strict:
                check_digits(node.text, value, self.state[key]["levels"], self._bits(node, value))
            return self._under_levels(node, as_labels(value), self.state[key]["levels"])
        if isinstance(value, Labels):
            raise self._not_numbers(node, "it held numbers when the model was made, but holds labels here")
        return value if value.dtype == bool and self.rules.logicals_are_factors else np.asarray(value, np.float64)

    def labels(self, node: Node, known: Collection[str] = ()) -> Labels:
        """A piece that must name each row's group."""
        value = self._whole(node)
        if not isinstance(value, Labels) and np.ndim(value) != 1:
            raise node.error(f"{node.text} must give each row one label.")
        if self.rules.strict and self.learning:
            return checked_labels(node.text, value, self._bits(node, value))
        if self.rules.strict:
            check_digits(node.text, value, known, self._bits(node, value))
        return as_labels(value, self.rules)

    def checked_levels(self, node: Node, column: Labels) -> list[str]:
        """The levels that occur, unless they look like an accident."""
        check_not_disguised(column, node.text)
        if self.rules.strict:
            checked_labels(node.text, column)
        return column.present()

    def _learn_levels(self, node: Node, column: Labels, inherited: Collection[str]) -> Labels:
        column = in_known_precision(column, inherited)
        present = dict.fromkeys(self.checked_levels(node, column))
        if self.rules.strict:  # Else a level's prior would be dropped in silence, for want of its level.
            check_not_respelt(node.text, present, [level for level in inherited if level not in present])
        order = dict.fromkeys([*(level for level in inherited if level in present), *present])
        self.state[f"levels:{node.key}"] = {"levels": list(order), "contrast": column.contrast}
        return column

    def _under_levels(self, node: Node, column: Labels, levels: list[str]) -> Labels:
        column = in_known_precision(column, set(levels))
        recoded = column.recoded(levels)
        if (recoded.codes < 0).any():
            unseen = column[recoded.codes < 0].present()
            alike = next(iter(look_alikes(unseen, levels).values()), None)
            hint = "" if alike is None else f" Did you mean {alike!r}?"
            raise DataError(f"{node.text} has no level {listing(unseen)}; the model knows {listing(levels, 20)}.{hint}")
        return recoded

    def value(self, node: Node) -> Any:
        """Any piece. Whatever is numeric is checked to be finite where it arises."""
        if self._stand_in and node is self._stand_in[0]:
            return self._stand_in[1]
        if self._is_blank(node):
            return np.ones(len(self.table))
        value: Any
        if node.kind == "name":
            value = self.table.columns.get(node.value, CONSTANTS.get(node.value))
            if node.value in self._incomplete:
                value = with_stand_ins(value)
            if is_long_integer(value) and not self.rules.exact_numbers:
                value = numbers(value)
        elif node.kind == "number":
            value = np.float64(node.value)
            if node.value.isdecimal() and EXACT_INTEGERS <= value < np.inf and self.rules.exact_numbers:
                value = int(node.value)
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
        if isinstance(value, np.ndarray | np.floating) and value.dtype.kind == "f":
            if self._incomplete and value.ndim and not (finite := np.isfinite(value)).all():
                value = np.where(self.gaps.of(node) & ~finite.T, 1.0, value.T).T  # A stand-in is never at fault.
            if not self._may_be_discarded:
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
        left = self.value(node.children[0])
        if node.kind == "brackets":
            return left
        if node.kind == "is.na":
            if not isinstance(left, Labels) and np.ndim(left) != 1:
                raise ValueError("it needs one column")
            return self._unless_undefined(self.gaps.of(node.children[0]).copy(), left)
        if node.kind == "prefix" and node.value == "!":
            return self._unless_undefined(numbers(left) == 0, left)
        if node.kind == "prefix":
            return -left if type(left) is int and node.value == "-" else _OPERATORS[node.value](0.0, numbers(left))
        if node.kind == "sum":
            for sign, child in zip(node.value[1:], node.children[1:], strict=True):
                left = _arithmetic(sign, left, self.value(child))
            return left
        right = self.value(node.children[1])
        if node.value == ":":
            return _range(left, right, self.rules)
        if node.value in (*_COMPARISONS, "%in%"):
            holds = self._compare(node, left, right)
            if node.value == "%in%" and self._incomplete:
                holds = holds & ~self.gaps.among(node.children)
            return self._unless_undefined(holds, left, right)
        if node.value in ("&", "&&", "|", "||"):
            return self._unless_undefined(_arithmetic(node.value, left, right), left, right)
        return _arithmetic(node.value, left, right)

    def _unless_undefined(self, logical: Any, *operands: Any) -> Any:
        """In a branch of ``ifelse`` a number may be undefined, and then so is any comparison with it."""
        if not self._may_be_discarded or not self.rules.strict:
            return logical
        for operand in operands:
            if isinstance(operand, np.ndarray) and operand.dtype == np.float64 and np.isnan(operand).any():
                logical = np.where(np.isnan(operand), np.nan, logical)
        return logical

    def _compare(self, node: Node, left: Any, right: Any) -> Any:
        symbol, first = node.value, node.children[0]
        if self.rules.strict:
            if symbol != "%in%" and first.kind == "infix" and first.value in _COMPARISONS:
                raise ValueError("comparisons cannot be chained; join them with &, as in a < x & x < b")
            comparisons.check_sides(symbol, left, right)
        if symbol == "%in%" or (symbol in ("==", "!=") and any(isinstance(v, Labels | str) for v in (left, right))):
            return self._matches(node, left, right) ^ (symbol == "!=")
        if self.rules.exact_numbers:
            return _OPERATORS[symbol](*comparisons.comparable(left, right))
        return _arithmetic(symbol, left, right)

    def _matches(self, node: Node, left: Any, right: Any) -> Any:
        side = node.children[0]
        if isinstance(left, str):
            left, right, side = right, left, node.children[1]
        if not isinstance(left, Labels) and np.ndim(left) != 1:
            raise ValueError("one side must be a column")
        if not isinstance(left, Labels) and not isinstance(right, Labels):
            return comparisons.is_among(left, items(right), self.rules)
        left = as_labels(left)
        if isinstance(right, Labels):
            if self.rules.strict and "text" in (left.origin, right.origin):
                check_not_respelt(side.text, left.present(), set(right.present()) - set(left.present()))
            return left.codes == right.recoded(left.levels).codes
        wanted = comparisons.as_levels(items(right))
        left, key = in_known_precision(left, wanted), f"compared:{node.key}"
        if self.learning:
            present = self.checked_levels(side, left) if left.origin != "declared" else left.present()
            if absent := [level for level in wanted if level not in present]:
                raise ValueError(f"no row holds {listing(absent)}. {suggestion(absent[0], present).rstrip('.')}")
            self.state[key] = {"distinct": list(look_alikes(present, wanted))}
        elif key in self.state:
            check_not_respelt(side.text, left.present(), dict.fromkeys([*self.state[key]["distinct"], *wanted]))
        return left.recoded(wanted).codes >= 0

    def _argument(self, call: Node, position: int, node: Node) -> Any:
        if call.value == "C" and position and node.kind == "name" and node.value in CONTRASTS:
            return CONTRASTS[node.value]
        if node in (branches := ifelse_parts(call)[1:]) and self._is_blank(node):
            node = branches[0] if node is branches[1] else branches[1]  # No row takes it, so only its type counts.
        outer = self._may_be_discarded
        # ifelse(x > 0, log(x), 0) is fine: only the branch taken must be finite. Nor need the breaks of cut.
        self._may_be_discarded = outer or (call.value in ("ifelse", "cut") and position > 0)
        value = self.value(node)
        self._may_be_discarded = outer
        if not isinstance(value, np.ndarray):
            return value
        if call.value in FACTOR_FUNCTIONS and self.rules.strict:
            known = self.state.get(f"levels:{call.key}", {}).get("levels", ())
            check_digits(node.text, value, known, self._bits(node, value))
        if call.value == "I" and node.kind == "name" and not self.rules.logicals_are_factors:
            return numbers(value)
        return value

    def _call(self, node: Node) -> Any:
        function = FUNCTIONS[node.value]
        positional, named, constants = [], {}, 0
        for position, argument in enumerate(node.children):
            value = self._argument(node, position, argument.children[0] if argument.kind == "keyword" else argument)
            constants += len(value) if isinstance(value, list) else 0
            if constants > _MAX_LISTED:
                raise ValueError(f"a call may list at most {_MAX_LISTED:,} values")
            if argument.kind != "keyword":
                positional.append(value)
                continue
            name = argument.value.lower().replace(".", "_")
            if keyword.iskeyword(name):  # Such as seq's from.
                name += "_"
            if name in named and self.rules.strict:
                raise ValueError(f"{argument.value}= is given twice")
            named[name] = value
        learn = Learn(self.state, node.key, self.rules, self._stand_in[2] if self._stand_in else None)
        signature = inspect.signature(function)
        try:
            signature.bind(learn, *positional, **named)
        except TypeError as error:
            takes = ", ".join(name.rstrip("_").replace("_", ".") for name in list(signature.parameters)[1:])
            raise ValueError(f"{error}; {node.value}() takes {takes or 'nothing'}") from None
        if self._incomplete and node.value in LEARN_FROM_VALUES and node.key not in self.state:
            self._learn_where_present(node, learn, positional, named)
        return function(learn, *positional, **named)

    def _learn_where_present(self, call: Node, learn: Learn, positional: list[Any], named: dict[str, Any]) -> None:
        """Means and knots come from the values that there are, as with R's ``na.rm = TRUE``."""

        def present(argument: Node, value: Any) -> Any:
            if not isinstance(value, np.ndarray) or not value.ndim:
                return value
            missing: Mask = self.gaps.among([argument] if call.value in ("min", "max") else call.children)
            if missing.all():
                raise DataError(call.underlined(f"{argument.text} is missing in every row used."))
            return value[~missing]

        unnamed = [child for child in call.children if child.kind != "keyword"]
        keywords = [child for child in call.children if child.kind == "keyword"]
        by_name = dict(zip(named, map(present, keywords, named.values()), strict=True))
        FUNCTIONS[call.value](learn, *map(present, unnamed, positional), **by_name)


def _is_operation(node: Node) -> bool:
    """Whether a logical is worked out, as ``I(x > 0)`` is. Its columns are then named after their levels."""
    while node.kind in ("brackets", "keyword") or node.is_call("I"):
        node = node.children[0]
    return node.kind in ("infix", "prefix")


def _arithmetic(symbol: str, left: Any, right: Any) -> Any:
    if symbol in ("+", "-", "*", "/", "^") and (isinstance(left, list) or isinstance(right, list)):
        return _on_lists(symbol, left, right)
    first, second = row_by_row(left, right)
    if symbol in ("%%", "%/%") and is_long_integer(left) and not second.ndim and second and not second % 1:
        # The digits of a long identifier, which float64 would lose.
        return _OPERATORS[symbol](np.asarray(left, dtype=object), int(right))
    return _OPERATORS[symbol](first, second)


def _on_lists(symbol: str, left: Any, right: Any) -> list[float]:
    """As in 0:4 / 4. R would recycle a list along a column, or along a longer list."""
    first, second = (np.array([numbers(member) for member in items(side)]) for side in (left, right))
    if 1 not in (len(first), len(second)) and len(first) != len(second):
        raise ValueError("the lists differ in length")
    return _OPERATORS[symbol](first, second).tolist()


def _range(start: Any, end: Any, rules: Rules) -> list[float]:
    first, last = (float(numbers(items(value)[0])) if items(value) else np.nan for value in (start, end))
    if not 0 <= last - first <= MAX_CONSTANTS:
        raise ValueError(f"a range must rise, by at most {MAX_CONSTANTS:,}")
    count = int(last - first + 1e-10) + 1 if rules.as_r else int(np.ceil(last - first + 0.5))
    return [first + step for step in range(count)]
