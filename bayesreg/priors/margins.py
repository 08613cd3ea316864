"""Each parameter's prior by itself, where priors were stated jointly, on partial correlations or on ordered values."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import special

from bayesreg.parts.transforms import CorrelationMatrix
from bayesreg.priors.distributions import Distribution, FisherZ
from bayesreg.priors.joint import JointNormal, JointPrior, informed_part
from bayesreg.priors.marginal import Marginal, MixtureMarginal, PartialMarginal, marginal_of
from bayesreg.priors.mixture import Mixture
from bayesreg.priors.prior_set import Meaning
from bayesreg.priors.scales import FISHER_Z
from bayesreg.priors.threshold_margins import threshold_margins

_DRAWS = 4000


def margins(
    entries: Mapping[str, Distribution], joint: JointPrior | None, meanings: Mapping[str, Meaning]
) -> dict[str, Marginal]:
    """By name. A prior whose parameter has a known meaning is cut to its range.

    A joint mixture's margins have its exact numbers. Each part of it is named by its nearest normal's margin.
    """
    if joint is None or isinstance(joint, JointNormal):
        return _margins(entries, joint, meanings)
    exact = [(each.weight, _margins(entries, each.normal, meanings)) for each in joint.components]
    parts = [(weight, _margins(entries, prior.nearest, meanings)) for weight, prior in joint.parts().values()]
    found, is_counted = dict(parts[0][1]), len(parts) > 2 or informed_part(1) in joint.parts()
    for name in set(joint.terms) - set(entries):
        named = found[name].distribution
        if len(parts) > 1:
            named = Mixture((weight, each[name].distribution) for weight, each in parts)
        members = tuple((weight, each[name]) for weight, each in exact)
        found[name] = MixtureMarginal(
            named, found[name].floor, found[name].ceiling, exact=members, is_counted=is_counted
        )
    return found


def _margins(
    entries: Mapping[str, Distribution], joint: JointNormal | None, meanings: Mapping[str, Meaning]
) -> dict[str, Marginal]:
    priors = {**(joint.margins() if joint else {}), **entries}
    found = {name: _cut(prior, meanings.get(name)) for name, prior in priors.items()}
    matrices: dict[int, list[str]] = {}
    for name, meaning in meanings.items():
        if meaning.matrix >= 0:
            matrices.setdefault(meaning.matrix, []).append(name)
    for names in matrices.values():
        width = (1 + math.isqrt(1 + 8 * len(names))) // 2
        if width == 2 or len(names) != width * (width - 1) // 2:
            continue
        if all(isinstance(priors.get(name), FisherZ) for name in names):
            in_joint = [term for term in (joint.terms if joint else ()) if term in set(names) - set(entries)]
            tied = joint.of(in_joint) if joint and in_joint else None
            wholes = _whole_correlations(names, priors, tied, CorrelationMatrix(width))
            for name, whole in zip(names, wholes, strict=True):
                if given := meanings[name].given:
                    found[name] = PartialMarginal(priors[name], -1.0, 1.0, whole=whole, given=given)
        else:
            found |= {name: _cut(priors[name], meanings[name], width) for name in names if name in priors}
    return found | threshold_margins(entries, joint, meanings)


def _cut(prior: Distribution, meaning: Meaning | None, width: int = 2) -> Marginal:
    return (
        marginal_of(prior) if meaning is None else marginal_of(prior, meaning.scale.lower, meaning.scale.upper, width)
    )


def _whole_correlations(
    names: Sequence[str], partials: Mapping[str, Distribution], tied: JointNormal | None, matrix: CorrelationMatrix
) -> list[FisherZ]:
    """Priors with the mean and sd of each correlation itself, by simulation. Only ``tied`` partials correlate."""
    scores = np.random.default_rng(0).standard_normal((_DRAWS // 2, len(names)))
    scores = np.vstack([scores, -scores])
    if tied is not None:
        places = [names.index(term) for term in tied.terms]
        scores[:, places] = scores[:, places] @ tied.unit_root.T
    means, sds = np.transpose([FISHER_Z.free_moments(partials[name]) for name in names])
    correlations = matrix.from_sampled(special.expit(means + sds * scores))
    return [FisherZ.nearest(column.mean(), column.std()) for column in correlations.T]
