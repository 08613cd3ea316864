"""A model's values in named blocks. Only this module knows where in a vector of values each block stands."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesreg.arguments import Array, end_to_end
from bayesreg.parts.parameters import Parameter
from bayesreg.parts.transforms import REAL, CorrelationMatrix, Ordered, Transform

# The blocks stand in this order. A group term's standard deviations and correlations stay side by side.
_ORDER = {"coefficients": 0, "scalar": 1, "thresholds": 1, "sds": 2, "correlations": 2, "effects": 3}


@dataclass(frozen=True, eq=False)
class Block:
    """Values that belong together. ``role`` is one of those in ``_ORDER``.

    ``parameters`` label the values. Group effects have none: they are many, and no prior of the user's is on them.
    Their ``axes`` name the entries along each axis; a level of several groupings is a tuple.
    """

    name: str
    role: str
    shape: tuple[int, ...]
    parameters: tuple[Parameter, ...] = ()
    transform: Transform = REAL
    axes: tuple[Sequence[str | tuple[str, ...]], ...] = ()

    @property
    def labels(self) -> list[list[str]]:
        """A list for each axis."""
        if self.axes:
            return [[each if isinstance(each, str) else ":".join(each) for each in axis] for axis in self.axes]
        return [[parameter.name for parameter in self.parameters]] if self.shape else []

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Blocks:
    """Values are arrays whose last axis holds every block in turn: first the parameters, then the effects."""

    def __init__(self, blocks: Iterable[Block]) -> None:
        self._blocks = sorted(blocks, key=lambda block: _ORDER[block.role])
        sizes = [block.size for block in self._blocks]
        self._places = {block.name: places for block, places in zip(self._blocks, end_to_end(sizes), strict=True)}
        self.size = sum(sizes)
        self.parameters = tuple(parameter for block in self._blocks for parameter in block.parameters)

    def __iter__(self) -> Iterator[Block]:
        return iter(self._blocks)

    def without_effects(self) -> "Blocks":
        return Blocks(block for block in self._blocks if block.role != "effects")

    def places(self, name: str) -> slice:
        return self._places[name]

    def with_role(self, role: str) -> list[Block]:
        return [block for block in self._blocks if block.role == role]

    @cached_property
    def coefficients(self) -> slice:
        """The places of every predictor's coefficients."""
        return slice(0, sum(block.size for block in self.with_role("coefficients")))

    @cached_property
    def scalars(self) -> slice:
        """The places of the family's parameters that have no formula, which end with any ``thresholds``."""
        return slice(self.coefficients.stop, self.thresholds.stop)

    @cached_property
    def thresholds(self) -> slice:
        start = self.coefficients.stop + len(self.with_role("scalar"))
        return slice(start, start + sum(block.size for block in self.with_role("thresholds")))

    def split(self, values: Array) -> dict[str, Array]:
        """By name, each block that ``values`` reach, with its own shape in place of their last axis."""
        return {
            block.name: values[..., self._places[block.name]].reshape(values.shape[:-1] + block.shape)
            for block in self._blocks
            if block.size and self._places[block.name].stop <= values.shape[-1]
        }

    def join(self, by_name: Mapping[str, Array]) -> Array:
        """The inverse of ``split``."""
        present = [(block, by_name[block.name]) for block in self._blocks if block.size and block.name in by_name]
        flat = [part.reshape(*part.shape[: part.ndim - len(block.shape)], block.size) for block, part in present]
        return np.concatenate(flat, axis=-1)

    def to_free(self, values: Array) -> Array:
        free = np.array(values, dtype=np.float64)
        for transform, places in self._constrained:
            free[..., places] = transform.to_free(values[..., places])
        return free

    def from_free(self, free: Array) -> Array:
        values = np.array(free, dtype=np.float64)
        for transform, places in self._constrained:
            values[..., places] = transform.from_free(free[..., places])
        return values

    def to_sampled(self, values: Array) -> Array:
        """As samplers and prior factors hold them: with shares for correlations, and gaps for later thresholds."""
        changed = values.copy() if self._held_otherwise else values
        for transform, places in self._held_otherwise:
            changed[..., places] = transform.to_sampled(values[..., places])
        return changed

    def from_sampled_in_place(self, values: Array) -> None:
        for transform, places in self._held_otherwise:
            values[..., places] = transform.from_sampled(values[..., places])

    @cached_property
    def _held_otherwise(self) -> list[tuple[CorrelationMatrix | Ordered, slice]]:
        return [(each, places) for each, places in self._constrained if isinstance(each, CorrelationMatrix | Ordered)]

    @cached_property
    def _constrained(self) -> list[tuple[Transform, slice]]:
        blocks = (block for block in self._blocks if block.size and block.transform is not REAL)
        return [(block.transform, self._places[block.name]) for block in blocks]
