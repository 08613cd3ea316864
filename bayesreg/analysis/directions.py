"""The directions along which a parameter of the family might vary, each with the terms that would let it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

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
    """A number for each row. ``terms`` are formula text."""

    name: str
    terms: tuple[str, ...]
    values: Array
    is_prediction: bool = False


@dataclass(frozen=True, eq=False)
class Partition:
    """The rows by the levels of a factor or a grouping. ``terms`` are formula text."""

    name: str
    terms: tuple[str, ...]
    codes: Indices
    as_group_term: bool


Direction = Trend | Partition


def predictor_atoms(spec: Spec) -> list[Node]:
    """The columns and calls that the formulas' terms are made of."""
    atoms = (layout.terms.atoms[atom] for layout in spec.design.layouts for atom in layout.terms.used)
    return list({atom.key: atom for atom in atoms}.values())


def right_side(spec: Spec, parameter: str) -> str | None:
    """Of the parameter's formula as the user wrote it, if it has one."""
    later = parse_several(spec.design.formula)[1:] if len(spec.predictors) > 1 else []
    return next((tree.children[1].text for tree in later if tree.children[0].value == parameter), None)


def directions(spec: Spec, parameter: str, prediction: Array) -> list[Direction]:
    """Each predictor and grouping, the weights and the prediction; but none that the parameter's formula has."""
    modelled = _modelled_columns(spec, parameter)

    def is_new(*nodes: Node) -> bool:
        return not modelled.issuperset(columns_in(nodes, spec.design.columns))

    found: list[Direction] = []
    for group in spec.groups:
        if group.term.name not in modelled:
            found.append(Partition(group.term.name, (_group_term(group.term),), spec.group_rows(group).levels, True))
    for atom in filter(is_new, predictor_atoms(spec)[:MAX_PREDICTORS]):
        found += _along(spec, atom, modelled)
    if spec.row_weights is not None and spec.weights is not None and spec.weights not in modelled:
        found.append(Trend(spec.weights, (f"log({name_node(spec.weights).key})",), spec.row_weights))
    if terms := _terms_of_the_mean(spec, modelled):
        found.append(Trend("the prediction", terms, prediction, is_prediction=True))
    by_name: dict[str, Direction] = {}
    for direction in found:
        by_name.setdefault(direction.name, direction)
    return list(by_name.values())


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


def _along(spec: Spec, atom: Node, modelled: Collection[str]) -> Iterator[Direction]:
    values, text = spec.design.evaluator(spec.table).predictor(atom), _spelling(atom)
    name = atom.value if atom.kind == "name" else atom.text
    if isinstance(values, Labels):
        as_group_term = len(values.levels) > _MOST_LEVELS or bool(values.counts().min() < _FEWEST_IN_A_LEVEL)
        yield Partition(name, (f"(1 | {text})" if as_group_term else text,), values.codes, as_group_term)
    elif values.ndim == 1:
        yield Trend(name, (text,), values)
    else:  # A basis, such as poly(x, 2), stands for the columns that it is made from.
        for column in columns_in([atom], spec.design.columns):
            values = spec.table.columns[column]
            if column in spec.numeric_ranges and column not in modelled and not has_gaps(values):
                yield Trend(column, (name_node(column).key,), values)


def _terms_of_the_mean(spec: Spec, modelled: set[str]) -> tuple[str, ...]:
    """Those that a parameter's formula would need, to follow the mean."""
    design = spec.design.mean
    terms = design.layout.terms
    products = [[terms.atoms[atom] for atom in product] for product in terms.products]
    products += [[offset.children[0]] for offset in terms.offsets]
    found = [
        ":".join(map(_spelling, nodes))
        for nodes in products
        if not modelled.issuperset(columns_in(nodes, spec.design.columns))
    ]
    return (*found, *(_group_term(term) for term in design.groups if term.name not in modelled))
