"""Pass on what earlier fits learnt of a factor's levels that the latest data lacked.

The likelihood does not involve their coefficients, a. So given the other coefficients, b, they keep their prior:

    a = mean(a) + B (b - mean(b)) + e,    where B is the prior's regression of a on b, and e is independent of b.

Putting the posterior of b into that equation gives the posterior of both, exactly.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag, solve_triangular

from bayesreg.design.design import Design
from bayesreg.errors import PriorWarning, listing, warn
from bayesreg.parts.parameters import Names
from bayesreg.priors.coding import added_columns
from bayesreg.priors.marginal import Marginal
from bayesreg.priors.prior_set import JointNormal, PriorSet
from bayesreg.priors.resolve import absent_levels, match


def with_absent_levels(derived: PriorSet, given: PriorSet, names: Names, design: Design) -> PriorSet:
    """``derived`` summarises a fit of ``design`` under the priors ``given``."""
    absent = absent_levels(given, names)
    correlated = [term for term in given.joint.terms if term in absent] if given.joint else []
    independent = {name: prior for name, prior in given.entries.items() if name in absent}
    carried = [*correlated, *independent]
    if not carried or given.coding is None or derived.coding is None or derived.joint is None:
        return derived
    if added_columns(given.coding, design):
        warn(
            f"These priors leave out what earlier fits learnt of {listing(carried)}: this fit had no such rows, and "
            "its added terms changed what the coefficients mean. A later fit will use the default there. To keep it, "
            "fit this formula to the earlier data too.",
            PriorWarning,
        )
        return derived
    joint, entries = derived.joint, dict(derived.entries)
    if correlated:
        joint = _extended(joint, given, names, correlated)
    for name, prior in independent.items():
        if prior.kind == "normal":
            mean, sd = Marginal(prior).location_and_scale
            joint = JointNormal((*joint.terms, name), np.append(joint.mean, mean), block_diag(joint.root, sd))
        else:
            entries[name] = prior
    coding = replace(
        derived.coding,
        terms={**derived.coding.terms, **{name: given.coding.terms[name] for name in carried}},
        levels={**derived.coding.levels, **{name: given.coding.levels[name] for name in carried}},
    )
    return replace(derived, entries=entries, joint=joint, coding=coding)


def _extended(posterior: JointNormal, given: PriorSet, names: Names, absent: list[str]) -> JointNormal:
    prior, matched = given.joint, match(given, names)
    assert prior is not None
    shared, places = matched.joint.terms if matched.joint else (), list(matched.joint_indices)
    position = {term: index for index, term in enumerate(prior.terms)}
    order, count = [position[term] for term in (*shared, *absent)], len(shared)
    # With b first, the Cholesky factor is [[L, 0], [B L, root of e]].
    prior = JointNormal.from_factor([*shared, *absent], prior.mean[order], prior.root[order])
    regression = solve_triangular(prior.root[:count, :count], prior.root[count:, :count].T, lower=True, trans="T").T
    mean = prior.mean[count:] + regression @ (posterior.mean[places] - prior.mean[:count])
    root = block_diag(posterior.root, prior.root[count:, count:])
    root[len(posterior.terms) :, : len(posterior.terms)] = regression @ posterior.root[places]
    return JointNormal((*posterior.terms, *absent), np.append(posterior.mean, mean), root)
