"""A model's formulas, checked against the names of the columns before any row is read.

    y ~ x + (1 | g); sigma ~ z

The first formula has the outcome on its left and the mean's predictor on its right. Each later one gives a predictor
to another parameter of the family.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from bayesreg.design.additions import Additions, split_left_side
from bayesreg.design.expressions import columns_in
from bayesreg.design.functions import CONSTANTS
from bayesreg.design.groups import Varying, expand_groups
from bayesreg.design.matrix import MEAN
from bayesreg.design.rules import TODAY, Rules
from bayesreg.design.syntax import Node, parse_several
from bayesreg.design.terms import Terms, expand
from bayesreg.design.usable_rows import RowReader
from bayesreg.errors import DataError, FormulaError, listing, nearest, suggestion


@dataclass(frozen=True)
class RightSide:
    """The terms of one parameter's predictor."""

    parameter: str
    terms: Terms
    grouped: list[Varying]

    @property
    def atoms(self) -> list[Node]:
        """The columns and calls that have a coefficient or an effect."""
        every = (self.terms, *(varying.terms for varying in self.grouped))
        return [terms.atoms[atom] for terms in every for atom in terms.used]

    @property
    def factors(self) -> list[Node]:
        return [factor for varying in self.grouped for factor in varying.factors]

    @property
    def nodes(self) -> list[Node]:
        """Everything that is evaluated for it, in group terms too."""
        return [*self.terms.nodes, *(node for each in self.grouped for node in (*each.terms.nodes, *each.factors))]


@dataclass(frozen=True)
class Formula:
    """``sides`` has the mean's first, and then the others in the family's order."""

    text: str
    outcome: Node
    sides: list[RightSide]
    predictor_columns: list[str]
    offset_columns: list[str]
    outcome_columns: list[str]
    columns: list[str]
    has_outcome: bool
    additions: Additions
    known_columns: list[str]  # Those of the additions that do not come and go with the outcome.

    @property
    def nodes(self) -> list[Node]:
        return [node for side in self.sides for node in side.nodes]

    def reader(self, weights: str | None, rules: Rules = TODAY) -> RowReader:
        nodes = [*self.additions.known, *self.nodes]
        if not self.has_outcome:
            return RowReader.of(nodes, self.columns, [weights, *self.outcome_columns], rules)
        ends = self.additions.interval_end
        observed = [node for node in self.additions.observed if node is not ends]
        reader = RowReader.of([*outcome_parts(self.outcome), *observed, *nodes], self.columns, [weights], rules)
        return reader if ends is None else replace(reader, optional=columns_in([ends], self.columns))


def outcome_parts(outcome: Node) -> tuple[Node, ...]:
    """The outcome, or the arguments of ``cbind``."""
    if not outcome.is_call("cbind"):
        return (outcome,)
    if len(outcome.children) != 2:
        raise outcome.error("cbind takes two counts: cbind(successes, failures).")
    return tuple(part.children[0] if part.kind == "keyword" else part for part in outcome.children)


def read_formula(
    formula: object,
    columns: Iterable[str],
    weights: str | None,
    parameters: Callable[[Additions], Sequence[str]],
    rules: Rules = TODAY,
) -> Formula:
    """``formula`` is text, or a list of texts. ``parameters`` gives those of the family that may have a formula."""
    text, available = _as_text(formula), dict.fromkeys(columns)
    outcome, additions, rights = _split(text, parameters)
    outcome_columns = _outcome_columns(outcome, additions, rights.values(), available)
    known_columns = columns_in(additions.known, available)
    if not outcome_columns:
        raise outcome.error("The outcome must use a column of the data.")
    bars = [bar for right in rights.values() for bar in _bars(right, within_calls=not rules.as_r)]
    groupings = [node.value for bar in bars for node in bar.children[1].walk() if node.kind == "name"]
    taken = {*outcome_columns, *known_columns, weights, *groupings}
    others = [name for name in available if name not in taken]
    sides = [_right_side(parameter, right, others, available, rules) for parameter, right in rights.items()]
    atoms = [atom for side in sides for atom in side.atoms]
    for atom in atoms:
        if atom.key == outcome.key:
            raise atom.error("The outcome cannot also be a predictor.")
    if weights is not None and weights not in available:
        raise DataError(f"The data have no column {weights!r} for the weights. {suggestion(weights, available)}")
    predictors = columns_in(atoms, available)
    offsets = columns_in([offset.children[0] for side in sides for offset in side.terms.offsets], available)
    present = [name for name in outcome_columns if name in available]
    read = [*present, *predictors, *offsets, *columns_in([f for side in sides for f in side.factors], available)]
    read += known_columns
    if weights is not None:
        read.append(weights)
    has_outcome = present == outcome_columns
    read = list(dict.fromkeys(read))
    return Formula(
        text, outcome, sides, predictors, offsets, outcome_columns, read, has_outcome, additions, known_columns
    )


def _as_text(formula: object) -> str:
    if isinstance(formula, list | tuple) and formula and all(isinstance(each, str) for each in formula):
        return "; ".join(formula)
    if not isinstance(formula, str):
        raise FormulaError(
            f"The formula must be text, such as 'y ~ x', or a list of texts; got {type(formula).__name__}."
        )
    return formula


def _split(
    text: str, parameters_under: Callable[[Additions], Sequence[str]]
) -> tuple[Node, Additions, dict[str, Node]]:
    """The outcome, its additions, and each parameter's right-hand side."""
    first, *later = parse_several(text)
    if (first.kind, first.value) != ("infix", "~"):
        raise first.error("A formula needs an outcome, '~' and predictors, such as 'y ~ x'.")
    if (inner := first.children[0]).kind == "infix" and inner.value == "~":
        raise first.error("A formula has only one '~'. Put ';' between two formulas.")
    (outcome, additions), rights = split_left_side(first.children[0]), {MEAN: first.children[1]}
    parameters = parameters_under(additions)
    for tree in later:
        if (tree.kind, tree.value) != ("infix", "~"):
            raise tree.error("After ';' comes a formula for a parameter of the family, such as 'sigma ~ x'.")
        left, right = tree.children
        if left.text == "sigma" and additions.errors is not None and not additions.keeps_sigma:
            raise left.error(
                f"With known errors there is no sigma, unless you write se({additions.errors.text}, sigma = TRUE)."
            )
        if left.kind != "name" or left.value not in parameters:
            raise left.error(_not_a_parameter(left, outcome, parameters))
        if left.value in rights:
            raise left.error(f"{left.value} has two formulas; join their terms with '+'.")
        rights[left.value] = right
    return outcome, additions, {name: rights[name] for name in (MEAN, *parameters) if name in rights}


def _not_a_parameter(left: Node, outcome: Node, parameters: Sequence[str]) -> str:
    if outcome.kind == "name" and outcome.value in parameters:
        return f"The outcome's formula comes first, and that of {outcome.value} after it."
    if left.kind == "name" and left.value == MEAN:
        return "The first formula is already that of the mean; join the terms with '+'."
    if not parameters:
        return f"This family has no parameter beside its mean that can have a formula, so {left.text} can have none."
    return (
        f"A later formula is for a parameter of the family, and {left.text!r} is none. Beside its mean this family has "
        f"{listing(parameters)}; write the bare name, since the link is implied."
    )


def _right_side(parameter: str, right: Node, others: list[str], available: Collection[str], rules: Rules) -> RightSide:
    terms = expand(right, others, rules)
    if not terms.intercept and not terms.products:
        subject = "The model" if parameter == MEAN else f"The formula for {parameter}"
        raise right.error(f"{subject} has no coefficients; keep the intercept or add a term.")
    grouped = expand_groups(terms.groups, rules)
    columns_in(terms.atoms, available)
    return RightSide(parameter, terms, grouped)


def _outcome_columns(
    outcome: Node, additions: Additions, rights: Iterable[Node], available: Collection[str]
) -> list[str]:
    """An outcome may be absent, so that priors can be explored first; but not one that looks misspelt."""
    parts = [*outcome_parts(outcome), *additions.observed]
    mentioned = {
        node.value for part in (*parts, *additions.known, *rights) for node in part.walk() if node.kind == "name"
    }
    unused = [name for name in available if name not in mentioned]
    may_be_absent = parts if any(name not in available for name in _names([outcome])) else []
    absent = [name for name in _names(may_be_absent) if name not in available and nearest(name, unused) is None]
    return columns_in(parts, [*available, *absent])


def _names(parts: Iterable[Node]) -> list[str]:
    return [node.value for part in parts for node in part.walk() if node.kind == "name" and node.value not in CONSTANTS]


def _bars(node: Node, *, within_calls: bool) -> Iterator[Node]:
    """The group terms. Inside a call, as in ``I(a | b)``, a bar means "or"."""
    if node.kind == "infix" and node.value in ("|", "||"):
        yield node
    if node.kind not in ("call", "is.na") or within_calls:
        for child in node.children:
            yield from _bars(child, within_calls=within_calls)
