"""Read ``groups=``: whose effects count, and whether the others' are zero or averaged over."""

from dataclasses import dataclass, replace

import numpy as np

from bayesreg.analysis.formulas_read import FormulasRead
from bayesreg.analysis.over_groups import check_finite_average
from bayesreg.analysis.quantities import Quantity
from bayesreg.design.columns import Table
from bayesreg.design.encoded import EncodedRows
from bayesreg.design.expressions import columns_in
from bayesreg.design.syntax import Node
from bayesreg.errors import BayesregError, suggestion

AVERAGE = "average"


@dataclass(frozen=True)
class GroupChoice:
    """The groupings whose effects are ``included``. The others' are zero, or else they are ``averaged`` over."""

    included: list[str]
    averaged: bool = False

    def nodes(self, formulas: FormulasRead) -> list[Node]:
        """What encoding evaluates. A term that is averaged over needs its slopes' columns, but no labels."""
        slopes = [node for term in formulas.groups if self.averaged for node in term.layout.terms.nodes]
        return [*formulas.input_nodes(self.included), *slopes]

    def inputs(self, formulas: FormulasRead) -> list[str]:
        return columns_in(self.nodes(formulas), formulas.design.columns)

    def encode(self, formulas: FormulasRead, table: Table, seed: int) -> EncodedRows:
        encoded = formulas.encode(table, self.included, seed)
        if not self.averaged:
            return encoded
        evaluator = formulas.design.evaluator(table)
        predictors = (
            replace(rows, integrated=tuple(term.layout.encode(evaluator) for term in design.groups))
            if design.parameter in formulas.parameters
            else rows
            for design, rows in zip(formulas.design.predictors, encoded.predictors, strict=True)
        )
        return replace(encoded, predictors=tuple(predictors))


def choose_groups(quantity: Quantity, groups: object) -> GroupChoice:
    """A grouping that is itself called "average" keeps its name."""
    known = quantity.spec.design.groupings
    if isinstance(groups, bool | np.bool_):
        return GroupChoice(known if groups else [])
    if isinstance(groups, str) and groups == AVERAGE and AVERAGE not in known:
        check_finite_average(quantity)
        return GroupChoice([], averaged=True)
    names = list(groups) if isinstance(groups, list | tuple) else [groups]
    for name in names:
        if name not in known:
            raise BayesregError(
                f"groups= takes True, False, 'average' or groupings' names; got {name!r}. "
                + suggestion(str(name), known if isinstance(groups, list | tuple) else [*known, AVERAGE])
            )
    return GroupChoice(list(map(str, names)))
