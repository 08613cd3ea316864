"""What a binomial or Poisson fit estimates, if it leaves out predictors that matter.

It does not estimate the fuller model's coefficients b, even in a randomised trial: the average of the rows' rates is
not the rate of the average row. Under the canonical link, its coefficients g solve

    X1' (mean(X b) - mean(X1 g)) = 0.

A joint normal needs g(b) to be linear, and only where the posterior of b lies. So g is regressed on b over draws from a
normal approximation to that posterior, and what the regression misses is taken for noise. The posterior depends on the
regression in turn, so the two are repeated, from the line that holds where the added terms have no effect.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesreg.arguments import Array, Mask, blocks
from bayesreg.design.factorization import upper_triangle
from bayesreg.families.base import Family
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.wrapper import WrappedFamily
from bayesreg.likelihood.penalized import NormalPrior, Regression, fit_penalized
from bayesreg.priors.added_terms import Restatement

_ROUNDS, _MOST_STEPS = 4, 40
_DRAWS, _DRAWS_PER_COLUMN = 100, 6
_SETTLED, _LONGEST_STEP = 1e-5, 2.0  # In the linear predictor.


def has_canonical_rates(family: Family) -> bool:
    is_canonical = (family.name, family.link.name) in (("binomial", "logit"), ("poisson", "log"))
    return is_canonical and not isinstance(family, WrappedFamily)


@dataclass(frozen=True, eq=False)
class MarginalRates:
    """The first column is the intercept. The earlier fit had ``earlier_rows``, like those ``seen`` here.

    ``prior`` is used for the columns that are not ``kept``. Within, all columns are centred on the rows seen.
    """

    rows: Regression
    seen: Mask
    kept: Sequence[int]
    added: Sequence[int]
    prior: NormalPrior
    earlier_rows: int

    @cached_property
    def _shift(self) -> Array:
        return np.append(0.0, self.rows.columns[self.seen, 1:].mean(axis=0))

    @cached_property
    def _centered(self) -> Regression:
        return replace(self.rows, columns=self.rows.columns - self._shift)

    @cached_property
    def _like_earlier(self) -> Regression:
        return self._centered.only(self.seen)

    def restated(self, mean: Array, factor: Array) -> Restatement:
        """Near the posterior under a normal prior for g, with this mean and this root of its covariance."""
        to_centered = np.eye(len(self.kept))
        to_centered[0] += self._shift[self.kept]
        mean, factor = to_centered @ mean, to_centered @ factor
        line = self._without_effects(mean)
        for _ in range(0 if self.rows.response.values is None else _ROUNDS):
            line = self._regressed(*self._posterior(line, mean, factor), line)
        weights = line.weights + np.outer(line.weights[:, 0], self._shift)
        weights, offset, noise = (np.linalg.solve(to_centered, each) for each in (weights, line.offset, line.noise))
        return Restatement(self.kept, self.added, weights, offset, noise)

    def _outcome(self, columns: Sequence[int] | slice, coefficients: Array) -> OutcomeDistribution:
        """Rows by draws."""
        rows = self._like_earlier
        eta = rows.columns[:, columns] @ coefficients.T + rows.offset[:, None]
        return rows.family.at(eta, [], rows.response.mapped(lambda column: column[:, None]))

    def _without_effects(self, mean: Array) -> Restatement:
        rows = self._like_earlier
        roots = np.sqrt(rows.counts[:, None] * self._outcome(self.kept, mean[None]).expected_slope())
        regression = np.linalg.lstsq(roots * rows.columns[:, self.kept], roots * rows.columns[:, self.added])[0]
        return Restatement.linear(self.kept, self.added, regression, np.zeros((len(mean), 0)), len(self._shift))

    def _posterior(self, line: Restatement, mean: Array, factor: Array) -> tuple[Array, Array]:
        """Its mode, and a root of its covariance."""
        root = upper_triangle(np.hstack([factor, line.noise]).T).T
        center, whitener = self.prior.center.copy(), self.prior.whitener.copy()
        center[self.kept] = 0.0
        center[self.kept] = np.linalg.solve(line.weights[:, self.kept], mean - line.offset - line.weights @ center)
        whitener[self.kept] = np.linalg.solve(root, line.weights)
        fit = fit_penalized(self._centered, NormalPrior(center, whitener), center, np.empty(0))
        return fit.coefficients, np.linalg.inv(np.linalg.cholesky(fit.information + whitener.T @ whitener)).T

    def _regressed(self, mode: Array, root: Array, line: Restatement) -> Restatement:
        used = sorted([*self.kept, *self.added])
        scores = np.random.default_rng(0).standard_normal((max(_DRAWS, _DRAWS_PER_COLUMN * len(used)) // 2, len(used)))
        scores = np.linalg.qr(np.vstack([scores, -scores]))[0] * np.sqrt(2 * len(scores))  # Exactly white.
        root, draws = upper_triangle(root[used].T), np.tile(mode, (len(scores), 1))
        draws[:, used] += scores @ root
        parts = blocks(len(draws), len(self._like_earlier.counts))
        exact = np.vstack([self._solved(draws[part], line.offset + draws[part] @ line.weights.T) for part in parts])
        center, slopes = exact.mean(axis=0), scores.T @ exact / len(scores)
        weights = np.zeros_like(line.weights)
        weights[:, used] = np.linalg.solve(root, slopes).T
        missed = (exact - center - scores @ slopes) / np.sqrt(len(scores))
        noise = upper_triangle(np.vstack([missed, self._sampling_errors(mode, center)])).T
        return Restatement(self.kept, self.added, weights, center - weights @ mode, noise)

    def _solved(self, coefficients: Array, estimates: Array) -> Array:
        """g for each draw of b, by Newton's method from these ``estimates``."""
        rows = self._like_earlier
        columns, wanted = rows.columns[:, self.kept], self._outcome(slice(None), coefficients).expected()
        counted = columns.T * rows.counts
        for _ in range(_MOST_STEPS):
            fitted = self._outcome(self.kept, estimates)
            information = np.array([counted * slopes @ columns for slopes in fitted.expected_slope().T])
            steps = np.linalg.solve(information, (counted @ (wanted - fitted.expected())).T[..., None])[..., 0]
            moves = np.abs(columns @ steps.T).max(axis=0)
            estimates = estimates + steps / np.maximum(1, moves / _LONGEST_STEP)[:, None]
            if moves.max() < _SETTLED:
                break
        return estimates

    def _sampling_errors(self, coefficients: Array, estimates: Array) -> Array:
        """Each row's part in the sandwich: its predictors are a sample too, as is each of its trials."""
        rows, fitted = self._like_earlier, self._outcome(self.kept, estimates[None])
        columns = rows.columns[:, self.kept]
        gaps = (self._outcome(slice(None), coefficients[None]).expected() - fitted.expected())[:, 0]
        # A Poisson fit's errors also overlook that in its own rows.
        overlooked = rows.counts.sum() / max(self.earlier_rows, 1) if rows.family.name == "poisson" else 0.0
        scores = columns * (gaps * np.sqrt(rows.counts * (1 + overlooked) / rows.response.trials))[:, None]
        return scores @ np.linalg.inv((columns.T * rows.counts * fitted.expected_slope()[:, 0]) @ columns)
