"""The density of one row given some others, when all their linear predictors share one standard normal effect t.

    p(y_0 | y_1, ..., y_m) = ∫ N(t) p(y_0 | t) p(y_1, ..., y_m | t) dt / ∫ N(t) p(y_1, ..., y_m | t) dt

Normal errors have a closed form. For others, nodes are laid over three places: the peak of each integrand, however
narrow, and the prior, where heavy tails and extra zeros leave a second hump or a plateau.

Each set of nodes is evenly spaced in the quantiles of a t distribution, with a random shift, and one set passes through
the value that the sampler drew. This is conditional importance sampling (Andrieu, Doucet and Holenstein, 2010): over
draws made without row 0 the ratio has exactly the right mean, and so has its reciprocal over draws made with row 0.
A few nodes therefore suffice. What they miss is noise, which the Monte Carlo error counts, and never bias.

A second effect s, in another parameter's predictor, is integrated outside t in the same way, with nodes over its prior.
The effects in the predictors of all categories are integrated together, on a lattice over their prior: a probability
has no narrow peak to miss.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesreg.analysis.bridging.draws import log_mean_exp, with_linear
from bayesreg.arguments import Array
from bayesreg.families.base import Family
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.known_errors import KnownErrorFamily
from bayesreg.parts.predictors import Predictor

NODES_PER_PLACE = 6
SECOND_NODES = 12
LATTICE_NODES = 31  # A prime, so that every stride visits all of them.
_MAX_CLIMBS = 30
_MAX_WIDTH_CHANGE = 4.0
_SETTLED_SHARE = 0.98  # A peak that is a little off only adds noise, so the last few draws are not waited for.
_SMALLEST_TAIL = 1e-15


@dataclass(frozen=True, eq=False)
class SharedEffect:
    """Rows whose linear predictors are ``outcome.eta + slope * t``, as rows by draws.

    ``counts`` is a column of how often each row counts, unless all count once.
    """

    family: Family
    outcome: OutcomeDistribution
    slope: Array
    counts: Array | None = None

    @property
    def y(self) -> Array:
        return self.outcome.response.y

    @property
    def base(self) -> Array:
        return self.outcome.eta

    def __getitem__(self, rows: slice) -> "SharedEffect":
        counts = None if self.counts is None else self.counts[rows]
        return replace(self, outcome=self.outcome[rows], slope=self.slope[rows], counts=counts)

    @property
    def first_count(self) -> float:
        return 1.0 if self.counts is None else float(self.counts[0, 0])

    def _counted(self, by_row: Array) -> Array:
        return by_row if self.counts is None else self.counts * by_row

    def log_likelihood(self, t: Array) -> Array:
        """Of all the rows together, for one t to a draw."""
        total = self._counted(self.outcome.at(self.base + self.slope * t).log_density(self.y)).sum(axis=0)
        return np.fmax(total, -np.inf)  # An overflow's NaN is a density of zero.

    def log_integrand(self, t: Array) -> Array:
        return self.log_likelihood(t) - t**2 / 2

    def normal_approximation(self) -> tuple[Array, Array]:
        """The mean and standard deviation of t given the rows, as if their errors were normal."""
        # No value of a linear predictor reproduces a category.
        best_eta = self.base if self.family.has_categories else self.family.start_eta(self.outcome.response)
        weighted = self.slope * self._counted(self.outcome.at(best_eta).information())
        precision = 1 + np.sum(weighted * self.slope, axis=0)
        return np.sum(weighted * (best_eta - self.base), axis=0) / precision, precision**-0.5

    def peak(self) -> tuple[Array, Array]:
        """The integrand's mode and width, by Newton's method. The sampler's own t must play no part in them."""
        center, width = self.normal_approximation()
        center, width = np.nan_to_num(center), np.where(width > 0, width, 1.0)
        starts = [center, np.zeros_like(center)]
        if self.family.resists_outliers:
            starts += list(np.nan_to_num((self.family.start_eta(self.outcome.response) - self.base) / self.slope))
        heights = np.array([self.log_integrand(start) for start in starts])
        center, height = np.array(starts)[heights.argmax(axis=0), np.arange(len(center))], heights.max(axis=0)
        damping = np.ones_like(center)
        for _ in range(_MAX_CLIMBS):
            left, right = self.log_integrand(center - width), self.log_integrand(center + width)
            bend = np.fmin(np.maximum(2 * height - left - right, _MAX_WIDTH_CHANGE**-2), _MAX_WIDTH_CHANGE**2)
            step = np.nan_to_num((right - left) / (2 * np.maximum(2 * height - left - right, bend))) * width
            narrowed = np.minimum(width / np.sqrt(bend), 1.0)
            settled = (np.abs(step) < narrowed) & (narrowed < 2 * width) & (width < 2 * narrowed)
            width = narrowed
            if settled.mean() >= _SETTLED_SHARE:
                return np.where(settled, center + step, center), width
            tried = center + damping * step
            reached = self.log_integrand(tried)
            higher = reached > height
            center, height = np.where(higher, tried, center), np.where(higher, reached, height)
            damping = np.where(higher, 1.0, damping / 4)
        return center, width


@dataclass(frozen=True, eq=False)
class FurtherEffect:
    """Another ``predictor`` of the same rows is ``base + slope * s``. ``drawn`` is the s of each draw."""

    predictor: Predictor
    base: Array
    slope: Array
    drawn: Array

    def applied(self, rows: SharedEffect, s: Array) -> SharedEffect:
        return replace(rows, outcome=with_linear(rows.family, rows.outcome, self.predictor, self.base + self.slope * s))


class _Integrals(NamedTuple):
    """For each draw: the log of the denominator up to a constant, the log of the ratio, and a t given the others."""

    others: Array
    first: Array
    t: Array


class Conditional(NamedTuple):
    """For each draw: one case's log density given the others, and its outcome under effects drawn likewise.

    ``of_counted`` is the log of the factor by which the row, counted as it was, changes the posterior.
    """

    density: Array
    outcome: OutcomeDistribution
    of_counted: Array


def first_given_others(
    rows: SharedEffect, drawn: Array, rng: np.random.Generator, further: Sequence[FurtherEffect] = ()
) -> Conditional:
    """``drawn`` is the t of each of the sampler's draws, which may have been made with or without the first row."""
    with np.errstate(all="ignore"):
        of_counted, t, further = _over_all(rows, drawn, further, rng)
        density = of_counted
        if rows.counts is not None and rows.first_count != 1:
            # The effects now stand as if drawn without the first row, so a whole case of it can be scored from them.
            density, t, further = _over_all(replace(rows, counts=np.vstack([1.0, rows.counts[1:]])), t, further, rng)
        rows = _applied(rows, further, [effect.drawn for effect in further])
    return Conditional(density, rows.outcome[:1].at(rows.base[:1] + rows.slope[:1] * t), of_counted)


def _applied(rows: SharedEffect, further: Sequence[FurtherEffect], values: Sequence[Array] | Array) -> SharedEffect:
    for effect, s in zip(further, values, strict=True):
        rows = effect.applied(rows, s)
    return rows


def _over_all(
    rows: SharedEffect, drawn: Array, further: Sequence[FurtherEffect], rng: np.random.Generator
) -> tuple[Array, Array, Sequence[FurtherEffect]]:
    """The log density, and all effects redrawn. The drawn t belongs only at the drawn s, which is the first node."""
    if not further:
        return *_over_t(rows, drawn, rng)[1:], further
    lay_nodes = _lattice if rows.family.predictor_for_each_category else _heavy_tailed_nodes
    nodes, log_weights = lay_nodes(np.array([effect.drawn for effect in further]), rng)
    inner = [_over_t(_applied(rows, further, s), drawn if k == 0 else None, rng) for k, s in enumerate(nodes)]
    others, first, t = np.moveaxis(np.array(inner), 1, 0)
    without = np.fmax(others + log_weights, -np.inf)
    with_first = np.fmax(without + first, -np.inf)
    chosen = _choose(np.exp(without - without.max(axis=0)), rng), np.arange(len(drawn))
    redrawn = [replace(effect, drawn=nodes[:, k][chosen]) for k, effect in enumerate(further)]
    return log_mean_exp(with_first.T) - log_mean_exp(without.T), t[chosen], redrawn


def _heavy_tailed_nodes(drawn: Array, rng: np.random.Generator) -> tuple[Array, Array | float]:
    """Nodes by effects by draws, for one standard normal effect, and the logs of their weights."""
    center, width = np.zeros_like(drawn), np.ones_like(drawn)
    nodes = _nodes(center, width, drawn[0], rng, SECOND_NODES)
    return nodes[:, None], -(nodes**2) / 2 - np.log(_t_density(nodes, center, width))


def _lattice(drawn: Array, rng: np.random.Generator) -> tuple[Array, Array | float]:
    """The same for any number of effects. Each steps through its prior's quantiles with a random stride."""
    strides = rng.integers(1, LATTICE_NODES, drawn.shape)
    below = special.ndtr(drawn) + np.arange(LATTICE_NODES)[:, None, None] * strides / LATTICE_NODES
    return special.ndtri(np.clip(below - np.floor(below), _SMALLEST_TAIL, 1 - _SMALLEST_TAIL)), 0.0


def _over_t(rows: SharedEffect, drawn: Array | None, rng: np.random.Generator) -> _Integrals:
    if not rows.slope.any():
        t = np.zeros(rows.slope.shape[1])
        return _Integrals(rows[1:].log_likelihood(t), rows[:1].log_likelihood(t), t)
    family = rows.family.inner if isinstance(rows.family, KnownErrorFamily) else rows.family
    return _in_closed_form(rows, rng) if family.normal_errors else _by_quadrature(rows, drawn, rng)


def _in_closed_form(rows: SharedEffect, rng: np.random.Generator) -> _Integrals:
    """Each row may have a sigma of its own."""
    center, width = rows[1:].normal_approximation()
    mean = rows.base[0] + rows.slope[0] * center
    noise, count = rows.outcome[:1].variance()[0], rows.first_count
    variance = noise / count + (rows.slope[0] * width) ** 2
    density = -((rows.y[0] - mean) ** 2 / variance + np.log(2 * np.pi * variance)) / 2
    if count != 1:  # A power of a normal density is another, but for this factor.
        density += ((1 - count) * np.log(2 * np.pi * noise) - np.log(count)) / 2
    others = rows[1:].log_integrand(center) + np.log(width)
    return _Integrals(others, density, center + width * rng.standard_normal(len(center)))


def _by_quadrature(rows: SharedEffect, drawn: Array | None, rng: np.random.Generator) -> _Integrals:
    first, others, count = rows[:1], rows[1:], rows.slope.shape[1]
    places = [(np.zeros(count), np.ones(count)), rows.peak()]
    if len(others.y):
        places.append(others.peak())
    centers, widths = np.moveaxis(np.array(places), 1, 0)
    nodes = _nodes(centers, widths, drawn, rng, NODES_PER_PLACE)
    without = -(nodes**2) / 2 - np.log(sum(_t_density(nodes, *place) for place in places))
    if len(others.y):
        without += np.array([others.log_likelihood(t) for t in nodes])
    with_first = without + np.array([first.log_likelihood(t) for t in nodes])
    chosen, denominator = _choose(np.exp(without - without.max(axis=0)), rng), log_mean_exp(without.T)
    return _Integrals(denominator, log_mean_exp(with_first.T) - denominator, nodes[chosen, np.arange(count)])


def _nodes(centers: Array, widths: Array, drawn: Array | None, rng: np.random.Generator, count: int) -> Array:
    """Nodes by draws, from places by draws. A place takes the drawn value in proportion to its density there."""
    shifts = rng.random(centers.shape)
    if drawn is not None:
        standard = (drawn - centers) / widths
        through_drawn = _choose(_t_density(drawn, centers, widths), rng) == np.arange(len(centers))[:, None]
        # With 2 degrees of freedom, the t distribution's cdf and quantiles are elementary.
        shifts = np.where(through_drawn, 0.5 + standard / (2 * np.sqrt(2 + standard**2)), shifts)
    below = shifts + np.arange(count)[:, None, None] / count
    below = np.clip(below - np.floor(below), _SMALLEST_TAIL, 1 - _SMALLEST_TAIL)
    return (centers + widths * (2 * below - 1) / np.sqrt(2 * below * (1 - below))).reshape(-1, centers.shape[1])


def _t_density(t: Array, center: Array, width: Array) -> Array:
    spread = 2 + ((t - center) / width) ** 2
    return 1 / (width * spread * np.sqrt(spread))


def _choose(weights: Array, rng: np.random.Generator) -> Array:
    """One row's number for each column, with chances in proportion to ``weights``."""
    running = np.cumsum(weights, axis=0)
    return np.sum(running < rng.random(weights.shape[1]) * running[-1], axis=0)
