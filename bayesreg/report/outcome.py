"""Words for an outcome: its distribution, its categories, and how it was observed."""

import itertools
import math

import numpy as np

from bayesreg.arguments import Array
from bayesreg.design.columns import Labels
from bayesreg.errors import counted, listing
from bayesreg.families.response import EXACT, INTERVAL, LEFT, RIGHT
from bayesreg.spec import Spec
from bayesreg.spec.outside import OutsideSpec

_MOST_CATEGORIES = 12
_MOST_IN_A_HEADER = 6
_MOST_SKIPPED = 8


def amount(cases: float) -> str:
    """A total of frequencies, which need not be whole."""
    return f"{cases:,.0f}" if cases >= 1e5 else f"{cases:,.6g}"


def describe_size(spec: Spec) -> str:
    rows = counted(len(spec), "row")
    return rows if spec.frequencies is None else f"{rows} for {amount(spec.case_count)} cases"


def model_setting(spec: Spec) -> list[str]:
    """The phrases under a result's heading that tell of its model and its rows."""
    if isinstance(spec, OutsideSpec):
        name = spec.outcome.layout.name
        return [f"{counted(len(spec), 'observation')} of {name}"] if name else []
    setting = [describe_size(spec)]
    if not spec.least_squares:
        setting.append(f"{spec.family.name} with the {spec.family.link.name} link")
    setting += [
        f"{each.prefix}* on the {each.link.name} scale" for each in spec.predictors[1:] if each.category is None
    ]
    return [*setting, *outcome_setting(spec)]


def likelihood_equation(spec: Spec) -> str:
    family, parts, additions = spec.family, spec.design.outcome_parts, spec.design.additions
    outcome = parts[0].text if len(parts) > 1 else spec.design.outcome_name
    if family.thresholds_replace_intercept:
        return f"{family.link.name}(P({outcome} <= k)) = threshold[k|next] - eta"
    weight = family.weight_form.format(spec.weights) if spec.weights else ""
    trials = " + ".join(part.text for part in parts) if len(parts) > 1 else spec.weights or "1"
    if additions.trials is not None:
        trials = additions.trials.text
    if family.takes_trials and spec.weights:
        outcome = f"{spec.weights} * {outcome}"
    errors = ""
    if (node := additions.errors) is not None:
        errors = f"({node.text})" if additions.keeps_sigma and node.children and node.kind != "call" else node.text
    equation = f"{outcome} ~ {family.equation.format(weight=weight, trials=trials, errors=errors)}"
    return f"{equation}, given that {_within_bounds(spec)}" if additions.is_truncated else equation


def _within_bounds(spec: Spec) -> str:
    additions, outcome = spec.design.additions, spec.design.outcome_name
    if additions.upper is None:
        assert additions.lower is not None
        return f"{outcome} >= {additions.lower.text}"
    return " <= ".join([*([additions.lower.text] if additions.lower else []), outcome, additions.upper.text])


def outcome_facts(spec: Spec) -> dict[str, str | list[str]]:
    """The audit's entries on the outcome."""
    design, additions = spec.design, spec.design.additions
    facts: dict[str, str | list[str]] = {}
    if additions.frequencies is not None:
        facts["cases"] = f"{amount(spec.case_count)}, since each row counts {additions.frequencies.text} times"
    if not design.has_outcome:
        facts["outcome"] = "not in the data yet, so only the priors can be explored"
    if spec.event is not None:
        facts["event"] = f"mu is the probability that {design.outcome_name} is {spec.event}"
    if spec.family.has_categories:
        facts["categories"] = _describe_categories(spec)
    if additions.is_censored and design.has_outcome:
        facts |= _censoring_facts(spec)
    if additions.is_truncated:
        facts["truncation"] = _describe_truncation(spec)
    if additions.errors is not None:
        low, high = np.min(spec.response.errors), np.max(spec.response.errors)
        span = f"{low:.4g} in every row" if low == high else f"from {low:.4g} to {high:.4g}"
        alone = "" if additions.keeps_sigma or spec.groups else "; the model has no other noise"
        facts["known errors"] = f"{additions.errors.text}, {span}{alone}"
    return facts


def outcome_setting(spec: Spec) -> list[str]:
    """What a result's header must say of the outcome, for its coefficients to be read rightly."""
    family, name = spec.family, spec.design.outcome_name
    setting = [] if spec.event is None else [f"models {name} = {spec.event}"]
    if family.predictor_for_each_category:
        setting.append(f"log odds against {name} = {family.categories[0]}")
    elif family.has_categories:
        order = " < ".join(_both_ends(list(family.categories), _MOST_IN_A_HEADER))
        setting.append(f"{order}, and a positive coefficient favours the later ones")
    if spec.design.additions.is_censored and spec.design.has_outcome:
        setting.append(_count_censored(spec))
    return setting


def _count_censored(spec: Spec) -> str:
    exact = _cases(spec, spec.response.censoring == EXACT)
    censored = f"{amount(_cases(spec, spec.response.censoring != EXACT))} censored"
    if (status := spec.design.additions.status) is None:
        return censored
    return f"{amount(exact)} event{'' if exact == 1 else 's'} ({status.text} is {spec.event_status}), {censored}"


def outcome_cautions(spec: Spec) -> list[str]:
    """On categories that no row has."""
    if not spec.family.has_categories:
        return []
    categories, name, cautions = spec.family.categories, spec.design.outcome_name, []
    if empty := [category for category, count in zip(categories, _category_counts(spec), strict=True) if not count]:
        cautions.append(f"No row has {name} = {listing(empty)}, so only the priors can give that a chance above zero.")
    column = spec.design.evaluator(spec.table).value(spec.design.outcome)
    if isinstance(column, Labels):
        if column.origin == "declared" and (unused := [level for level in column.levels if level not in categories]):
            cautions.append(f"No row has {name} = {listing(unused)}, so the model leaves that out.")
    elif spec.family.thresholds_replace_intercept and (skipped := _skipped(categories)):
        cautions.append(
            f"No row has {name} = {skipped}, so the model has no such category, and the values on either side are "
            "neighbours. To keep every value, use pd.Categorical(values, categories=[...], ordered=True)."
        )
    return cautions


def _skipped(categories: tuple[str, ...]) -> str:
    """The whole numbers missing between the categories. Steps of 10 throughout skip nothing."""
    if not all(each.removeprefix("-").isdecimal() for each in categories):
        return ""
    values = [int(each) for each in categories]
    step = math.gcd(*(high - low for low, high in itertools.pairwise(values)))
    gaps = [(low + step, high - step) for low, high in itertools.pairwise(values) if high - low > step]
    named = [str(first) if first == last else f"{first} to {last}" for first, last in gaps]
    return ", ".join(_both_ends(named, _MOST_SKIPPED))


def _both_ends(items: list[str], most: int) -> list[str]:
    return items if len(items) <= most else [*items[: most - 2], "...", items[-1]]


def _cases(spec: Spec, marked: Array) -> float:
    return float(np.sum(np.broadcast_to(marked, len(spec)) * spec.response.frequencies))


def _category_counts(spec: Spec) -> Array:
    return np.bincount(spec.y.astype(np.intp), spec.frequencies, len(spec.family.categories))


def _describe_categories(spec: Spec) -> str:
    family = spec.family
    named = [f"{each} ({amount(count)})" for each, count in zip(family.categories, _category_counts(spec), strict=True)]
    shown = _both_ends(named, _MOST_CATEGORIES)
    if family.predictor_for_each_category:
        return f"{len(named)}, baseline {family.categories[0]}: {', '.join(shown)}"
    return f"{len(named)}, in order: {' < '.join(shown)}"


def _censoring_facts(spec: Spec) -> dict[str, str | list[str]]:
    additions, name = spec.design.additions, spec.design.outcome_name
    cases = {kind: _cases(spec, spec.response.censoring == kind) for kind in (EXACT, LEFT, RIGHT, INTERVAL)}
    if additions.status is not None:
        return {
            "events": f"{amount(cases[EXACT])}, where {additions.status.text} is {spec.event_status}",
            "censored": f"{amount(cases[RIGHT])}, whose event comes strictly after {name}",
        }
    end = "" if additions.interval_end is None else additions.interval_end.text
    meanings = {
        EXACT: "exact",
        LEFT: f"left-censored: the outcome is at most {name}",
        RIGHT: f"right-censored: the outcome is strictly above {name}",
        INTERVAL: f"in an interval: the outcome is strictly above {name} and at most {end}",
    }
    return {"censoring": [f"{amount(count)} {meanings[kind]}" for kind, count in cases.items() if count]}


def _describe_truncation(spec: Spec) -> str:
    additions, response = spec.design.additions, spec.response
    bounded = _cases(spec, np.isfinite(response.lower) | np.isfinite(response.upper))
    if additions.status is not None and additions.lower is not None and additions.upper is None:
        return f"{amount(bounded)} entered late, and are at risk only from {additions.lower.text} on"
    words = "outcomes beyond the bounds could not be in the data, and a bound itself could"
    if not np.all(np.isfinite(response.lower) | np.isfinite(response.upper)):
        words += f"; they cut something off for {amount(bounded)} of {amount(spec.case_count)}"
    return words
