"""A quick fit of several formulas under normal priors, with group effects in any of them: a guide for default priors.

Each linear predictor in turn takes one step of ``penalized``, with the others held.

Effects in the mean take up some of each row's residual, and with few rows to a group the noise would then shrink to
nothing. So, as in REML, a row of leverage h counts only 1 - h times in the noise's normalising term: its log density
gains h log(sigma), or loses h log(precision) / 2.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesreg.arguments import Array
from bayesreg.likelihood.likelihoods import Likelihoods
from bayesreg.likelihood.penalized import NormalPrior, PenalizedFit, Regression, penalized_step

_MAX_SWEEPS = 40
_SETTLED = 0.05  # A sweep that gains less log likelihood than this, for each hundred effects, is the last.
_LONGEST_STEP = 2.0  # That any one row asks for, on the link's scale of a parameter other than the mean.
_DIFFERENCE = 1e-3


@dataclass(frozen=True)
class _OnePredictor(Regression):
    """The likelihood as a function of linear predictor ``number`` alone. ``tilt`` is added to each row's score."""

    problem: Likelihoods
    linear: Sequence[Array]
    number: int
    tilt: Array

    def _densities(self, eta: Array) -> Array:
        linear = list(self.linear)
        linear[self.number] = eta[None, : linear[self.number].shape[1]]
        return self.problem.rows(linear)[0] + self.tilt * eta

    def log_likelihood(self, eta: Array, _parameters: Iterable[Any]) -> float:
        return float(self.problem.total(self._densities(eta)[None])[0])

    def weights_and_scores(self, eta: Array, parameters: Iterable[Any]) -> tuple[Array, Array]:
        if self.number == 0:
            return super().weights_and_scores(eta, [each[0] for each in self.problem.at(self.linear).parameters])
        behind, here, ahead = (self._densities(eta + step) for step in (-_DIFFERENCE, 0, _DIFFERENCE))
        scores, curvature = (ahead - behind) / (2 * _DIFFERENCE), (2 * here - ahead - behind) / _DIFFERENCE**2
        return self.counts * np.maximum(curvature, np.abs(scores) / _LONGEST_STEP), self.counts * scores


def linear_of(problem: Likelihoods, fits: Sequence[PenalizedFit]) -> list[Array]:
    pairs = zip(problem.bases, fits, strict=True)
    return [fit.eta[None, :1] if basis.columns is None else fit.eta[None] for basis, fit in pairs]


def fits_at(problem: Likelihoods, point: Array) -> list[PenalizedFit]:
    """One for each basis, without effects."""
    rows = problem.y.shape[1]
    return [
        PenalizedFit(point[places], np.empty(0), (), np.broadcast_to(eta[0], rows), np.zeros((len(point[places]),) * 2))
        for places, eta in zip(problem.places, problem.linear(point[None]), strict=True)
    ]


def backfit(problem: Likelihoods, priors: Sequence[NormalPrior], start: Sequence[PenalizedFit]) -> list[PenalizedFit]:
    """Climb from a fit for each basis, under a prior for each. It stops early if any row's noise vanishes."""
    fits, rows = list(start), problem.y.shape[1]
    counts, leverage = np.broadcast_to(problem.counts[0], rows), np.zeros(rows)
    enough = _SETTLED * max(1, sum(len(column.effects) for fit in fits for column in fit.effects) / 100)
    with np.errstate(all="ignore"):
        for _ in range(_MAX_SWEEPS):
            gained = 0.0
            for number, basis in enumerate(problem.bases):
                columns = np.ones((rows, 1)) if basis.columns is None else basis.columns
                tilt = leverage * (0.0 if basis.parameter is None else basis.parameter.log_noise_slope)
                alone = _OnePredictor(
                    problem.family, columns, np.zeros(rows), problem.response, counts,
                    problem, linear_of(problem, fits), number, tilt,
                )  # fmt: skip
                for effect in range(max(1, len(fits[number].effects))):
                    weights, scores = alone.weights_and_scores(fits[number].eta, ())
                    fits[number], gain = penalized_step(alone, priors[number], fits[number], effect, weights, scores)
                    gained += gain
                if number == 0:
                    leverage = _leverage_of_effects(fits[0], weights)
            if gained < enough or problem.noiseless(linear_of(problem, fits)).any():
                break
    return fits


def _leverage_of_effects(fit: PenalizedFit, weights: Array) -> Array:
    """Each row's share of the precision of its own effects, as if the columns of effects were independent."""
    room = np.ones(len(weights))
    for column in fit.effects:
        evidence = weights * column.values**2
        precision = np.bincount(column.levels, evidence, len(column.effects)) + column.sd**-2
        room *= 1 - evidence / precision[column.levels]
    return 1 - room
