"""Parse R's formula syntax into a tree. Nothing here, or anywhere, hands the text to Python."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from bayesreg.errors import FormulaError

MAX_LENGTH = 50_000
MAX_NESTING = 50

_TOKEN = re.compile(
    r"""\s*(?:
      (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)L?(?![\w.])
    | (?P<name>(?:\w+::)?[\w.]+)
    | `(?P<quoted>[^`]+)`
    | (?P<text>"[^"]*"|'[^']*')
    | (?P<symbol>\*\*|%in%|%%|%/%|[<>=!]=|\|\||&&|[-+*/^:~|&!<>=(),;\[\]])
    | (?P<stray>\S))""",
    re.VERBOSE,
)
# R's precedence. Unary minus binds tighter than ":" and looser than "^".
_POWER = {
    "~": 1, "|": 2, "||": 2, "&": 3, "&&": 3, "<": 5, ">": 5, "<=": 5, ">=": 5, "==": 5, "!=": 5,
    "+": 6, "-": 6, "*": 7, "/": 7, "%in%": 8, "%%": 8, "%/%": 8, ":": 9, "^": 11,
}  # fmt: skip
_PREFIX_POWER = {"!": 4, "+": 10, "-": 10}


@dataclass(frozen=True, eq=False)
class Node:
    """One piece of a formula, and where it stands in the text.

    ``kind`` is name, number, text, call, is.na, keyword, brackets, prefix, infix or sum. A sum is flat,
    with one sign for each child in ``value``, so that a thousand predictors nest no deeper than two.
    """

    kind: str
    value: str
    children: tuple["Node", ...]
    source: str = field(repr=False)
    start: int
    end: int

    @property
    def text(self) -> str:
        """The piece as the user wrote it."""
        return self.source[self.start : self.end]

    @cached_property
    def depth(self) -> int:
        return 1 + max((child.depth for child in self.children), default=0)

    @cached_property
    def key(self) -> str:
        """A spelling that ignores spaces and needless quotes; learnt codings are filed under it."""
        parts = [child.key for child in self.children]
        match self.kind:
            case "name":
                return self.value if re.fullmatch(r"[^\W\d][\w.]*", self.value) else f"`{self.value}`"
            case "text":
                return repr(self.value)
            case "call" | "is.na" | "brackets":
                return f"{self.value}({','.join(parts)})"
            case "keyword":
                return f"{self.value}={parts[0]}"
            case "sum":
                return "".join(sign + part for sign, part in zip(self.value, parts, strict=True))[1:]
            case "infix":
                return self.value.join(parts)
        return self.value + "".join(parts)

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def is_call(self, function: str) -> bool:
        return self.kind == "call" and self.value == function

    def error(self, message: str) -> FormulaError:
        """An error that underlines this piece."""
        return FormulaError(self.underlined(message))

    def underlined(self, message: str) -> str:
        line = re.sub(r"\s", " ", self.source)
        first, last = max(0, self.start - 60), min(self.end, self.start + 80)
        before = ("..." if first else "") + line[first : self.start]
        after = line[self.start : last + 40] + ("..." if last + 40 < len(line) else "")
        return f"{message}\n    {before}{after}\n    {' ' * len(before)}{'^' * max(1, last - self.start)}"


def name_node(name: str) -> Node:
    """A column's name as a formula of its own."""
    return Node("name", name, (), name, 0, len(name))


def parse(source: str) -> Node:
    """The tree of one formula or expression."""
    parser = _Parser(source)
    tree = parser.expression(0)
    parser.finish()
    return tree


def parse_several(source: str) -> list[Node]:
    """The trees of formulas that semicolons separate. One may also follow the last."""
    parser = _Parser(source)
    trees = [parser.expression(0)]
    while parser.at(";"):
        parser.tokens.pop()
        if parser.next.kind != "end":
            trees.append(parser.expression(0))
    parser.finish()
    return trees


def _tokens(source: str) -> Iterator[Node]:
    for found in _TOKEN.finditer(source.rstrip()):
        kind = str(found.lastgroup)
        value, start = found[kind], found.end() - len(found[0].lstrip())
        if kind == "text":
            value = value[1:-1]
        elif kind == "symbol" and value == "**":
            value = "^"
        elif kind == "name" and value == ".":
            kind = "dot"
        yield Node("name" if kind == "quoted" else kind, value, (), source, start, found.end())
    yield Node("end", "", (), source, len(source), len(source))


class _Parser:
    """Precedence climbing over the tokens."""

    def __init__(self, source: str) -> None:
        if len(source) > MAX_LENGTH:
            raise FormulaError(f"The formula has {len(source):,} characters; the limit is {MAX_LENGTH:,}.")
        self.source = source
        self.tokens = list(_tokens(source))[::-1]
        self.nesting = 0

    @property
    def next(self) -> Node:
        return self.tokens[-1]

    def at(self, *symbols: str) -> bool:
        return self.next.kind == "symbol" and self.next.value in symbols

    def finish(self) -> None:
        if self.next.kind != "end":
            raise self.unexpected("an operator such as '+'")

    def unexpected(self, expected: str) -> FormulaError:
        token = self.next
        if token.kind == "stray" and token.value in "`\"'":
            return token.error(f"This {token.value} is never closed.")
        found = "the end of the formula" if token.kind == "end" else repr(token.text)
        hint = ""
        if "~" in self.source[: token.start] and any(ahead.text == "~" for ahead in self.tokens[-3:-1]):
            hint = " Put ';' between two formulas."
        elif token.kind in ("name", "stray"):
            hint = " Put a name with spaces or symbols in backticks: `body mass`."
        return token.error(f"Expected {expected}, but found {found}.{hint}")

    def node(self, kind: str, value: str, children: list[Node], first: Node, last: Node) -> Node:
        made = Node(kind, value, tuple(children), self.source, first.start, last.end)
        self.check_nesting(made.depth, made)
        return made

    def check_nesting(self, depth: int, where: Node) -> None:
        if depth > MAX_NESTING:
            raise where.error(f"The formula nests more than {MAX_NESTING} deep; make this a column of the data.")

    def expression(self, floor: int) -> Node:
        self.nesting += 1
        self.check_nesting(self.nesting, self.next)
        left = self.operand()
        while self.next.kind == "symbol" and (power := _POWER.get(self.next.value, 0)) > floor:
            if self.at("+", "-"):
                signs, parts = "+", [left]
                while self.at("+", "-"):
                    signs += self.tokens.pop().value
                    parts.append(self.expression(power))
                left = self.node("sum", signs, parts, left, parts[-1])
            else:
                symbol = self.tokens.pop().value
                right = self.expression(power - (symbol == "^"))
                left = self.node("infix", symbol, [left, right], left, right)
        self.nesting -= 1
        return left

    def operand(self) -> Node:
        if self.at(*_PREFIX_POWER):
            sign = self.tokens.pop()
            inner = self.expression(_PREFIX_POWER[sign.value])
            return self.node("prefix", sign.value, [inner], sign, inner)
        if self.at("("):
            opening = self.tokens.pop()
            inner = self.expression(0)
            return self.node("brackets", "", [inner], opening, self.close(")"))
        if self.at("["):
            opening = self.tokens.pop()
            return self.node("call", "c", self.arguments("]"), opening, self.close("]"))
        if self.next.kind not in ("name", "number", "text", "dot"):
            raise self.unexpected("a column, a number or a function")
        token = self.tokens.pop()
        if token.kind == "name" and self.at("("):
            self.tokens.pop()
            function = re.sub(r"^(np\.|numpy\.|splines::|stats::|base::)", "", token.value)
            return self.call(function, self.arguments(")"), token, self.close(")"))
        return token

    def call(self, function: str, arguments: list[Node], first: Node, last: Node) -> Node:
        """``is.na`` has a kind of its own, since it asks where a value is, and a function is given only values."""
        made = self.node("is.na" if function == "is.na" else "call", function, arguments, first, last)
        if made.kind == "is.na" and (len(arguments) != 1 or arguments[0].kind == "keyword"):
            raise made.error("is.na takes one column, as in is.na(x).")
        return made

    def arguments(self, closing: str) -> list[Node]:
        found = []
        while not self.at(closing):
            argument = self.expression(1)
            if argument.kind == "name" and self.at("="):
                self.tokens.pop()
                value = self.expression(1)
                argument = self.node("keyword", argument.value, [value], argument, value)
            found.append(argument)
            if not self.at(","):
                break
            self.tokens.pop()
        return found

    def close(self, symbol: str) -> Node:
        if not self.at(symbol):
            raise self.unexpected(repr(symbol))
        return self.tokens.pop()
