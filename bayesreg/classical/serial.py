"""Errors that allow for serial correlation (HAC), as R's ``sandwich::vcovHAC`` has them (Andrews, 1991).

With s_t the score of period t, the meat is the sum over t and u of k((t - u) / b) s_t s_u'. The kernel k is the
quadratic spectral one, and the bandwidth b comes from AR(1) fits to the scores.

In a short or persistent series that sum is too small, since the kernel cuts off distant lags and the scores add up to
zero. So each contrast's scores are taken as AR(1), and its interval is widened by the share that is then lost.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft, special

from bayesreg.arguments import Array
from bayesreg.classical.clusters import Clusters

_ANDREWS = 1.3221  # His equation 6.2.
# Of the series. The scores add up to zero, so as the kernel comes to span them all, the variance falls to nothing.
_WIDEST_BAND = 1 / 3
_KNOTS = 40
_MOST_ABSORBED = 0.5  # Of the kernel's sum. Past this the approximation fails, and few df are left anyway.
_MOST_RUNS = 200
_FEWEST_DF = 1.0


@dataclass(frozen=True, eq=False)
class Serial:
    """``periods`` are in order of time, and ``scores`` are theirs in the coordinates of Q."""

    periods: Clusters
    scores: Array
    bandwidth: float

    @cached_property
    def kernel(self) -> Array:
        """At the lags 0, 1, 2 and so on: 3 j1(z) / z, with z = 6 pi lag / (5 b)."""
        z = 1.2 * np.pi * np.arange(1, self.periods.count) / max(self.bandwidth, 1e-8)
        return np.append(1.0, 3 * special.spherical_jn(1, z) / z)

    def meat(self, row_scores: Array) -> Array:
        """S'KS. By Fourier transform it costs T log T, where the sum over all lags costs T squared."""
        scores, count = self.periods.totals(row_scores), self.periods.count
        size = fft.next_fast_len(2 * count, real=True)
        window = 2 * fft.rfft(self.kernel, size).real - 1
        smoothed = fft.irfft(window[:, None] * fft.rfft(scores, size, axis=0), size, axis=0)[:count]
        return np.asarray(scores.T @ smoothed)

    @cached_property
    def runs(self) -> Clusters:
        """Runs of successive periods, long enough to be nearly independent. They serve for sigma and R²."""
        count = int(np.clip(self.periods.count // (2 * self.bandwidth + 1), 2, _MOST_RUNS))
        return Clusters("runs of successive rows", self.periods.codes * count // self.periods.count, count)

    def reference(self, contrasts: Array) -> tuple[Array, Array]:
        """Each contrast's degrees of freedom and widening."""
        count, (at_zero, at_one) = self.periods.count, self._autocovariances
        fitted = np.sum(contrasts @ at_one * contrasts, axis=1) / np.sum(contrasts @ at_zero * contrasts, axis=1)
        correlations, widenings = self._widenings
        bias = (self._absorbed + (2 + self._absorbed) * fitted) / count  # Kendall's (1954), for a mean or a trend.
        unbiased = np.clip(np.nan_to_num(fitted + bias), 0, correlations[-1])
        # A variance with df degrees of freedom has a log of variance 2 / df. The kernel's and the correlation's add.
        of_kernel = 2 * (2 * self.kernel @ self.kernel - 1) / count
        of_correlation = 4 / (count * (1 - unbiased**2))
        df = np.maximum(2 / (of_kernel + of_correlation), _FEWEST_DF)
        return df, np.interp(unbiased, correlations, widenings)

    @property
    def _absorbed(self) -> int:
        """How many slow movements of the errors the fit takes out: their mean, and a trend if it has a slope."""
        return min(self.scores.shape[1], 2)

    def principal(self, contrasts: Array) -> Array:
        """Contrasts with the same span whose scores are uncorrelated, both at one time and between neighbours."""
        basis = np.linalg.qr(contrasts.T)[0].T
        at_zero, at_one = (basis @ each @ basis.T for each in self._autocovariances)
        variances, axes = np.linalg.eigh(at_zero)
        whitening = axes / np.sqrt(np.maximum(variances, 1e-14 * variances[-1]))
        return np.asarray((whitening @ np.linalg.eigh(whitening.T @ (at_one + at_one.T) @ whitening)[1]).T @ basis)

    @cached_property
    def _autocovariances(self) -> tuple[Array, Array]:
        return self.scores.T @ self.scores, self.scores[1:].T @ self.scores[:-1]

    @cached_property
    def _widenings(self) -> tuple[Array, Array]:
        """For a range of lag-one correlations, the root of the true variance over the kernel's expected one."""
        count, lags = self.periods.count, np.arange(self.periods.count)
        correlations = 1 - np.geomspace(1, min(1.0, 4 / count), _KNOTS)
        pairs = np.where(lags, 2, 1) * (1 - lags / count)
        widenings = []
        for correlation in correlations:
            covariances = pairs * correlation**lags
            true = covariances.sum()
            absorbed = self._absorbed * true * (self.kernel @ pairs) / (count * self.kernel @ covariances)
            expected = self.kernel @ covariances * (1 - min(absorbed, _MOST_ABSORBED))
            widenings.append(np.sqrt(true / np.minimum(expected, true)))
        return correlations, np.array(widenings)


def bandwidth(scores: Array) -> float:
    """``scores`` is periods by the coefficients that count."""
    before, after = (part - part.mean(axis=0) for part in (scores[:-1], scores[1:]))
    with np.errstate(divide="ignore", invalid="ignore"):
        correlations = np.nan_to_num(np.sum(before * after, axis=0) / np.sum(before**2, axis=0))
        long_run = np.mean((after - correlations * before) ** 2, axis=0) / (1 - correlations) ** 2
        weights = (long_run / long_run.max()) ** 2
        curvature = weights @ (4 * correlations**2 / (1 - correlations) ** 4) / weights.sum()
    return float(np.fmin(_ANDREWS * (len(scores) * curvature) ** 0.2, _WIDEST_BAND * len(scores)))
