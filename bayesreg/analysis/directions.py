"""The directions along which a parameter of the family might vary, each with the terms that would let it."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np

from bayesreg.arguments import Array, Indices
from bayesreg.design.columns import Labels, has_gaps
from bayesreg.design.expressions import columns_in
from bayesreg.design.groups import GroupTerm
from bayesreg.design.syntax import Node, name_node, parse_several
from bayesreg.spec import Spec

MAX_PREDICTORS = 50
# A factor with more levels, or with a smaller one, is better served by a group term than by a coefficient for each.
_MOST_LEVELS, _FEWEST_IN_A_LEVEL = 12, 5


@dataclass(frozen=True, eq=False)
class Trend:
    """A number for each row. ``terms`` are formula text.

    A predictor ``may_bend``. If it ``is_modelled``, the parameter's formula has its straight line already.
    """

    name: str
    terms: tuple[str, ...]
    values: Array
    is_prediction: bool = False
    may_bend: bool = False
    is_modelled: bool = False


@dataclass(frozen=True, eq=False)
class Bend:
    """The middle of a predictor's ``line`` against both its ends."""

    name: str
    line: Trend
    values: Array


@dataclass(frozen=True, eq=False)
class Partition:
    """The rows by the levels of a factor or a grouping. ``terms`` are formula text."""

    name: str
    terms: tuple[str, ...]
    codes: Indices
    as_group_term: bool


Direction = Trend | Bend | Partition


def predictor_atoms(spec: Spec) -> list[Node]:
    """The columns and calls that the formulas' terms are made of."""
    atoms = (layout.terms.atoms[atom] for layout in spec.design.layouts for atom in layout.terms.used)
    return list({atom.key: atom for atom in atoms}.values())


def right_side(spec: Spec, parameter: str) -> Node | None:
    """Of the parameter's formula as the user wrote it, if it has one."""
    later = parse_several(spec.design.formula)[1:] if len(spec.predictors) > 1 else []
    return next((tree.children[1] for tree in later if tree.children[0].value == parameter), None)


def directions(spec: Spec, parameter: str, prediction: Array) -> list[Trend | Partition]:
    """Each predictor and grouping, the weights and the prediction; of those in the parameter's formula, the lines."""
    modelled = _modelled_columns(spec, parameter)

    def is_new(*nodes: Node) -> bool:
        return not modelled or not modelled.issuperset(columns_in(nodes, spec.design.columns))

    found: list[Trend | Partition] = []
    for group in spec.groups:
        if group.term.name not in modelled:
            found.append(Partition(group.term.name, (_group_term(group.term),), spec.group_rows(group).levels, True))
    for atom in filter(is_new, predictor_atoms(spec)[:MAX_PREDICTORS]):
        found += _along(spec, atom, modelled)
    found += _straight_lines(spec, parameter)
    if spec.row_weights is not None and spec.weights is not None and spec.weights not in modelled:
        found.append(Trend(spec.weights, (f"log({name_node(spec.weights).key})",), spec.row_weights))
    if terms := _terms_of_the_mean(spec, modelled):
        found.append(Trend("the prediction", terms, prediction, is_prediction=True))
    by_name: dict[str, Trend | Partition] = {}
    for direction in found:
        by_name.setdefault(direction.name, direction)
    return list(by_name.values())


def _straight_lines(spec: Spec, parameter: str) -> Iterator[Trend]:
    """The numbers in the parameter's formula whose column it has in no other form."""
    for design in spec.design.predictors:
        if design.parameter != parameter:
            continue
        terms = design.layout.terms
        atoms = [terms.atoms[atom] for atom in terms.used][:MAX_PREDICTORS]
        uses = Counter(column for atom in atoms for column in columns_in([atom], spec.design.columns))
        for atom in atoms:
            columns = columns_in([atom], spec.design.columns)
            if all(uses[column] == 1 for column in columns):
                lines = (each for each in _along(spec, atom, columns) if isinstance(each, Trend))
                yield from (replace(line, is_modelled=True) for line in lines)


def advised_terms(spec: Spec, parameter: str, needed: list[Direction]) -> list[str]:
    """The parameter's formula with these directions added. A curve takes the place of its straight line."""
    present = right_side(spec, parameter)
    terms = [] if present is None or present.text == "1" else _summands(present)
    for direction in needed:
        if not isinstance(direction, Bend):
            terms += direction.terms
            continue
        line, (text,) = direction.line, direction.line.terms
        if not line.is_modelled:
            terms.append(_curve(line))
        elif [term for term in terms if re.search(rf"(?<![\w.]){re.escape(text)}(?![\w.])", term)] == [text]:
            terms[terms.index(text)] = _curve(line)
        else:  # It is in an interaction too, whose columns would repeat the curve's.
            terms.append(f"I({text}^2)")
    return list(dict.fromkeys(terms))


def _summands(node: Node) -> list[str]:
    if node.kind == "sum" and "-" not in node.value:
        return [child.text for child in node.children]
    return [node.text]


def _curve(line: Trend) -> str:
    """A spline needs room for its knots."""
    knots = np.quantile(line.values, [0, 1 / 3, 2 / 3, 1])
    has_room = np.all(np.diff(knots) > 0) and len(np.unique(line.values)) > len(knots)
    return f"ns({line.terms[0]}, 3)" if has_room else f"poly({line.terms[0]}, 2)"


def _modelled_columns(spec: Spec, parameter: str) -> set[str]:
    """The columns in the parameter's terms, and the names of its groupings."""
    for design in spec.design.predictors:
        if design.parameter == parameter:
            layouts = [design.layout, *(term.layout for term in design.groups)]
            nodes = [node for layout in layouts for node in layout.terms.nodes]
            return {*columns_in(nodes, spec.design.columns), *(term.name for term in design.groups)}
    return set()


def _spelling(node: Node) -> str:
    """A name that came from ``.`` has no text with its backticks."""
    return node.key if node.kind == "name" else node.text


def _group_term(term: GroupTerm) -> str:
    return f"(1 | {':'.join(map(_spelling, term.factors))})"


def _along(spec: Spec, atom: Node, modelled: Collection[str]) -> Iterator[Trend | Partition]:
    name, text = atom.value if atom.kind == "name" else atom.text, _spelling(atom)
    values = spec.table.columns.get(name) if atom.kind == "name" and name in spec.numeric_ranges else None
    if values is None or has_gaps(values):
        values = spec.design.evaluator(spec.table).predictor(atom)
    if isinstance(values, Labels):
        as_group_term = len(values.levels) > _MOST_LEVELS or bool(values.counts().min() < _FEWEST_IN_A_LEVEL)
        yield Partition(name, (f"(1 | {text})" if as_group_term else text,), values.codes, as_group_term)
    elif values.ndim == 1:
        yield Trend(name, (text,), values, may_bend=True)
    else:  # A basis, such as poly(x, 2), stands for the columns that it is made from.
        for column in columns_in([atom], spec.design.columns):
            values = spec.table.columns[column]
            if column in spec.numeric_ranges and column not in modelled and not has_gaps(values):
                yield Trend(column, (name_node(column).key,), values, may_bend=True)


def _terms_of_the_mean(spec: Spec, modelled: set[str]) -> tuple[str, ...]:
    """Those that a parameter's formula would need, to follow the mean."""
    design = spec.design.mean
    terms = design.layout.terms
    products = [[terms.atoms[atom] for atom in product] for product in terms.products]
    products += [[offset.children[0]] for offset in terms.offsets]
    found = [
        ":".join(map(_spelling, nodes))
        for nodes in products
        if not modelled or not modelled.issuperset(columns_in(nodes, spec.design.columns))
    ]
    return (*found, *(_group_term(term) for term in design.groups if term.name not in modelled))
