"""The linear predictor at the average row of a subgroup, such as the controls: what borrowed priors are about."""

from dataclasses import dataclass

import numpy as np

from bayesreg.arguments import Array
from bayesreg.priors.altered import given_values, normal_priors_of
from bayesreg.priors.distributions import Normal
from bayesreg.priors.in_force import PriorsInForce
from bayesreg.priors.marginal import Marginal, MixtureMarginal
from bayesreg.review.subgroup import subgroup_of
from bayesreg.spec import Spec


@dataclass(frozen=True, eq=False)
class SubgroupLevel:
    """It is ``weights @ parameters``, in the priors' coordinates. The earlier model lacked the ``added`` ones."""

    name: str
    cases: float
    weights: Array
    added: list[int]

    def prior(self, priors: PriorsInForce, values: Array) -> Marginal | None:
        """Given these ``values`` of what was added, whose own priors are beside the point. None unless it is normal."""
        weights, joined = self.weights.copy(), [index for index in self.added if index in priors.joint_indices]
        shift, weights[joined] = weights[joined] @ values[joined], 0.0
        normals = normal_priors_of(given_values(priors, {k: values[k] for k in joined}), weights[None])
        members = tuple((chance, Marginal(Normal(shift + mean[0], abs(root[0, 0])))) for chance, mean, root in normals)
        return MixtureMarginal(members[0][1].distribution, exact=members) if members else None


def subgroup_level(spec: Spec) -> SubgroupLevel | None:
    subgroup = subgroup_of(spec)
    if subgroup is None or spec.family.has_categories:
        return None
    seen, weights = spec.on_rows(subgroup.rows), np.zeros(len(spec.parameters))
    weights[spec.mean.coefficients.places] = spec.priors.columns(seen.column_means[0][None])[0]
    earlier = {spec.names.find(name) for name in spec.given.meanings}
    added = [index for index in spec.mean.coefficients.indices if index not in earlier]
    return SubgroupLevel(subgroup.name, seen.case_count, weights, added) if np.delete(weights, added).any() else None
