"""Priors by name, before they meet a model; and where derived ones came from."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bayesreg.arguments import Array, check_number
from bayesreg.design.expressions import State
from bayesreg.design.factorization import upper_triangle
from bayesreg.design.matrix import INTERCEPT
from bayesreg.errors import PriorError
from bayesreg.parts.parameters import CENTERED_INTERCEPT, squashed
from bayesreg.priors.distributions import Distribution, Normal, as_distribution


@dataclass(frozen=True, eq=False)
class JointNormal:
    """Correlated coefficients. ``root`` is the covariance's lower Cholesky factor."""

    terms: tuple[str, ...]
    mean: Array
    root: Array

    @classmethod
    def from_factor(cls, terms: Sequence[str], mean: Array, factor: Array) -> "JointNormal":
        """From any matrix that gives the covariance when multiplied by its own transpose."""
        root = upper_triangle(factor.T).T
        return cls(tuple(terms), mean, root * np.where(np.diag(root) < 0, -1, 1))

    @cached_property
    def sd(self) -> Array:
        return np.asarray(np.linalg.norm(self.root, axis=1))

    def marginal(self, position: int) -> Normal:
        return Normal(self.mean[position], self.sd[position])

    def without(self, dropped: Collection[str]) -> "JointNormal | None":
        """The joint marginal of the other terms."""
        kept = [position for position, term in enumerate(self.terms) if term not in dropped]
        if len(kept) == len(self.terms):
            return self
        return self.from_factor([self.terms[k] for k in kept], self.mean[kept], self.root[kept]) if kept else None


@dataclass(frozen=True)
class Coding:
    """What derived priors' numbers mean. ``terms`` gives each coefficient's whole term, and ``levels`` its levels."""

    outcome: str
    family: str
    link: str
    offsets: tuple[str, ...]
    weights: str
    event: str
    terms: Mapping[str, str]
    levels: Mapping[str, list[str]]
    learnt: State


@dataclass(frozen=True)
class FittedRows:
    """What is kept of the rows of one fit. The fingerprint counts them by the hash of ``columns``, and holds no data.

    ``moments`` has the mean and standard deviation of each column of the design, if terms can be added to the model.
    """

    count: int
    columns: tuple[str, ...]
    fingerprint: tuple[int, ...]
    moments: Mapping[str, Sequence[float]]


@dataclass(frozen=True)
class Source:
    """The fit that priors were derived from.

    ``fits`` has its rows, then those of each earlier fit whose priors led to it, and ``groups`` the hashed labels of
    all their groups. The user has said that the groupings in ``new_groups`` only reuse those labels, and has written
    the priors in ``by_hand`` in place of derived ones.
    """

    formula: str
    method: str
    widen: float
    fits: tuple[FittedRows, ...]
    groups: Mapping[str, frozenset[str]]
    new_groups: tuple[str, ...] = ()
    by_hand: tuple[str, ...] = ()

    @property
    def rows(self) -> int:
        return sum(fit.count for fit in self.fits)


@dataclass(frozen=True)
class PriorSet:
    entries: Mapping[str, Distribution] = field(default_factory=dict)
    joint: JointNormal | None = None
    coding: Coding | None = None
    source: Source | None = None

    def widen(self, factor: float) -> "PriorSet":
        factor = check_number("widen", factor, positive=True)
        return PriorSet(
            {name: prior.widen(factor) for name, prior in self.entries.items()},
            self.joint and replace(self.joint, root=self.joint.root * factor),
            self.coding,
            self.source and replace(self.source, widen=self.source.widen * factor),
        )

    def overridden(self, entries: Mapping[str, Distribution]) -> "PriorSet":
        """These priors, with ``entries`` in place of those they name."""
        named = {squashed(name) for name in entries}
        if named & {INTERCEPT, CENTERED_INTERCEPT}:
            named |= {INTERCEPT, CENTERED_INTERCEPT}
        terms = self.coding.terms if self.coding else {}

        def replaced(name: str) -> bool:
            if name.startswith("`"):  # A column that shares its name with a parameter.
                return name in entries
            return name in entries or not named.isdisjoint({squashed(name), squashed(terms.get(name, name))})

        kept = {name: prior for name, prior in self.entries.items() if not replaced(name)}
        joint = self.joint and self.joint.without([term for term in self.joint.terms if replaced(term)])
        source = self.source and replace(self.source, by_hand=tuple(dict.fromkeys([*self.source.by_hand, *entries])))
        return replace(self, entries={**kept, **entries}, joint=joint, source=source)

    def without(self, names: Collection[str]) -> "PriorSet":
        return replace(self, entries={name: prior for name, prior in self.entries.items() if name not in names})


def read_entries(entries: Mapping[object, object]) -> dict[str, Distribution]:
    """Distributions from a dict of objects or text."""
    read = {}
    for name, value in entries.items():
        if not isinstance(name, str):
            raise PriorError(f"A prior's name must be text; got {name!r}.")
        try:
            read[name] = as_distribution(value)
        except PriorError as error:
            raise PriorError(f"The prior for {name!r} is invalid. {error}") from None
    return read
