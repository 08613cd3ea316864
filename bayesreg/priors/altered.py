"""The priors in force, altered: widened, or given that something is so. Bayes factors refit a model under these."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag, solve_triangular

from bayesreg.arguments import Array, Mask
from bayesreg.design.factorization import upper_triangle
from bayesreg.priors.distributions import Constant, Normal
from bayesreg.priors.factors import FixedFactor
from bayesreg.priors.in_force import PriorsInForce
from bayesreg.priors.marginal import FixedMarginal, Marginal
from bayesreg.priors.prior_set import JointNormal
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
        joint = _widened_in_part(joint, chosen, factor)
    return replace(priors, marginals=marginals, joint=joint)


def _widened_in_part(joint: JointNormal, chosen: Mask, factor: float) -> JointNormal:
    """p(chosen) is widened, and p(rest | chosen) kept. Else a null's own prior would move with its rival's width."""
    wide = joint.widen(factor)
    # The regression of every parameter on the chosen ones, in units of their standard deviations.
    slopes = np.linalg.lstsq(joint.unit_root[chosen].T, joint.root.T)[0].T / joint.sd[chosen]
    mean = joint.mean + slopes @ (wide.mean - joint.mean)[chosen]
    root = joint.root + slopes @ (wide.root - joint.root)[chosen]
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
    free = joint.ranges.to_free(sampled[list(joint.places)])
    rows = np.column_stack([joint.whitener[:, ~known], joint.whitener @ (joint.normal.mean - np.where(known, free, 0))])
    return _with_joint(fixed, np.array(joint.places)[~known].tolist(), rows)


def given_observation(
    priors: PriorsInForce, weights: Array, observed: Array, root: Array, stand_ins: Mapping[int, Normal]
) -> PriorsInForce:
    """After seeing ``weights @ parameters`` to be ``observed``, with normal noise whose covariance has this ``root``.

    Only coefficients may have weight. Those without a part in the joint prior join it, under their ``stand_ins``.
    """
    indices, joint = [*priors.joint_indices, *stand_ins], priors.joint_factor
    means, sds = np.reshape([normal.arguments for normal in stand_ins.values()], (-1, 2)).T
    whitener = np.diag(1 / sds) if joint is None else block_diag(joint.whitener, np.diag(1 / sds))
    center = means if joint is None else np.append(joint.normal.mean, means)
    of_observation = np.linalg.solve(root, np.column_stack([weights[:, indices], observed]))
    marginals = {index: marginal for index, marginal in priors.marginals.items() if index not in stand_ins}
    rest = replace(priors, marginals=marginals, defaults=priors.defaults - set(stand_ins))
    return _with_joint(rest, indices, np.vstack([of_observation, np.column_stack([whitener, whitener @ center])]))


def _with_joint(priors: PriorsInForce, indices: list[int], rows: Array) -> PriorsInForce:
    """The joint prior of these parameters' free values v becomes the one whose log is -|rows @ (v, -1)|² / 2."""
    triangle = upper_triangle(rows)[: len(indices)]
    factor = solve_triangular(triangle[:, :-1], np.eye(len(indices)))
    names, scales = [priors.names[k] for k in indices], [scale_of(priors.blocks.parameters[k]) for k in indices]
    joint = JointNormal.from_factor(names, scales, factor @ triangle[:, -1], factor)
    return replace(priors, joint=joint, joint_indices=tuple(indices))


def is_normal(marginal: Marginal) -> bool:
    return isinstance(marginal.distribution, Normal) and not marginal.truncated


def normal_prior_of(priors: PriorsInForce, weights: Array) -> tuple[Array, Array] | None:
    """The prior mean of ``weights @ parameters`` and a root of its covariance, if that is exactly normal."""
    used = np.flatnonzero(weights.any(axis=0))
    alone = [index for index in used.tolist() if index not in priors.joint_indices]
    if used.max() >= priors.blocks.coefficients.stop or not all(is_normal(priors.marginals[k]) for k in alone):
        return None
    means, sds = np.reshape([priors.marginals[index].distribution.arguments for index in alone], (-1, 2)).T
    mean, root = weights[:, alone] @ means, weights[:, alone] * sds
    if priors.joint is not None:
        of_joint = weights[:, list(priors.joint_indices)]
        mean, root = mean + of_joint @ priors.joint.mean, np.hstack([root, of_joint @ priors.joint.root])
    return mean, upper_triangle(root.T).T
