"""Expand a formula's operators into terms, each a product of columns or calls ("atoms")."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from bayesreg.design.rules import Rules
from bayesreg.design.syntax import Node, name_node

MAX_TERMS = 5_000
_MAX_TERMS_ON_THE_WAY = 100_000  # Some may yet be subtracted.
_MAX_STEPS = 2_000_000  # About a second.

# Terms in order, each under the set of its atoms, since a:b and b:a are one term.
Products = dict[frozenset[int], tuple[int, ...]]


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


def expand(predictors: Node, other_columns: Sequence[str], rules: Rules) -> Terms:
    """The terms in R's order: main effects, then pairs, and so on. ``.`` stands for ``other_columns``."""
    walker = _Walker([name_node(name) for name in other_columns], rules)
    products = walker.terms(predictors, sign=1).values()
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
    other_columns: Sequence[Node]
    rules: Rules
    intercept: bool = True
    atoms: dict[str, tuple[int, Node]] = field(default_factory=dict)
    offsets: dict[str, Node] = field(default_factory=dict)
    groups: list[Node] = field(default_factory=list)
    visits: list[int] = field(default_factory=list)  # The atoms, each time that one is met.
    steps: int = 0

    def terms(self, node: Node, sign: int) -> Products:
        """``sign`` is 0 inside a product."""
        if node.kind == "brackets":
            inner = node.children[0]
            if inner.kind == "infix" and inner.value in ("|", "||") and sign == 1:
                self.groups.append(inner)
                return {}
            return self.terms(inner, sign)
        if node.kind in ("sum", "prefix") and node.value != "!":
            return self.sum(node, node.value, node.children, sign)
        if node.kind == "dot":
            return self.sum(node, "+" * len(self.other_columns), self.other_columns, sign)
        if node.kind == "number" and float(node.value) in (0, 1) and sign:
            self.intercept = (float(node.value) == 1) == (sign == 1)
            return {}
        if node.is_call("offset"):
            if sign != 1 or len(node.children) != 1 or node.children[0].kind == "keyword":
                raise node.error("An offset takes one value and is added on its own: '+ offset(-x)'.")
            self.offsets.setdefault(node.key, node)
            return {}
        if node.kind in ("name", "call", "is.na"):
            atom = self.atoms.setdefault(node.key, (len(self.atoms), node))[0]
            self.visits.append(atom)
            return {frozenset([atom]): (atom,)}
        if node.kind == "infix" and node.value in ("*", ":", "/", "%in%", "^"):
            return self.product(node)
        if node.kind == "infix" and node.value in ("|", "||"):
            raise node.error("A group term stands in brackets and is added on its own: 'x + (1 | g)'.")
        if node.kind == "infix" and node.value == "~":
            raise node.error("A formula has only one '~'. Put ';' between two formulas.")
        raise node.error(
            f"{node.text!r} is not a term. Arithmetic and comparisons go inside I(), as in I(2 * x) or I(x > 0), "
            "and a name that needs quoting goes in backticks."
        )

    def spend(self, node: Node, steps: int, terms: int) -> None:
        self.steps += steps
        if self.steps > _MAX_STEPS or terms > _MAX_TERMS_ON_THE_WAY:
            raise node.error(f"This expands to too many terms; the limit is {MAX_TERMS:,}.")

    def sum(self, node: Node, signs: str, parts: Sequence[Node], sign: int) -> Products:
        total: Products = {}
        for symbol, part in zip(signs, parts, strict=True):
            piece = self.terms(part, sign if symbol == "+" else -sign)
            for atoms, product in piece.items():
                if symbol == "+":
                    total.setdefault(atoms, product)
                else:
                    total.pop(atoms, None)
            self.spend(node, len(piece), len(total))
        return total

    def cross(self, node: Node, left: Products, right: Products) -> Products:
        """Each term on the left times each on the right."""
        self.spend(node, len(left) * len(right), 0)
        crossed: Products = {}
        for first_atoms, first in left.items():
            for second_atoms, second in right.items():
                if (atoms := first_atoms | second_atoms) not in crossed:
                    crossed[atoms] = tuple(dict.fromkeys(first + second))
            self.spend(node, len(first) * len(right) // 10, len(crossed))
        return crossed

    def product(self, node: Node) -> Products:
        base, other = node.children
        if base.kind == "number" or (other.kind == "number" and node.value != "^"):
            raise node.error(f"Outside I(), '{node.value}' combines terms. For arithmetic write I({node.text}).")
        left = self.terms(base, sign=0)
        first_visit = len(self.visits)
        right = left if node.value == "^" else self.terms(other, sign=0)
        if self.rules.strict and not (left and right):
            raise node.error("One side of this has no terms.")
        if node.value == "^":
            return self.power(node, left)
        if node.value == ":":
            return self.cross(node, left, right)
        if node.value == "%in%":
            remaining = frozenset[int]().union(*right)
            outer = [atom for atom in self.visits[first_visit:] if atom in remaining or not self.rules.as_r]
            return self.cross(node, left, _one_term(outer))
        if node.value == "/":
            return _union(left, self.cross(node, _one_term(atom for term in left.values() for atom in term), right))
        return _union(left, right, self.cross(node, left, right))

    def power(self, node: Node, terms: Products) -> Products:
        base, order = node.children
        if len(terms) == 1 and self.rules.strict:
            raise node.error(f"Outside I(), '^' crosses terms and would give just {base.text}. Write I({node.text}).")
        if order.kind != "number" or not float(order.value).is_integer() or float(order.value) < 1:
            raise order.error("The order of interactions must be a whole number from 1 up, as in (a + b + c)^2.")
        crossed = terms
        for _ in range(int(min(float(order.value), len(terms))) - 1):
            crossed = self.cross(node, crossed, terms)
        return crossed


def _one_term(atoms: Iterable[int]) -> Products:
    product = tuple(dict.fromkeys(atoms))
    return {frozenset(product): product}


def _union(*parts: Products) -> Products:
    united: Products = {}
    for part in parts:
        for atoms, product in part.items():
            united.setdefault(atoms, product)
    return united
