"""Where each group term's parameters and effects stand among a model's values, and what they add to a row."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesreg.arguments import Array, generator
from bayesreg.design.groups import GroupRows, GroupTerm
from bayesreg.priors.correlations import root_from_entries


@dataclass(frozen=True, eq=False)
class Effects:
    """Slices of the last axis of the values. The effects go level by level, each with the term's columns."""

    term: GroupTerm
    sds: slice
    correlations: slice
    effects: slice

    def covariance_root(self, values: Array) -> Array:
        return values[..., self.sds, None] * root_from_entries(values[..., self.correlations], self.term.width)

    def of(self, values: Array) -> Array:
        """The effects, with levels and columns as the last two axes."""
        return values[..., self.effects].reshape(*values.shape[:-1], len(self.term.levels), self.term.width)

    def add_to(self, eta: Array, rows: GroupRows, values: Array, seed: int) -> None:
        """``eta`` is rows by draws, and ``values`` draws by values."""
        known, width = rows.levels >= 0, self.term.width
        for column in range(width):
            part = values.T[self.effects.start + np.where(known, rows.levels, 0) * width + column]
            part *= (rows.values[:, column] * known)[:, None]
            eta += part
        if known.all():
            return
        root = self.covariance_root(values)
        # Evenly spread scores in a random order: independent between labels, with less noise than random draws.
        scores = np.tile(special.ndtri((np.arange(len(values)) + 0.5) / len(values)), (width, 1))
        for level in np.unique(rows.levels[~known]):
            rng, members = generator(seed, f"new group {self.sds.start}", -int(level)), rows.levels == level
            eta[members] += rows.values[members] @ np.einsum("sij,js->is", root, rng.permuted(scores, axis=1))


def place_effects(terms: tuple[GroupTerm, ...], first: int) -> tuple[Effects, ...]:
    """``first`` is where the group parameters begin; all effects follow all parameters."""
    placed = []
    start = first + sum(term.width + len(term.pairs) for term in terms)
    for term in terms:
        middle, end, stop = (
            first + term.width,
            first + term.width + len(term.pairs),
            start + len(term.levels) * term.width,
        )
        placed.append(Effects(term, slice(first, middle), slice(middle, end), slice(start, stop)))
        first, start = end, stop
    return tuple(placed)
