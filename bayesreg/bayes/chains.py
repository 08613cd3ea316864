"""What a sampler is asked for, and what it gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayesreg.arguments import Array

MAX_TREE_DEPTH = 10
Modes = tuple[tuple[float, tuple[float, ...]], ...]


@dataclass(frozen=True)
class Settings:
    draws: int
    chains: int
    tune: int = 0
    target_accept: float = 0.8
    step_size: float | None = None  # Fixed, where None is tuned.
    thin: int = 1


@dataclass(frozen=True, eq=False)
class Chains:
    """``trace`` is chains by iterations by parameters; the first ``tune`` iterations are warm-up.

    ``statistics`` are the sampler's, under ArviZ's names, and empty for independent draws. Chains from elsewhere
    may lack some of them; if they lack all, they are ``unrecorded``.
    """

    trace: Array
    statistics: Mapping[str, Any] = field(default_factory=dict)
    tune: int = 0
    unrecorded: bool = False

    @property
    def are_markov(self) -> bool:
        return bool(self.statistics) or self.unrecorded

    @property
    def diverging(self) -> Array:
        """Chains by iterations, with the warm-up. Where nothing was recorded, none are marked."""
        return self.statistics.get("diverging", np.zeros(self.trace.shape[:2], dtype=bool))

    @property
    def values(self) -> Array:
        return self.trace[:, self.tune :]

    def pooled(self) -> Array:
        """Draws by values, with each value's draws side by side in memory, as predictions read them."""
        return np.ascontiguousarray(np.moveaxis(self.values, 2, 0)).reshape(self.trace.shape[2], -1).T

    def statistic(self, name: str) -> Any:
        return self.statistics[name][:, self.tune :]

    def thinned(self, step: int) -> "Chains":
        """Every ``step``-th draw after the warm-up. A kept draw answers for the divergences of those dropped."""
        if step == 1:
            return self
        kept = np.r_[: self.tune, self.tune : self.trace.shape[1] : step]
        statistics = {name: values[:, kept] for name, values in self.statistics.items()}
        statistics["diverging"] = np.logical_or.reduceat(self.statistics["diverging"], kept, axis=1)
        return Chains(self.trace[:, kept], statistics, self.tune)


def join_chains(parts: Sequence[Chains]) -> Chains:
    statistics = {name: np.concatenate([part.statistics[name] for part in parts]) for name in parts[0].statistics}
    return Chains(np.concatenate([part.trace for part in parts]), statistics, parts[0].tune)


@dataclass(frozen=True)
class RunRecord:
    """How draws were made. ``modes`` holds each mode's share of the mass, and its parameters, if there are several.

    ``engine`` found the peaks and, unless PyMC sampled, gave the density: "kernel" or "general", or None for direct
    draws. ``kernel_fault`` says why the general engine stood in for the kernel, if it did.
    """

    sampler: str
    seed: int
    settings: Settings
    attempts: int = 1
    preconditioned: bool = True
    modes: Modes = ()
    engine: str | None = None
    kernel_fault: str = ""

    @property
    def nuts_by(self) -> str:
        """Whose NUTS ran, and on what if that is not the usual."""
        return "nutpie on the general engine" if self.engine == "general" and self.sampler != "pymc" else self.sampler
