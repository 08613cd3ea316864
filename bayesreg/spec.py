"""A design, a family, the rows and the priors: all that an engine needs."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, cast

import numpy as np
import pandas as pd

from bayesreg.arguments import Array, blocks
from bayesreg.design.columns import Labels, Table, as_labels, gaps_in, read_column
from bayesreg.design.design import Design, Predictors, learn_design, whole_trials
from bayesreg.design.expressions import State, columns_in
from bayesreg.design.factor_functions import FACTOR_FUNCTIONS
from bayesreg.design.factorization import Factorization, factorize
from bayesreg.design.groups import GroupRows
from bayesreg.design.precision import float_bits
from bayesreg.design.rules import TODAY, Rules
from bayesreg.design.spelling import checked_labels
from bayesreg.design.syntax import name_node
from bayesreg.design.transforms import outcome_transform
from bayesreg.effects import Effects, place_effects
from bayesreg.errors import BayesregError, DataError, counted, listing
from bayesreg.families.base import Family
from bayesreg.parameters import CENTERED_INTERCEPT, R_SQUARED, Names, Parameter, group_parameters
from bayesreg.priors.defaults import Defaults
from bayesreg.priors.fingerprint import fingerprint
from bayesreg.priors.prior_set import PriorSet
from bayesreg.priors.resolve import Matched, PriorsInForce, complete, match
from bayesreg.priors.widening import widen_defaults


@dataclass(frozen=True, eq=False)
class Spec:
    """Values are arrays whose last axis follows ``parameters``, coefficients first, and then has any group effects."""

    design: Design
    family: Family
    frame: pd.DataFrame  # Every row and column given; ``table`` is the part in use.
    table: Table
    predictors: Predictors
    outcome: Array | None
    size: Array  # Each row's precision weight or trials, and otherwise 1.
    weights: str | None  # The column of precision weights; for a family with trials, of those.
    event: str | None
    given: PriorSet
    frozen_priors: PriorsInForce | None = field(default=None, kw_only=True)
    in_memory: ClassVar[bool] = True

    def __len__(self) -> int:
        return len(self.predictors)

    def require_outcome(self) -> None:
        if not self.design.has_outcome and self.outcome is None:  # A refit may bring an outcome of its own.
            raise DataError(f"{self.describe_absent_outcome()} Until they do, only sample_prior() works.")

    @property
    def y(self) -> Array:
        self.require_outcome()
        assert self.outcome is not None
        return self.outcome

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
        return 0.0 if self.row_weights is None else float(np.log(self.size).sum())

    @property
    def row_weights(self) -> Array | None:
        """The precision weights, if there are any."""
        return None if self.weights is None or self.family.takes_trials else self.size

    @property
    def coefficient_count(self) -> int:
        return len(self.design.layout.columns)

    @property
    def coefficients_are_log_ratios(self) -> bool:
        transform = outcome_transform(self.design)
        return self.family.link.ratio is not None or (transform is not None and transform.rate == 1)

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        columns = self.design.layout.columns
        return (
            *(Parameter(column.name, "coefficient" if column.parts else "intercept", column) for column in columns),
            *(Parameter(extra.name, "family", lower=0.0, upper=extra.upper) for extra in self.family.extras),
            *(each for number, term in enumerate(self.design.groups) for each in group_parameters(number, term)),
        )

    @cached_property
    def groups(self) -> tuple[Effects, ...]:
        return place_effects(self.design.groups, self.coefficient_count + len(self.family.extras))

    def group_rows(self, group: Effects) -> GroupRows:
        """The training rows' part in one group term."""
        rows = self.predictors.groups[self.groups.index(group)]
        assert rows is not None
        return rows

    @property
    def value_count(self) -> int:
        return self.groups[-1].effects.stop if self.groups else len(self.parameters)

    @cached_property
    def names(self) -> Names:
        return Names(self.parameters)

    @property
    def labels(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    @cached_property
    def factorization(self) -> Factorization:
        outcome = np.zeros(len(self)) if self.outcome is None else self.outcome - self.predictors.offset
        return factorize(self.predictors.matrix, outcome, self.row_weights, self.design.layout.constant)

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
    def largest_distance(self) -> float:
        """How far the most outlying row is from the centre of the predictors."""
        parts = blocks(len(self), self.coefficient_count)
        return max(float(self.factorization.distances(self.predictors.matrix[part]).max()) for part in parts)

    @cached_property
    def matched(self) -> Matched:
        return match(self.given, self.names)

    @cached_property
    def _defaults(self) -> Defaults:
        return Defaults(self.family, self.predictors, self.outcome, self.size, self.factorization)

    def with_priors_frozen(self, priors: PriorsInForce) -> "Spec":
        return replace(self, frozen_priors=priors)

    @cached_property
    def priors(self) -> PriorsInForce:
        if self.frozen_priors is not None:
            return self.frozen_priors
        usual = complete(self.matched, self.parameters, self._defaults.prior, self.factorization.means[:-1])
        return widen_defaults(usual, self.parameters, self._defaults)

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

    def linear_predictor(self, predictors: Predictors, values: Array) -> Array:
        """Rows by draws, for ``values`` that are draws by parameters."""
        eta: Array = predictors.matrix @ values[:, : self.coefficient_count].T
        if self.design.layout.terms.offsets:
            eta += predictors.offset[:, None]
        for effects, rows in zip(self.groups, predictors.groups, strict=True):
            if rows is not None:
                effects.add_to(eta, rows, values, predictors.seed)
        return eta

    def extras(self, values: Array) -> list[Array]:
        """The family's parameters, one array each."""
        return [values[..., self.coefficient_count + k] for k in range(len(self.family.extras))]

    def refit(self, rows: Any = slice(None), outcome: Array | None = None) -> "Spec":
        """Some of the rows, or another outcome, under this coding and these priors."""
        return replace(
            self,
            table=self.table[rows],
            predictors=self.predictors[rows],
            outcome=(self.y if outcome is None else outcome)[rows],
            size=self.size[rows],
            frozen_priors=self.priors,
        )

    def describe_aliases(self) -> str:
        """Why the coefficients cannot all be told apart, or nothing if they can."""
        count = self.coefficient_count
        if self.factorization.rank == count:
            return ""
        causes = [f"there are {counted(count, 'coefficient')} for {counted(len(self), 'row')}"] * (count > len(self))
        aliases = list(self.factorization.aliases().items())
        for index, sources in aliases[:4]:
            made_of = f"a combination of {listing(self.labels[k] for k in sources)}" if sources else "zero in every row"
            causes.append(f"{self.labels[index]!r} is {made_of}")
        return "; ".join(causes + [f"and so are {len(aliases) - 4:,} more"] * (len(aliases) > 4))


def build_spec(
    formula: str,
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
    reserved = [CENTERED_INTERCEPT, R_SQUARED, "chain", "draw", *(extra.name for extra in family.extras)]
    inherited = learnt or (priors.coding.learnt if priors.coding else {})
    design, table, predictors = learn_design(formula, frame, weights, inherited, reserved, rules)
    size = read_size(design, table, weights, trials=family.takes_trials)
    trials = size if weights is not None and family.takes_trials else None
    outcome = family.read_outcome(design.outcome_parts, design.evaluator(table), trials) if design.has_outcome else None
    spec = Spec(
        design,
        family,
        frame,
        table,
        predictors,
        outcome.values if outcome else None,
        size,
        weights,
        outcome.event if outcome else None,
        priors,
    )
    if len(spec.names.exact) < len(spec.parameters):
        repeated = Counter(spec.labels).most_common(1)[0][0]
        raise DataError(f"Two columns of the design would both be called {repeated!r}; rename a column or a level.")
    return spec


def read_size(design: Design, table: Table, name: str | None, *, trials: bool) -> Array:
    """Each row's weight or ``trials``, from the column ``name``; or the total of ``cbind``; or 1."""
    if name is None:
        total = design.trials(table)
        return np.broadcast_to(1.0, len(table)) if total is None else total
    weights = design.evaluator(table).numeric(name_node(name))
    if trials and len(design.outcome_parts) > 1:
        raise BayesregError(
            f"{design.outcome.text} already gives the trials, so it takes no weights. If each row stands for several, "
            f"multiply both counts by {name}."
        )
    if trials:
        return whole_trials(weights, f"weights={name!r}", table)
    if (weights < 0).any():
        raise DataError(
            f"Weights must be positive or zero, but {name!r} is not in {table.locate(weights < 0)}. Drop those rows."
        )
    return weights
