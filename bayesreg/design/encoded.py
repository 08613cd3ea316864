"""Rows of data as the numbers that the linear predictors multiply."""

from dataclasses import dataclass
from typing import Any

from bayesreg.arguments import Array
from bayesreg.design.groups import GroupRows


@dataclass(frozen=True)
class PredictorRows:
    """X, the offset and Z of one linear predictor. ``groups`` has an entry for each term, None where it is left out.

    A term that is left out may be averaged over instead. ``integrated`` then has an entry for each term too: the
    values that would multiply its effects.
    """

    matrix: Array
    offset: Array
    groups: tuple[GroupRows | None, ...] = ()
    integrated: tuple[Array | None, ...] = ()

    def __len__(self) -> int:
        return len(self.offset)

    def __getitem__(self, rows: Any) -> "PredictorRows":
        integrated = tuple(None if values is None else values[rows] for values in self.integrated)
        return PredictorRows(
            self.matrix[rows], self.offset[rows], tuple(g and g[rows] for g in self.groups), integrated
        )


@dataclass(frozen=True)
class EncodedRows:
    """An entry for each of the design's predictors, in its order. ``seed`` fixes the effects of unseen groups."""

    predictors: tuple[PredictorRows, ...]
    seed: int = 0

    @property
    def mean(self) -> PredictorRows:
        return self.predictors[0]

    @property
    def groups(self) -> tuple[GroupRows | None, ...]:
        """Of every predictor, in the order of the design's ``groups``."""
        return tuple(rows for predictor in self.predictors for rows in predictor.groups)

    def __len__(self) -> int:
        return len(self.mean)

    def __getitem__(self, rows: Any) -> "EncodedRows":
        return EncodedRows(tuple(predictor[rows] for predictor in self.predictors), self.seed)
