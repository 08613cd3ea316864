"""Record what derived priors' numbers mean, and never apply them to another meaning."""

from collections.abc import Iterable, Sequence

from bayesreg.design.design import Design
from bayesreg.design.formula import outcome_parts
from bayesreg.design.matrix import MEAN
from bayesreg.design.syntax import Node, parse
from bayesreg.errors import PriorError, PriorWarning, listing, warn
from bayesreg.families.base import Family
from bayesreg.parts.parameters import Names, Parameter, squashed
from bayesreg.priors.prior_set import Coding, Meaning, meanings_of, part_of
from bayesreg.priors.status import Status, check_same_event

_COLUMN_ROLES = ("intercept", "coefficient")
DERIVE_AGAIN = (
    "Derive the priors again by fitting this model to the earlier data, or write those that still hold as a dict."
)


def record_coding(
    design: Design, parameters: Iterable[Parameter], family: Family, weights: str | None, event: str | None,
    status: Status | None,
) -> Coding:  # fmt: skip
    formulas = design.predictors[:1] if family.predictor_for_each_category else design.predictors
    offsets, known_errors = {each.parameter: each.layout.terms.offsets for each in formulas}, ""
    if design.additions.errors is not None:
        known_errors = "se(sigma = TRUE)" if design.additions.keeps_sigma else "se()"
    return Coding(
        outcome=design.outcome.key,
        family=family.name,
        link=family.link.name,
        offsets={name: tuple(sorted(offset.key for offset in nodes)) for name, nodes in offsets.items() if nodes},
        weights=weights or "",
        event="1" if event == "True" else event or "",
        parameters=meanings_of(parameters),
        learnt=design.state,
        categories=family.categories,
        known_errors=known_errors,
        status=status,
    )


def check_same_meaning(then: Coding, now: Coding) -> None:
    """Refuse priors derived under a coding that could not be carried over; warn of an outcome with another name."""
    for what, earlier, current in [
        ("family", then.family, now.family),
        ("link", then.link, now.link),
        ("event", then.event or "1", now.event or then.event or "1"),  # Counted successes are 1s.
        ("offset", *(" + ".join(each.offsets.get(MEAN, ())) or "none" for each in (then, now))),
    ]:
        if earlier != current:
            raise PriorError(f"These priors were derived with the {what} {earlier}, not {current}. {DERIVE_AGAIN}")
    if then.known_errors != now.known_errors:
        raise PriorError(
            f"These priors were derived with {then.known_errors or 'no se()'}, and this model has "
            f"{now.known_errors or 'no se()'}. That changes what is taken for noise, and so what the parameters mean. "
            f"{DERIVE_AGAIN}"
        )
    outcomes = parse(then.outcome), parse(now.outcome)
    if not _alike(*outcomes):
        raise PriorError(f"These priors were derived for the outcome {then.outcome}, not {now.outcome}. {DERIVE_AGAIN}")
    check_same_categories(then, now.categories, ordered=False)
    if then.status and now.status:
        check_same_event(then.status, now.status)
    for key, earlier_state in then.learnt.items():
        if key.startswith("levels:") and key in now.learnt:
            _check_levels(key.removeprefix("levels:"), earlier_state, now.learnt[key])
    if len({outcome.key for outcome in _comparable(*outcomes)}) > 1:
        warn(
            f"These priors come from a model that had the outcome {then.outcome}, so its parameters may have meant "
            "something else. Check that they still apply, or derive them from this formula.",
            PriorWarning,
        )


def check_same_categories(then: Coding, categories: Sequence[str], *, ordered: bool) -> None:
    """Later data may lack some of the categories."""
    if new := [category for category in categories if category not in then.categories]:
        raise PriorError(
            f"These priors were derived with {then.outcome} taking the categories {listing(then.categories)}, and here "
            f"it also has {listing(new)}, which changes what the others mean. Merge or remove what is new, even if no "
            "row has it; or derive the priors again with these categories."
        )
    if ordered and list(categories) != [category for category in then.categories if category in categories]:
        raise PriorError(
            f"These priors were derived with the categories of {then.outcome} in the order {listing(then.categories)}, "
            f"and here it is {listing(categories)}. Give them the earlier order, or derive the priors again."
        )


def added_columns(then: Coding, names: Names) -> list[int]:
    """The coefficients of terms that the earlier model lacked. A new level of a term that it had is not one."""
    terms = {(each.describes, each.term) for each in then.parameters.values() if each.role in _COLUMN_ROLES}
    known = {
        index
        for describes, term in terms
        for index in names.find_term(term)
        if part_of(names.parameters[index]) == describes
    }
    return [index for index, parameter in enumerate(names.parameters) if parameter.column and index not in known]


def added_group_terms(then: Coding, names: Names) -> list[Parameter]:
    """A standard deviation for each term that varies by a grouping here, and did not in the earlier model."""
    known = {(meaning.describes, squashed(name)) for name, meaning in then.parameters.items()}
    by_term: dict[tuple[str, str, tuple[str, ...]], list[Parameter]] = {}
    for sd in names.parameters:
        if sd.role == "sd":
            by_term.setdefault((sd.describes, sd.grouping, sd.varying), []).append(sd)
    return [sds[0] for sds in by_term.values() if not any((part_of(sd), squashed(sd.name)) in known for sd in sds)]


def check_same_parameter(name: str, then: Meaning, now: Parameter, *, is_partial: bool) -> None:
    """Refuse a derived prior whose name has come to stand for something else."""
    if then.describes != part_of(now):
        raise PriorError(
            f"The prior for {name!r} was derived for a part of {then.describes}, and here that name is a part of "
            f"{part_of(now)}. Rename the column that it clashes with. {DERIVE_AGAIN}"
        )
    if is_partial and set(map(squashed, then.given)) != set(map(squashed, now.given)):
        raise PriorError(
            f"The prior for {name!r} was derived for that correlation given {listing(then.given) or 'no other effect'}"
            f", and here it would be given {listing(now.given) or 'no other'}. Write the group term's columns as they "
            f"were, or replace the correlations' priors, as in priors | {{{now.term!r}: 'lkj(1)'}}."
        )


def _comparable(then: Node, now: Node) -> tuple[Node, Node]:
    """Where only one is a ``cbind`` its successes stand for it, since the other has its trials from elsewhere."""
    if then.is_call("cbind") == now.is_call("cbind"):
        return then, now
    return outcome_parts(then)[0], outcome_parts(now)[0]


def _columns(outcome: Node) -> list[str]:
    return [node.value for node in outcome.walk() if node.kind == "name"]


def _alike(then: Node, now: Node) -> bool:
    """Whether two outcomes differ at most by renamed columns. ``cbind(a, b)`` and ``cbind(b, a)`` do not."""
    earlier, current = _comparable(then, now)
    if _form(earlier) != _form(current):
        return False
    pairs = zip(_columns(earlier), _columns(current), strict=True)
    return all(old == new or (old not in _columns(now) and new not in _columns(then)) for old, new in pairs)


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
