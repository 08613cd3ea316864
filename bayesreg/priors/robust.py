"""Robust priors (Schmidli and others, 2014): add a vague part, so that the prior lets go if the data disagree.

    prior = (1 - w) informed + w vague

As in that paper, the vague part has the same centre and is worth about one observation.
"""

import math
from dataclasses import replace
from numbers import Real

import numpy as np

from bayesreg.errors import BayesregError, PriorError, listing
from bayesreg.priors.distributions import LKJ, Constant, Distribution, Spaced
from bayesreg.priors.joint import NO_TERMS, VAGUE, Component, JointPrior, mixed
from bayesreg.priors.marginal import marginal_of
from bayesreg.priors.mixture import Mixture
from bayesreg.priors.prior_set import PriorSet, derived_names

WIDTH_BY_HAND = 10.0  # How many times wider the vague part is, where nothing says what the prior is worth.
_LEAST_WIDTH = 3.0
_RANKS = (np.arange(2000) + 0.5) / 2000


def check_weight(weight: object) -> float:
    if isinstance(weight, bool) or not isinstance(weight, Real) or not 0 <= float(weight) < 1:
        raise BayesregError(
            f"robust is the chance that the priors no longer hold: at least 0 and below 1, such as 0.2; got {weight!r}."
        )
    return float(weight)


def robust(priors: PriorSet, weight: float) -> PriorSet:
    """Derived priors, or a joint one, let go together. Otherwise each prior lets go by itself."""
    if not weight and not vague_weight(priors):
        return priors
    priors = all_in_joint(priors)
    if priors.joint is None:
        if not any(map(can_let_go, priors.entries.values())):
            raise PriorError("There is no prior here that could be made robust.")
        return replace(priors, entries={name: robust_entry(prior, weight) for name, prior in priors.entries.items()})
    if priors.coding and (added := [term for term in priors.joint.terms if term not in priors.meanings]):
        raise PriorError(
            f"These priors were converted for a model that added {listing(added)}. Make them robust first, and then "
            "give them to that model."
        )
    informed = mixed(each for each in priors.joint.components if each.part != VAGUE)
    source = priors.source
    width = math.sqrt(source.worth) / source.widen if source and source.worth else WIDTH_BY_HAND
    vague = Component(weight, informed.nearest.widen(max(width, _LEAST_WIDTH)), VAGUE)
    kept = [each._replace(weight=(1 - weight) * each.weight) for each in informed.components]
    return replace(priors, joint=mixed([*kept, vague]))


def vague_weight(priors: PriorSet) -> float:
    """In the joint prior."""
    return sum(each.weight for each in priors.joint.components if each.part == VAGUE) if priors.joint else 0.0


def can_let_go(prior: Distribution) -> bool:
    return prior.proper and not isinstance(prior, Constant | LKJ | Spaced | Mixture)


def robust_entry(prior: Distribution, weight: float) -> Distribution:
    if not weight or not can_let_go(prior):
        return prior
    return Mixture([(round(1 - weight, 12), prior), (weight, prior.widen(WIDTH_BY_HAND))])


def all_in_joint(priors: PriorSet) -> PriorSet:
    """Each derived prior that stands by itself joins the joint one, as the nearest normal on its scale."""
    alone = [name for name in derived_names(priors) if name in priors.entries and can_let_go(priors.entries[name])]
    if not alone:
        return priors
    joint: JointPrior = priors.joint or NO_TERMS
    for name in alone:
        prior, scale = priors.entries[name], priors.meanings[name].scale
        if isinstance(prior, scale.kind):
            mean, sd = scale.free_moments(prior)
        else:
            mean, sd = scale.matching(scale.to_free(marginal_of(prior, scale.lower, scale.upper).quantile(_RANKS)))
        joint = joint.beside(name, scale, mean, sd)
    return replace(priors.without(alone), joint=joint)
