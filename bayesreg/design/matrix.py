"""Lay out the columns of one linear predictor, and fill them from any rows."""

import itertools
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from formulaic.transforms import contrasts

from bayesreg.arguments import Array, check_cells
from bayesreg.design.columns import Labels
from bayesreg.design.expressions import Evaluator, State
from bayesreg.design.syntax import Node
from bayesreg.design.terms import Terms, code_factors
from bayesreg.errors import DataError, FormulaError, listing

MAX_COLUMNS = 5_000
INTERCEPT = "Intercept"

_CONTRASTS = {
    "treatment": contrasts.TreatmentContrasts,
    "sum": contrasts.SumContrasts,
    "helmert": contrasts.HelmertContrasts,
    "poly": contrasts.PolyContrasts,
}


@dataclass(frozen=True)
class Part:
    """One multiplicand of a column: column ``index`` of an atom's basis, or of a factor's coding."""

    atom: int
    label: str
    suffix: str = ""
    level: str | None = None
    index: int = 0
    contrasted: bool = False


@dataclass(frozen=True)
class Column:
    """A column of the design matrix: the product of its parts, which is 1 for the intercept."""

    term: tuple[str, ...]
    parts: tuple[Part, ...]

    @cached_property
    def name(self) -> str:
        return ":".join(part.label + part.suffix for part in self.parts) or INTERCEPT

    @property
    def levels(self) -> list[str]:
        return [f"{part.label}={part.level}" for part in self.parts if part.level is not None]


@dataclass(frozen=True)
class Layout:
    """The columns of a linear predictor, and all that was learnt to fill them."""

    terms: Terms
    columns: tuple[Column, ...]
    state: State

    def factor(self, atom: int) -> dict[str, list[str]] | None:
        """The ``levels`` and ``contrast`` of an atom, if it is a factor."""
        return self.state.get(f"levels:{self.terms.atoms[atom].key}")

    @cached_property
    def constant(self) -> Array:
        """Marks columns that add up to 1 in every row: the intercept, or all the levels in ``0 + g``."""
        indicators = [
            all(not part.contrasted and self.factor(part.atom) for part in column.parts) for column in self.columns
        ]
        if not any(indicators):
            return np.zeros(len(self.columns))
        first = self.columns[indicators.index(True)].term
        return np.array([float(flag and c.term == first) for flag, c in zip(indicators, self.columns, strict=True)])

    def encode(self, evaluator: Evaluator) -> Array:
        values = {atom: evaluator.predictor(self.terms.atoms[atom]) for atom in self.terms.used}
        return self.fill(values, len(evaluator.table))

    def fill(self, values: Mapping[int, Array | Labels], rows: int) -> Array:
        check_cells("The design matrix", rows, len(self.columns), "Use fewer rows or terms.")
        codings = {
            atom: _CONTRASTS[str(factor["contrast"])]().get_coding_matrix(factor["levels"]).to_numpy()
            for atom in values
            if (factor := self.factor(atom)) and str(factor["contrast"]) != "treatment"
        }

        def multiplicand(part: Part) -> Array:
            value = values[part.atom]
            if not isinstance(value, Labels):
                return value if value.ndim == 1 else value[:, part.index]
            if part.contrasted and part.atom in codings:
                return np.asarray(codings[part.atom][value.codes, part.index])
            return np.asarray(value.codes == part.index + part.contrasted)

        matrix = np.empty((rows, len(self.columns)), order="F")
        for target, column in zip(matrix.T, self.columns, strict=True):
            target[:] = multiplicand(column.parts[0]) if column.parts else 1.0
            for part in column.parts[1:]:
                with np.errstate(over="ignore", invalid="ignore"):
                    target *= multiplicand(part)
            if len(column.parts) > 1 and not np.isfinite(target).all():
                raise DataError(f"{column.name} overflows; rescale the columns in it.")
        return matrix


def learn_layout(
    terms: Terms, evaluator: Evaluator, inherited: State, reserved: Collection[str]
) -> tuple[Layout, Array]:
    """The layout and its training matrix. ``reserved`` are names that no column's label may take."""
    values = {
        atom: evaluator.predictor(node, inherited.get(f"levels:{node.key}", {}).get("levels", ()))
        for atom, node in ((atom, terms.atoms[atom]) for atom in terms.used)
    }
    labels = {atom: _label(terms.atoms[atom], reserved) for atom in values}
    factors = {atom for atom, value in values.items() if isinstance(value, Labels)}
    columns = [Column((INTERCEPT,), ())] * terms.intercept
    for product, codings in zip(terms.products, code_factors(terms, factors), strict=True):
        term = tuple(labels[atom] for atom in product)
        for coding in codings:
            # As in R, the atom that came first in the formula varies fastest.
            choices = [
                _parts(terms.atoms[atom], Part(atom, labels[atom], contrasted=reduced), values[atom], evaluator.state)
                for atom, reduced in sorted(coding, reverse=True)
            ]
            if (total := len(columns) + math.prod(map(len, choices))) > MAX_COLUMNS:
                raise FormulaError(
                    f"With {':'.join(term)} the design has {total:,} columns; the limit is {MAX_COLUMNS:,}. "
                    "Is an identifier being used as a factor?"
                )
            for parts in itertools.product(*choices):
                columns.append(Column(term, tuple(sorted(parts, key=lambda part: product.index(part.atom)))))
    layout = Layout(terms, tuple(columns), evaluator.state)
    return layout, layout.fill(values, len(evaluator.table))


def _label(node: Node, reserved: Collection[str]) -> str:
    if node.kind != "name":
        return " ".join(node.text.splitlines())
    ambiguous = node.value in (INTERCEPT, "*", *reserved) or any(symbol in node.value for symbol in ":[(|")
    return f"`{node.value}`" if ambiguous else node.value


def _parts(node: Node, part: Part, value: Array | Labels, state: State) -> list[Part]:
    if not isinstance(value, Labels):
        if value.ndim == 1:
            return [part]
        return [Part(part.atom, part.label, f"[{k + 1}]", str(k + 1), k) for k in range(value.shape[1])]
    levels = list(value.levels)
    if len(levels) < 2:
        raise DataError(
            node.underlined(f"{node.text} is {listing(levels)} in every row used; a factor needs two levels.")
        )
    if not part.contrasted:
        return [Part(part.atom, part.label, f"[{level}]", level, k) for k, level in enumerate(levels)]
    contrast = _CONTRASTS[state[f"levels:{node.key}"]["contrast"]]()
    suffix = contrast.get_factor_format(levels)
    return [
        Part(part.atom, part.label, suffix.format(name="", field=level), str(level), k, contrasted=True)
        for k, level in enumerate(contrast.get_coding_column_names(levels))
    ]
