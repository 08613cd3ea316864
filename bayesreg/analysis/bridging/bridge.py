"""The ratio of two densities' normalising constants, from draws of both (Bennett, 1976; Meng and Wong, 1996)."""

import numpy as np
from scipy import special

from bayesreg.analysis.bridging.draws import Estimate, efficiency
from bayesreg.arguments import Array

UNKNOWN = Estimate(np.nan, np.inf)
_CERTAIN = 50.0  # Log odds past which a draw's origin is not in doubt.
_BISECTIONS = 80


def bridge(at_lower: Array, at_upper: Array) -> Estimate:
    """log(Z_upper / Z_lower), from log(upper / lower) at the draws of each, as chains by draws.

    It is the intercept of a logistic regression that tells the two sets of draws apart, with the log ratio as offset.
    Its variance, 1 / Σ p (1 - p) - 1 / n_lower - 1 / n_upper, grows without bound as the sets cease to overlap.
    """
    log_odds = np.fmax(np.append(at_lower, at_upper), -np.inf) + np.log(at_upper.size / at_lower.size)
    finite = log_odds[np.isfinite(log_odds)]
    if not len(finite):
        return UNKNOWN
    # Bisect on the scale of asinh, since a stray draw can lie hundreds of orders of magnitude from the rest.
    low, high = np.arcsinh([finite.min() - _CERTAIN, finite.max() + _CERTAIN])
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        chances = special.expit(log_odds - np.sinh(middle))
        low, high = (middle, high) if chances.sum() > at_upper.size else (low, middle)
    overlap = float(chances @ (1 - chances))
    if overlap < 1:
        return UNKNOWN
    # That is for independent draws. Each set's share of it grows by its own autocorrelation.
    parts = list(zip(np.split(chances, [at_lower.size]), (len(at_lower), len(at_upper)), strict=True))
    shares = [part.size * part.var() + np.finfo(float).tiny for part, _ in parts]
    inflation = np.average([1 / efficiency(*part) for part in parts], weights=shares)
    variance = max(1 / overlap - 1 / at_lower.size - 1 / at_upper.size, 0) * inflation
    return Estimate(float(np.sinh(middle)), float(np.sqrt(variance)))
