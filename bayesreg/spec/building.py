"""Read a formula and its data into a spec."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd

from bayesreg.design.columns import Table
from bayesreg.design.design import Design, learn_design, whole_trials
from bayesreg.design.expressions import State
from bayesreg.design.formula import Formula, read_formula
from bayesreg.design.matrix import name_prefix
from bayesreg.design.rules import TODAY, Rules
from bayesreg.design.syntax import name_node
from bayesreg.errors import BayesregError, DataError, counted
from bayesreg.families.base import Family
from bayesreg.families.response import Response
from bayesreg.parts.parameters import CENTERED_INTERCEPT, R_SQUARED
from bayesreg.priors.prior_set import PriorSet
from bayesreg.spec.spec import Spec


def formula_for(
    family: Family, formula: object, columns: Iterable[str], weights: str | None, rules: Rules = TODAY
) -> Formula:
    return read_formula(formula, columns, weights, [parameter.name for parameter in family.parameters], rules)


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
        raise BayesregError(f"The {family.name} family takes no weights: its variance follows from its mean.")
    if frame.empty:
        raise DataError(f"The data are empty: {counted(len(frame), 'row')} and {counted(frame.shape[1], 'column')}.")
    parsed = formula_for(family, formula, frame.columns, weights, rules)
    reserved = [R_SQUARED, "chain", "draw", *(parameter.name for parameter in family.parameters)]
    reserved += [name_prefix(side.parameter) + name for side in parsed.sides for name in (CENTERED_INTERCEPT, "*")]
    inherited = learnt or (priors.coding.learnt if priors.coding else {})
    design, table, encoded = learn_design(parsed, frame, weights, inherited, reserved, rules)
    response, event = read_known_columns(design, table, family, weights), None
    if design.has_outcome:
        trials = response.trials if weights is not None and family.takes_trials else None
        outcome = family.read_outcome(design.outcome_parts, design.evaluator(table), trials)
        response, event = Response(outcome.values, response.weights, response.trials), outcome.event
    spec = Spec(design, family, frame, table, encoded, response, weights, event, priors)
    if len(spec.names.exact) < len(spec.parameters):
        repeated = Counter(spec.labels).most_common(1)[0][0]
        raise DataError(f"Two columns of the design would both be called {repeated!r}; rename a column or a level.")
    return spec


def unit_response(rows: int) -> Response:
    """No outcome, and a weight of 1 and one trial in each row."""
    ones = np.broadcast_to(1.0, rows)
    return Response(None, ones, ones)


def read_known_columns(design: Design, table: Table, family: Family, name: str | None) -> Response:
    """The response but for its values: weights or trials from the column ``name``, or trials from ``cbind``."""
    ones = np.broadcast_to(1.0, len(table))
    if name is None:
        trials = design.trials(table)
        return Response(None, ones, ones if trials is None else trials)
    column = design.evaluator(table).numeric(name_node(name))
    if family.takes_trials and len(design.outcome_parts) > 1:
        raise BayesregError(
            f"{design.outcome.text} already gives the trials, so it takes no weights. If each row stands for several, "
            f"multiply both counts by {name}."
        )
    if family.takes_trials:
        return Response(None, ones, whole_trials(column, f"weights={name!r}", table))
    if (column < 0).any():
        raise DataError(
            f"Weights must be positive or zero, but {name!r} is not in {table.locate(column < 0)}. Drop those rows."
        )
    return Response(None, column, ones)
