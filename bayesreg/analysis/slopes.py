"""How fast each column of the design moves with one column of the data, by the chain rule.

Differences of predictions would not do: across a step they divide a jump by a tiny distance. Here a step is flat, so
each row has the slope of the piece that it lies in. For ``ifelse(x < 2, 3 * x, floor(x) + x^2)`` that is 3 at x = 1,
and 0 + 2x = 4 at x = 2. At a kink, such as ``abs(x)`` has at 0, a row has the mean of the slopes on its two sides.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from bayesreg.analysis.formulas_read import FormulasRead, unread
from bayesreg.analysis.group_choice import GroupChoice
from bayesreg.arguments import Array
from bayesreg.design.columns import Table
from bayesreg.design.design import PredictorDesign
from bayesreg.design.encoded import EncodedRows, PredictorRows
from bayesreg.design.expressions import Evaluator
from bayesreg.design.factor_functions import FACTOR_FUNCTIONS
from bayesreg.design.function_arguments import Learn, numbers
from bayesreg.design.functions import FUNCTIONS
from bayesreg.design.groups import GroupRows
from bayesreg.design.matrix import Layout
from bayesreg.design.summaries import SUMMARIES
from bayesreg.design.syntax import Node
from bayesreg.errors import BayesregError
from bayesreg.spec import Spec

_DERIVATIVES: dict[str, Callable[[Array], Array]] = {
    **dict.fromkeys(("I", "as.numeric"), np.ones_like),
    **dict.fromkeys(("exp", "expm1"), np.exp),
    **dict.fromkeys(("qlogis", "logit"), lambda x: 1 / (x * (1 - x))),
    "plogis": lambda x: special.expit(x) * special.expit(-x),
    "log2": lambda x: 1 / (x * np.log(2)),
    "log10": lambda x: 1 / (x * np.log(10)),
    "log1p": lambda x: 1 / (1 + x),
    "sqrt": lambda x: 0.5 / np.sqrt(x),
    "square": lambda x: 2 * x,
    "sin": np.cos,
    "cos": lambda x: -np.sin(x),
    "tan": lambda x: 1 / np.cos(x) ** 2,
    "asin": lambda x: 1 / np.sqrt(1 - x**2),
    "atan": lambda x: 1 / (1 + x**2),
    "tanh": lambda x: 1 / np.cosh(x) ** 2,
    "asinh": lambda x: 1 / np.hypot(1, x),
}
# Steps, labels, and numbers that were frozen at training.
_FLAT = {"sign", "floor", "ceiling", "ceil", "round", "as.integer", "c", "cut", "seq", *FACTOR_FUNCTIONS, *SUMMARIES}
_ARITHMETIC = ("*", "/", "^", "%%")  # Every other operator gives a step.
_KINKED = ("abs", "pmin", "pmax")
_POLYNOMIAL_PIECES = ("center", "scale", "poly", "bs", "ns")
_DIFFERENCE = 1e-6  # As a share of the shortest polynomial piece.


def reads(node: Node, name: str) -> bool:
    """Whether a piece of a formula uses the column."""
    return any(part.kind == "name" and part.value == name for part in node.walk())


def design_slopes(spec: Spec, formulas: FormulasRead, name: str, choice: GroupChoice, table: Table) -> EncodedRows:
    """The derivative of the encoded rows of ``table``; and so of their linear predictors."""
    evaluator = spec.design.evaluator(table)

    def slopes_of(layout: Layout) -> Array:
        return _layout_slopes(spec, layout, evaluator, name)

    def of_predictor(design: PredictorDesign) -> PredictorRows:
        if design.parameter not in formulas.parameters:
            return unread(design, len(table))
        offset = np.zeros(len(table))
        for node in design.layout.terms.offsets:
            if reads(node, name):
                offset += _slope(spec, evaluator, node.children[0], name)
        groups = tuple(
            GroupRows(term.encode(evaluator).levels, slopes_of(term.layout)) if term.name in choice.included else None
            for term in design.groups
        )
        averaged = tuple(slopes_of(term.layout) for term in design.groups if choice.averaged)
        matrix = slopes_of(design.layout)
        return PredictorRows(matrix, design.layout.missing_in_empty_cells(offset, matrix, slopes_of), groups, averaged)

    return EncodedRows(tuple(map(of_predictor, spec.design.predictors)))


def moves(slopes: PredictorRows) -> bool:
    groups = [rows.values for rows in slopes.groups if rows is not None]
    return any(part is not None and part.any() for part in (slopes.matrix, slopes.offset, *groups, *slopes.integrated))


def _layout_slopes(spec: Spec, layout: Layout, evaluator: Evaluator, name: str) -> Array:
    """The product rule: a column is a product of atoms, and each in turn is replaced by its slope."""
    slopes = np.zeros((len(evaluator.table), len(layout.columns)), order="F")
    atoms = layout.terms.atoms
    for atom in layout.terms.used:
        if layout.factor(atom) or not reads(atoms[atom], name):
            continue
        places = [k for k, column in enumerate(layout.columns) if any(part.atom == atom for part in column.parts)]
        columns = tuple(layout.columns[k] for k in places)
        others = {part.atom for column in columns for part in column.parts} - {atom}
        values = {other: evaluator.predictor(atoms[other]) for other in others}
        values[atom] = _slope(spec, evaluator, atoms[atom], name)
        slopes[:, places] += replace(layout, columns=columns).fill(values, len(evaluator.table))
    return slopes


def _slope(spec: Spec, evaluator: Evaluator, node: Node, name: str) -> Array:
    """The derivative of a numeric piece in each row."""
    column, training = evaluator.table.columns[name], spec.design.evaluator(spec.table)
    if node.kind == "name":
        return np.ones(len(column))
    sides = [np.ones(len(column))]
    if any(part.kind == "call" and part.value in _KINKED for part in node.walk()):
        # At either end of the data, only the side that has data counts.
        low, high = spec.table.columns[name].min(), spec.table.columns[name].max()
        sides = [np.where(column == high, -1.0, 1.0), np.where(column == low, 1.0, -1.0)]
    total = np.zeros(np.shape(evaluator.value(node)) or len(column))
    with np.errstate(all="ignore"):
        for side in sides:
            rate = np.broadcast_to(_Movement(evaluator, name, side, training).rate(node), total.shape)
            total += (side * rate.T).T
    if (faulty := ~np.isfinite(total).reshape(len(column), -1).all(axis=1)).any():
        raise BayesregError(
            f"The slope of {node.text} is infinite in {evaluator.table.locate(faulty)}. {compare_values_instead(name)}"
        )
    return total / len(sides)


def compare_values_instead(name: str) -> str:
    return f"Compare two values instead: marginal_effects({name!r}, values=[a, b])."


def _times(first: Any, second: Any) -> Array:
    """A product in which zero wins: sqrt(pmax(x, 0)) stands still at x = -1, although sqrt is vertical at 0."""
    return np.where((first == 0) | (second == 0), 0.0, first * second)


@dataclass(frozen=True)
class _Movement:
    """The column ``name`` moves up or down in each row, as ``side`` is 1 or -1. ``training`` has the data's rows."""

    evaluator: Evaluator
    name: str
    side: Array
    training: Evaluator

    def rate(self, node: Node) -> Any:
        """How fast a piece moves in each row; plain 0 if it stands still in all."""
        if not reads(node, self.name):
            return 0.0
        if node.kind == "name":
            return self.side
        if node.kind == "brackets":
            return self.rate(node.children[0])
        if node.kind in ("sum", "prefix") and node.value != "!":
            terms = zip(node.value, map(self.rate, node.children), strict=True)
            return sum(rate if sign == "+" else -rate for sign, rate in terms)
        if node.kind == "infix" and node.value in _ARITHMETIC:
            return self._chain(node, list(node.children))
        if node.kind != "call" or node.value in _FLAT:
            return 0.0
        arguments = _arguments(node)
        if node.value == "ifelse":
            return self._branches(*arguments.values())
        if node.value in _POLYNOMIAL_PIECES:
            return self._polynomial(node, arguments)
        return self._chain(node, list(arguments.values()))

    def _chain(self, node: Node, arguments: list[Node]) -> Any:
        rates = [self.rate(argument) for argument in arguments]
        if not any(np.any(rate) for rate in rates):
            return 0.0
        values = [numbers(self.evaluator.value(argument)) for argument in arguments]
        match node.value, values:
            case "*", [a, b]:
                derivatives = [b, a]
            case "/", [a, b]:
                derivatives = [1 / b, -a / b**2]
            case "^" | "power", [a, b]:
                derivatives = [_times(b, a ** (b - 1)), _times(a**b, np.log(a))]
            case "%%", [a, b]:
                derivatives = [1.0, -(a // b)]
            case "log", [a, *base]:
                derivatives = [1 / (a * np.log(base[0]) if base else a)]
            case "abs", [a]:
                return np.where(a == 0, np.abs(rates[0]), np.sign(a) * rates[0])
            case "pmin" | "pmax", [a, b]:
                choose = np.minimum if node.value == "pmin" else np.maximum
                return np.where(a == b, choose(*rates), np.where(choose(a, b) == a, *rates))
            case function, [a] if function in _DERIVATIVES:
                derivatives = [_DERIVATIVES[function](a)]
            case _:
                raise BayesregError(f"The slope of {node.text} is not known. {compare_values_instead(self.name)}")
        return sum(_times(derivative, rate) for derivative, rate in zip(derivatives, rates, strict=False))

    def _branches(self, test: Node, yes: Node, no: Node) -> Array:
        """Each branch is worked out on its own rows alone, since it need not be finite in the others."""
        chosen = np.broadcast_to(numbers(self.evaluator.value(test)) != 0, len(self.side))
        rate = np.zeros(len(self.side))
        for rows, branch in ((chosen, yes), (~chosen, no)):
            if rows.any() and reads(branch, self.name):
                evaluator = self.evaluator.on(self.evaluator.table[rows])
                rate[rows] = replace(self, evaluator=evaluator, side=self.side[rows]).rate(branch)
        return rate

    def _polynomial(self, call: Node, arguments: dict[str, Node]) -> Any:
        """These are continuous and made of polynomials, so a central difference is safe."""
        inner = self.rate(arguments["x"])
        if not np.any(inner):
            return 0.0
        values = {parameter: self.evaluator.value(argument) for parameter, argument in arguments.items()}
        x, learnt = numbers(values.pop("x")), self.evaluator.state.get(call.key, {})
        seen = numbers(self.training.unchecked(arguments["x"]))
        seen = seen[np.isfinite(seen)]
        breaks = np.unique([*learnt.get("knots", ()), *learnt.get("boundary", (seen.min(), seen.max()))])
        shortest = np.diff(breaks).min() if len(breaks) > 1 else 1.0
        reach = np.maximum(_DIFFERENCE * shortest, 1e3 * np.spacing(np.abs(x)))
        learn = Learn(self.evaluator.state, call.key, self.evaluator.rules)
        above, below = (FUNCTIONS[call.value](learn, moved, **values) for moved in (x + reach, x - reach))
        return _times((above - below).T / ((x + reach) - (x - reach)), inner).T


def _arguments(call: Node) -> dict[str, Node]:
    """A call's arguments under their parameters' names, in the function's own order."""
    keywords = [argument for argument in call.children if argument.kind == "keyword"]
    named = {keyword.value.lower().replace(".", "_"): keyword.children[0] for keyword in keywords}
    positional = [argument for argument in call.children if argument.kind != "keyword"]
    bound = inspect.signature(FUNCTIONS[call.value]).bind(None, *positional, **named)
    return dict(list(bound.arguments.items())[1:])
