"""Derivatives of categorical likelihoods, in a few matrix products however many categories there are.

With p a row's probabilities, the score in the log odds of category k is [y = k] - p_k, and the curvature among the
log odds is diag(p) - p p'.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesreg.arguments import Array, blocks

_CELLS = 500_000


@dataclass(frozen=True)
class CategoricalDerivatives:
    """``chances`` are categories by problems by rows."""

    chances: Array
    y: Array

    @cached_property
    def scores(self) -> list[Array]:
        return [(self.y == code) - chance for code, chance in enumerate(self.chances[1:], start=1)]

    @cached_property
    def curvature(self) -> dict[tuple[int, int], Array]:
        chances = self.chances[1:]
        pairs = ((j, k) for j in range(len(chances)) for k in range(j, len(chances)))
        return {(j, k): chances[j] * ((j == k) - chances[k]) for j, k in pairs}

    def information(self, columns: Sequence[Array], places: Sequence[slice], counts: Array) -> Array:
        """For each problem, given each category's ``columns`` and their ``places`` in a point."""
        _, problems, rows = self.chances.shape
        size, roots = places[-1].stop, np.sqrt(counts)[:, None]
        total = np.zeros((problems, size, size))
        for part in blocks(rows, problems * size, max(_CELLS, 200 * problems * size)):
            weighted = np.empty((problems, size, part.stop - part.start))
            rooted = [basis[part].T * (roots if roots.shape[2] == 1 else roots[..., part]) for basis in columns]
            for basis, own, chance in zip(rooted, places, self.chances[1:, :, None, part], strict=True):
                np.multiply(basis, chance, out=weighted[:, own])
            products = -(weighted @ weighted.mT)
            for basis, own, chance in zip(rooted, places, self.chances[1:, :, None, part], strict=True):
                products[:, own, own] = (weighted[:, own] * (1 - chance)) @ basis.mT
            total += products
        return total
