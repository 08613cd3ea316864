"""Record what derived priors' numbers mean, and never apply them to another meaning."""

from bayesreg.design.design import Design
from bayesreg.design.syntax import Node, parse
from bayesreg.errors import PriorError, PriorWarning, listing, warn
from bayesreg.families.base import Family
from bayesreg.parameters import group_parameters, squashed
from bayesreg.priors.prior_set import Coding


def record_coding(design: Design, family: Family, weights: str | None, event: str | None) -> Coding:
    return Coding(
        outcome=design.outcome.key,
        family=family.name,
        link=family.link.name,
        offsets=tuple(sorted(offset.key for offset in design.layout.terms.offsets)),
        weights=weights or "",
        event="1" if event == "True" else event or "",
        terms={column.name: ":".join(column.term) for column in design.layout.columns}
        | {p.name: p.term for number, term in enumerate(design.groups) for p in group_parameters(number, term)},
        levels={column.name: column.levels for column in design.layout.columns if column.levels},
        learnt=design.layout.state,
    )


def check_same_meaning(then: Coding, now: Coding) -> None:
    """Refuse priors derived under a coding that could not be carried over; warn of a different model."""
    remedy = "Derive them again from this formula and family, or write them out as a dict."
    for what, earlier, current in [
        ("family", then.family, now.family),
        ("link", then.link, now.link),
        ("event", then.event, now.event or then.event),
        ("offset", " + ".join(then.offsets) or "none", " + ".join(now.offsets) or "none"),
    ]:
        if earlier != current:
            raise PriorError(f"These priors were derived with the {what} {earlier}, not {current}. {remedy}")
    if _form(parse(then.outcome)) != _form(parse(now.outcome)):
        raise PriorError(f"These priors were derived for the outcome {then.outcome}, not {now.outcome}. {remedy}")
    for key, earlier_state in then.learnt.items():
        if key.startswith("levels:") and key in now.learnt:
            _check_levels(key.removeprefix("levels:"), earlier_state, now.learnt[key], remedy)

    known = {frozenset(squashed(term).split(":")) for term in then.terms.values()}
    added = [term for term in dict.fromkeys(now.terms.values()) if frozenset(squashed(term).split(":")) not in known]
    differences = [f"lacked {listing(added)}"] * bool(added)
    differences += [f"had the outcome {then.outcome}"] * (then.outcome != now.outcome)
    differences += [f"had {then.weights or 'no'} weights"] * (bool(then.weights) != bool(now.weights))
    if differences:
        warn(
            f"These priors come from a model that {' and '.join(differences)}, so its parameters may have meant "
            "something else. Check that they still apply, or derive them from this formula.",
            PriorWarning,
        )


def _form(node: Node) -> object:
    """An expression with its columns' names left out."""
    if node.kind == "name":
        return "column"
    return node.kind, node.value, [_form(child) for child in node.children]


def _check_levels(name: str, then: dict[str, list[str]], now: dict[str, list[str]], remedy: str) -> None:
    if str(now["contrast"]) != "treatment" and then["levels"] != now["levels"]:
        raise PriorError(
            f"These priors were derived with {name} taking the levels {listing(then['levels'])}; with "
            f"{listing(now['levels'])} its contrasts mean something else. {remedy}"
        )
    if then["levels"][0] != now["levels"][0]:
        raise PriorError(
            f"These priors were derived with {then['levels'][0]!r} as the baseline of {name}, and these data have no "
            "such row. Derive them again with a baseline that both data sets have, using relevel()."
        )
