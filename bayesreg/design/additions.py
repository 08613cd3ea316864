"""The left side of a formula: the outcome, and the additions that say how it was observed.

    Surv(time, event) ~ x
    y | cens(kind, upper) + trunc(lb = 0) + weights(count) ~ x

The spellings are those of the survival and brms packages.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields

from bayesreg.design.functions import CONSTANTS, FUNCTIONS
from bayesreg.design.syntax import Node
from bayesreg.errors import listing

# For each addition: its arguments in order, each with the field that it fills; and an example.
_SIGNATURES = {
    "cens": ({"x": "censoring", "y2": "interval_end"}, "cens(kind) or cens(kind, upper)"),
    "trunc": ({"lb": "lower", "ub": "upper"}, "trunc(lb = 0, ub = 10)"),
    "se": ({"x": "errors", "sigma": "keeps_sigma"}, "se(error) or se(error, sigma = TRUE)"),
    "trials": ({"x": "trials"}, "trials(n)"),
    "weights": ({"x": "frequencies"}, "weights(count)"),
}
_SURVIVAL_FORMS = {1: ("time",), 2: ("time", "event"), 3: ("time", "time2", "event")}
_INFINITIES = ("Inf", "inf", "np.inf")


@dataclass(frozen=True)
class Additions:
    """Each is the piece of formula that gives a column of the response, or None. ``status`` is ``Surv``'s event."""

    status: Node | None = None
    censoring: Node | None = None
    interval_end: Node | None = None
    lower: Node | None = None
    upper: Node | None = None
    errors: Node | None = None
    trials: Node | None = None
    frequencies: Node | None = None
    keeps_sigma: bool = False
    lower_is_entry: bool = False  # It says when a lifetime came to be watched, and is no part of a new one.

    @property
    def is_censored(self) -> bool:
        return self.status is not None or self.censoring is not None

    @property
    def is_truncated(self) -> bool:
        return self.lower is not None or self.upper is not None

    @property
    def observed(self) -> list[Node]:
        """Those that are part of what was observed, and so come and go with the outcome."""
        return [node for node in (self.status, self.censoring, self.interval_end) if node is not None]

    @property
    def known(self) -> list[Node]:
        """Those that a row has before its outcome is seen."""
        nodes = (self.lower, self.upper, self.errors, self.trials, self.frequencies)
        return [node for node in nodes if node is not None]

    def __bool__(self) -> bool:
        return any(getattr(self, field.name) for field in fields(self))


NO_ADDITIONS = Additions()


def split_left_side(left: Node) -> tuple[Node, Additions]:
    """The outcome itself, and its additions. A bar with no addition after it keeps its meaning of "or"."""
    found: dict[str, Node] = {}
    outcome, has_entry = left, False
    if (left.kind, left.value) == ("infix", "|") and any(map(_looks_like_addition, _summands(left.children[1]))):
        outcome = left.children[0]
        for call in _summands(left.children[1]):
            _add(found, call, _read_addition(call))
    if outcome.kind == "call" and outcome.value in ("Surv", "survival::Surv"):
        call, (outcome, of_survival) = outcome, _read_survival(outcome)
        if "censoring" in found:
            raise call.error("Surv() already says which rows are censored. Keep either it or cens().")
        _add(found, call, of_survival)
        has_entry = "lower" in of_survival
    if not found:
        return outcome, NO_ADDITIONS
    keeps_sigma = _read_flag(found.pop("keeps_sigma")) if "keeps_sigma" in found else False
    kept = {name: node for name, node in found.items() if not _is_open_end(name, node)}
    return outcome, Additions(**kept, keeps_sigma=keeps_sigma, lower_is_entry=has_entry)


def _summands(node: Node) -> Iterator[Node]:
    if node.kind == "sum" and "-" not in node.value:
        yield from node.children
    else:
        yield node


def _looks_like_addition(node: Node) -> bool:
    return node.kind == "call" and (node.value.removeprefix("resp_") in _SIGNATURES or node.value not in FUNCTIONS)


def _add(found: dict[str, Node], call: Node, more: dict[str, Node]) -> None:
    if found.keys() & more.keys():
        raise call.error(f"{call.text} says again what another part of the left side has said. Keep one.")
    found |= more


def _arguments(call: Node, names: Sequence[str], example: str) -> dict[str, Node]:
    """By name, as R matches them."""
    named = [(each.value, each.children[0]) for each in call.children if each.kind == "keyword"]
    unnamed = [each for each in call.children if each.kind != "keyword"]
    left = [name for name in names if name not in dict(named)]
    if not call.children or len(left) != len(names) - len(named) or len(unnamed) > len(left):
        raise call.error(f"{call.value} takes {listing(names)}, as in {example}.")
    return dict(named) | dict(zip(left, unnamed, strict=False))


def _read_addition(call: Node) -> dict[str, Node]:
    name = call.value.removeprefix("resp_")
    if call.kind != "call" or name not in _SIGNATURES:
        raise call.error(
            f"After the outcome's bar come {', '.join(f'{each}()' for each in _SIGNATURES)}, joined by '+'."
        )
    roles, example = _SIGNATURES[name]
    arguments = _arguments(call, list(roles), example)
    if "x" in roles and "x" not in arguments:
        raise call.error(f"{name} needs a column, as in {example}.")
    return {roles[argument]: node for argument, node in arguments.items()}


def _read_survival(call: Node) -> tuple[Node, dict[str, Node]]:
    """In ``Surv(entry, time, event)`` a row is in the data only because it lasted until its entry."""
    if len(call.children) > len(_SURVIVAL_FORMS) or any(
        each.value == "type" for each in call.children if each.kind == "keyword"
    ):
        raise call.error(
            "Surv is for right censoring: Surv(time, event) or Surv(entry, time, event). For other kinds write "
            "'time | cens(kind)' or 'time | cens(kind, upper)'."
        )
    arguments = _arguments(call, _SURVIVAL_FORMS.get(len(call.children), ("time", "event")), "Surv(time, event)")
    if "time2" in arguments:
        return arguments["time2"], {"lower": arguments["time"], "status": arguments["event"]}
    return arguments["time"], {"status": arguments["event"]} if "event" in arguments else {}


def _read_flag(node: Node) -> bool:
    if node.kind != "name" or not isinstance(flag := CONSTANTS.get(node.value), bool):
        raise node.error("sigma is TRUE or FALSE here.")
    return flag


def _is_open_end(name: str, node: Node) -> bool:
    if name == "lower" and (node.kind, node.value) == ("prefix", "-"):
        return node.children[0].text in _INFINITIES
    return name == "upper" and node.text in _INFINITIES
