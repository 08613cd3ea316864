"""Move or stretch one parameter of a joint prior, and keep the others' prior given it."""

import math
from dataclasses import replace

import numpy as np

from bayesreg.arguments import check_number
from bayesreg.errors import PriorError, suggestion
from bayesreg.priors.altered import with_margin_of
from bayesreg.priors.joint import JointNormal, JointPrior
from bayesreg.priors.prior_set import PriorSet
from bayesreg.priors.robust import robust, vague_weight
from bayesreg.priors.scales import LOG_GAP


def center_and_width(joint: JointPrior, term: str) -> tuple[float, float]:
    """The mean and sd on the free scale."""
    place = joint.terms.index(term)
    weights, means, sds = np.transpose([(w, each.mean[place], each.sd[place]) for w, each, _ in joint.components])
    return float(weights @ means), math.sqrt(weights @ (sds**2 + (means - weights @ means) ** 2))


def adjusted(priors: PriorSet, term: str, center: object, width: object) -> PriorSet:
    """A vague part is made again, about the new prior."""
    weight, priors = vague_weight(priors), robust(priors, 0.0)
    joint = priors.joint
    if joint is None or term not in joint.terms:
        remedy = suggestion(str(term), joint.terms) if joint and term not in priors.entries else ""
        raise PriorError(
            f"{term!r} is not part of a joint prior. {remedy or f'Give it another with priors | {{{term!r}: ...}}.'}"
        )
    scale, (old_center, old_width) = joint.scales[joint.terms.index(term)], center_and_width(joint, term)
    if scale == LOG_GAP:
        raise PriorError(f"{term!r} is held by its gap from the threshold before. Adjust the first, and all move.")
    new_center, stretch = old_center, 1.0
    if center is not None:
        if not scale.lower < (value := check_number("center", center)) < scale.upper:
            raise PriorError(f"The center of {term!r} must lie between {scale.lower:g} and {scale.upper:g}.")
        new_center = scale.to_free(np.array([value])).item()
    if width is not None:
        stretch = check_number("width", width, positive=True) * scale.stretch / old_width
    chosen = np.array(joint.terms) == term

    def moved(normal: JointNormal) -> JointNormal:
        other = replace(normal, mean=new_center + stretch * (normal.mean - old_center), root=stretch * normal.root)
        return with_margin_of(normal, other, chosen)

    return robust(replace(priors, joint=joint.mapped(moved)), weight)
