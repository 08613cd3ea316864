"""Find a target's modes and their curvature, using only its gradient."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bayesreg.arguments import Array
from bayesreg.bayes.engine import Density, WhitenedDensity
from bayesreg.bayes.kernel.target import Whitening
from bayesreg.priors.marginal import Marginal

_MAX_STEPS = 200
_NEAR = 1e-4
_MAX_JUMP_ROUNDS, _MAX_JUMPS = 5, 20
_WORTH_A_CLIMB = 8.0  # A start whose rough log mass is further below the best mode's is left.
_JUMP_LENGTHS = 1.5 ** np.arange(-1, 60)


@dataclass(frozen=True)
class Mode:
    """``whitening`` makes the target about standard normal. ``regular`` says a quadratic really fits there.

    ``level`` says that the climb ended where the gradient is zero, and not at a kink or on a slope without end.
    """

    whitening: Whitening
    height: float
    regular: bool
    level: bool = False

    @property
    def log_mass(self) -> float:
        """Laplace's approximation, up to a constant."""
        return self.height + float(np.linalg.slogdet(self.whitening.scale)[1])


def _curvature(kernel: WhitenedDensity, gradient: Array, reach: float) -> tuple[Array, Array] | None:
    """Eigenvalues and vectors of minus the Hessian, from gradients ``reach`` away; central if that is far."""
    steps = reach * np.eye(kernel.dimension)
    ahead = kernel.evaluate(steps)[1]
    change = (gradient - ahead) / reach if reach <= _NEAR else (kernel.evaluate(-steps)[1] - ahead) / (2 * reach)
    if not np.isfinite(change).all():
        return None
    values, vectors = np.linalg.eigh((change + change.T) / 2)
    return values, vectors


def _rescaled(scale: Array, values: Array, vectors: Array) -> Array:
    # The symmetric root turns the axes least, which suits the diagonal adaptation that follows.
    return np.asarray(scale @ (vectors / np.sqrt(values)) @ vectors.T)


def climb(target: Density, start: Whitening) -> Mode | None:
    """Newton's method, whitening as it goes so that finite differences always have the right size."""
    center, scale, origin = start.center, start.scale, np.zeros((1, target.dimension))
    height, regular = -np.inf, False
    for _ in range(_MAX_STEPS):
        kernel = target.whitened(Whitening(center, scale))
        (height,), (gradient,) = kernel.evaluate(origin)
        curvature = _curvature(kernel, gradient, _NEAR) if np.isfinite(height) else None
        if curvature is None:
            break
        values, vectors = curvature
        sizes = np.maximum(np.abs(values), 1e-8)
        step = vectors @ (vectors.T @ gradient / sizes)
        gain = float(gradient @ step)
        settled = bool(values[0] > 0.25 and values[-1] < 4)
        regular = settled and gain < 1e-3
        # Far out in one row's tail the density levels off long before its top, and looks like a mode from close by.
        stride = step / max(np.linalg.norm(step), 1e-300)
        if regular and kernel.evaluate(stride[None])[0][0] > height:
            center, regular = center + scale @ stride, False
            continue
        length = 1.0 if regular else _step_length(kernel, step, height, gain)
        if not length and (settled or gain > 1e-3):
            break
        center = center + scale @ (length * step)
        scale = _rescaled(scale, np.clip(sizes, 1e-2, 1e6), vectors)
        if regular:
            break
    return Mode(Whitening(center, scale), height, regular, level=regular) if np.isfinite(height) else None


def _step_length(kernel: WhitenedDensity, step: Array, height: float, gain: float) -> float:
    length = 1.0
    while length * gain > 1e-7:
        if kernel.evaluate(length * step[None])[0][0] > height + 0.1 * length * gain:
            return length
        length /= 3
    return 0.0


def smoothed(target: Density, mode: Mode) -> Mode:
    """Whiten by the curvature over a standard deviation, which a kink or a flat top cannot mislead."""
    center, scale = mode.whitening.center, mode.whitening.scale
    regular = mode.regular
    for _ in range(40):
        curvature = _curvature(target.whitened(Whitening(center, scale)), center, 1.0)
        if curvature is None:
            scale, regular = scale / 4, False
            continue
        values, vectors = curvature
        if values[0] > 0.5 and values[-1] < 2:
            break
        # Half the correction: curvature measured this way changes with the scale it is measured at.
        scale, regular = _rescaled(scale, np.clip(np.abs(values), 1e-2, 1e2) ** 0.5, vectors), False
    return Mode(Whitening(center, scale), mode.height, regular, mode.level)


def _one_hill(target: Density, first: Mode, second: Mode) -> bool:
    """Whether the straight path between two resting points never dips far."""
    apart = np.linalg.solve(first.whitening.scale, second.whitening.center - first.whitening.center)
    if apart @ apart < 0.25:
        return True
    heights = target.whitened(first.whitening).evaluate(np.linspace(0, 1, 18)[1:-1, None] * apart)[0]
    return bool(heights.min() > min(first.height, second.height) - 0.5)


def peaks(target: Density, path: Sequence[Whitening]) -> list[int]:
    """Which points of a path are higher than their neighbours."""
    plain = target.whitened(Whitening(np.zeros(target.dimension), np.eye(target.dimension)))
    heights = np.pad(plain.evaluate(np.array([point.center for point in path]))[0], 1, constant_values=-np.inf)
    return [int(k) for k in np.flatnonzero((heights[1:-1] > heights[:-2]) & (heights[1:-1] >= heights[2:]))]


def find_modes(target: Density, starts: Sequence[Whitening], heavy_tailed: Mapping[int, Marginal]) -> list[Mode]:
    """Each distinct mode that a start leads to, or that a jump across a heavy-tailed prior does; most mass first."""
    modes: list[Mode] = []
    for _ in range(_MAX_JUMP_ROUNDS):
        best = modes[:1]
        reached = [mode for start in starts if (mode := climb(target, start))]
        for mode in sorted(reached, key=lambda mode: -mode.height):
            if not any(_one_hill(target, known, mode) for known in modes):
                modes.append(smoothed(target, mode))
        modes.sort(key=lambda mode: -mode.log_mass)
        if not modes or (best and best[0] is modes[0]):
            break
        jumps = [jump for place, prior in heavy_tailed.items() for jump in _jumps(target, modes[0], place, prior)]
        starts = [jump.whitening for jump in sorted(jumps, key=lambda jump: -jump.log_mass)[:_MAX_JUMPS]]
    return modes


def _jumps(target: Density, mode: Mode, place: int, prior: Marginal) -> list[Mode]:
    """A heavy-tailed prior can hold its coefficient at its own centre, or let it go to where the data put it.

    Look along the line on which the other parameters follow that coefficient: at the prior's centre, and on the far
    side of the mode.
    """
    center, scale = mode.whitening.center, mode.whitening.scale
    location, width = prior.location_and_scale
    sd = float(np.linalg.norm(scale[place]))
    direction = scale[place] / sd
    to_prior = (location - center[place]) / sd
    lengths = np.append(to_prior, -np.sign(to_prior or 1.0) * _JUMP_LENGTHS)
    heights = target.whitened(mode.whitening).evaluate(lengths[:, None] * direction)[0]

    def jump(index: int, new_sd: float) -> Mode:
        along = scale @ direction
        stretched = scale + (new_sd / sd - 1) * np.outer(along, direction)
        return Mode(Whitening(center + lengths[index] * along, stretched), heights[index], regular=False)

    found = [jump(0, min(width, sd))] if abs(to_prior) > 2 and width < sd * abs(to_prior) / 2 else []
    rising = np.flatnonzero(heights[2:] > heights[1:-1]) + 2
    if len(rising):
        top = int(rising[np.argmax(heights[rising])])
        found.append(jump(top, abs(lengths[top]) * sd / 4))
    return [each for each in found if each.log_mass > mode.log_mass - _WORTH_A_CLIMB]
