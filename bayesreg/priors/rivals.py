"""The mixtures among a model's priors, taken apart into the rival priors that they are made of."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from bayesreg.arguments import Array
from bayesreg.errors import PriorError, listing
from bayesreg.priors.in_force import PriorsInForce
from bayesreg.priors.joint import INFORMED, VAGUE, JointPrior
from bayesreg.priors.marginal import Marginal, MixtureMarginal

MOST_RIVALS = 32
JOINT = "joint"


@dataclass(frozen=True, eq=False)
class Choice:
    """One mixture: a parameter's at ``index``, or else the joint prior. ``vague`` numbers its widest option.

    A joint prior whose parts all come from earlier data has no vague one.
    """

    name: str
    index: int | None
    weights: Array
    options: list[Marginal] | list[JointPrior]
    vague: int | None

    def taking(self, priors: PriorsInForce, option: int) -> PriorsInForce:
        taken = self.options[option]
        if isinstance(taken, JointPrior):
            return replace(priors, joint=taken)
        assert self.index is not None
        return replace(priors, marginals={**priors.marginals, self.index: taken})

    def chances(self, priors: PriorsInForce, centered: Array) -> Array:
        """Each option's posterior weight. The data tell of it only through the parameters, whose draws these are."""
        densities = [self.taking(priors, k).normalized_log_density(centered) for k in range(len(self.weights))]
        return np.asarray(special.softmax(np.transpose(densities) + np.log(self.weights), axis=1).mean(axis=0))


def choices(priors: PriorsInForce) -> list[Choice]:
    found = []
    if priors.joint is not None and len(parts := priors.joint.parts()) > 1:
        weights, joints = zip(*parts.values(), strict=True)
        vague = None
        if VAGUE in parts:
            vague = list(parts).index(VAGUE)
        elif not all(name.startswith(INFORMED) for name in parts):
            vague = int(np.argmax([each.nearest.log_volume for each in joints]))
        found.append(Choice(JOINT, None, np.array(weights), list(joints), vague))
    for index, marginal in sorted(priors.marginals.items()):
        if isinstance(marginal, MixtureMarginal):
            widest = int(np.argmax([each.location_and_scale[1] for each in marginal.members]))
            found.append(Choice(priors.names[index], index, np.array(marginal.weights), marginal.members, widest))
    return found


def robust_choices(priors: PriorsInForce) -> list[Choice]:
    return [each for each in choices(priors) if each.vague is not None]


def check_few_enough(mixtures: list[Choice]) -> None:
    if (count := math.prod(len(each.weights) for each in mixtures)) > MOST_RIVALS:
        raise PriorError(
            f"The mixtures on {listing(each.name for each in mixtures)} combine in {count:,} ways, and the posterior "
            f"is sampled under each; the limit is {MOST_RIVALS}. Give the others a heavy-tailed prior, such as "
            "'student_t(3, 0, 1)'."
        )


def rivals(priors: PriorsInForce) -> Iterator[tuple[float, PriorsInForce]]:
    """Each combination of the mixtures' options, with its prior weight. Without mixtures that is the priors alone."""
    mixtures = choices(priors)
    check_few_enough(mixtures)
    for options in itertools.product(*(range(len(each.weights)) for each in mixtures)):
        weight, rival = 1.0, priors
        for mixture, option in zip(mixtures, options, strict=True):
            weight, rival = weight * mixture.weights[option], mixture.taking(rival, option)
        yield weight, rival


def most_favoured(priors: PriorsInForce, centered: Array) -> PriorsInForce:
    """With each mixture's option that these draws of the posterior favour most."""
    favoured = priors
    for mixture in choices(priors):
        favoured = mixture.taking(favoured, int(np.argmax(mixture.chances(priors, centered))))
    return favoured
