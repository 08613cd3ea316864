"""K = Lambda' Z'WZ Lambda + I, in small dense blocks: one for each pair of levels that share a row."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from bayesreg.arguments import Array, Indices, check_cells
from bayesreg.bayes.grouped.sparsity import filled_pattern
from bayesreg.bayes.kernel.bound_cholesky import Factors, TailedPattern, compiled_cholesky
from bayesreg.bayes.kernel.native import KernelUnavailable
from bayesreg.errors import FitError, listing
from bayesreg.mixed.groupings import Groupings, by_rows

_FEW_EFFECTS = 80  # One fit with no more is quicker without loading compiled code, let alone compiling it.
_MOST_DENSE_EFFECTS = 4_000
_SHORTEST_TAIL = 100
_DENSE_SHARE = 0.25  # The tail starts at the first column that has this share of the rows that it could have.
_MOST_OPERATIONS = 6e10  # To factorise K once. It is a dense tail of about 7,000 effects.

# By pair of predictors, a value for each problem and row.
ByAxes = Mapping[tuple[int, int], Array]


@dataclass(frozen=True, eq=False)
class LevelPairs:
    """The blocks between two groupings, given by their numbers. ``codes`` has each row's pair."""

    first: int
    second: int
    first_indices: Indices  # Pairs by columns.
    second_indices: Indices
    codes: Indices
    entries: slice

    def blocks(self, entries: Array) -> Array:
        """Problems by pairs by the first's columns by the second's."""
        return entries[:, self.entries].reshape(len(entries), *self.first_indices.shape, -1)


def _times(blocks: Array, matrices: Array) -> Array:
    """Each block times its problem's matrix, in one product for each problem."""
    if matrices.shape[-1] == 1:
        return blocks * matrices[:, None]
    return (blocks.reshape(len(blocks), -1, blocks.shape[-1]) @ matrices).reshape(len(matrices), *blocks.shape[1:])


def _summed_products(left: Array, right: Array) -> Array:
    """The sum over the pairs of left' right."""
    return left.reshape(len(left), -1, left.shape[-1]).mT @ right.reshape(len(right), -1, right.shape[-1])


class Precision:
    """A symmetric matrix is held as its ``entries``: problems by the blocks' values, one block after another."""

    def __init__(self, groupings: Groupings, *, many_fits: bool = False) -> None:
        self.groupings, self.pairs, self.size = groupings, list[LevelPairs](), 0
        width = sum(each.width for each in groupings.all)
        check_cells("The group terms' products", len(groupings.spec), width**2, "Let fewer terms vary by group.")
        for (j, first), (k, second) in itertools.combinations_with_replacement(enumerate(groupings.all), 2):
            if j == k:
                codes, levels = first.codes, [np.arange(first.levels)] * 2
            else:
                keys, codes = np.unique(first.codes * second.levels + second.codes, return_inverse=True)
                levels = list(np.divmod(keys, second.levels))
            entries = slice(self.size, self.size + len(levels[0]) * first.width * second.width)
            self.pairs.append(LevelPairs(j, k, first.indices(levels[0]), second.indices(levels[1]), codes, entries))
            self.size = entries.stop
        indices = [
            np.broadcast_arrays(each.first_indices[..., None], each.second_indices[:, None]) for each in self.pairs
        ]
        self.rows, self.columns = (np.concatenate([each[side].ravel() for each in indices]) for side in (0, 1))
        self.shape = self._shape(many_fits)
        self.places = self.shape.places(self.rows, self.columns)

    def _shape(self, many_fits: bool) -> TailedPattern:
        size = self.groupings.size
        if (size <= _FEW_EFFECTS and not many_fits) or not _kernel_loads(size):
            return TailedPattern.of(np.zeros(1, dtype=np.intp), np.zeros(0, dtype=np.intp), size)
        upper = self.rows <= self.columns
        lower = sparse.csc_array((np.ones(upper.sum()), (self.columns[upper], self.rows[upper])), shape=(size, size))
        lower.sort_indices()
        if len(self.pairs) == 1:  # One grouping leaves no fill.
            return TailedPattern.of(lower.indptr.astype(np.intp), lower.indices.astype(np.intp), size)
        if (pattern := filled_pattern(lower, np.full(size, size), size, _MOST_OPERATIONS)) is None:
            raise FitError(
                f"The groupings {listing(each.name for each in self.groupings.all)} cross in too many ways for a "
                "classical fit, which can take about 7,000 effects beside those of the largest. Use sample()."
            )
        room = size - np.arange(size)
        dense = (np.diff(pattern.starts) >= _DENSE_SHARE * room) & (room >= _SHORTEST_TAIL)
        return TailedPattern.of(pattern.starts[: np.argmax(np.append(dense, True)) + 1], pattern.rows, size)

    @cached_property
    def _products(self) -> dict[tuple[int, int], sparse.csr_array]:
        """For each pair of predictors, rows by entries: what a row's weight adds to Z'WZ."""
        values, places, axes = [], [], []
        for each in self.pairs:
            first, second = self.groupings.all[each.first], self.groupings.all[each.second]
            values.append((first.columns[:, :, None] * second.columns[:, None]).reshape(len(each.codes), -1))
            block = first.width * second.width
            places.append(each.entries.start + each.codes[:, None] * block + np.arange(block))
            axes += [(min(j, k), max(j, k)) for j in first.axes.tolist() for k in second.axes.tolist()]
        all_values, all_places = np.hstack(values), np.hstack(places)
        chosen = {pair: [each == pair for each in axes] for pair in sorted(set(axes))}
        return {pair: by_rows(all_values[:, own], all_places[:, own], self.size) for pair, own in chosen.items()}

    @cached_property
    def _products_transposed(self) -> dict[tuple[int, int], sparse.csc_array]:
        return {pair: products.T for pair, products in self._products.items()}

    def cross_products(self, weights: ByAxes) -> Array:
        """The entries of Z'WZ."""
        first, *others = (products @ weights[pair].T for pair, products in self._products_transposed.items())
        return np.ascontiguousarray(sum(others, first).T)

    def row_traces(self, entries: Array) -> ByAxes:
        """The slope of tr(C Z'WZ) in each row's weights, where C has these entries. For one predictor it is z'Cz."""
        counted = entries.copy()
        for each in self.pairs:
            if each.first != each.second:  # It stands for its mirror image too.
                counted[:, each.entries] *= 2
        return {pair: (products @ counted.T).T for pair, products in self._products.items()}

    def turned(self, entries: Array, roots: list[Array]) -> Array:
        """Those of Lambda' A Lambda."""
        blocks = (_times(_times(each.blocks(entries), roots[each.second]).mT, roots[each.first]) for each in self.pairs)
        return np.hstack([each.mT.reshape(len(each), -1) for each in blocks])

    def factors(self, cross_products: Array, roots: list[Array]) -> Factors:
        values = np.zeros((len(roots[0]), len(self.shape.pattern.rows)))
        values[:, self.places] = self.turned(cross_products, roots)
        values[:, self.shape.pattern.starts[:-1]] += 1
        return Factors(self.shape, values)

    def inverse(self, factors: Factors) -> Array:
        return factors.inverse[:, self.places]

    def outer(self, vectors: Array) -> Array:
        """The entries of the sum of y y', over each problem's vectors y."""
        return np.einsum("pre,pre->pe", vectors[..., self.rows], vectors[..., self.columns])

    def slopes(self, cross_products: Array, roots: list[Array], multipliers: Array) -> Array:
        """Half the gradient in theta of tr(G K), where G has the entries ``multipliers``."""
        slopes = [np.zeros(root.shape) for root in roots]
        for each in self.pairs:
            data, given = each.blocks(cross_products), each.blocks(multipliers)
            slopes[each.second] += _summed_products(_times(data.mT, roots[each.first]).mT, given)
            if each.first != each.second:
                slopes[each.first] += _summed_products(_times(data, roots[each.second]).mT, given.mT)
        return np.hstack(
            [
                found[..., each.entries[0], each.entries[1]]
                for each, found in zip(self.groupings.all, slopes, strict=True)
            ]
        )


def _kernel_loads(effects: int) -> bool:
    try:
        compiled_cholesky()
    except KernelUnavailable as error:
        if effects > _MOST_DENSE_EFFECTS:
            raise FitError(
                f"{error} Without it a classical fit can take {_MOST_DENSE_EFFECTS:,} group effects, and this model "
                f"has {effects:,}. Mend that, or use sample()."
            ) from error
        return False
    return True
