"""Fits to imputed data sets, as one inference."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.analysis.imputations import pooled_spread
from bayesreg.analysis.inference import Inference
from bayesreg.analysis.negation import negated_table
from bayesreg.analysis.new_rows import read_new_rows
from bayesreg.analysis.prediction import prediction_table, predictive_spread
from bayesreg.analysis.quantities import Quantity
from bayesreg.analysis.requirements import ONE_DATA_SET
from bayesreg.analysis.spread import Spread, Summary
from bayesreg.analysis.spread_on_line import stretch_between, stretch_of
from bayesreg.analysis.summaries import log_ratios
from bayesreg.classical.estimates import Estimates, Reference
from bayesreg.design.encoded import EncodedRows
from bayesreg.errors import BayesregError, NotApplicableError, listing
from bayesreg.families.response import Response
from bayesreg.spec import Spec


@dataclass(frozen=True, eq=False)
class PooledInference(Inference):
    """Its ``uncertainty`` is the merged draws, or else only the first fit; and its rows are only the first data set's.

    So whatever works on rows must go through the ``imputations``, and ``quantity`` refuses whatever does not.
    """

    def quantity(self, kind: object, back_transform: bool, parameter: object = None) -> Quantity:
        raise NotApplicableError(f"Pooled fits cannot show this: {ONE_DATA_SET.cause}. Use means(), or one fit.")

    def parameter_spread(self, indices: list[int], point: str | None = None, *, exponentiate: bool = False) -> Spread:
        if self.has_draws:
            return super().parameter_spread(indices, point, exponentiate=exponentiate)
        spec = self.spec
        ends = np.transpose([(spec.parameters[index].lower, spec.parameters[index].upper) for index in indices])
        pooled = pooled_spread([_of_fit(each, indices) for each in self.imputations], stretch_between(*ends), np.inf)
        ratios = log_ratios(spec)[indices] & exponentiate

        def as_ratios(values: Any) -> Any:
            with np.errstate(over="ignore"):
                return np.where(ratios, np.exp(values.T), values.T).T

        return pooled.mapped(as_ratios, np.where(ratios, as_ratios(pooled.estimate), 1))

    def predict(self, new: Any, quantity: Quantity, summary: Summary, groups: object) -> pd.DataFrame:
        """The fits code new rows alike, so the first one's ``quantity`` reads them for all."""
        if new is None:
            raise BayesregError("Each imputation has its own rows, so give predict() the rows to predict at.")
        if self.has_draws:
            return super().predict(new, quantity, summary, groups)
        if quantity.kind == "prediction":
            raise BayesregError(
                "Rubin's rules are for estimates, such as kind='mean'. For a new observation, pool posteriors."
            )
        rising, fits = quantity.rising(), [each.uncertainty for each in self.imputations]

        def spread_at(encoded: EncodedRows, response: Response) -> Spread:
            spreads = [predictive_spread(fit, encoded, response, rising) for fit in fits]
            return pooled_spread(spreads, stretch_of(rising, response), self.complete_df)

        rows = read_new_rows(quantity, new, groups, self.seed())
        table = prediction_table(self.uncertainty, rows, rising, summary, spread_at)
        return quantity.labelled(negated_table(table) if quantity.falls else table)


def _of_fit(fit: Inference, indices: list[int]) -> Spread:
    """With the reference of each coefficient; the other parameters are referred to the normal."""
    assert isinstance(fit.uncertainty, Estimates)
    known, count = fit.uncertainty.coefficient_reference, fit.spec.coefficient_count
    df, widening = np.full(len(fit.spec.parameters), np.inf), np.ones(len(fit.spec.parameters))
    df[:count], widening[:count] = known.df, known.widening
    return replace(fit.parameter_spread(indices), reference=Reference(df[indices], widening[indices]))


def pool_inferences(fits: Sequence[Inference]) -> PooledInference:
    first, description = fits[0], f"{len(fits):,} imputations"
    for number, fit in enumerate(fits[1:], start=1):
        _check_same_model(first, fit, number)
    title = f"Pooled {first.title if first.title.startswith(('REML', 'Laplace')) else first.title.lower()}"
    if not first.has_draws:
        description = f"{first.description}; {description}, by Rubin's rules"
        return PooledInference(first.method, title, description, first.uncertainty, imputations=tuple(fits))
    merged = replace(first.sample, values=np.vstack([fit.sample.values for fit in fits]))
    description = f"{description} of {len(first.sample):,} draws each"
    return PooledInference(first.method, title, description, merged, imputations=tuple(fits))


def _traits(fit: Inference) -> dict[str, Any]:
    spec = fit.spec
    return {
        "method": (fit.title, len(fit.sample) if fit.has_draws else fit.description.partition(" (")[0]),
        "formula": "".join(spec.design.formula.split()),
        "family": (spec.family.name, spec.family.link.name, spec.family.categories, spec.weights),
        "choice of which outcome is the event": (spec.event, spec.event_status),
        "number of rows": len(spec),
        "rows that were dropped": np.flatnonzero(~spec.table.kept).tolist() if spec.in_memory else [],
        "terms": spec.labels,
        "groups": [term.levels for term in spec.design.groups],
    }


def _check_same_model(first: Inference, other: Inference, number: int) -> None:
    ours, theirs = _traits(first), _traits(other)
    for trait in ours:
        if ours[trait] != theirs[trait]:
            raise BayesregError(
                f"pool needs one analysis of each imputed data set, and fits[0] and fits[{number}] differ in their "
                f"{trait}."
            )
    if recoded := _recoded(first.spec, other.spec):
        raise BayesregError(
            f"fits[0] and fits[{number}] code {listing(recoded)} differently, since each learnt a centre, knots or "
            "levels from its own data, so their coefficients are not of the same things. Give numbers in their place, "
            "as in I((x - 50) / 10) or ns(x, knots = c(30, 60), Boundary.knots = c(0, 100))."
        )


def _recoded(first: Spec, second: Spec) -> list[str]:
    codings = {key: learnt for key, learnt in first.design.state.items() if not key.startswith("compared:")}
    return [key.removeprefix("levels:") for key, learnt in codings.items() if second.design.state.get(key) != learnt]
