"""One prior for several parameters, on their free scales: a normal, or a mixture of normals.

A mixture's components fall into *parts*. Those of one part overlap, and together follow the shape of one posterior.
Different parts are rival accounts, such as "as before" and "things have changed", and each has its own posterior.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.linalg import block_diag

from bayesreg.arguments import Array
from bayesreg.design.factorization import upper_triangle
from bayesreg.priors.distributions import Distribution
from bayesreg.priors.marginal import mixture_quantiles
from bayesreg.priors.scales import IDENTITY, Scale

INFORMED, VAGUE = "informed", "vague"
_POINTS = 2000


def informed_part(number: int) -> str:
    """The name of one among several parts that all come from earlier data."""
    return f"{INFORMED} {number + 1}" if number else INFORMED


class Component(NamedTuple):
    weight: float
    normal: "JointNormal"
    part: str = INFORMED


class JointPrior:
    """What a normal and a mixture share."""

    terms: tuple[str, ...]
    scales: tuple[Scale, ...]

    @property
    def components(self) -> tuple[Component, ...]:
        raise NotImplementedError

    @property
    def nearest(self) -> "JointNormal":
        """The normal that has each parameter's mean and sd, and the same correlations."""
        raise NotImplementedError

    def mapped(self, change: Callable[["JointNormal"], "JointNormal"]) -> "JointPrior":
        """With the same change to every component."""
        return mixed(each._replace(normal=change(each.normal)) for each in self.components)

    def parts(self) -> dict[str, tuple[float, "JointPrior"]]:
        """By name, each part's weight and the prior that it is by itself."""
        members: dict[str, list[Component]] = {}
        for each in self.components:
            members.setdefault(each.part, []).append(each)
        return {name: (sum(each.weight for each in own), mixed(own)) for name, own in members.items()}

    def of(self, terms: Sequence[str]) -> "JointPrior":
        """The joint marginal of these terms, in this order."""
        return self.mapped(lambda normal: normal.of(terms))

    def without(self, dropped: Collection[str]) -> "JointPrior | None":
        """The joint marginal of the other terms."""
        kept = [term for term in self.terms if term not in dropped]
        if len(kept) == len(self.terms):
            return self
        return self.of(kept) if kept else None

    def renamed(self, terms: Sequence[str], scales: Sequence[Scale] | None = None) -> "JointPrior":
        return self.mapped(lambda normal: replace(normal, terms=tuple(terms), scales=tuple(scales or self.scales)))

    def beside(self, term: str, scale: Scale, mean: float, sd: float) -> "JointPrior":
        """With one more term, which is independent of the others."""
        terms, scales = (*self.terms, term), (*self.scales, scale)
        return self.mapped(
            lambda each: JointNormal(terms, scales, np.append(each.mean, mean), block_diag(each.root, sd))
        )

    def widen(self, factor: float) -> "JointPrior":
        """Each part becomes one normal: a widened prior is no longer that of any data, and has no shape to keep."""
        if factor == 1:
            return self
        parts = self.parts().items()
        return mixed(Component(weight, prior.nearest.widen(factor), name) for name, (weight, prior) in parts)


@dataclass(frozen=True, eq=False)
class JointNormal(JointPrior):
    """Parameters whose free values are jointly normal. ``root`` is the covariance's lower Cholesky factor."""

    terms: tuple[str, ...]
    scales: tuple[Scale, ...]
    mean: Array
    root: Array

    @classmethod
    def from_factor(cls, terms: Sequence[str], scales: Sequence[Scale], mean: Array, factor: Array) -> "JointNormal":
        """From any matrix that gives the covariance when multiplied by its own transpose."""
        root = upper_triangle(factor.T).T
        return cls(tuple(terms), tuple(scales), mean, root * np.where(np.diag(root) < 0, -1, 1))

    @property
    def components(self) -> tuple[Component, ...]:
        return (Component(1.0, self),)

    @property
    def nearest(self) -> "JointNormal":
        return self

    @cached_property
    def sd(self) -> Array:
        return np.asarray(np.linalg.norm(self.root, axis=1))

    @property
    def unit_root(self) -> Array:
        """The Cholesky factor of the correlations."""
        return self.root / self.sd[:, None]

    @property
    def log_volume(self) -> float:
        return float(np.log(np.abs(self.root.diagonal())).sum())

    def margins(self) -> dict[str, Distribution]:
        each = zip(self.terms, self.scales, self.mean, self.sd, strict=True)
        return {term: scale.margin(mean, sd) for term, scale, mean, sd in each}

    def of(self, terms: Sequence[str]) -> "JointNormal":
        position = {term: index for index, term in enumerate(self.terms)}
        kept = [position[term] for term in terms]
        return self.from_factor(terms, [self.scales[k] for k in kept], self.mean[kept], self.root[kept])

    def widen(self, factor: float) -> "JointNormal":
        """Each margin is widened as it would be alone. The correlations stay."""
        each = zip(self.scales, self.mean.tolist(), self.sd.tolist(), strict=True)
        mean, sd = np.transpose([scale.widened(mean, sd, factor) for scale, mean, sd in each])
        return replace(self, mean=mean, root=self.unit_root * sd[:, None])


class JointMixture(JointPrior):
    """Of two or more normals over the same terms, whose weights add up to 1."""

    def __init__(self, components: Sequence[Component]) -> None:
        self._components = tuple(components)
        self.terms, self.scales = components[0].normal.terms, components[0].normal.scales

    @property
    def components(self) -> tuple[Component, ...]:
        return self._components

    @cached_property
    def nearest(self) -> JointNormal:
        weights, normals = (
            np.array([each.weight for each in self.components]),
            [each.normal for each in self.components],
        )
        means, sds = np.array([each.mean for each in normals]), np.array([each.sd for each in normals])
        mean = weights @ means
        blocks = [
            np.sqrt(w) * np.column_stack([each.root, each.mean - mean])
            for w, each in zip(weights, normals, strict=True)
        ]
        overall = JointNormal.from_factor(self.terms, self.scales, mean, np.hstack(blocks))
        sd, evenly = overall.sd.copy(), (np.arange(_POINTS) + 0.5) / _POINTS
        for k, scale in enumerate(self.scales):
            if scale != IDENTITY:
                free = _normal_mixture_quantiles(weights, means[:, k], sds[:, k], evenly)
                mean[k], sd[k] = scale.matching(free)
        return replace(overall, mean=mean, root=overall.unit_root * sd[:, None])


NO_TERMS = JointNormal((), (), np.empty(0), np.empty((0, 0)))


def _normal_mixture_quantiles(weights: Array, means: Array, sds: Array, probabilities: Array) -> Array:
    def cdf(values: Array) -> Array:
        return special.ndtr((values[:, None] - means) / sds) @ weights

    return mixture_quantiles(cdf, lambda ranks: means[:, None] + sds[:, None] * special.ndtri(ranks), probabilities)


def mixed(components: Iterable[Component]) -> JointPrior:
    """The weights need only be in proportion, and a component with none is left out."""
    kept = [each for each in components if each.weight > 0]
    if len(kept) == 1:
        return kept[0].normal
    total = sum(each.weight for each in kept)
    return JointMixture(
        [each._replace(weight=each.weight / total) for each in kept] if abs(total - 1) > 1e-12 else kept
    )
