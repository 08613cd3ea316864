"""Lay out the columns of one linear predictor, and fill them from any rows."""

import itertools
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from formulaic.transforms import contrasts

from bayesreg.arguments import Array, check_cells
from bayesreg.design.columns import Labels
from bayesreg.design.expressions import Evaluator, State
from bayesreg.design.factor_coding import code_factors
from bayesreg.design.syntax import Node
from bayesreg.design.terms import Terms
from bayesreg.errors import DataError, FormulaError, listing

MAX_COLUMNS = 5_000
MAX_POLYNOMIAL_LEVELS = 40  # Their recurrence is then good to 1e-7; by 60 levels they are no longer orthogonal.
INTERCEPT = "Intercept"
MEAN = "mu"  # The parameter of the family that the first formula is for.

_SAME_COLUMN = 1e-6
_LOGICAL: dict[str, Any] = {"levels": ["False", "True"], "contrast": "treatment"}
_CONTRASTS = {
    "treatment": contrasts.TreatmentContrasts,
    "sum": contrasts.SumContrasts,
    "helmert": contrasts.HelmertContrasts,
    "poly": contrasts.PolyContrasts,
}


def name_prefix(parameter: str, category: str | None = None) -> str:
    """What the names of a predictor's terms begin with, as in brms: ``x`` for the mean, and ``sigma_x`` for sigma.

    The predictor of a ``category`` goes by that category's label.
    """
    if category is not None:
        return f"{category}_"
    return "" if parameter == MEAN else f"{parameter}_"


@dataclass(frozen=True)
class Part:
    """One multiplicand of a column: column ``index`` of an atom's basis, or of a factor's coding.

    A ``logical`` is coded as a factor, but its values are the numbers 0 and 1, so that new rows may hold those too.
    """

    atom: int
    label: str
    suffix: str = ""
    level: str | None = None
    index: int = 0
    contrasted: bool = False
    logical: bool = False


@dataclass(frozen=True)
class Column:
    """A column of the design matrix: the product of its parts, which is 1 for the intercept.

    Where empty cells leave other columns out, its coefficient ``includes`` some of theirs, and its name says so.
    """

    term: tuple[str, ...]
    parts: tuple[Part, ...]
    includes: str = ""

    @cached_property
    def name(self) -> str:
        return (":".join(part.label + part.suffix for part in self.parts) or INTERCEPT) + self.includes

    @property
    def levels(self) -> list[str]:
        return [f"{part.label}={part.level}" for part in self.parts if part.level is not None]


@dataclass(frozen=True)
class Layout:
    """The columns of a linear predictor, and all that was learnt to fill them.

    In the training rows, the columns ``left_out`` for empty cells are the others times ``left_out_weights``.
    """

    terms: Terms
    columns: tuple[Column, ...]
    state: State
    left_out: tuple[Column, ...] = ()
    left_out_weights: Array = field(default_factory=lambda: np.zeros((0, 0)), compare=False)

    @cached_property
    def _logicals(self) -> set[int]:
        return {part.atom for column in (*self.columns, *self.left_out) for part in column.parts if part.logical}

    def factor(self, atom: int) -> dict[str, list[str]] | None:
        """The ``levels`` and ``contrast`` of an atom, if it is a factor or a logical."""
        if atom in self._logicals:
            return _LOGICAL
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

    def at_each_level(self, part: Part) -> Array:
        """The values of a factor's part in a column."""
        factor = self.factor(part.atom)
        assert factor is not None
        each = Labels(np.arange(len(factor["levels"])), tuple(factor["levels"]))
        return _coded(each, part, str(factor["contrast"])).astype(np.float64)

    def missing_in_empty_cells(self, offset: Array, matrix: Array, encode: Callable[["Layout"], Array]) -> Array:
        """The ``offset``, with NaN in the rows that need a column that is left out; and so in all that they predict.

        ``encode`` gave ``matrix`` from this layout.
        """
        if not self.left_out:
            return offset
        actual = encode(replace(self, columns=self.left_out, left_out=self.columns))
        sizes = np.abs(matrix) @ np.abs(self.left_out_weights) + np.abs(actual)
        differs = np.abs(actual - matrix @ self.left_out_weights) > _SAME_COLUMN * sizes
        return np.where(differs.any(axis=1), np.nan, offset)

    def encode(self, evaluator: Evaluator) -> Array:
        values = {atom: evaluator.predictor(self.terms.atoms[atom]) for atom in self.terms.used}
        return self.fill(values, len(evaluator.table))

    def fill(self, values: Mapping[int, Array | Labels], rows: int) -> Array:
        check_cells("The design matrix", rows, len(self.columns), "Use fewer rows or terms.")

        def multiplicand(part: Part) -> Array:
            value = values[part.atom]
            if isinstance(value, Labels):
                factor = self.factor(part.atom)
                assert factor is not None
                return _coded(value, part, str(factor["contrast"]))
            if part.logical and part.level == "False":
                return 1.0 - value
            return value if value.ndim == 1 else value[:, part.index]

        matrix = np.empty((rows, len(self.columns)), order="F")
        for target, column in zip(matrix.T, self.columns, strict=True):
            target[:] = multiplicand(column.parts[0]) if column.parts else 1.0
            for part in column.parts[1:]:
                with np.errstate(over="ignore", invalid="ignore"):
                    target *= multiplicand(part)
            if len(column.parts) > 1 and not np.isfinite(target).all():
                raise DataError(f"{column.name} overflows; rescale the columns in it.")
        return matrix


def _coded(value: Labels, part: Part, contrast: str) -> Array:
    """One column of a factor's coding, without the matrix of levels by levels."""
    codes, index, count = value.codes, part.index, len(value.levels)
    if not part.contrasted:
        return np.asarray(codes == index)
    if contrast == "treatment":
        return np.asarray(codes == index + 1)
    if contrast == "sum":
        return np.asarray(1.0 * (codes == index) - (codes == count - 1))
    if contrast == "helmert":
        return np.asarray((index + 1.0) * (codes == index + 1) - (codes <= index))
    return np.asarray(_polynomial_contrasts(count)[codes, index])


@lru_cache(maxsize=8)
def _polynomial_contrasts(count: int) -> Array:
    return np.asarray(contrasts.PolyContrasts().get_coding_matrix(range(count)))


def learn_layout(
    terms: Terms, evaluator: Evaluator, inherited: State, reserved: Collection[str]
) -> tuple[Layout, dict[int, Array | Labels]]:
    """The layout, and the atoms' values to fill it with. ``reserved`` are names that no column's label may take."""
    values: dict[int, Array | Labels] = {}
    least_columns = held_columns = 0
    for atom in terms.used:
        node = terms.atoms[atom]
        value = values[atom] = evaluator.predictor(node, inherited.get(f"levels:{node.key}", {}).get("levels", ()))
        # Checked as we go, so that thousands of wide atoms are not all worked out first.
        width = _width(value, contrasted=True)
        least_columns += width - 1
        held_columns += 1 if isinstance(value, Labels) else width
        _check_width(node.text, least_columns + 1)
        check_cells("The design matrix", len(value), held_columns, "Use fewer rows or terms.")
    labels = {atom: _label(terms.atoms[atom], reserved) for atom in values}
    factors = {atom for atom, value in values.items() if isinstance(value, Labels) or value.dtype == bool}
    columns = [Column((INTERCEPT,), ())] if terms.intercept else []
    for product, codings in zip(terms.products, code_factors(terms, factors), strict=True):
        term = tuple(labels[atom] for atom in product)
        for coding in codings:
            added = math.prod(_width(values[atom], contrasted=reduced) for atom, reduced in coding)
            _check_width(":".join(term), len(columns) + added)
            # As in R, the atom that came first in the formula varies fastest.
            choices = [
                _parts(terms.atoms[atom], Part(atom, labels[atom], contrasted=reduced), values[atom], evaluator)
                for atom, reduced in sorted(coding, reverse=True)
            ]
            for parts in itertools.product(*choices):
                by_atom = {part.atom: part for part in parts}
                columns.append(Column(term, tuple(by_atom[atom] for atom in product if atom in by_atom)))
    return Layout(terms, tuple(columns), evaluator.state), values


def _width(value: Array | Labels, *, contrasted: bool) -> int:
    if isinstance(value, Labels):
        return len(value.levels) - contrasted
    if value.dtype == bool:
        return 2 - contrasted
    return 1 if value.ndim == 1 else int(value.shape[1])


def _check_width(term: str, total: int) -> None:
    if total > MAX_COLUMNS:
        raise FormulaError(
            f"With {term} the design has {total:,} columns or more; the limit is {MAX_COLUMNS:,}. "
            "Is an identifier being used as a factor?"
        )


def _label(node: Node, reserved: Collection[str]) -> str:
    if node.kind != "name":
        return " ".join(node.text.splitlines())
    ambiguous = node.value in (INTERCEPT, "*", *reserved) or any(symbol in node.value for symbol in ":[(|")
    return f"`{node.value}`" if ambiguous else node.value


def _parts(node: Node, part: Part, value: Array | Labels, evaluator: Evaluator) -> list[Part]:
    if not isinstance(value, Labels):
        if value.dtype == bool and part.contrasted:
            return [replace(part, logical=True)]  # True against False goes by the column's own name.
        if value.dtype == bool:
            return [
                replace(part, suffix=f"[{level}]", level=level, index=k, logical=True)
                for k, level in enumerate(_LOGICAL["levels"])
            ]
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
    name = evaluator.state[f"levels:{node.key}"]["contrast"]
    if name == "poly" and len(levels) > MAX_POLYNOMIAL_LEVELS and evaluator.rules.strict:
        raise node.error(
            f"{node.text} has {len(levels):,} levels, and polynomial contrasts are inaccurate past "
            f"{MAX_POLYNOMIAL_LEVELS}. Use poly() of a number, with a low degree."
        )
    contrast = _CONTRASTS[name]()
    suffix = contrast.get_factor_format(levels)
    return [
        Part(part.atom, part.label, suffix.format(name="", field=level), str(level), k, contrasted=True)
        for k, level in enumerate(contrast.get_coding_column_names(levels))
    ]
