"""Record what derived priors' numbers mean, and never apply them to another meaning."""

from bayesreg.design.design import Design
from bayesreg.design.syntax import Node, parse
from bayesreg.errors import PriorError, PriorWarning, listing, warn
from bayesreg.families.base import Family
from bayesreg.parts.parameters import group_parameters, squashed
from bayesreg.priors.prior_set import Coding

DERIVE_AGAIN = (
    "Derive the priors again by fitting this model to the earlier data, or write those that still hold as a dict."
)


def record_coding(design: Design, family: Family, weights: str | None, event: str | None) -> Coding:
    return Coding(
        outcome=design.outcome.key,
        family=family.name,
        link=family.link.name,
        offsets=tuple(sorted(offset.key for offset in design.mean.layout.terms.offsets)),
        weights=weights or "",
        event="1" if event == "True" else event or "",
        terms={column.name: ":".join(column.term) for column in design.mean.layout.columns}
        | {p.name: p.term for number, term in enumerate(design.groups) for p in group_parameters(number, term)},
        levels={column.name: column.levels for column in design.mean.layout.columns if column.levels},
        learnt=design.state,
    )


def check_same_meaning(then: Coding, now: Coding) -> None:
    """Refuse priors derived under a coding that could not be carried over; warn of an outcome with another name."""
    for what, earlier, current in [
        ("family", then.family, now.family),
        ("link", then.link, now.link),
        ("event", then.event, now.event or then.event),
        ("offset", " + ".join(then.offsets) or "none", " + ".join(now.offsets) or "none"),
    ]:
        if earlier != current:
            raise PriorError(f"These priors were derived with the {what} {earlier}, not {current}. {DERIVE_AGAIN}")
    if not _alike(parse(then.outcome), parse(now.outcome)):
        raise PriorError(f"These priors were derived for the outcome {then.outcome}, not {now.outcome}. {DERIVE_AGAIN}")
    for key, earlier_state in then.learnt.items():
        if key.startswith("levels:") and key in now.learnt:
            _check_levels(key.removeprefix("levels:"), earlier_state, now.learnt[key])
    if then.outcome != now.outcome:
        warn(
            f"These priors come from a model that had the outcome {then.outcome}, so its parameters may have meant "
            "something else. Check that they still apply, or derive them from this formula.",
            PriorWarning,
        )


def added_columns(then: Coding, design: Design) -> list[int]:
    """The coefficients of terms that the earlier model lacked. A new level of a term that it had is not one."""
    known = {_unordered(term) for term in then.terms.values()}
    columns = design.mean.layout.columns
    return [index for index, column in enumerate(columns) if _unordered(":".join(column.term)) not in known]


def added_group_terms(then: Coding, design: Design) -> list[str]:
    """What varies by group here and did not in the earlier model, each as in ``x | g``."""
    known = {squashed(name) for name in then.terms}
    varied_before: dict[str, bool] = {}
    for number, term in enumerate(design.groups):
        for column, sd in zip(term.layout.columns, group_parameters(number, term), strict=False):
            name = f"{':'.join(column.term)} | {term.name}"
            varied_before[name] = varied_before.get(name, False) or squashed(sd.name) in known
    return [name for name, varied in varied_before.items() if not varied]


def groupings_in(coding: Coding) -> list[str]:
    terms = (term for name, term in coding.terms.items() if term.startswith("sd(") and "|" in name)
    return list(dict.fromkeys(term.removeprefix("sd(").removesuffix(")") for term in terms))


def _unordered(term: str) -> frozenset[str]:
    return frozenset(squashed(term).split(":"))


def _alike(then: Node, now: Node) -> bool:
    """Whether two outcomes differ at most by renamed columns. ``cbind(a, b)`` and ``cbind(b, a)`` do not."""
    if _form(then) != _form(now):
        return False
    earlier, current = ([node.value for node in outcome.walk() if node.kind == "name"] for outcome in (then, now))
    return all(
        old == new or (old not in current and new not in earlier) for old, new in zip(earlier, current, strict=True)
    )


def _form(node: Node) -> object:
    """An expression with its columns' names left out."""
    if node.kind == "name":
        return "column"
    return node.kind, node.value, [_form(child) for child in node.children]


def _check_levels(name: str, then: dict[str, list[str]], now: dict[str, list[str]]) -> None:
    if str(now["contrast"]) != "treatment" and then["levels"] != now["levels"]:
        raise PriorError(
            f"These priors were derived with {name} taking the levels {listing(then['levels'])}; with "
            f"{listing(now['levels'])} its contrasts mean something else. {DERIVE_AGAIN}"
        )
    if then["levels"][0] != now["levels"][0]:
        raise PriorError(
            f"These priors were derived with {then['levels'][0]!r} as the baseline of {name}, and these data have no "
            "such row. Derive them again with a baseline that both data sets have, using relevel()."
        )
