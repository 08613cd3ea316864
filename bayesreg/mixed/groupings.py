"""Z, in columns that are all of one size, and the places of theta in each grouping's Lambda."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from bayesreg.arguments import Array, Indices
from bayesreg.design.factorization import Factorization, factorize
from bayesreg.design.groups import GroupRows
from bayesreg.errors import FitError, listing
from bayesreg.parts.terms import GroupEffects
from bayesreg.spec import Spec


def centered(qr: Factorization, rows: Array) -> Array:
    """Rows of a design, or any multiples and sums of them, as they multiply the centred coefficients."""
    return rows - np.outer(rows @ qr.constant, qr.shift)


@dataclass(frozen=True, eq=False)
class ScaledTerm:
    """A group term whose columns are made orthogonal, with a mean square of ``unit`` squared.

    Its fit is then the same wherever a predictor has its zero, and whatever its units. ``axis`` numbers its predictor.
    """

    group: GroupEffects
    axis: int
    qr: Factorization
    unit: float
    theta: slice

    @property
    def width(self) -> int:
        return self.group.term.width

    @cached_property
    def _inverse(self) -> Array:
        """A QR's signs depend on the order of the rows, and theta must not."""
        return self.qr.inverse * np.sign(np.diag(self.qr.inverse)) * self.unit * np.sqrt(self.qr.total_weight)

    def scaled(self, columns: Array) -> Array:
        return centered(self.qr, columns) @ self._inverse

    @cached_property
    def unscaling(self) -> Array:
        """Effects of the scaled columns (last axis), times this, are effects of the term's own."""
        return self.qr.uncenter(self._inverse.T)

    @cached_property
    def entries(self) -> tuple[Indices, ...]:
        """The rows and columns of its part of theta in its Lambda."""
        return np.tril_indices(self.width)

    def root(self, theta: Array) -> Array:
        root = np.zeros((*theta.shape[:-1], self.width, self.width))
        root[..., self.entries[0], self.entries[1]] = theta[..., self.theta]
        return root

    def sds_and_correlations(self, theta: Array, *, scaled: bool = False) -> Array:
        """As ``tidy`` has them, or of the ``scaled`` columns. A correlation with what does not vary is zero."""
        root = self.root(theta) if scaled else self.unscaling.T @ self.root(theta)
        sds = np.linalg.norm(root, axis=-1)
        directions = root / np.where(sds > 0, sds, 1.0)[..., None]
        later, earlier = np.tril_indices(self.width, -1)
        correlations = np.sum(directions[..., later, :] * directions[..., earlier, :], axis=-1)
        return np.concatenate([sds, np.clip(correlations, -1, 1)], axis=-1)


@dataclass(frozen=True, eq=False)
class Grouping:
    """All the terms that vary by one grouping. Its effects lie level by level from ``start``."""

    name: str
    terms: list[ScaledTerm]
    codes: Indices
    columns: Array
    levels: int
    start: int

    @property
    def width(self) -> int:
        return self.columns.shape[1]

    @cached_property
    def places(self) -> slice:
        return slice(self.start, self.start + self.levels * self.width)

    @cached_property
    def axes(self) -> Indices:
        """Each column's predictor."""
        return np.repeat([term.axis for term in self.terms], [term.width for term in self.terms])

    @cached_property
    def theta(self) -> slice:
        return slice(self.terms[0].theta.start, self.terms[-1].theta.stop)

    @cached_property
    def entries(self) -> tuple[Indices, ...]:
        return np.nonzero(block_diag(*(np.tri(term.width) for term in self.terms)))

    def indices(self, levels: Indices) -> Indices:
        """Levels by columns: the places of their effects."""
        return self.start + levels[:, None] * self.width + np.arange(self.width)

    def term_indices(self, term: ScaledTerm, levels: Indices) -> Indices:
        first = sum(each.width for each in self.terms[: self.terms.index(term)])
        return self.indices(levels)[:, first : first + term.width]

    def by_level(self, vectors: Array) -> Array:
        """Its part of some vectors (problems by any axes by effects), as problems by the rest by columns."""
        return vectors[..., self.places].reshape(len(vectors), -1, self.width)


class Groupings:
    """Every group term of a model. The grouping with most effects comes first, since that keeps K's factor sparse.

    ``weights`` say how much each row counts in a column's size, and ``units`` are those of each linear predictor.
    """

    def __init__(self, spec: Spec, weights: Array, units: list[float]) -> None:
        self.spec, self.all, self.size, self.theta_size = spec, list[Grouping](), 0, 0
        by_name: dict[str, list[GroupEffects]] = {}
        for group in spec.groups:
            by_name.setdefault(group.term.name, []).append(group)
        for name, groups in sorted(by_name.items(), key=lambda item: -sum(group.count for group in item[1])):
            terms = [self._scaled(group, weights, units) for group in groups]
            columns = np.hstack([term.scaled(spec.group_rows(term.group).values) for term in terms])
            codes, levels = spec.group_rows(groups[0]).levels, len(groups[0].term.levels)
            self.all.append(Grouping(name, terms, codes, columns, levels, self.size))
            self.size = self.all[-1].places.stop
        self.terms = [term for grouping in self.all for term in grouping.terms]
        self.axes = sorted({term.axis for term in self.terms})

    def _scaled(self, group: GroupEffects, weights: Array, units: list[float]) -> ScaledTerm:
        term, columns = group.term, self.spec.group_rows(group).values
        qr = factorize(columns, np.zeros(len(columns)), weights, term.layout.constant)
        if qr.rank < term.width:
            raise FitError(
                f"In ({term.label}), {listing(term.columns[k] for k in qr.aliases())} is zero or a combination of the "
                "other columns, so the data cannot say how much it varies. Drop it from that term."
            )
        theta = slice(self.theta_size, self.theta_size + term.width * (term.width + 1) // 2)
        self.theta_size, axis = theta.stop, self.spec.predictor(term.parameter).number
        return ScaledTerm(group, axis, qr, units[axis], theta)

    @cached_property
    def z(self) -> dict[int, sparse.csr_array]:
        """For each predictor that has group terms, rows by effects."""
        indices = np.hstack([each.indices(each.codes) for each in self.all])
        columns, axes = np.hstack([each.columns for each in self.all]), np.concatenate([each.axes for each in self.all])
        return {axis: by_rows(columns[:, axes == axis], indices[:, axes == axis], self.size) for axis in self.axes}

    @cached_property
    def z_transposed(self) -> dict[int, sparse.csc_array]:
        return {axis: z.T for axis, z in self.z.items()}

    def totals(self, axis: int, by_row: Array) -> Array:
        """Z' times each vector of ``by_row``, whose last axis is the rows."""
        flat = by_row.reshape(-1, by_row.shape[-1])
        return (self.z_transposed[axis] @ flat.T).T.reshape(*by_row.shape[:-1], self.size)

    def in_rows(self, axis: int, effects: Array) -> Array:
        """Z u, as problems by rows."""
        return np.ascontiguousarray((self.z[axis] @ effects.T).T)

    def added_to(self, linear: Sequence[Array], effects: Array) -> list[Array]:
        """Each linear predictor, with its Z u."""
        return [part + self.in_rows(k, effects) if k in self.axes else part for k, part in enumerate(linear)]

    def roots(self, theta: Array) -> list[Array]:
        """Each grouping's Lambda, for each problem."""
        roots = [np.zeros((len(theta), each.width, each.width)) for each in self.all]
        for each, root in zip(self.all, roots, strict=True):
            root[..., each.entries[0], each.entries[1]] = theta[:, each.theta]
        return roots

    def times(self, roots: list[Array], vectors: Array, *, transposed: bool = False) -> Array:
        """Lambda, or its transpose, times each vector."""
        shape = (len(roots[0]), *vectors.shape[1:-1])
        parts = [
            (each.by_level(vectors) @ (root if transposed else root.mT)).reshape(*shape, each.levels * each.width)
            for each, root in zip(self.all, roots, strict=True)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)

    def slopes(self, left: Array, right: Array) -> Array:
        """The gradient in theta of left' Lambda right, summed over each problem's vectors."""
        return np.hstack(
            [
                (each.by_level(left).mT @ each.by_level(right))[..., each.entries[0], each.entries[1]]
                for each in self.all
            ]
        )

    @cached_property
    def diagonal(self) -> Indices:
        """The places in theta of the diagonal of every Lambda."""
        return np.flatnonzero(np.concatenate([np.equal(*each.entries) for each in self.all]))

    @cached_property
    def theta_places(self) -> Indices:
        """For each entry of theta, a place of its own among its term's sds and correlations in the model."""
        return np.concatenate([np.arange(term.group.sds.start, term.group.correlations.stop) for term in self.terms])

    def reported(self, theta: Array, *, scaled: bool = False) -> Array:
        """The standard deviations and correlations, in the model's order; or those of the ``scaled`` columns."""
        terms = sorted(self.terms, key=lambda term: term.group.sds.start)
        return np.concatenate([term.sds_and_correlations(theta, scaled=scaled) for term in terms], axis=-1)

    def unscaled(self, effects: Array) -> Array:
        """From effects of the scaled columns (last axis), to the model's effects in its own order."""
        found, first = np.empty(effects.shape), len(self.spec.parameters)
        for grouping in self.all:
            for term in grouping.terms:
                own = effects[..., grouping.term_indices(term, np.arange(grouping.levels))] @ term.unscaling
                places = term.group.effects
                found[..., places.start - first : places.stop - first] = own.reshape(*own.shape[:-2], term.group.count)
        return found

    def term_rows(self, groups: tuple[GroupRows | None, ...]) -> list[tuple[Grouping, ScaledTerm, GroupRows]]:
        """The terms that some encoded rows have, each with those rows in its scaled columns."""
        return [
            (grouping, term, GroupRows(rows.levels, term.scaled(rows.values)))
            for grouping in self.all
            for term in grouping.terms
            if (rows := groups[self.spec.groups.index(term.group)]) is not None
        ]


def by_rows(values: Array, indices: Indices, width: int) -> sparse.csr_array:
    """The sparse matrix whose row i has ``values[i]`` in the columns ``indices[i]``."""
    starts = np.arange(len(values) + 1) * values.shape[1]
    return sparse.csr_array((values.ravel(), indices.ravel(), starts), shape=(len(values), width))
