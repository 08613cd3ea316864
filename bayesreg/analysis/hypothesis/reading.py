"""Read a hypothesis. Names are swapped for placeholders, and the formula parser does the rest; Python never sees it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bayesreg.analysis.hypothesis.arithmetic import FUNCTIONS, Expression, combine, difference, number
from bayesreg.analysis.hypothesis.restrictions import COMPARISONS, FLIPPED, Bound, Restrictions
from bayesreg.arguments import Array
from bayesreg.design.syntax import MAX_LENGTH, Node, parse
from bayesreg.errors import BayesregError, FormulaError, listing, suggestion
from bayesreg.parts.parameters import Parameter, squashed
from bayesreg.spec import Spec

_NUMBER = r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_SYMBOL = re.compile(r"[<>=]=?|&&?|[-+*/^(),;]")
_EQUALS = "=="
_CONSTANTS = {"pi": np.pi}

Comparison = tuple[Expression, str, Expression]


@dataclass(frozen=True)
class Vocabulary:
    """``select`` gives the quantities that one of the ``spellings``, which are squashed, stands for.

    The ``quoted`` names are matched exactly, backticks and all. ``missing`` starts the message for an unknown name.
    A quantity may be the column of some ``levels`` of factors. One that is named alone is set equal to ``no_effect``.
    """

    labels: Sequence[str]
    spellings: set[str]
    quoted: list[str]
    select: Callable[[str], list[int]]
    known: Sequence[str]
    missing: str
    levels: Sequence[tuple[str, ...]] = ()
    no_effect: float = 0.0


def read_restrictions(spec: Spec, statements: object) -> Restrictions:
    """One statement about the parameters, or several; a bare name or a whole term is set equal to zero."""
    spellings = {
        squashed(s) for p in spec.parameters for s in (*p.spellings(), *p.term_spellings(), *p.shared_spellings())
    }
    quoted = [name for name in spec.labels if name.startswith("`")]  # A column that shares a parameter's name.
    names, levels = spec.names, list(map(_levels_of, spec.parameters))
    vocabulary = Vocabulary(
        spec.labels, spellings, quoted, names.select, names.known(), "The model has no term", levels
    )
    return _read(vocabulary, statements)


def _levels_of(parameter: Parameter) -> tuple[str, ...]:
    return tuple(part.level for part in (parameter.column.parts if parameter.column else ()) if part.level is not None)


def read_restrictions_on(labels: Sequence[str], statements: object, no_effect: float) -> Restrictions:
    """The same, about any quantities."""
    labels = [str(label) for label in labels]
    places: dict[str, list[int]] = {}
    for place, label in enumerate(labels):
        places.setdefault(f"`{label}`", []).append(place)
        if squashed(label) and not re.fullmatch(f"[-+]?{_NUMBER}", squashed(label)):
            places.setdefault(squashed(label), []).append(place)

    def select(name: str) -> list[int]:
        if len(places[name]) > 1:
            alike = listing(labels[place] for place in places[name])
            raise BayesregError(
                f"In the hypothesis, {name!r} could be any of {alike}. Put the exact label in backticks."
            )
        return places[name]

    quoted = [name for name in places if name.startswith("`")]
    spellings = set(places) - set(quoted)
    return _read(Vocabulary(labels, spellings, quoted, select, labels, "There is no row", (), no_effect), statements)


def _read(vocabulary: Vocabulary, statements: object) -> Restrictions:
    texts = [statements] if isinstance(statements, str) else statements
    if (
        not isinstance(texts, list | tuple)
        or not texts
        or not all(isinstance(t, str) and len(t) < MAX_LENGTH and "\0" not in t for t in texts)
    ):
        raise BayesregError(f"A hypothesis is text such as 'x = 0', or a list of such; got {statements!r:.80}.")
    claims = [claim for text in texts for claim in _claims(vocabulary, text)]
    comparisons = [comparison for claim in claims for comparison in claim]
    equalities = [relation == _EQUALS for _, relation, _ in comparisons]
    if not all(equalities) and (len(claims) > 1 or any(equalities)):
        raise BayesregError(
            "Test inequalities one at a time; only equalities can be tested together. "
            "For the hypothesis that several inequalities all hold, join them with '&'."
        )
    count = len(vocabulary.labels)
    if all(equalities):
        gaps = [difference(left, right) for left, _, right in comparisons]
        labels = list(texts) if len(gaps) == len(texts) else [_spelt(vocabulary, each) for each in comparisons]
        restrictions = Restrictions(labels, gaps, count)
    else:
        restrictions = _inequalities(texts[0], comparisons, count)
    _check_informative(vocabulary, restrictions, texts)
    return restrictions


def _check_informative(vocabulary: Vocabulary, restrictions: Restrictions, texts: Sequence[str]) -> None:
    table = restrictions.linear
    if table is None:
        sound = not any(expression.is_number for expression in restrictions.expressions)
    elif restrictions.bounds or not np.isfinite(table).all():
        sound = bool(np.isfinite(table).all() and table[:, :-1].any(axis=1).all())
    else:
        scale = np.maximum(np.abs(table[:, :-1]).max(axis=0), 1e-300)
        sound = np.linalg.matrix_rank(table[:, :-1] / scale) == len(table)
    if not sound:
        numeric = next((label for label in vocabulary.labels if re.fullmatch(f"-?{_NUMBER}", label)), None)
        hint = "" if numeric is None else f" A label that is a number needs backticks, as in `{numeric}`."
        raise BayesregError(
            f"In {' and '.join(map(repr, texts))}, a restriction names no term or repeats the others.{hint}"
        )


def _inequalities(text: str, comparisons: list[Comparison], count: int) -> Restrictions:
    """A range is one expression with two bounds, however it is written. Anything else is gaps, each bounded by zero."""
    turned = [(b, FLIPPED[r], a) if a.is_number else (a, r, b) for a, r, b in comparisons]
    middle, relation, end = turned[0]
    if len(turned) == 1 and middle.kind == "abs" and end.is_number:
        if end.value <= 0:
            raise BayesregError(f"In {text!r}, compare {middle.text} with a number above zero.")
        bounds = Bound(0, FLIPPED[relation], -end.value), Bound(0, relation, end.value)
        return Restrictions([text], list(middle.operands), count, bounds, outside=relation.startswith(">"))
    if len(turned) == 2 and all(left == middle and right.is_number for left, _, right in turned):
        low, high = sorted((Bound(0, r, right.value) for _, r, right in turned), key=lambda bound: bound.alternative)
        if low.alternative != high.alternative:
            if low.value >= high.value:
                raise BayesregError(f"Nothing lies in the range {text!r}: its lower end is not below its upper end.")
            return Restrictions([text], [middle], count, (low, high))
    gaps = [difference(left, right) for left, _, right in comparisons]
    return Restrictions([text], gaps, count, tuple(Bound(k, each[1], 0.0) for k, each in enumerate(comparisons)))


def _spelt(vocabulary: Vocabulary, equality: Comparison) -> str:
    left, _, right = equality
    row: Array | None = difference(left, right).linear(len(vocabulary.labels))
    if row is None:
        return f"{left.text} = {right.text}"
    pieces = [
        f"{'-' if weight < 0 else '+'} {'' if abs(weight) == 1 else f'{abs(weight):g} * '}{name}"
        for weight, name in zip(row, vocabulary.labels, strict=False)
        if weight
    ]
    return f"{' '.join(pieces).removeprefix('+ ')} = {0 - row[-1]:g}"


def _claims(vocabulary: Vocabulary, text: str) -> list[list[Comparison]]:
    """The comparisons of each statement in the text. A whole term makes a statement for each of its columns."""
    statements, terms = _with_placeholders(vocabulary, text)
    claims = []
    try:
        for tree in map(parse, statements):
            named = [terms[int(node.value[1:])] for node in tree.walk() if node.kind == "name"]
            _check_can_be_paired(vocabulary, text, [term for term in named if len(term) > 1])
            for column in range(max(map(len, named), default=1)):
                places = [term[column % len(term)] for term in terms]
                quantities = [Expression("quantity", vocabulary.labels[place], value=place) for place in places]
                claims.append(_comparisons(tree, quantities, vocabulary.no_effect if tree.kind == "name" else 0.0))
    except FormulaError:
        raise BayesregError(
            f"Cannot read the hypothesis {text!r:.200}. Write it as in 'a = b', 'exp(a) > 2 * b' or '-1 < a < 1'."
        ) from None
    return claims


def _check_can_be_paired(vocabulary: Vocabulary, text: str, whole_terms: list[list[int]]) -> None:
    """Whole terms are compared column by column, which means something only if those are of the same levels."""
    if len(set(map(len, whole_terms))) > 1:
        raise BayesregError(f"In {text!r}, the whole terms have different numbers of columns.")
    if len({tuple(vocabulary.levels[place] for place in term) for term in whole_terms}) > 1:
        first = " and ".join(vocabulary.labels[term[0]] for term in whole_terms)
        raise BayesregError(
            f"In {text!r}, the whole terms have different levels, so their columns do not pair up. Name single "
            f"coefficients, such as {first}."
        )


def _with_placeholders(vocabulary: Vocabulary, text: str) -> tuple[list[str], list[list[int]]]:
    """Names hold brackets and operators of their own, so swap them out, longest first, before parsing.

    It gives the statements, in which ``p3`` stands for the fourth of the lists of quantities that it also gives.
    """
    quoted = sorted((name for name in vocabulary.quoted if name in text), key=len, reverse=True)
    if quoted:
        text = re.sub("|".join(map(re.escape, quoted)), lambda found: f"\0{quoted.index(found[0])}\0", text)
    rest = squashed(text)
    ordered = sorted((name for name in vocabulary.spellings if name in rest), key=len, reverse=True)
    statements, terms, depth, wants_operand = [""], [], 0, True
    while rest:
        name = next((s for s in ordered if rest.startswith(s) and not re.match(r"[\w.\[(]", rest[len(s) :])), None)
        word = re.match(r"[^\W\d][\w.]*", rest)
        if escaped := re.match("\0(\\d+)\0", rest):
            terms.append(vocabulary.select(quoted[int(escaped[1])]))
            read, written = escaped[0], f"p{len(terms) - 1}"
        elif name and wants_operand:
            terms.append(vocabulary.select(name))
            read, written = name, f"p{len(terms) - 1}"
        elif word and word[0] in FUNCTIONS and rest[word.end() :].startswith("("):
            read = written = word[0]
        elif word and word[0] in _CONSTANTS:
            read, written = word[0], repr(_CONSTANTS[word[0]])
        elif piece := re.match(_NUMBER, rest) or _SYMBOL.match(rest):
            read, written = piece[0], _EQUALS if piece[0] == "=" else piece[0]
        elif name or rest.startswith(("!", "|")):
            raise BayesregError(
                f"Cannot read the hypothesis at {rest.replace(chr(0), '')!r:.80}. It may hold + - * / ^, the "
                "comparisons = < <= > >=, and '&'. For the outside of a range, write 'abs(x) > 0.1'."
            )
        else:
            raise _unknown_name(vocabulary, rest)
        depth += (written == "(") - (written == ")")
        wants_operand = bool(_SYMBOL.fullmatch(written)) and written != ")"
        if written in ",;" and not depth:
            statements.append("")
        else:
            statements[-1] += f" {written}"
        rest = rest[len(read) :]
    return statements, terms


def _unknown_name(vocabulary: Vocabulary, rest: str) -> BayesregError:
    unknown = re.split("[<>=,;&\0]", rest)[0]
    if "(" not in unknown and "[" not in unknown:
        unknown = re.split(r"[-+*/^)]", unknown)[0]
    message = f"{vocabulary.missing} {unknown!r}. {suggestion(unknown, list(vocabulary.known))}"
    if re.match(r"[\w.]+\(", unknown):
        message += f" The functions that a hypothesis may use are {', '.join(FUNCTIONS)}."
    return BayesregError(message)


def _is_comparison(node: Node) -> bool:
    return node.kind == "infix" and node.value in (_EQUALS, *COMPARISONS)


def _comparisons(node: Node, quantities: list[Expression], no_effect: float = 0.0) -> list[Comparison]:
    """``a < b < c`` is two of them, and so is ``a < b & b < c``."""
    if node.kind == "brackets" or (node.kind == "infix" and node.value in ("&", "&&")):
        return [each for child in node.children for each in _comparisons(child, quantities)]
    if not _is_comparison(node):
        return [(_expression(node, quantities), _EQUALS, number(no_effect, f"{no_effect:g}"))]
    sides, relations = [], []
    while _is_comparison(node):
        sides.append(node.children[1])
        relations.append(node.value)
        node = node.children[0]
    read = [_expression(side, quantities) for side in (node, *reversed(sides))]
    return [(a, relation, b) for (a, b), relation in zip(pairwise(read), reversed(relations), strict=True)]


def _expression(node: Node, quantities: list[Expression]) -> Expression:
    if node.kind == "name":
        return quantities[int(node.value[1:])]
    text = re.sub(r"(?<=[\w(]) (?=\()|(?<=\() | (?=[),])|(?<=^-) |(?<=\( -) ", "", node.text)
    text = re.sub(r"\bp(\d+)\b", lambda found: quantities[int(found[1])].text, text)
    if node.kind == "number":
        return number(float(node.value), text)
    parts = [_expression(child, quantities) for child in node.children]
    if node.kind in ("sum", "prefix", "brackets"):
        signs = zip(node.value or "+", parts, strict=True)
        signed = [combine("negative", f"-{part.text}", part) if sign == "-" else part for sign, part in signs]
        return signed[0] if len(signed) == 1 else combine("sum", text, *signed)
    if node.kind == "infix" and node.value in ("*", "/", "^"):
        return combine(node.value, text, *parts)
    if node.kind != "call" or node.value not in FUNCTIONS:
        raise FormulaError
    if len(parts) != (wanted := FUNCTIONS[node.value].arguments):
        raise BayesregError(
            f"In a hypothesis {node.value}() takes {'one argument' if wanted == 1 else 'two'}; got {text}."
        )
    return combine(node.value, text, *parts)
