"""The priors in force, altered: widened, or given that something is so. Bayes factors refit a model under these."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

import numpy as np
from scipy import special
from scipy.linalg import block_diag

from bayesreg.arguments import Array, Mask
from bayesreg.design.factorization import upper_triangle
from bayesreg.priors.distributions import Constant, Normal
from bayesreg.priors.factors import FixedFactor
from bayesreg.priors.in_force import PriorsInForce
from bayesreg.priors.joint import NO_TERMS, Component, JointNormal, JointPrior, mixed
from bayesreg.priors.marginal import FixedMarginal, Marginal
from bayesreg.priors.scales import scale_of


def widened(priors: PriorsInForce, indices: Collection[int], factor: float) -> PriorsInForce:
    """With the priors of these parameters ``factor`` times as wide. The others' prior given them stays as it is."""
    if factor == 1:
        return priors
    marginals = {
        index: replace(marginal, distribution=marginal.distribution.widen(factor)) if index in indices else marginal
        for index, marginal in priors.marginals.items()
    }
    joint, chosen = priors.joint, np.isin(priors.joint_indices, list(indices))
    if joint is not None and chosen.any():
        joint = joint.mapped(lambda normal: _widened_in_part(normal, chosen, factor))
    return replace(priors, marginals=marginals, joint=joint)


def _widened_in_part(joint: JointNormal, chosen: Mask, factor: float) -> JointNormal:
    """Else a null's own prior would move with its rival's width."""
    return with_margin_of(joint, joint.widen(factor), chosen)


def with_margin_of(joint: JointNormal, other: JointNormal, chosen: Mask) -> JointNormal:
    """p(chosen) becomes the ``other``'s, which has the same correlations. p(rest | chosen) is kept."""
    # The regression of every parameter on the chosen ones, in units of their standard deviations.
    slopes = np.linalg.lstsq(joint.unit_root[chosen].T, joint.root.T)[0].T / joint.sd[chosen]
    mean = joint.mean + slopes @ (other.mean - joint.mean)[chosen]
    root = joint.root + slopes @ (other.root - joint.root)[chosen]
    return JointNormal.from_factor(joint.terms, joint.scales, mean, root)


def given_values(priors: PriorsInForce, values: Mapping[int, float]) -> PriorsInForce:
    """With these parameters constant, and any joint prior conditional on that. A matrix's correlations go together."""
    marginals, parameters = dict(priors.marginals), priors.blocks.parameters
    for index, value in values.items():
        marginals[index] = FixedMarginal(Constant(value), parameters[index].lower, parameters[index].upper)
    fixed = replace(priors, marginals=marginals, defaults=priors.defaults - set(values))
    known, joint = np.isin(priors.joint_indices, list(values)), priors.joint_factor
    if joint is None or not known.any():
        return fixed
    fixed = replace(fixed, joint=None, joint_indices=())
    if known.all():
        return fixed
    sampled = np.zeros(len(parameters))
    for factor in fixed.factors:
        if isinstance(factor, FixedFactor):
            sampled[list(factor.places)] = factor.values
    free = np.where(known, joint.bounds.to_free(sampled[list(joint.places)]), 0)

    def rows(mean: Array, whitener: Array) -> Array:
        return np.column_stack([whitener[:, ~known], whitener @ (mean - free)])

    return _with_joint(fixed, np.array(joint.places)[~known].tolist(), priors.joint, rows)


def given_observation(
    priors: PriorsInForce, weights: Array, observed: Array, root: Array, stand_ins: Mapping[int, Normal]
) -> PriorsInForce:
    """After seeing ``weights @ parameters`` to be ``observed``, with normal noise whose covariance has this ``root``.

    Only coefficients may have weight. Those without a part in the joint prior join it, under their ``stand_ins``.
    """
    indices = [*priors.joint_indices, *stand_ins]
    means, sds = np.reshape([normal.arguments for normal in stand_ins.values()], (-1, 2)).T
    of_observation = np.linalg.solve(root, np.column_stack([weights[:, indices], observed]))

    def rows(mean: Array, of_joint: Array) -> Array:
        whitener = block_diag(of_joint, np.diag(1 / sds))
        return np.vstack([of_observation, np.column_stack([whitener, whitener @ np.append(mean, means)])])

    marginals = {index: marginal for index, marginal in priors.marginals.items() if index not in stand_ins}
    rest = replace(priors, marginals=marginals, defaults=priors.defaults - set(stand_ins))
    return _with_joint(rest, indices, priors.joint, rows)


def _with_joint(
    priors: PriorsInForce, indices: list[int], before: JointPrior | None, rows: Callable[[Array, Array], Array]
) -> PriorsInForce:
    """A new joint prior for these parameters' free values v. Each normal, with its mean and whitener, gives ``rows``.

    It becomes the normal whose log is -|rows @ (v, -1)|² / 2, and its weight is multiplied by that density's integral.
    """
    names, scales = [priors.names[k] for k in indices], [scale_of(priors.blocks.parameters[k]) for k in indices]
    components, log_weights = [], []
    for weight, normal, part in (before or NO_TERMS).components:
        triangle = upper_triangle(rows(normal.mean, np.linalg.inv(normal.root)))
        factor, misfit = np.linalg.inv(triangle[: len(indices), :-1]), np.sum(triangle[len(indices) :, -1] ** 2)
        after = JointNormal.from_factor(names, scales, factor @ triangle[: len(indices), -1], factor)
        components.append((after, part))
        log_weights.append(math.log(weight) + after.log_volume - normal.log_volume - misfit / 2)
    weights = special.softmax(log_weights)
    joint = mixed(Component(weight, *each) for weight, each in zip(weights, components, strict=True))
    return replace(priors, joint=joint, joint_indices=tuple(indices))


def is_normal(marginal: Marginal) -> bool:
    return isinstance(marginal.distribution, Normal) and not marginal.truncated


def normal_priors_of(priors: PriorsInForce, weights: Array) -> list[tuple[float, Array, Array]]:
    """The prior of ``weights @ parameters``, as normals with a chance, a mean and a root; or else nothing."""
    used = np.flatnonzero(weights.any(axis=0))
    alone = [index for index in used.tolist() if index not in priors.joint_indices]
    if used.max() >= priors.blocks.coefficients.stop or not all(is_normal(priors.marginals[k]) for k in alone):
        return []
    means, sds = np.reshape([priors.marginals[index].distribution.arguments for index in alone], (-1, 2)).T
    of_joint, found = weights[:, list(priors.joint_indices)], []
    for chance, normal, _ in (priors.joint or NO_TERMS).components:
        root = np.hstack([weights[:, alone] * sds, of_joint @ normal.root])
        found.append((chance, weights[:, alone] @ means + of_joint @ normal.mean, upper_triangle(root.T).T))
    return found
