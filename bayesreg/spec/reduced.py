"""A Gaussian model of more rows than memory holds: only their QR is kept."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from bayesreg.design.columns import Table
from bayesreg.design.design import Design, zero_weights
from bayesreg.design.encoded import EncodedRows, PredictorRows
from bayesreg.design.factorization import Factorization, factorize, merge
from bayesreg.design.partitions import learn_partitions, skeleton
from bayesreg.errors import BayesregError, DataError
from bayesreg.families.base import Family
from bayesreg.families.response import Response
from bayesreg.priors.defaults import Defaults
from bayesreg.priors.fingerprint import fingerprint
from bayesreg.priors.in_force import PriorsInForce
from bayesreg.priors.prior_set import PriorSet
from bayesreg.progress import stage
from bayesreg.spec.building import build_spec, formula_for, read_known_columns
from bayesreg.spec.spec import Spec


@dataclass(frozen=True)
class Reduction:
    """All that is kept of some rows. ``given`` counts the dropped ones too, and the ``weightless``."""

    factorization: Factorization
    given: int
    missing: Mapping[str, int]
    log_weights: float
    fingerprint: tuple[int, ...]
    weightless: int = 0


def _needs_rows(_spec: object) -> NoReturn:
    raise DataError(
        "This needs all rows in memory, and a model of a Dask DataFrame keeps only their summary. It can do ols(), "
        "sample(), tidy() and predict() at new rows. For the rest, use part of the data: "
        "data.sample(frac=0.01).compute()."
    )


class ReducedSpec(Spec):
    """``outline`` is the spec of the skeleton, which has the same design. ``source`` is the Dask frame, if at hand."""

    in_memory = False
    frame = table = encoded = response = property(_needs_rows)
    largest_distances = (np.inf,)  # Finding it would take another pass, so only ranges mark extrapolation.
    outline: Spec
    reduction: Reduction
    source: Any

    def __init__(
        self, outline: Spec, reduction: Reduction, source: Any = None, frozen_priors: PriorsInForce | None = None
    ) -> None:
        shared = {
            name: getattr(outline, name) for name in ("design", "family", "weights", "event", "given", "numeric_ranges")
        }
        vars(self).update(shared, outline=outline, reduction=reduction, source=source, frozen_priors=frozen_priors)
        vars(self).update(factorization=reduction.factorization, log_weights=reduction.log_weights)

    def __len__(self) -> int:
        return self.reduction.factorization.rows

    @property
    def dropped(self) -> tuple[int, Mapping[str, int]]:
        return self.reduction.given - len(self) - self.weightless, self.reduction.missing

    @property
    def weightless(self) -> int:
        return self.reduction.weightless

    def fingerprint(self, columns: tuple[str, ...]) -> tuple[int, ...] | None:
        return self.reduction.fingerprint if set(columns) == set(self.design.data_columns) else None

    def with_priors_frozen(self, priors: PriorsInForce) -> Spec:
        return ReducedSpec(self.outline, self.reduction, self.source, priors)

    @cached_property
    def defaults(self) -> Defaults:
        """Two rows with the data's mean, spread and mean weight stand in for all."""
        qr = self.factorization
        about_mean = np.sum(qr.triangle[:, -1] ** 2) / qr.total_weight - (qr.means[-1] - qr.outcome_shift) ** 2
        outcome = qr.means[-1] + np.sqrt(max(about_mean, 0)) * np.array([-1, 1])
        encoded = EncodedRows((PredictorRows(np.tile(qr.means[:-1], (2, 1)), np.zeros(2)),))
        response = Response(outcome, weights=np.full(2, qr.total_weight / len(self)))
        return Defaults(self.family, self.parts, encoded, response, [qr])


def build_reduced_spec(formula: object, data: Any, family: Family, priors: PriorSet, weights: object) -> ReducedSpec:
    if weights is not None and not isinstance(weights, str):
        raise BayesregError("With a Dask DataFrame, weights must be the name of one of its columns.")
    parsed = formula_for(family, formula, [str(name) for name in data.columns], weights)
    if len(parsed.sides) > 1:
        raise DataError(
            f"The formula for {parsed.sides[1].parameter} needs all rows in memory, and a Dask DataFrame is reduced a "
            "partition at a time. Pass data.compute(), or a sample of it."
        )
    if not family.normal_errors or parsed.sides[0].grouped or parsed.additions or not parsed.has_outcome:
        raise DataError(
            "Only a Gaussian model with its outcome and without group terms or additions such as cens() can be reduced "
            "a partition at a time; any other needs all rows in memory. Pass data.compute(), or a sample of it."
        )
    inherited = priors.coding.learnt if priors.coding else {}
    with stage("Reducing the partitions"):
        partitions, state = learn_partitions(data, parsed.reader(weights), inherited)
        rows = skeleton(partitions, parsed.nodes, state, weights).reindex(columns=[str(name) for name in data.columns])
        if rows.empty:
            raise DataError("No row is complete, with a weight above zero." if weights else "No row is complete.")
        outline = build_spec(formula, rows, family, priors, weights, inherited | state)
        parts = partitions.map(_reduce, outline.design, family, weights)
    missing = sum((Counter(part.missing) for part in parts), Counter[str]())
    reduction = Reduction(
        merge([part.factorization for part in parts]),
        sum(part.given for part in parts),
        dict(missing),
        sum(part.log_weights for part in parts),
        tuple(np.sum([part.fingerprint for part in parts], axis=0).tolist()),
        sum(part.weightless for part in parts),
    )
    return ReducedSpec(outline, reduction, data)


def _reduce(frame: pd.DataFrame, table: Table, design: Design, family: Family, weights: str | None) -> Reduction:
    """A part at a time, so that a wide design never takes much more memory than its partition."""
    table = table.without_weightless(zero_weights(table, weights))
    constant, step = design.mean.layout.constant, max(1, 2_000_000 // len(design.mean.layout.columns))
    pieces, log_weights = [factorize(np.empty((0, len(constant))), np.empty(0), None, constant)], 0.0
    for start in range(0, len(table), step):
        rows = table.window(slice(start, start + step))
        encoded, precisions = design.encode(rows).mean, read_known_columns(design, rows, family, weights).weights
        outcome = design.evaluator(rows).numeric(design.outcome) - encoded.offset
        pieces.append(factorize(encoded.matrix, outcome, None if weights is None else precisions, constant))
        log_weights += 0.0 if weights is None else float(np.log(precisions).sum())
    counts = fingerprint(table.with_zeros_in_gaps(), design.data_columns)
    return Reduction(merge(pieces), len(frame), table.missing, log_weights, counts, table.weightless)
