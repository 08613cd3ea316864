"""Degrees of freedom of CR2 errors: Satterthwaite's for one contrast, and Hotelling's (HTZ) for several.

Take q orthonormal contrasts C in the coordinates of ``cr2``. If the model's variances are right, the scores of
clusters g and h have the covariance

    P_gg = (Q_g C)' (Q_g C),    P_gh = -M_g' M_h,    where M_g = Q_g' Z_g C.

The Wishart distribution with the estimated covariance's mean and total variance then has

    df = q (q + 1) / sum over g and h of [tr(P_gh P_gh) + tr(P_gh)^2]    (Pustejovsky and Tipton, 2018).
"""

import math
from functools import cached_property

import numpy as np

from bayesreg.arguments import Array, Indices, blocks
from bayesreg.classical.cr2 import Adjustment, ClusterBlocks

# Up to this many coefficients, the sum is a polynomial in the contrast that is small enough to keep.
_NARROW = 32
_POLYNOMIAL_LEVERAGE = 1 - 1e-4  # Beyond it, the polynomial's terms cancel.
# In a wider model, the sum runs over this many clusters: those of most leverage, and an even sample of the rest.
_SAMPLED_CLUSTERS = 1_000
_JOINT_OPERATIONS = 2e9
_FEWEST_SAMPLED = 8
_CELLS = 1_000_000


class Satterthwaite:
    """Contrasts are rows, in the coordinates of Q, with no part in a direction that one cluster decides."""

    def __init__(self, adjustment: Adjustment) -> None:
        self.blocks, decided = adjustment.blocks, adjustment.decided
        # Leaving out the decided directions makes a model with a dummy for each cluster a narrow one.
        self.open = np.linalg.qr(decided.T, mode="complete")[0][:, len(decided) :]
        if len(decided):
            self.blocks = [
                ClusterBlocks(b.members, b.unadjusted @ self.open, b.adjusted @ self.open) for b in self.blocks
            ]
        self.width, count = self.open.shape[1], sum(len(block.members) for block in self.blocks)
        self.leverage, self.largest = np.empty(count), np.empty(count)
        for block in self.blocks:
            leverages = np.einsum("grp,grp->gr", block.unadjusted, block.unadjusted)
            self.leverage[block.members], self.largest[block.members] = leverages.sum(axis=1), leverages.max(axis=1)

    def each(self, contrasts: Array) -> Array:
        """The degrees of freedom of each contrast on its own."""
        contrasts = contrasts @ self.open
        contrasts /= np.linalg.norm(contrasts, axis=1, keepdims=True)
        count, width = len(self.leverage), self.width
        narrow = width <= _NARROW and self.largest.max() < _POLYNOMIAL_LEVERAGE
        if narrow and min(len(contrasts), 2 * count) > width**2:
            sums = []
            for part in blocks(len(contrasts), width**2):
                products = (contrasts[part, :, None] * contrasts[part, None]).reshape(-1, width**2)
                sums.append(np.einsum("ij,ij->i", products @ self._polynomial, products))
            return 1 / np.concatenate(sums)
        weights = self._sample(count if narrow else _SAMPLED_CLUSTERS)
        chosen = self._only(np.flatnonzero(weights))
        parts = blocks(len(contrasts), np.count_nonzero(weights) * width, _CELLS)
        sets = (contrasts[part, None] for part in parts)
        return 2 / np.concatenate([_within(chosen, c, weights) + self._between(chosen, c, weights) for c in sets])

    def together(self, contrasts: Array) -> float:
        """The degrees of freedom of the contrasts' joint covariance."""
        basis = np.linalg.qr((contrasts @ self.open).T)[0].T[None]
        count = len(contrasts)
        if count == 1:
            return float(self.each(contrasts)[0])
        affordable = _JOINT_OPERATIONS / (self.width * count**2)
        weights = self._sample(int(max(affordable / self.width, math.sqrt(affordable), _FEWEST_SAMPLED)))
        between = self._between(self._only(np.flatnonzero(weights)), basis, weights)
        return count * (count + 1) / float((_within(self.blocks, basis, np.ones(len(weights))) + between)[0])

    def overlaps(self, members: Indices) -> Array:
        """Z_g' Q_g for each of these clusters, in rising order, between the ``open`` directions."""
        chosen = self._only(members)
        order = np.argsort(np.concatenate([block.members for block in chosen]))
        return np.vstack([block.adjusted.mT @ block.unadjusted for block in chosen])[order]

    def _only(self, members: Indices) -> list[ClusterBlocks]:
        if len(members) == len(self.leverage):
            return self.blocks
        kept = ((block, np.isin(block.members, members)) for block in self.blocks)
        return [ClusterBlocks(b.members[mask], b.unadjusted[mask], b.adjusted[mask]) for b, mask in kept if mask.any()]

    def _sample(self, size: int) -> Array:
        """How many clusters each stands for: a systematic sample with chances in proportion to leverage."""
        if size >= len(self.leverage):
            return np.ones(len(self.leverage))
        order = np.argsort(-self.leverage, kind="stable")
        ranked = np.maximum(self.leverage[order], 1e-300)
        # The chance for each unit of leverage, were the clusters before this one all taken for certain.
        rates = (size - np.arange(size)) / np.cumsum(ranked[::-1])[::-1][:size]
        chances = np.minimum(ranked * rates[np.argmax(ranked[:size] * rates <= 1)], 1)
        weights = np.zeros(len(order))
        weights[order] = np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0) / chances
        return weights

    def _between(self, chosen: list[ClusterBlocks], contrasts: Array, weights: Array) -> Array:
        """The sum over pairs of different clusters, for each set of ``contrasts`` (sets by q by coefficients)."""
        members = np.concatenate([block.members for block in chosen])
        moves = np.vstack([_times(block.adjusted, contrasts).mT @ block.unadjusted for block in chosen])
        moves *= np.sqrt(weights[members])[:, None, None]
        moves = moves.reshape(len(members), *contrasts.shape).swapaxes(0, 1)
        # Summing over all pairs and then removing each cluster's pair with itself is linear in the clusters, but would
        # cancel for one of high leverage. Those few are paired one by one.
        paired = (self.largest[members] > 0.5) | (len(members) <= contrasts[0].size)
        few, rest = moves[:, paired], moves[:, ~paired]
        total = _pairs(few, few, same=True) + 2 * _pairs(few, rest, same=False)
        if rest.size:
            flat = rest.reshape(*rest.shape[:2], -1)
            gram = (flat.mT @ flat).reshape(*contrasts.shape, *contrasts.shape[1:])
            total += np.einsum("msatb,mtasb->m", gram, gram) + np.einsum("msatb,msatb->m", gram, gram)
            total -= _squared_traces(rest).sum(axis=1)
        return total

    @cached_property
    def _polynomial(self) -> Array:
        """T such that the sum for one contrast c is 2 x'Tx, where x holds the products of c's elements."""
        cells = self.width**2
        within, gram = np.zeros((2, cells, cells))
        for block in self.blocks:
            for part in blocks(len(block.members), cells, _CELLS):
                unadjusted = block.unadjusted[part]
                overlap = unadjusted.mT @ block.adjusted[part]
                squares, itself, flat = (
                    a.reshape(-1, cells) for a in (unadjusted.mT @ unadjusted, overlap.mT @ overlap, overlap)
                )
                within += squares.T @ squares - itself.T @ itself
                gram += flat.T @ flat
        between = gram.reshape((self.width,) * 4).swapaxes(1, 2).reshape(cells, cells)
        return within + between.T @ between


def _times(rows: Array, contrasts: Array) -> Array:
    """Clusters by rows by contrasts, in one multiplication."""
    width = rows.shape[2]
    return (rows.reshape(-1, width) @ contrasts.reshape(-1, width).T).reshape(*rows.shape[:2], -1)


def _squared_traces(factors: Array) -> Array:
    """tr(P P) + tr(P)^2 for each P = F F'."""
    rows, columns = factors.shape[-2:]
    trace = np.einsum("...ij,...ij->...", factors, factors)
    if min(rows, columns) == 1:
        return 2 * trace**2
    gram = factors @ factors.mT if rows < columns else factors.mT @ factors
    return np.einsum("...ij,...ij->...", gram, gram) + trace**2


def _within(chosen: list[ClusterBlocks], contrasts: Array, weights: Array) -> Array:
    """The sum over each cluster with itself."""
    total = np.zeros(len(contrasts))
    for block in chosen:
        factors = _times(block.unadjusted, contrasts).reshape(*block.unadjusted.shape[:2], *contrasts.shape[:2])
        total += weights[block.members] @ _squared_traces(factors.swapaxes(1, 2))
    return total


def _pairs(first: Array, second: Array, *, same: bool) -> Array:
    """The sum over a cluster of ``first`` and another of ``second``; each is sets by clusters by q by coefficients."""
    sets, others, count, width = second.shape
    total = np.zeros(sets)
    if not others:
        return total
    for part in blocks(first.shape[1], sets * others * count**2, _CELLS):
        products = first[:, part].reshape(sets, -1, width) @ second.reshape(sets, -1, width).mT
        products = products.reshape(sets, -1, count, others, count)
        terms = np.einsum("mgsht,mgths->mgh", products, products) + np.einsum("mgshs->mgh", products) ** 2
        if same:
            terms[:, np.arange(others)[part, None] == np.arange(others)] = 0
        total += terms.sum(axis=(1, 2))
    return total
