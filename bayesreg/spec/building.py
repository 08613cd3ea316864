"""Read a formula and its data into a spec."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesreg.design.additions import Additions
from bayesreg.design.columns import Table
from bayesreg.design.design import Design, for_each_category, learn_design, whole_trials, without_intercept
from bayesreg.design.encoded import EncodedRows
from bayesreg.design.expressions import State
from bayesreg.design.formula import Formula, read_formula
from bayesreg.design.matrix import MEAN, name_prefix
from bayesreg.design.rules import TODAY, Rules
from bayesreg.design.syntax import name_node
from bayesreg.errors import BayesregError, DataError, counted
from bayesreg.families.base import Family, Outcome
from bayesreg.families.response import Response
from bayesreg.families.thresholds import THRESHOLD
from bayesreg.parts.parameters import CENTERED, CENTERED_INTERCEPT, R_SQUARED
from bayesreg.priors.prior_set import PriorSet
from bayesreg.spec import observation
from bayesreg.spec.spec import Spec


def formula_for(
    family: Family, formula: object, columns: Iterable[str], weights: str | None, rules: Rules = TODAY
) -> Formula:
    def parameters(additions: Additions) -> list[str]:
        observation.check_family_suits(family, additions)
        every = observation.with_known_errors(family, additions, weights).parameters
        return [parameter.name for parameter in every if parameter.role == "scalar"]

    parsed = read_formula(formula, columns, weights, parameters, rules)
    if family.thresholds_replace_intercept:  # As in R, "0 +" changes nothing: the thresholds are still there.
        mean = replace(parsed.sides[0], terms=replace(parsed.sides[0].terms, intercept=True))
        return replace(parsed, sides=[mean])
    return parsed


def build_spec(
    formula: object,
    frame: pd.DataFrame,
    family: Family,
    priors: PriorSet,
    weights: str | None,
    learnt: State | None = None,
    rules: Rules = TODAY,
) -> Spec:
    """Read the data and check the priors against the model. Nothing is fitted, and nothing is warned of."""
    if weights is not None and not (family.takes_weights or family.takes_trials):
        raise BayesregError(
            f"The {family.name} family takes no weights=, which are precisions. If each row stands for several, write "
            f"'y | weights({weights}) ~ x'."
        )
    if frame.empty:
        raise DataError(f"The data are empty: {counted(len(frame), 'row')} and {counted(frame.shape[1], 'column')}.")
    parsed = formula_for(family, formula, frame.columns, weights, rules)
    reserved = [R_SQUARED, "chain", "draw", *(parameter.name for parameter in family.parameters)]
    reserved += [name_prefix(side.parameter) + name for side in parsed.sides for name in (CENTERED_INTERCEPT, "*")]
    if family.thresholds_replace_intercept or any(parameter.role == THRESHOLD for parameter in family.parameters):
        reserved += [THRESHOLD, CENTERED + THRESHOLD]
    if priors.coding and priors.coding.family == family.name:
        family = family.with_categories(priors.coding.categories)
    inherited = learnt or (priors.coding.learnt if priors.coding else {})
    design, table, encoded = learn_design(parsed, frame, weights, inherited, reserved, rules)
    family = observation.with_known_errors(family, design.additions, weights)
    response, outcome, status = read_known_columns(design, table, family, weights), None, None
    if design.has_outcome:
        outcome = _read_outcome(design, table, family, response, weights)
        family, response = family.with_categories(outcome.categories), replace(response, values=outcome.values)
        response, status = _with_observation(design, table, family, response)
    family = observation.with_limits(family, design.additions, response)
    if family.has_categories:
        design, encoded = _for_categories(design, encoded, family)
    event = outcome.event if outcome else None
    spec = Spec(design, family, frame, table, encoded, response, weights, event, priors, event_status=status)
    if len(spec.names.exact) < len(spec.parameters):
        repeated = Counter(spec.labels).most_common(1)[0][0]
        raise DataError(f"Two columns of the design would both be called {repeated!r}; rename a column or a level.")
    return spec


def _read_outcome(design: Design, table: Table, family: Family, known: Response, weights: str | None) -> Outcome:
    evaluator = design.evaluator(table)
    if (from_zero := observation.intervals_from_zero(design.outcome, design.additions, evaluator, family)).any():
        values = np.zeros(len(table))
        values[~from_zero] = family.read_values(design.outcome, evaluator.on(table.window(~from_zero)))
        return Outcome(values)
    if (trials := design.additions.trials) is None:
        as_weights = known.trials if weights is not None and family.takes_trials else None
        return family.read_outcome(design.outcome_parts, evaluator, as_weights)
    successes = family.read_values(design.outcome, evaluator)
    family.refuse(successes > known.trials, successes, design.outcome, evaluator, f"at most its trials, {trials.text}")
    return Outcome(successes)


def _with_observation(design: Design, table: Table, family: Family, response: Response) -> tuple[Response, str | None]:
    """The response with its censoring; and the status that marks an event, under ``Surv``."""
    additions, evaluator, status = design.additions, design.evaluator(table), None
    if additions.status is not None:
        censoring, status = observation.read_status(additions.status, evaluator)
        response = replace(response, censoring=censoring)
    if additions.censoring is not None:
        response = observation.with_censoring(response, design.outcome, additions, evaluator, family)
    if additions.is_censored or additions.is_truncated:
        observation.check_within_limits(response, design.outcome.text, additions, evaluator, family)
    family.check_response(response, design.outcome_parts[0].text)
    return response, status


def _for_categories(design: Design, encoded: EncodedRows, family: Family) -> tuple[Design, EncodedRows]:
    if not family.categories:
        raise DataError(
            f"The {family.name} family takes its categories from {design.outcome.text}, which the data lack. To "
            "explore priors first, add that column with any of the categories in each row."
        )
    if family.thresholds_replace_intercept:
        return without_intercept(design, encoded)
    parameters = [MEAN, *(parameter.name for parameter in family.parameters)]
    return for_each_category(design, encoded, parameters, family.categories[1:])


def unit_response(rows: int) -> Response:
    """No outcome, and a weight of 1 and one trial in each row."""
    ones = np.broadcast_to(1.0, rows)
    return Response(None, ones, ones)


def read_known_columns(design: Design, table: Table, family: Family, weights: str | None) -> Response:
    """The response but for what is observed. ``weights`` names the column that ``weights=`` gave."""
    response, additions = _weights_and_trials(design, table, family, weights), design.additions
    if not additions.known:
        return response
    evaluator = design.evaluator(table)
    if additions.errors is not None:
        response = replace(response, errors=observation.read_errors(additions.errors, evaluator))
    if additions.frequencies is not None:
        response = replace(response, frequencies=observation.read_frequencies(additions.frequencies, evaluator))
    if additions.is_truncated:
        lower, upper = observation.read_bounds(additions, evaluator, family)
        response = replace(response, lower=lower, upper=upper)
    return response


def _weights_and_trials(design: Design, table: Table, family: Family, name: str | None) -> Response:
    """From the column ``name``; or trials from the formula."""
    ones = np.broadcast_to(1.0, len(table))
    if name is None:
        trials = design.trials(table)
        return Response(None, ones, ones if trials is None else trials)
    column = design.evaluator(table).numeric(name_node(name))
    if family.takes_trials and (len(design.outcome_parts) > 1 or design.additions.trials is not None):
        raise BayesregError(
            f"The formula already gives the trials, so it takes no weights=. If each row stands for several, add "
            f"weights({name}) after a bar, as in 'k | trials(n) + weights({name}) ~ x'."
        )
    if family.takes_trials:
        return Response(None, ones, whole_trials(column, f"weights={name!r}", table))
    if (column < 0).any():
        raise DataError(
            f"Weights must be positive or zero, but {name!r} is not in {table.locate(column < 0)}. Drop those rows."
        )
    return Response(None, column, ones)
