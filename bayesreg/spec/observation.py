"""Read how each row was observed: its censoring, its bounds, its known error, its trials and how often it counts."""

import math
from dataclasses import replace

import numpy as np

from bayesreg.arguments import Array, Mask
from bayesreg.design.additions import Additions
from bayesreg.design.columns import Labels
from bayesreg.design.expressions import Evaluator
from bayesreg.design.syntax import Node
from bayesreg.errors import BayesregError, DataError, listing
from bayesreg.families import FAMILIES
from bayesreg.families.base import Family
from bayesreg.families.censoring import CensoredFamily
from bayesreg.families.known_errors import KnownErrorFamily
from bayesreg.families.response import EXACT, INTERVAL, LEFT, RIGHT, Response
from bayesreg.families.truncation import TruncatedFamily

CENSORING_NAMES = {"left": LEFT, "none": EXACT, "right": RIGHT, "interval": INTERVAL}


def _require(family: Family, ability: str, node: Node | None, what: str) -> None:
    if node is not None and not getattr(family, ability):
        able = [name for name, each in FAMILIES.items() if getattr(each, ability)]
        raise node.error(f"The {family.name} family takes no {what}. Those that do are {listing(able, 20)}.")


def with_known_errors(family: Family, additions: Additions, weights: str | None) -> Family:
    """This comes before the other formulas are read, since it decides whether there is a sigma."""
    if additions.errors is None:
        return family
    _require(family, "takes_known_errors", additions.errors, "known standard errors")
    if weights is not None:
        raise BayesregError("se() already says how precise each row is, so the model takes no weights=.")
    return KnownErrorFamily(family, keeps_sigma=additions.keeps_sigma)


def check_family_suits(family: Family, additions: Additions) -> None:
    _require(family, "takes_trials", additions.trials, "trials")
    _require(family, "has_tails", additions.status or additions.censoring, "censoring")
    _require(family, "has_tails", additions.lower or additions.upper, "truncation")
    if additions.lower is not None and any(each.governs == "zeros" for each in family.parameters):
        raise additions.lower.error(f"A lower bound cuts off the zeros that the {family.name} family is for.")


def with_limits(family: Family, additions: Additions, response: Response) -> Family:
    """Truncation decides which rows there are, and censoring then hides a part of what those show."""
    if additions.is_truncated:
        family = TruncatedFamily(family)
    if additions.is_censored:
        family = CensoredFamily(family, np.unique(response.censoring).tolist())
    return family


def _refuse(
    faulty: Mask, evaluator: Evaluator, rule: str, values: Array, remedy: str = "Mend or drop those rows."
) -> None:
    if faulty.any():
        where = evaluator.table.locate(faulty)
        raise DataError(f"{rule}. It is not in {where}, where it is {values[faulty][0]:.10g}. {remedy}")


def read_errors(node: Node, evaluator: Evaluator) -> Array:
    errors = evaluator.numeric(node)
    _refuse(errors <= 0, evaluator, f"The standard error {node.text} must be above 0", errors)
    return errors


def read_frequencies(node: Node, evaluator: Evaluator) -> Array:
    frequencies = evaluator.numeric(node)
    _refuse(frequencies < 0, evaluator, f"The weight {node.text} must be 0 or above", frequencies)
    return frequencies


def _bound(node: Node | None, evaluator: Evaluator, absent: float) -> Array:
    """An infinite bound is no bound."""
    if node is None:
        return np.full(len(evaluator.table), absent)
    if node.kind == "name" and isinstance(column := evaluator.unchecked(node), np.ndarray):
        return column.astype(np.float64)
    return evaluator.numeric(node)


def read_bounds(additions: Additions, evaluator: Evaluator, family: Family) -> tuple[Array, Array]:
    """A bound that cuts nothing off the family's own range becomes infinite."""
    lower, upper = _bound(additions.lower, evaluator, -math.inf), _bound(additions.upper, evaluator, math.inf)
    if family.discrete:
        lower, upper = np.ceil(lower), np.floor(upper)
    low, high = family.support
    if (empty := np.maximum(lower, low) >= np.minimum(upper, high)).any():
        raise DataError(
            f"The bounds of the truncation leave the outcome no room to vary in {evaluator.table.locate(empty)}, where "
            f"they are {lower[empty][0]:.10g} and {upper[empty][0]:.10g}. Mend or drop those rows."
        )
    return np.where(lower <= low, -math.inf, lower), np.where(upper >= high, math.inf, upper)


def read_status(node: Node, evaluator: Evaluator) -> tuple[Array, str]:
    """Each row's censoring, and the value that marks an event. As in R that is 2 if the values are 1 and 2."""
    value = evaluator.value(node)
    if isinstance(value, Labels):
        present = value.present()
        raise DataError(
            f"The status {node.text} must be 0/1, 1/2 or True/False, but holds the labels {listing(present)}. Say "
            f"which is the event, as in Surv(time, {node.text} == 'that label')."
        )
    status = evaluator.numeric(node)
    seen = np.unique(status).tolist()
    if not (set(seen) <= {0, 1} or set(seen) <= {1, 2}):
        raise DataError(
            f"The status {node.text} must be 0/1 or 1/2, with the larger for an event, but it holds "
            f"{', '.join(f'{each:g}' for each in seen[:6])}{' and more' if len(seen) > 6 else ''}. Say which value is "
            f"the event, by writing {node.text} == that value; the others then count as censored."
        )
    event = 2 if 2 in seen else 1
    return np.where(status == event, EXACT, RIGHT), "True" if np.asarray(value).dtype == bool else str(event)


def _read_kinds(node: Node, evaluator: Evaluator) -> Array:
    value = node.value if node.kind == "text" else evaluator.value(node)
    expected = f"cens({node.text}) must hold -1, 0, 1 or 2, or {listing(CENSORING_NAMES)}"
    if isinstance(value, str):
        value = Labels(np.zeros(len(evaluator.table), dtype=np.intp), (value,))
    if isinstance(value, Labels):
        if unknown := [level for level in value.present() if level.strip().lower() not in CENSORING_NAMES]:
            raise DataError(f"{expected}, and it holds {listing(unknown)}.")
        return np.array([CENSORING_NAMES.get(level.strip().lower(), EXACT) for level in value.levels])[value.codes]
    kinds = evaluator.numeric(node)
    _refuse(~np.isin(kinds, list(CENSORING_NAMES.values())), evaluator, expected, kinds)
    return kinds + 0.0


def intervals_from_zero(outcome: Node, additions: Additions, evaluator: Evaluator, family: Family) -> Mask:
    """A positive outcome is never 0, but an interval may start there. Such a row is left-censored at its end."""
    never_zero = family.support[0] == 0 and not family.discrete and all(p.governs != "zeros" for p in family.parameters)
    if additions.censoring is None or additions.interval_end is None or not never_zero:
        return np.zeros(len(evaluator.table), dtype=bool)
    return np.asarray((_read_kinds(additions.censoring, evaluator) == INTERVAL) & (evaluator.numeric(outcome) == 0))


def with_censoring(
    response: Response, outcome: Node, additions: Additions, evaluator: Evaluator, family: Family
) -> Response:
    """From ``cens``. An interval's end is read in the rows that have one, and may be missing in the others."""
    assert additions.censoring is not None
    kinds, node = _read_kinds(additions.censoring, evaluator), additions.interval_end
    if not (in_interval := kinds == INTERVAL).any():
        return replace(response, censoring=kinds)
    name = additions.censoring.text
    if node is None:
        raise DataError(
            f"{name} marks {evaluator.table.locate(in_interval)} as lying in an interval, so the upper ends are "
            f"needed, as in cens({name}, upper). If {name} is a status whose 2 is the event, write Surv(time, {name})."
        )
    of_intervals = evaluator.on(evaluator.table.window(in_interval))
    if (missing := of_intervals.gaps.of(node)).any():
        raise DataError(f"The interval's end {node.text} is missing in {of_intervals.table.locate(missing)}.")
    ends = _past(response.y, family)
    ends[in_interval] = family.read_values(node, of_intervals)
    rule = f"The interval's end {node.text} must be above the outcome, which is its start"
    _refuse(in_interval & (ends <= response.y), evaluator, rule, ends, "Mark a value that is exact as 'none'.")
    if (from_zero := intervals_from_zero(outcome, additions, evaluator, family)).any():
        y, kinds = np.where(from_zero, ends, response.y), np.where(from_zero, LEFT, kinds)
        return replace(response, values=y, censoring=kinds, interval_end=np.where(from_zero, _past(y, family), ends))
    return replace(response, censoring=kinds, interval_end=ends)


def _past(y: Array, family: Family) -> Array:
    """A harmless end for the rows that have no interval."""
    return y + 1.0 if family.support[1] == math.inf else (y + family.support[1]) / 2


def check_within_limits(
    response: Response, name: str, additions: Additions, evaluator: Evaluator, family: Family
) -> None:
    y, kinds = response.y, response.censoring
    if additions.lower is not None and additions.lower_is_entry:
        _refuse(y <= response.lower, evaluator, f"{name} must come after the entry, {additions.lower.text}", y)
    _refuse((y < response.lower) | (y > response.upper), evaluator, f"{name} must be within its truncation", y)
    upper = np.minimum(response.upper, response.trials if family.takes_trials else math.inf)
    impossible = (kinds >= RIGHT) & (y >= upper)
    if not family.discrete:
        impossible |= (kinds == LEFT) & (y <= response.lower)
    _refuse(impossible, evaluator, f"Beyond a censored value of {name} there must be room for the outcome", y)
    if np.ndim(ends := response.interval_end):
        rule = f"The end of an interval of {name} must be within its truncation"
        _refuse((kinds == INTERVAL) & (ends > response.upper), evaluator, rule, ends)
