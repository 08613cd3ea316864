"""The kinds of term in a linear predictor. Each declares its blocks, and adds its part to the predictor."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesreg.arguments import Array, generator
from bayesreg.design.design import PredictorDesign
from bayesreg.design.encoded import PredictorRows
from bayesreg.design.groups import GroupRows, GroupTerm
from bayesreg.design.matrix import Layout
from bayesreg.parts.blocks import Block, Blocks
from bayesreg.parts.parameters import coefficient_parameters, group_parameters
from bayesreg.parts.transforms import POSITIVE, CorrelationMatrix


@dataclass(frozen=True, eq=False)
class Coefficients:
    """X b + offset: the columns whose coefficients all rows share."""

    layout: Layout
    places: slice

    @staticmethod
    def blocks(design: PredictorDesign) -> list[Block]:
        parameters = coefficient_parameters(design)
        return [Block(f"{design.prefix}coefficients", "coefficients", (len(parameters),), parameters)]

    @classmethod
    def placed(cls, design: PredictorDesign, declared: list[Block], blocks: Blocks) -> "Coefficients":
        return cls(design.layout, blocks.places(declared[0].name))

    @property
    def count(self) -> int:
        return len(self.layout.columns)

    @property
    def indices(self) -> range:
        return range(self.places.start, self.places.stop)

    def contribution(self, rows: PredictorRows, values: Array) -> Array:
        """Rows by draws, where ``values`` is draws by values."""
        eta: Array = rows.matrix @ values[:, self.places].T
        if self.layout.terms.offsets or self.layout.left_out:
            eta += rows.offset[:, None]
        return eta


@dataclass(frozen=True, eq=False)
class GroupEffects:
    """Z u, where each level's effects u are normal about zero, with these standard deviations and correlations.

    The slices are places among the values. The effects go level by level, each with the term's columns.
    """

    term: GroupTerm
    sds: slice
    correlations: slice
    effects: slice

    @staticmethod
    def blocks(number: int, term: GroupTerm) -> list[Block]:
        """``number`` counts the group terms of all predictors."""
        parameters = group_parameters(number, term)
        sds, correlations = parameters[: term.width], parameters[term.width :]
        return [
            Block(f"sd({term.label})", "sds", (term.width,), sds, POSITIVE),
            Block(
                f"cor({term.label})", "correlations", (len(term.pairs),), correlations, CorrelationMatrix(term.width)
            ),
            Block(term.label, "effects", (len(term.levels), term.width), axes=(term.levels, term.columns)),
        ]

    @classmethod
    def placed(cls, term: GroupTerm, declared: list[Block], blocks: Blocks) -> "GroupEffects":
        return cls(term, *(blocks.places(block.name) for block in declared))

    @property
    def count(self) -> int:
        return len(self.term.levels) * self.term.width

    @property
    def correlation_matrix(self) -> CorrelationMatrix:
        return CorrelationMatrix(self.term.width)

    def covariance_root(self, values: Array) -> Array:
        return values[..., self.sds, None] * self.correlation_matrix.root(values[..., self.correlations])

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
