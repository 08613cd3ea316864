"""Something to sample: a target, and where to look for its modes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from bayesreg.arguments import Array
from bayesreg.bayes.engine import Density
from bayesreg.bayes.kernel.target import Whitening
from bayesreg.priors.marginal import Marginal
from bayesreg.spec import Spec


@dataclass(frozen=True)
class Problem:
    """``complete`` takes the sampler's draws to draws of all values, in the priors' coordinates.

    ``places`` says where among the target's parameters each of the model's stands, if it does, and
    ``heavy_tailed`` holds by place the priors that can give their coefficient a mode of its own.
    Where the change of variables depends on the mode, ``suited_to`` gives the problem for another one.
    ``with_groups_moved`` gives it for other places of single groups' effects, if any have a second peak.
    """

    target: Density
    starts: Sequence[Whitening]
    places: Mapping[int, int]
    complete: Callable[[Array, np.random.Generator], Array] = lambda values, _: values
    heavy_tailed: Mapping[int, Marginal] = field(default_factory=dict)
    suited_to: "Callable[[Whitening], Problem] | None" = None
    with_groups_moved: "Callable[[Whitening], Problem | None]" = lambda _: None


def heavy_tailed_priors(spec: Spec) -> dict[int, Marginal]:
    """By coefficient. A prior with light tails meets the data half way, and leaves one mode."""
    return {
        index: prior
        for index, prior in spec.priors.marginals.items()
        if index < spec.coefficient_count and prior.moments < np.inf
    }


def start_at(target: Density, theta: Array, root: Array) -> Whitening:
    """A start near ``theta``, given a root of a rough covariance; both are moved inside the bounds."""
    spread = np.linalg.norm(root, axis=1)
    margin = np.minimum(spread / 10, (target.upper - target.lower) / 100)
    free, slope = target.unconstrain(np.clip(theta, target.lower + margin, target.upper - margin))
    scale = root / np.where(np.isfinite(target.lower), np.maximum(slope, spread), 1.0)[:, None]
    scale[target.fixed] = np.eye(target.dimension)[target.fixed]
    return Whitening(free, scale)
