"""A design, a family, the rows and the priors: all that an engine needs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, cast

import numpy as np
import pandas as pd

from bayesreg.arguments import Array, Indices, Mask, blocks
from bayesreg.design.columns import Labels, Table, as_labels, gaps_in, read_column
from bayesreg.design.design import Design
from bayesreg.design.encoded import EncodedRows
from bayesreg.design.expressions import columns_in
from bayesreg.design.factor_functions import FACTOR_FUNCTIONS
from bayesreg.design.factorization import Factorization, factorize
from bayesreg.design.groups import GroupRows
from bayesreg.design.precision import float_bits
from bayesreg.design.spelling import checked_labels
from bayesreg.errors import DataError, counted, listing
from bayesreg.families.base import Family, FamilyParameter
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.response import Response
from bayesreg.parts.blocks import Blocks
from bayesreg.parts.parameters import Names, Parameter
from bayesreg.parts.predictors import Parts, Predictor, assemble
from bayesreg.parts.terms import GroupEffects
from bayesreg.priors.defaults import Defaults
from bayesreg.priors.fingerprint import fingerprint
from bayesreg.priors.in_force import PriorsInForce, complete
from bayesreg.priors.prior_set import PriorSet
from bayesreg.priors.resolve import Matched, match
from bayesreg.priors.widening import widen_defaults

MAX_CASES = 5_000_000
_MOST_ALIASES = 4
_WHOLE = 1e-9


@dataclass(frozen=True, eq=False)
class Spec:
    """Values are arrays whose last axis holds the ``blocks``."""

    design: Design
    family: Family
    frame: pd.DataFrame  # Every row and column given; ``table`` is the part in use.
    table: Table
    encoded: EncodedRows
    response: Response  # Its weights and trials have a value for each row.
    weights: str | None  # The column of precision weights; for a family with trials, of those.
    event: str | None
    given: PriorSet
    frozen_priors: PriorsInForce | None = field(default=None, kw_only=True)
    event_status: str | None = field(default=None, kw_only=True)  # The value of Surv's status that marks an event.
    in_memory: ClassVar[bool] = True
    has_formula: ClassVar[bool] = True

    def __len__(self) -> int:
        return len(self.encoded)

    @property
    def title(self) -> str:
        """What headings call the model."""
        return self.design.formula

    @property
    def row_labels(self) -> pd.Index:
        return self.table.index

    def require_outcome(self) -> None:
        if not self.design.has_outcome and self.response.values is None:  # A refit may bring an outcome of its own.
            raise DataError(f"{self.describe_absent_outcome()} Until they do, only sample_prior() works.")

    @property
    def y(self) -> Array:
        self.require_outcome()
        return self.response.y

    def describe_absent_outcome(self) -> str:
        absent = [name for name in self.design.outcome_columns if name not in self.design.columns]
        return f"The data have no column {listing(absent)}, which the outcome needs."

    @property
    def dropped(self) -> tuple[int, Mapping[str, int]]:
        """How many rows were dropped, and how many values are missing in each column."""
        return self.table.dropped, self.table.missing

    @property
    def weightless(self) -> int:
        """How many complete rows were left out for a weight of zero, or for having no trials."""
        return self.table.weightless

    def fingerprint(self, columns: tuple[str, ...]) -> tuple[int, ...] | None:
        return (
            fingerprint(self.table.with_zeros_in_gaps(), columns) if set(columns) <= set(self.design.columns) else None
        )

    @cached_property
    def log_weights(self) -> float:
        return 0.0 if self.row_weights is None else float(np.sum(self.response.frequencies * np.log(self.row_weights)))

    @property
    def row_weights(self) -> Array | None:
        """The precision weights, if there are any."""
        return None if self.weights is None or self.family.takes_trials else self.response.weights

    @property
    def frequencies(self) -> Array | None:
        """How many cases each row stands for, if the formula has ``weights()``."""
        return None if self.design.additions.frequencies is None else self.response.frequencies

    @property
    def case_count(self) -> float:
        """The rows, each counted as often as its frequency says."""
        return len(self) if self.frequencies is None else float(self.frequencies.sum())

    @property
    def total_size(self) -> float:
        """The trials; or for counts with an offset, the exposure; or else the cases."""
        if self.family.takes_trials:
            return float(np.sum(self.response.trials * self.response.frequencies))
        if self.family.discrete and self.family.link.name == "log" and self.design.mean.layout.terms.offsets:
            return float(np.sum(np.exp(self.encoded.mean.offset) * self.response.frequencies))
        return self.case_count

    def case_rows(self, purpose: str) -> Indices:
        """For each case, its row. ``purpose`` names what needs single cases, for the refusal if there are none."""
        if (frequencies := self.frequencies) is None:
            return np.arange(len(self))
        assert self.design.additions.frequencies is not None
        name, whole = self.design.additions.frequencies.text, np.round(frequencies)
        if (fractional := np.abs(frequencies - whole) > _WHOLE * whole).any():
            raise DataError(
                f"{purpose} needs single cases, so weights({name}) must be whole numbers. It is not in "
                f"{self.table.locate(fractional)}, where it is {frequencies[fractional][0]:.10g}."
            )
        if self.case_count > MAX_CASES:
            raise DataError(
                f"{purpose} needs single cases, and weights({name}) adds up to {self.case_count:,.0f}; the limit is "
                f"{MAX_CASES:,}."
            )
        return np.repeat(np.arange(len(self)), whole.astype(np.intp))

    def as_cases(self, purpose: str) -> "Spec":
        """The same model and priors with a row for each case, so that it has no frequencies."""
        if self.frequencies is None:
            return self
        rows, additions = self.case_rows(purpose), replace(self.design.additions, frequencies=None)
        cases = self.on_rows(rows)
        return replace(
            cases,
            design=replace(self.design, additions=additions),
            response=replace(cases.response, frequencies=1.0),
            frozen_priors=self.priors,
        )

    @cached_property
    def parts(self) -> Parts:
        return assemble(self.design, self.family)

    @property
    def blocks(self) -> Blocks:
        return self.parts.blocks

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.blocks.parameters

    @property
    def predictors(self) -> tuple[Predictor, ...]:
        """The mean's, then one for each other parameter of the family that has a formula."""
        return self.parts.predictors

    @property
    def mean(self) -> Predictor:
        return self.predictors[0]

    def predictor(self, parameter: str) -> Predictor:
        return next(predictor for predictor in self.predictors if predictor.parameter == parameter)

    @property
    def scalars(self) -> tuple[FamilyParameter, ...]:
        """The family's parameters that have no formula."""
        return self.parts.scalars

    def scalar_index(self, name: str) -> int:
        """Where among the values one of the ``scalars`` stands."""
        return self.blocks.scalars.start + [scalar.name for scalar in self.scalars].index(name)

    @cached_property
    def groups(self) -> tuple[GroupEffects, ...]:
        """The group terms of every predictor."""
        return tuple(group for predictor in self.predictors for group in predictor.groups)

    def group_rows(self, group: GroupEffects) -> GroupRows:
        """The training rows' part in one group term."""
        rows = self.encoded.groups[self.groups.index(group)]
        assert rows is not None
        return rows

    @property
    def coefficient_count(self) -> int:
        """Of every predictor together."""
        return self.blocks.coefficients.stop

    @property
    def several_formulas(self) -> bool:
        return len(self.design.predictors) > 1

    @property
    def least_squares(self) -> bool:
        """Whether the errors are normal with one sigma, so that the likelihood is a sum of squares."""
        return self.family.normal_errors and len(self.design.predictors) == 1

    @cached_property
    def names(self) -> Names:
        return Names(self.parameters)

    @property
    def labels(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    @cached_property
    def factorization(self) -> Factorization:
        """Of the mean's columns and the outcome, weighted by both precisions and frequencies."""
        rows = self.encoded.mean
        outcome = np.zeros(len(self)) if self.response.values is None else self.response.y - rows.offset
        constant, implied = self.design.mean.layout.constant, self.family.thresholds_replace_intercept
        weights = self.row_weights if self.frequencies is None else self.frequencies * self.response.weights
        return factorize(rows.matrix, outcome, weights, constant, implied_constant=implied)

    @cached_property
    def factorizations(self) -> tuple[Factorization, ...]:
        """One for each predictor. Those after the mean's have no outcome and no precision weights."""
        if self.family.predictor_for_each_category:
            return (self.factorization,) * len(self.design.predictors)
        others = (
            factorize(
                self.encoded.predictors[number].matrix, np.zeros(len(self)), self.frequencies, design.layout.constant
            )
            for number, design in enumerate(self.design.predictors[1:], start=1)
        )
        return (self.factorization, *others)

    @cached_property
    def numeric_ranges(self) -> dict[str, tuple[float, float]]:
        """The range of each predictor column that is used as a number, rather than only as a factor's labels."""
        atoms = [layout.terms.atoms[atom] for layout in self.design.layouts for atom in layout.terms.used]
        numeric = [atom for atom in atoms if atom.kind == "name" or atom.value not in FACTOR_FUNCTIONS]
        columns = {name: self.table.columns[name] for name in columns_in(numeric, self.table.columns)}
        return {
            name: (float(values.min()), float(values.max()))
            for name, values in columns.items()
            if isinstance(values, np.ndarray) and not gaps_in(values).all()
        }

    @cached_property
    def largest_distances(self) -> tuple[float, ...]:
        """For each predictor, how far the most outlying row is from the centre of its columns."""
        return tuple(
            max(float(qr.distances(rows.matrix[part]).max()) for part in blocks(len(rows), max(1, qr.rank)))
            if qr.rank == rows.matrix.shape[1]
            else np.inf
            for qr, rows in zip(self.factorizations, self.encoded.predictors, strict=True)
        )

    @cached_property
    def matched(self) -> Matched:
        return match(self.given, self.names, centers_thresholds=self.family.thresholds_replace_intercept)

    @cached_property
    def defaults(self) -> Defaults:
        return Defaults(self.family, self.parts, self.encoded, self.response, self.factorizations)

    def with_priors_frozen(self, priors: PriorsInForce) -> "Spec":
        return replace(self, frozen_priors=priors)

    @cached_property
    def priors(self) -> PriorsInForce:
        if self.frozen_priors is not None:
            return self.frozen_priors
        usual = complete(self.matched, self.parts, self.defaults.prior, self.column_means)
        return widen_defaults(usual, self.defaults)

    @property
    def fixed(self) -> Mask:
        """The parameters that a ``constant()`` prior holds still."""
        return self.priors.fixed

    @property
    def column_means(self) -> list[Array]:
        """Of each predictor's columns."""
        return [factorization.means[:-1] for factorization in self.factorizations]

    def column(self, name: object) -> Array | Labels:
        """Any column of the data, in the rows used."""
        if isinstance(name, str) and name in self.table.columns:
            values = self.table.columns[name]
            missing = gaps_in(values)
        else:
            values, missing = (part[self.table.kept] for part in read_column(self.frame, name))
        if missing.any():
            raise DataError(f"Column {name!r} is missing in {self.table.locate(missing)}. Fill or drop those rows.")
        return cast("Array | Labels", values)

    def labels_of(self, name: object) -> Labels:
        """Any column of the data as groups, each with at least one row."""
        column = self.column(name)
        if self.design.rules.strict and (name not in self.table.columns or not isinstance(column, Labels)):
            # The formula has already judged the spelling of its own columns.
            checked_labels(str(name), column, float_bits(self.frame[name].dtype))
        labels = as_labels(column)
        return labels.recoded(labels.present())

    def distribution(
        self, values: Array, encoded: EncodedRows | None = None, response: Response | None = None, *,
        family: Family | None = None, eta: Array | None = None,
    ) -> OutcomeDistribution:  # fmt: skip
        """The outcome's distribution at the rows used, or at others that are ``encoded`` and have this ``response``.

        It is rows by draws if ``values`` is draws by values, and has one entry a row for a single vector of values.
        ``family`` may stand in for the model's own, and ``eta`` for the mean's linear predictor.
        """
        if encoded is None:
            encoded, response = self.encoded, self.response

        def linear(predictor: Predictor) -> Array:
            by_draw = predictor.linear(encoded, np.atleast_2d(values))
            return by_draw if values.ndim == 2 else by_draw[:, 0]

        by_name = {each.parameter: each.link.to_parameter(linear(each)) for each in self.predictors[1:]}
        for scalar, drawn in zip(self.scalars, values[..., self.blocks.scalars].T, strict=True):
            by_name[scalar.name] = np.ascontiguousarray(drawn) if values.ndim == 2 else drawn
        response = response or Response()
        return (family or self.family).at(
            linear(self.mean) if eta is None else eta,
            [by_name[parameter.name] for parameter in self.family.parameters],
            response.mapped(lambda column: column[:, None]) if values.ndim == 2 else response,
        )

    def on_rows(self, rows: Any) -> "Spec":
        """Some of the rows, which may repeat, under this coding. Default priors are found anew."""
        return replace(
            self,
            frame=self.frame.iloc[np.flatnonzero(self.table.kept)[rows]],
            table=self.table.window(rows),
            encoded=self.encoded[rows],
            response=self.response[rows],
            frozen_priors=None,
        )

    def refit(self, rows: Any = slice(None), outcome: Array | Response | None = None) -> "Spec":
        """Some of the rows, or another outcome, under this coding and these priors."""
        if not isinstance(outcome, Response):
            outcome = replace(self.response, values=self.y if outcome is None else outcome)
        return replace(
            self,
            table=self.table[rows],
            encoded=self.encoded[rows],
            response=outcome[rows],
            frozen_priors=self.priors,
        )

    def describe_aliases(self) -> str:
        """Why the coefficients cannot all be told apart, or nothing if they can."""
        causes, aliases = [], []
        for predictor, factorization in zip(self.predictors, self.factorizations, strict=True):
            labels = self.labels[predictor.coefficients.places]
            if len(labels) > len(self):
                causes.append(f"there are {counted(len(labels), 'coefficient')} for {counted(len(self), 'row')}")
            for index, sources in factorization.aliases().items() if factorization.rank < len(labels) else ():
                alone = "the same in every row" if factorization.implied_constant else "zero in every row"
                made_of = f"a combination of {listing(labels[k] for k in sources)}" if sources else alone
                aliases.append(f"{labels[index]!r} is {made_of}")
        if len(aliases) > _MOST_ALIASES:
            aliases[_MOST_ALIASES:] = [f"and so are {len(aliases) - _MOST_ALIASES:,} more"]
        return "; ".join(causes + aliases)

    def constants_settle_aliases(self) -> bool:
        """Whether the data can tell apart all the coefficients that are not ``constant()``."""
        unknown = self.priors.bounds.lower < self.priors.bounds.upper
        for predictor, factorization in zip(self.predictors, self.factorizations, strict=True):
            columns = self.priors.reduced_columns(factorization.raw_triangle[:, :-1], predictor.parameter)
            columns = columns[:, unknown[predictor.coefficients.places]]
            count = columns.shape[1]
            if count and factorize(columns, np.zeros(len(columns)), None, np.zeros(count)).rank < count:
                return False
        return True
