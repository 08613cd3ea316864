"""Pass on what earlier fits learnt of a factor's levels that the latest data lacked.

The likelihood does not involve their coefficients, a. So given the other free values, b, they keep their prior:

    a = mean(a) + B (b - mean(b)) + e,    where B is the prior's regression of a on b, and e is independent of b.

Putting the posterior of b into that equation gives the posterior of both, exactly.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag, solve_triangular

from bayesreg.design.matrix import MEAN
from bayesreg.errors import PriorWarning, listing, warn
from bayesreg.parts.parameters import Names
from bayesreg.priors.coding import added_columns
from bayesreg.priors.distributions import Normal
from bayesreg.priors.joint import JointNormal
from bayesreg.priors.prior_set import PriorSet, part_of
from bayesreg.priors.resolve import Matched, absent_levels
from bayesreg.priors.scales import IDENTITY


def with_absent_levels(derived: PriorSet, given: PriorSet, names: Names, matched: Matched) -> PriorSet:
    """``derived`` summarises a fit under the priors ``given``, which were ``matched`` to its parameters."""
    absent = absent_levels(given, names)
    correlated = [term for term in given.joint.terms if term in absent] if given.joint else []
    independent = {name: prior for name, prior in given.entries.items() if name in absent}
    carried = [*correlated, *independent]
    if not carried or given.coding is None or derived.coding is None or derived.joint is None:
        return derived
    if any(part_of(names.parameters[index]) == MEAN for index in added_columns(given.coding, names)):
        warn(
            f"These priors leave out what earlier fits learnt of {listing(carried)}: this fit had no such rows, and "
            "its added terms changed what the coefficients mean. A later fit will use the default there. To keep it, "
            "fit this formula to the earlier data too.",
            PriorWarning,
        )
        return derived
    joint, entries = derived.joint, dict(derived.entries)
    if correlated:
        joint = joint.mapped(lambda normal: _extended(normal, given, names, matched, correlated))
    for name, prior in independent.items():
        if isinstance(prior, Normal):
            joint = joint.beside(name, IDENTITY, prior.mu, prior.sd)
        else:
            entries[name] = prior
    meanings = {**derived.meanings, **{name: given.meanings[name] for name in carried}}
    return replace(derived, entries=entries, joint=joint, coding=replace(derived.coding, parameters=meanings))


def _extended(
    posterior: JointNormal, given: PriorSet, names: Names, matched: Matched, absent: list[str]
) -> JointNormal:
    assert given.joint is not None
    position = {term: index for index, term in enumerate(posterior.terms)}
    in_prior = zip(matched.joint.terms if matched.joint else (), matched.joint_indices, strict=True)
    shared = {term: position[name] for term, index in in_prior if (name := names.parameters[index].name) in position}
    places, count = list(shared.values()), len(shared)
    # With b first, the Cholesky factor is [[L, 0], [B L, root of e]].
    prior = given.joint.of([*shared, *absent]).nearest
    regression = solve_triangular(prior.root[:count, :count], prior.root[count:, :count].T, lower=True, trans="T").T
    mean = prior.mean[count:] + regression @ (posterior.mean[places] - prior.mean[:count])
    root = block_diag(posterior.root, prior.root[count:, count:])
    root[len(posterior.terms) :, : len(posterior.terms)] = regression @ posterior.root[places]
    scales = (*posterior.scales, *prior.scales[count:])
    return JointNormal((*posterior.terms, *absent), scales, np.append(posterior.mean, mean), root)
