"""Outcomes that in some rows are known only to lie below, above or between limits."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from bayesreg.arguments import Array
from bayesreg.families.base import Family, KernelPiece
from bayesreg.families.recensoring import recensor
from bayesreg.families.response import EXACT, INTERVAL, LEFT, RIGHT, Response
from bayesreg.families.tails import Tails, log_between
from bayesreg.families.wrapper import WrappedFamily, WrappedOutcome

_LEAST_INFORMATION = 1e-12  # Beside an exact row's.
_NARROWINGS = 50


class CensoredOutcome(WrappedOutcome):
    """Censoring changes what a row says, and so its likelihood. The outcome itself is still the inner family's."""

    family: "CensoredFamily"

    def log_density(self, y: Any) -> Any:
        """A density in the exact rows, and a probability in the others."""
        censoring = self.response.censoring
        if isinstance(censoring, float):
            return self._log_likelihood(censoring, y)
        is_known = self.math.is_numeric and np.size(censoring)
        first, *others = np.unique(censoring) if is_known else self.family.possible_kinds
        with np.errstate(all="ignore"):
            total = self._log_likelihood(first, y)
            for kind in others:
                total = self.math.where(self.math.equal(censoring, kind), self._log_likelihood(kind, y), total)
        return total

    def _log_likelihood(self, kind: float, y: Any) -> Any:
        if kind == EXACT:
            return self.inner.log_density(y)
        tails = self.inner.log_tails(y)
        if kind == INTERVAL:
            return log_between(tails, self.inner.log_tails(self.response.interval_end), self.math)
        return tails.below if kind == LEFT else tails.above

    def rank_range(self, y: Array) -> tuple[Array, Array]:
        kind, (before, reached) = self.response.censoring, self.inner.rank_range(y)
        low = np.where(kind == EXACT, before, np.where(kind == LEFT, 0.0, reached))
        high = np.where(kind == RIGHT, 1.0, reached)
        if np.any(kind == INTERVAL):
            high = np.where(kind == INTERVAL, self.inner.cdf(self.response.interval_end), high)
        return low, high

    def information(self) -> Array:
        """A censored row's is its own curvature, which is next to nothing if its limit was sure to be passed."""
        of_exact = self.inner.information()
        if self.response.values is None:
            return of_exact
        observed = self.curvature(self.response.y, self.eta_unit() if self.family.eta_has_own_unit else 1.0)
        return np.where(self.response.censoring == EXACT, of_exact, np.fmax(observed, _LEAST_INFORMATION * of_exact))

    def perfect_eta(self, y: Array) -> Array:
        """For an interval, where its chance is greatest. For a row censored from one side, that of its limit."""
        start, in_interval = self.inner.perfect_eta(y), self.response.censoring == INTERVAL
        if not np.any(in_interval):
            return start
        end = self.inner.perfect_eta(np.where(in_interval, self.response.interval_end, y))
        for _ in range(_NARROWINGS):
            near, far = (2 * start + end) / 3, (start + 2 * end) / 3
            rises = self.at(near).log_density(y) < self.at(far).log_density(y)
            start, end = np.where(rises, near, start), np.where(rises, end, far)
        return (start + end) / 2

    def deviance(self, y: Array) -> Array:
        """As in R's ``survreg``: a perfect fit makes it certain that a limit is passed."""
        is_one_sided = np.isin(self.response.censoring, (LEFT, RIGHT))
        best = np.where(is_one_sided, 0.0, self.at(self.perfect_eta(y)).log_density(y))
        return np.maximum(2 * (best - self.log_density(y)), 0)

    def log_mass(self) -> Any:
        return self.inner.log_mass()

    def log_tails(self, y: Any) -> Tails:
        return self.inner.log_tails(y)

    def cdf(self, y: Array) -> Array:
        return self.inner.cdf(y)

    def mean(self) -> Array:
        return self.inner.mean()

    def expected(self) -> Array:
        return self.inner.expected()

    def expected_slope(self) -> Array:
        return self.inner.expected_slope()

    def variance(self) -> Array:
        return self.inner.variance()

    def spread(self) -> Array:
        return self.inner.spread()

    def link_variance(self, between: Array) -> Array:
        return self.inner.link_variance(between)

    def exponential_moment(self, rate: float) -> Array:
        return self.inner.exponential_moment(rate)

    def simulate(self, rng: np.random.Generator) -> Array:
        return self.inner.simulate(rng)


class CensoredFamily(WrappedFamily):
    """``kinds`` are those of censoring that the rows have."""

    distribution = CensoredOutcome

    def __init__(self, inner: Family, kinds: Iterable[float]) -> None:
        super().__init__(inner)
        self.kinds = tuple(kinds)
        self.outcome_term_parameters = ()

    @property
    def can_separate(self) -> bool:
        """A level in which every row is censored from one side has no finite estimate."""
        return True

    @property
    def possible_kinds(self) -> tuple[float, ...]:
        """With those that ``observe`` can add: a simulated outcome may be exact, or beyond every inspection."""
        return tuple(sorted({EXACT, *self.kinds, *((LEFT, RIGHT) if INTERVAL in self.kinds else ())}))

    def observe(self, outcomes: Array, seen: Response, rng: np.random.Generator) -> Response:
        """The values, the censoring and any intervals' ends all have the shape of ``outcomes``."""
        if seen.values is None:
            return super().observe(outcomes, seen, rng)
        return recensor(outcomes, seen, self, rng)

    def kernel_pieces(self, response: Response) -> Iterator[KernelPiece]:
        """One for each kind of censoring, so that no loop has to choose."""
        for kind in np.unique(response.censoring).tolist():
            rows = np.flatnonzero(np.broadcast_to(response.censoring, len(response.y)) == kind)
            part = replace(response[rows], censoring=kind)
            if kind != INTERVAL:
                part = replace(part, interval_end=0.0)
            yield KernelPiece(self.inner if kind == EXACT else CensoredFamily(self.inner, [kind]), rows, part)
