"""Each threshold's prior by itself, which is not the density that was stated for it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from bayesreg.arguments import Array
from bayesreg.families.thresholds import THRESHOLD
from bayesreg.parts.parameters import CENTERED
from bayesreg.priors.distributions import Constant, Distribution, Normal, Spaced
from bayesreg.priors.joint import JointNormal
from bayesreg.priors.marginal import TABLE_SCORES, Marginal, TabulatedMarginal
from bayesreg.priors.ordered import OrderedPriors
from bayesreg.priors.prior_set import Meaning
from bayesreg.priors.scales import IDENTITY, LOG_GAP
from bayesreg.priors.spacing import spaced_normal

_DRAWS, _POINTS = 4000, 60
_LEAST_BLUR = 0.1  # Of a threshold's sd. With less, a mixture of so many normals would be lumpy.


def threshold_margins(
    entries: Mapping[str, Distribution], joint: JointNormal | None, meanings: Mapping[str, Meaning]
) -> dict[str, Marginal]:
    """By name; empty unless these priors cover a whole set of thresholds, in one way."""
    names = [name for name, meaning in meanings.items() if meaning.role == THRESHOLD]
    if not meanings and joint is not None:  # A file written by hand says no more than this.
        names = [term for term in joint.terms if term.startswith(f"{THRESHOLD}[")]
    if len(names) < 2:
        return {}
    for spelt in (names, [CENTERED + name for name in names]):
        if set(spelt) <= set(entries):
            return _of_ordered(spelt, [entries[name] for name in spelt])
    if joint is None or not set(names) <= set(joint.terms) - set(entries):
        return {}
    together = joint.of(names)
    if together.scales != (IDENTITY, *[LOG_GAP] * (len(names) - 1)):
        return {}
    return {name: _of_sum(together, position) for position, name in enumerate(names) if position}


def _of_ordered(names: Sequence[str], priors: Sequence[Distribution]) -> dict[str, Marginal]:
    if not all(prior.proper and not isinstance(prior, Constant) for prior in priors):
        return {}
    if isinstance(priors[0], Spaced):
        joint = spaced_normal(priors[0], names)
        return {name: replace(_of_sum(joint, k), distribution=priors[0]) for k, name in enumerate(names)}
    ordered = OrderedPriors([Marginal(prior) for prior in priors])
    return {
        name: TabulatedMarginal(prior, table=partial(ordered.quantiles, k), order=ordered.moments(k), note="in order")
        for k, (name, prior) in enumerate(zip(names, priors, strict=True))
    }


def _of_sum(joint: JointNormal, gaps: int) -> Marginal:
    """The first threshold plus so many lognormal gaps. It is named by the normal with its mean and sd."""
    root = joint.root[: gaps + 1]
    covariance = root @ root.T
    sizes = np.exp(joint.mean[1 : gaps + 1] + np.diag(covariance)[1:] / 2)
    variance = covariance[0, 0] + 2 * covariance[0, 1:] @ sizes + sizes @ np.expm1(covariance[1:, 1:]) @ sizes
    mean, sd = joint.mean[0] + sizes.sum(), np.sqrt(variance)
    table = partial(_quantiles_of_sum, joint, gaps)
    return TabulatedMarginal(Normal(mean, sd), table=table, mean_and_sd_known=(float(mean), float(sd)))


def _quantiles_of_sum(joint: JointNormal, gaps: int) -> Array:
    """Given the gaps it is normal, so it is a mixture of normals over draws of those."""
    if not gaps:
        return np.asarray(joint.mean[0] + joint.sd[0] * TABLE_SCORES)
    first_last = joint.of([*joint.terms[1 : gaps + 1], joint.terms[0]])
    scores = np.random.default_rng(0).standard_normal((_DRAWS // 2, gaps))
    scores = np.vstack([scores, -scores])
    scores = np.linalg.solve(np.linalg.cholesky(scores.T @ scores / _DRAWS), scores.T).T
    free = first_last.mean + scores @ first_last.root[:, :-1].T
    centers = np.sort(free[:, -1] + np.exp(free[:, :-1]).sum(axis=1))
    blur = max(first_last.root[-1, -1], _LEAST_BLUR * np.ptp(np.quantile(centers, special.ndtr([0, 1]))))
    reach = blur * np.linspace(0, TABLE_SCORES[-1], _POINTS // 3)
    inner = np.quantile(centers, special.ndtr(np.linspace(-3.5, 3.5, _POINTS)))
    points = np.unique(np.concatenate([centers[0] - reach, inner, centers[-1] + reach]))
    return np.interp(TABLE_SCORES, special.ndtri(special.ndtr((points[:, None] - centers) / blur).mean(axis=1)), points)
