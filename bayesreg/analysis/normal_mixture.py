"""Fit a few normals to a distribution that one describes badly, such as the curved ridge of Student's sigma and nu.

Components are added one at a time, by splitting the most lopsided, and fitted by EM. Its step sets each component's
weight, mean and covariance to those of its share r of the distribution p, E_p[r s] for the statistics s = (1, u, uu').

Draws alone give that with Monte Carlo noise, above all in the tails, which is where later data may pull. If p can be
evaluated, the mixture q serves as a control variate,

    E_p[r s] = E_q[r s] + mean of (p - q) / g * r s,    at points from a wider g.

The first term is the component as it stands, and the second has little noise once q is near p.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesreg.arguments import Array, Mask, evenly_spread

LogDensity = Callable[[Array], Array]

MOST_DIMENSIONS = 60
_MOST_COMPONENTS = 6
_MOST_DRAWS, _DRAWS_PER_DIMENSION, _TRIAL_DRAWS = 4000, 50, 400
_MOST_PAIRS = 2000
_STEPS, _LAST_STEPS = 15, 40
# In Kullback-Leibler divergence: what one normal may lose, and what a further component must gain.
_HARMLESS, _LEAST_GAIN = 0.025, 0.001
_MOST_SAY = 5  # Of one point in the control variate, in average points.
_LEAST_WEIGHT = 1e-3
_SPLIT = 0.5  # In standard deviations.
_OVERSTEP = 1.5  # EM's steps are short where components overlap.


@dataclass(frozen=True, eq=False)
class NormalMixture:
    """``roots`` are the lower Cholesky factors of the components' covariances."""

    weights: Array
    means: Array
    roots: Array

    @classmethod
    def one_normal(cls, draws: Array) -> "NormalMixture":
        center = draws.mean(axis=0)
        return cls(np.ones(1), center[None], _lower_root((draws - center).T)[None] / math.sqrt(len(draws)))

    def scores(self, points: Array) -> Array:
        """Components by points by dimensions."""
        return (points - self.means[:, None]) @ np.linalg.inv(self.roots).mT

    def log_density_and_shares(self, scores: Array) -> tuple[Array, Array]:
        """At each point, less a constant; and components by points."""
        constants = np.log(self.weights) - np.log(self.roots.diagonal(0, 1, 2)).sum(axis=1)
        heights = constants[:, None] - np.einsum("kni,kni->kn", scores, scores) / 2
        top = heights.max(axis=0)
        shares = np.exp(heights - top)
        totals = shares.sum(axis=0)
        return top + np.log(totals), shares / totals

    def log_density(self, points: Array) -> Array:
        return self.log_density_and_shares(self.scores(points))[0]

    def moved(self, totals: Array, firsts: Array, seconds: Array) -> "NormalMixture":
        """Given each component's sums of 1, z and zz', where z is in its own scores."""
        shifts = firsts / totals[:, None]
        variances, axes = np.linalg.eigh(seconds / totals[:, None, None] - shifts[:, :, None] * shifts[:, None])
        # A long step may overshoot, so no variance changes by more than a factor of two.
        covariances = (axes * np.clip(variances, 0.5, 2.0)[:, None]) @ axes.mT
        means = self.means + np.einsum("kij,kj->ki", self.roots, shifts)
        return NormalMixture(totals / totals.sum(), means, self.roots @ np.linalg.cholesky(covariances))

    def with_moments_of(self, draws: Array, chosen: Mask) -> "NormalMixture":
        """Moved and stretched, so that the ``chosen`` dimensions have the draws' means and covariances exactly."""
        center, roots = self.weights @ self.means[:, chosen], np.sqrt(self.weights)[:, None, None]
        spread = np.concatenate([self.roots[:, chosen], (self.means[:, chosen] - center)[:, :, None]], axis=2)
        wanted = _lower_root((draws - draws.mean(axis=0))[:, chosen].T) / math.sqrt(len(draws) - 1)
        stretch = np.linalg.solve(_lower_root(np.hstack(list(roots * spread))).T, wanted.T).T
        means, factors = self.means.copy(), self.roots.copy()
        means[:, chosen] = draws[:, chosen].mean(axis=0) + (means[:, chosen] - center) @ stretch.T
        factors[:, chosen] = stretch @ factors[:, chosen]
        return NormalMixture(self.weights, means, np.array([_lower_root(each) for each in factors]))

    def split(self, points: Array, weights: Array) -> "NormalMixture":
        """E[|z|² z] points to where a component is skewed, or grows wider."""
        scores = self.scores(points)
        shares = self.log_density_and_shares(scores)[1] * weights
        excess = np.einsum("kni,kni->kn", scores, scores) - scores.shape[2] - 2
        leanings = np.einsum("kn,kni->ki", shares * excess, scores)
        chosen = int(np.argmax(np.sum(leanings**2, axis=1) / self.weights))
        direction = leanings[chosen] / max(float(np.linalg.norm(leanings[chosen])), 1e-300)
        step = _SPLIT * self.roots[chosen] @ direction
        root = np.linalg.cholesky(self.roots[chosen] @ self.roots[chosen].T - np.outer(step, step))
        kept = np.arange(len(self.weights)) != chosen
        return NormalMixture(
            np.append(self.weights[kept], [self.weights[chosen] / 2] * 2),
            np.vstack([self.means[kept], self.means[chosen] + step, self.means[chosen] - step]),
            np.concatenate([self.roots[kept], [root, root]]),
        )


def _lower_root(factor: Array) -> Array:
    """The Cholesky factor of ``factor @ factor.T``, found without forming that."""
    root = np.linalg.qr(factor.T, mode="r").T
    return root * np.sign(root.diagonal())


def _sums(scores: Array, shares: Array) -> tuple[Array, Array, Array]:
    weighted = scores * shares[:, :, None]
    return shares.sum(axis=1), weighted.sum(axis=1), weighted.mT @ scores


def _em_step(mixture: NormalMixture, points: Array, weights: Array) -> NormalMixture:
    scores, size = mixture.scores(points), points.shape[1]
    totals, firsts, seconds = _sums(scores, mixture.log_density_and_shares(scores)[1] * weights)
    # A few made-up draws with the spread of the whole keep a small component from collapsing.
    made_up, inverse = (size + 2) * float(weights @ weights), np.linalg.inv(mixture.roots)
    totals, seconds = totals + made_up, seconds + made_up * inverse @ inverse.mT
    unchanged = totals[:, None, None] * np.eye(size)
    return mixture.moved(totals, _OVERSTEP * firsts, unchanged + _OVERSTEP * (seconds - unchanged))


def _em(mixture: NormalMixture, points: Array, weights: Array, steps: int) -> NormalMixture:
    for _ in range(steps):
        mixture = _em_step(mixture, points, weights)
    return mixture


def _from_draws(draws: Array, normal: NormalMixture) -> NormalMixture | None:
    """Components are added while they fit a quarter of the draws, which is held out, better."""
    cut = 3 * len(draws) // 4
    points, held_out, weights = draws[:cut], draws[cut:], np.full(cut, 1 / cut)
    best = _em(normal, points, weights, _STEPS)
    least = first = -best.log_density(held_out).mean()
    while len(best.weights) < _MOST_COMPONENTS:
        larger = _em(best.split(points, weights), points, weights, 2 * _STEPS)
        if not (loss := -larger.log_density(held_out).mean()) < least - _LEAST_GAIN:
            break
        best, least = larger, loss
    if first - least < _HARMLESS / 4:
        return None
    return _em(best, draws, np.full(len(draws), 1 / len(draws)), _LAST_STEPS)


class _Evaluated:
    """Points at which p is known: draws, and the same draws stretched, so that g is known there too."""

    def __init__(self, draws: Array, log_density: LogDensity) -> None:
        size = draws.shape[1]
        stretch = 1 + 0.9 / math.sqrt(size)
        shrunk, plain, stretched = np.split(log_density(np.vstack([draws / stretch, draws, draws * stretch])), 3)
        self.points, log_p = np.vstack([draws, draws * stretch]), np.append(plain, stretched)
        self.log_g = np.logaddexp(log_p, np.append(shrunk, plain) - size * math.log(stretch))
        self.weights = self._weights(log_p)

    def _weights(self, log_density: Array) -> Array:
        ratios = np.exp(log_density - self.log_g - np.max(log_density - self.log_g))
        return ratios / ratios.sum()

    def divergence(self, mixture: NormalMixture) -> float:
        """Kullback and Leibler's."""
        theirs, seen = self._weights(mixture.log_density(self.points)), self.weights > 0
        return float(self.weights[seen] @ np.log(self.weights[seen] / np.maximum(theirs[seen], 1e-300)))

    def refined(self, mixture: NormalMixture) -> NormalMixture:
        """A step with the control variate, which is stable only once the mixture is near."""
        scores = mixture.scores(self.points)
        log_q, shares = mixture.log_density_and_shares(scores)
        shortfall = self.weights - np.minimum(self._weights(log_q), _MOST_SAY / len(self.points))
        totals, firsts, seconds = _sums(scores, shares * shortfall)
        as_it_stands = mixture.weights[:, None, None] * np.eye(scores.shape[2])
        least = np.maximum(mixture.weights / 2, _LEAST_WEIGHT)
        return mixture.moved(np.maximum(mixture.weights + totals, least), firsts, as_it_stands + seconds)

    def fitted(self, normal: NormalMixture) -> NormalMixture | None:
        size, mixture = self.points.shape[1], normal
        affordable = max(2, len(self.points) // (_DRAWS_PER_DIMENSION * size))
        for _ in range(min(_MOST_COMPONENTS, affordable) - 1):
            mixture = _em(mixture.split(self.points, self.weights), self.points, self.weights, _STEPS)
        rough = mixture
        for _ in range(_LAST_STEPS):
            mixture = self.refined(mixture)
        best = min([rough, mixture], key=self.divergence)
        return best if self.divergence(best) < self.divergence(normal) - _HARMLESS / 4 else None


def _evenly(draws: Array, count: int) -> Array:
    return draws if len(draws) <= count else draws[evenly_spread(count, len(draws))]


def fit_mixture(draws: Array, log_density: LogDensity | None = None) -> NormalMixture | None:
    """None if one normal will do, or if the draws are too few to show what would do better.

    ``log_density`` may lack a constant. It takes points by dimensions, as the ``draws`` are.
    """
    count, size = draws.shape
    if size > MOST_DIMENSIONS or min(count, _MOST_DRAWS) < _DRAWS_PER_DIMENSION * size + _TRIAL_DRAWS:
        return None
    nearest = NormalMixture.one_normal(draws)
    center, root = nearest.means[0], nearest.roots[0]
    whitened = np.linalg.solve(root, (_evenly(draws, _MOST_DRAWS) - center).T).T
    normal = NormalMixture(np.ones(1), np.zeros((1, size)), np.eye(size)[None])
    if log_density is None:
        found = _from_draws(whitened, normal)
    else:

        def of_whitened(points: Array) -> Array:
            return np.nan_to_num(log_density(center + points @ root.T), nan=-np.inf, neginf=-np.inf)

        # Monte Carlo error in the normal's own moments adds about this much, and is no reason for a mixture.
        trial, noise = _Evaluated(_evenly(whitened, _TRIAL_DRAWS), of_whitened), size * (size + 3) / (4 * count)
        if trial.divergence(normal) < _HARMLESS + noise:
            return None
        found = _Evaluated(_evenly(whitened, _MOST_PAIRS), of_whitened).fitted(normal)
    return found and NormalMixture(found.weights, center + found.means @ root.T, root @ found.roots)
