"""Quantiles of a new observation: of the family's distribution, mixed over the parameters' uncertainty.

They are found from the mixture's CDF, not by simulation, so a row's answer depends on no other row.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesreg.arguments import Array, Indices
from bayesreg.families.distribution import OutcomeDistribution

_LARGEST = 1e300  # The search stops here, just short of overflow, and calls what lies beyond infinite.
_LARGEST_LOG = float(np.log(_LARGEST))
_SQUARE_OVERFLOWS = 1e150  # Past this, SciPy may have no CDF for a negative binomial count, which is then infinite too.


@dataclass(frozen=True)
class OutcomeMixture:
    """``components`` is rows by components."""

    components: OutcomeDistribution

    def __len__(self) -> int:
        return len(self.components.eta)

    def cdf(self, y: Array, rows: Indices | slice = slice(None)) -> Array:
        with np.errstate(all="ignore"):
            return self.components[rows].cdf(y[:, None]).mean(axis=1)

    def quantile(self, probabilities: Array) -> Array:
        """Rows by probabilities."""
        wanted = np.broadcast_to(probabilities, (len(self), probabilities.shape[-1]))
        (center, scale), (low, high) = self._rough(), self.components.support
        at_low, at_high = self._atoms()
        is_low, is_high = (wanted <= at_low) & (at_low > 0), wanted > 1 - at_high
        # The search needs a probability that lies between the atoms, even where its answer is not used.
        sought = np.where(is_low | is_high, (at_low + 1 - at_high) / 2, wanted)
        found = np.column_stack([self._solve(column, center, scale) for column in sought.T])
        found = np.where(is_low, low, np.where(is_high, high, found))
        return np.clip(found, self.components.response.lower, self.components.response.upper)

    def _atoms(self) -> tuple[Array, Array]:
        """Rows by 1: the chances that an outcome which is otherwise continuous is exactly at each end of its range."""

        def chance_of(end: float) -> Array:
            if not self.components.discrete and np.isfinite(end):
                y = np.full((len(self), 1), end)
                with np.errstate(all="ignore"):  # Most families have none, which one component shows.
                    if np.any(np.less(*self.components.only_draws(slice(1)).rank_range(y))):
                        before, reached = self.components.rank_range(y)
                        return np.mean(reached - before, axis=1, keepdims=True)
            return np.zeros((len(self), 1))

        low, high = self.components.support
        return chance_of(low), chance_of(high)

    def _to_line(self, y: Array) -> Array:
        """A scale on which the outcome is unbounded and roughly normal."""
        low, high = self.components.support
        if self.components.discrete:
            return np.log(y + 1)
        return y if low == -np.inf else np.log(y) if high == np.inf else special.logit(y)

    def _from_line(self, x: Array) -> Array:
        low, high = self.components.support
        if self.components.discrete:
            return np.expm1(np.minimum(x, _LARGEST_LOG))
        return x if low == -np.inf else np.exp(x) if high == np.inf else special.expit(x)

    def _rough(self) -> tuple[Array, Array]:
        """Centre and scale on the line, from a few components."""
        some = self.components.only_draws(slice(None, None, max(1, self.components.eta.shape[1] // 64)))
        with np.errstate(all="ignore"):
            expected = some.expected()
            reach = _LARGEST if some.support[0] == -np.inf else _LARGEST_LOG
            centers = np.clip(self._to_line(expected), -reach, reach)
            step = 1e-3 * some.spread()
            widths = np.nan_to_num(1e3 * (self._to_line(expected + step) - centers), nan=1.0, posinf=1.0, neginf=1.0)
            center = np.median(centers, axis=1)
            scale = np.hypot(np.median(widths, axis=1), 1.48 * np.median(np.abs(centers - center[:, None]), axis=1))
        return center, np.maximum(scale, 1e-15 * np.abs(center) + 1e-300)

    def _solve(self, probability: Array, center: Array, scale: Array) -> Array:
        """Secants on the probit of the CDF, which is nearly straight; bisection wherever they falter."""
        discrete, goal = self.components.discrete, special.ndtri(probability)
        count = len(goal)
        x, slope = center + goal * scale, 1 / scale
        # The CDF is below the probability at ``low``, and has reached it at ``high``.
        low, high = np.full(count, -1.0 if discrete else -np.inf), np.full(count, np.inf)
        last_x, last_gap, answer = np.full(count, np.nan), np.full(count, np.nan), np.empty(count)
        rows = np.arange(count)
        reach = np.inf if discrete or self.components.support[0] == -np.inf else _LARGEST_LOG
        with np.errstate(all="ignore"):
            for step in range(400):
                x = np.clip(x, -reach, reach)
                y = np.clip(np.floor(self._from_line(x)), low + 1, high - 1) if discrete else self._from_line(x)
                reached = self.cdf(y, rows if len(rows) < count else slice(None))
                if discrete and (retry := np.isnan(reached) & (low < _SQUARE_OVERFLOWS)).any():
                    y[retry] = _SQUARE_OVERFLOWS
                    reached[retry] = self.cdf(y[retry], rows[retry])
                gap, mark = special.ndtri(np.clip(reached, 0, 1)) - goal[rows], y if discrete else x
                below = reached < probability[rows]
                low, high = np.where(below, mark, low), np.where(below, high, mark)
                x = self._to_line(y) if discrete else x
                secant = (gap - last_gap) / (x - last_x)
                slope = np.where(np.isfinite(secant) & (secant > 0), secant, slope / (4 if step else 1))
                last_x, last_gap = x, gap
                x = x - np.clip(gap, -4, 4) / slope
                left, right = (self._to_line(low + 0.5), self._to_line(high)) if discrete else (low, high)
                falters = (x < left) | (x > right) | (step > 6 and step % 2 == 1)
                x = np.where(falters & np.isfinite(left) & np.isfinite(right), (left + right) / 2, x)
                if discrete:
                    done = (high - low <= np.maximum(1, 1e-9 * low)) | (low >= _LARGEST / 2)
                    done, result = done | np.isnan(reached), np.where(np.isnan(reached), np.inf, high)
                else:
                    done = (np.abs(gap) < 1e-6) | (right - left <= 1e-9 * scale[rows] + 1e-15 * np.abs(x))
                    off_scale = (low >= reach) | (high <= -reach)
                    done, result = done | off_scale, self._from_line(np.where(off_scale, np.sign(last_x) * np.inf, x))
                answer[rows] = result
                if done.all():
                    break
                rows, x, slope, low, high, last_x, last_gap = (
                    each[~done] for each in (rows, x, slope, low, high, last_x, last_gap)
                )
        return answer
