"""Quantities that are made from averages: their contrasts, and slopes as ratios. Each is called as ``Averages`` is."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayesreg.analysis.averages import Averages, LinearForm
from bayesreg.analysis.contrasts import DIFFERENCE, ODDS_RATIO
from bayesreg.arguments import Array, Indices, blocks

_TINY = 1e-300
_AT_ONCE = 2_000_000  # Numbers.


@dataclass(frozen=True, eq=False)
class Contrasted:
    """``weights`` times the quantities; or for a ratio, the exponential of that of their logs or log odds."""

    inner: "Evaluated"
    weights: sparse.csr_array
    comparison: str

    def __len__(self) -> int:
        return int(self.weights.shape[0])

    def _needed(self, which: Indices) -> tuple[Indices, sparse.csr_array]:
        weights = self.weights[which]
        needed, places = np.unique(weights.indices, return_inverse=True)
        return needed, sparse.csr_array((weights.data, places, weights.indptr), (len(which), len(needed)))

    def linear_form(self, which: Indices) -> LinearForm | None:
        """What the means share cancels exactly here, however large it is."""
        needed, weights = self._needed(which)
        form = self.inner.linear_form(needed) if self.comparison == DIFFERENCE else None
        return None if form is None else LinearForm(weights @ form.multipliers, weights @ form.constants)

    def __call__(self, values: Array, which: Indices) -> Array:
        if (form := self.linear_form(which)) is not None:
            return form(values)
        needed, weights = self._needed(which)
        total, negatives = np.zeros((2, len(which), len(values)))
        with np.errstate(over="ignore", invalid="ignore"):
            for part in blocks(len(needed), len(values), _AT_ONCE):
                found = self.inner(values, needed[part])
                total += weights[:, part] @ _on_scale(found, self.comparison)
                if self.comparison != DIFFERENCE and np.any(found < 0):  # As some draws of a Gaussian mean may be.
                    negatives += np.abs(weights[:, part]) @ (1.0 * (found < 0))
            return total if self.comparison == DIFFERENCE else np.exp(total) * (-1.0) ** negatives


def _on_scale(means: Array, comparison: str) -> Array:
    if comparison == DIFFERENCE:
        return means
    logs = np.log(np.maximum(np.abs(means), _TINY))
    return logs - np.log(np.maximum(1 - means, _TINY)) if comparison == ODDS_RATIO else logs


@dataclass(frozen=True, eq=False)
class RatioPerUnit:
    """exp(the slope of a mean's log, or of its log odds). Under a log link, a plain term gives exp(its coefficient)."""

    inner: Averages
    means: Averages
    comparison: str

    def __len__(self) -> int:
        return len(self.inner)

    def linear_form(self, which: Indices) -> None:
        return None

    def __call__(self, values: Array, which: Indices) -> Array:
        means = self.means(values, which)
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            divisor = means * (1 - means) if self.comparison == ODDS_RATIO else means
            return np.exp(self.inner(values, which) / np.where(divisor == 0, _TINY, divisor))


Evaluated = Averages | Contrasted | RatioPerUnit


def on_averages(evaluated: Evaluated, which: Indices) -> tuple[Averages, sparse.csr_array]:
    """The averages behind some quantities, and each quantity's weights on them."""
    weights = sparse.csr_array((np.ones(len(which)), which, np.arange(len(which) + 1)), (len(which), len(evaluated)))
    while not isinstance(evaluated, Averages):
        if isinstance(evaluated, Contrasted):
            weights = weights @ evaluated.weights
        evaluated = evaluated.inner
    return evaluated, weights
