"""Expand a formula's operators into terms, and choose how each factor is coded within them.

formulaic does both, on a copy of the formula in which every column or call ("atom") is a placeholder.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd
from formulaic import SimpleFormula
from formulaic.materializers import PandasMaterializer
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.types import Factor, Term

from bayesreg.design.syntax import Node, name_node, parse
from bayesreg.errors import FormulaError

MAX_TERMS = 5_000
_MAX_PRODUCTS = 100_000
_MAX_INTERACTING_FACTORS = 8
_TWO_LEVELS = pd.Categorical(["a", "b"])
_PARSER = DefaultFormulaParser(include_intercept=False)


@dataclass(frozen=True)
class Terms:
    """One linear predictor. ``products`` index ``atoms``, which are in order of first appearance."""

    intercept: bool
    atoms: tuple[Node, ...]
    products: tuple[tuple[int, ...], ...]
    offsets: tuple[Node, ...]
    groups: tuple[Node, ...]

    @property
    def used(self) -> list[int]:
        """The atoms that some term still uses; ``. - id`` mentions one that none does."""
        return sorted({atom for product in self.products for atom in product})

    @property
    def nodes(self) -> list[Node]:
        """Everything that is evaluated to fill the linear predictor."""
        return [*(self.atoms[atom] for atom in self.used), *(offset.children[0] for offset in self.offsets)]


def split_formula(formula: object) -> tuple[Node, Node]:
    """The outcome and the predictors."""
    if not isinstance(formula, str):
        raise FormulaError(f"The formula must be text, such as 'y ~ x'; got {type(formula).__name__}.")
    tree = parse(formula)
    if (tree.kind, tree.value) != ("infix", "~"):
        raise tree.error("A formula needs an outcome, '~' and predictors, such as 'y ~ x'.")
    outcome, predictors = tree.children
    return outcome, predictors


def expand(predictors: Node, other_columns: Sequence[str]) -> Terms:
    """The terms in R's order: main effects, then pairs, and so on. ``.`` stands for ``other_columns``."""
    walker = _Walker(other_columns)
    text, _ = walker.terms(predictors, sign=1)
    products = [
        tuple(int(factor.expr[1:]) for factor in term.factors)
        for term in (_PARSER.get_terms(text).root if text else ())
    ]
    if len(products) > MAX_TERMS:
        raise predictors.error(f"This expands to {len(products):,} terms; the limit is {MAX_TERMS:,}.")
    return Terms(
        walker.intercept,
        tuple(node for _, node in walker.atoms.values()),
        tuple(sorted(products, key=len)),
        tuple(walker.offsets.values()),
        tuple(walker.groups),
    )


@dataclass
class _Walker:
    other_columns: Sequence[str]
    intercept: bool = True
    atoms: dict[str, tuple[int, Node]] = field(default_factory=dict)
    offsets: dict[str, Node] = field(default_factory=dict)
    groups: list[Node] = field(default_factory=list)

    def terms(self, node: Node, sign: int) -> tuple[str, int]:
        """Placeholder text and a bound on its number of terms. ``sign`` is 0 inside a product."""
        if node.kind == "brackets":
            inner = node.children[0]
            if inner.kind == "infix" and inner.value in ("|", "||") and sign == 1:
                self.groups.append(inner)
                return "", 0
            return self.terms(inner, sign)
        if node.kind in ("sum", "prefix") and node.value != "!":
            return self.sum(node.value, node.children, sign)
        if node.kind == "dot":
            columns = [name_node(name) for name in self.other_columns]
            return self.sum("+" * len(columns), columns, sign)
        if node.kind == "number" and float(node.value) in (0, 1) and sign:
            self.intercept = (float(node.value) == 1) == (sign == 1)
            return "", 0
        if node.is_call("offset"):
            if sign != 1 or len(node.children) != 1:
                raise node.error("An offset takes one value and is added on its own: '+ offset(-x)'.")
            self.offsets.setdefault(node.key, node)
            return "", 0
        if node.kind in ("name", "call"):
            return f"v{self.atoms.setdefault(node.key, (len(self.atoms), node))[0]}", 1
        if node.kind == "infix" and node.value in ("*", ":", "/", "%in%", "^"):
            return self.product(node)
        if node.kind == "infix" and node.value in ("|", "||"):
            raise node.error("A group term stands in brackets and is added on its own: 'x + (1 | g)'.")
        if node.kind == "infix" and node.value == "~":
            raise node.error("A formula has only one '~'.")
        raise node.error(
            f"{node.text!r} is not a term. Arithmetic and comparisons go inside I(), as in I(2 * x) or I(x > 0), "
            "and a name that needs quoting goes in backticks."
        )

    def sum(self, signs: str, parts: Sequence[Node], sign: int) -> tuple[str, int]:
        text, size = "", 0
        for symbol, part in zip(signs, parts, strict=True):
            piece, count = self.terms(part, sign if symbol == "+" else -sign)
            if piece and (text or symbol == "+"):
                text += f" {symbol} {piece}" if text else piece
                size += count
        return (f"({text})" if text else ""), size

    def product(self, node: Node) -> tuple[str, int]:
        base, other = node.children
        if base.kind == "number" or (other.kind == "number" and node.value != "^"):
            raise node.error(f"Outside I(), '{node.value}' combines terms. For arithmetic write I({node.text}).")
        left, size = self.terms(base, sign=0)
        if node.value == "^":
            if size == 1:
                raise node.error(
                    f"Outside I(), '^' crosses terms and would give just {base.text}. Write I({node.text})."
                )
            if other.kind != "number" or not float(other.value).is_integer() or float(other.value) < 1:
                raise other.error("The order of interactions must be a whole number from 1 up, as in (a + b + c)^2.")
            order = int(min(float(other.value), size))
            text, size = f"({left} ^ {order})", size ** min(order, 20)
        else:
            right, count = self.terms(other, sign=0)
            symbol = ":" if node.value == "%in%" else node.value
            if node.value == "%in%":
                right = f"({':'.join(dict.fromkeys(right.translate(_ONLY_NAMES).split()))})"
            text, size = f"({left} {symbol} {right})", size * count + (size + count) * (symbol != ":")
            left = left if count else ""
        if not left:
            raise node.error("One side of this has no terms.")
        if size > _MAX_PRODUCTS:
            raise node.error(f"This expands to too many terms; the limit is {MAX_TERMS:,}.")
        return text, size


_ONLY_NAMES = str.maketrans(dict.fromkeys("()+-*/:^", " "))

# An atom and whether it drops a level; a term is one or more products of these.
Coded = tuple[tuple[int, bool], ...]


def code_factors(terms: Terms, factors: set[int]) -> list[list[Coded]]:
    """For each term, the products whose columns add exactly what earlier terms do not already span."""
    with_factors = [product for product in terms.products if factors.intersection(product)]
    coded: dict[tuple[int, ...], list[Coded]] = {}
    if with_factors:
        widest = max(with_factors, key=lambda product: len(factors.intersection(product)))
        if len(factors.intersection(widest)) > _MAX_INTERACTING_FACTORS:
            raise terms.atoms[widest[0]].error(f"A term may cross at most {_MAX_INTERACTING_FACTORS} factors.")
        # A purely numeric term matters only as the margin of a term with factors, as x is of x:g.
        margins = {frozenset(product) - factors for product in with_factors}
        relevant = [p for p in terms.products if frozenset(p) in margins or factors.intersection(p)]
        prototype = pd.DataFrame({f"v{a}": _TWO_LEVELS if a in factors else [0.0, 1.0] for p in relevant for a in p})
        formula = [Term([Factor("1", eval_method="literal")])] * terms.intercept
        formula += [Term([Factor(f"v{atom}", eval_method="lookup") for atom in product]) for product in relevant]
        matrix = PandasMaterializer(prototype).get_model_matrix(
            SimpleFormula(formula, _ordering="none"), output="numpy", na_action="ignore"
        )
        for product, row in zip(relevant, matrix.model_spec.structure[terms.intercept :], strict=True):
            coded[product] = [
                tuple((int(part.factor.expr[1:]), part.reduced) for part in scoped.factors)
                for scoped in row.scoped_terms
            ]
    return [coded.get(product, [tuple((atom, False) for atom in product)]) for product in terms.products]
