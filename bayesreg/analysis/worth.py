"""What each prior is worth, in rows like the model's.

That is the prior's information over one row's. A mixture's is the expected local information ratio of Neuenschwander
and others (2020), which counts its sharp part for more than its variance would.
"""

import math

import numpy as np
import pandas as pd
from scipy import special

from bayesreg.analysis.data_alone import DataAlone, data_alone
from bayesreg.analysis.sample import normal_scores
from bayesreg.arguments import Array
from bayesreg.design.factorization import upper_triangle
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.thresholds import THRESHOLD
from bayesreg.priors.altered import normal_priors_of
from bayesreg.priors.distributions import Normal
from bayesreg.priors.marginal import Marginal, MixtureMarginal
from bayesreg.review.carrying import derived_parameters
from bayesreg.review.subgroup import Subgroup, subgroup_of
from bayesreg.spec import Spec

_NODES = 1000
_STEP = 1e-3  # In standard deviations.


def prior_worth(spec: Spec) -> pd.DataFrame:
    """How many rows like these would pin each parameter down as tightly as its prior does."""
    priors = spec.priors
    marginals = [priors.marginal(index) for index in range(len(spec.parameters))]
    centers, scales = np.transpose(
        [(m.location_and_scale[0], _width(m)) if m.distribution.proper else (0.0, np.inf) for m in marginals]
    )
    errors, alone = np.full(len(marginals), np.nan), data_alone(spec)
    if alone is not None:
        errors[list(alone.spreads)] = [spread.std_error[0] for spread in alone.spreads.values()]
    elif spec.factorization.rank == spec.mean.coefficients.count and not spec.groups:
        found = np.linalg.norm(_expected_root(spec, _at_centers(spec, centers, scales)), axis=1)
        errors[: len(found)] = found
    table = _table(list(priors.names), scales, errors, spec.case_count)
    subgroup, source = subgroup_of(spec), spec.given.source
    if source is None or (subgroup is None and spec.frozen_priors is None):
        return table
    # The earlier rows were of another design, and none of them can count for more than one of these.
    seen, derived = spec if subgroup is None else spec.on_rows(subgroup.rows), list(derived_parameters(spec))
    trials = seen.response.average(np.broadcast_to(seen.response.trials, len(seen)))
    most = source.cases / min(1.0, source.widen) ** 2 / trials
    rows = table["rows"].to_numpy(copy=True)
    rows[derived] = np.minimum(rows[derived] * seen.case_count / spec.case_count, most)
    table["rows"] = rows
    if subgroup is not None and (level := _of_subgroup(spec, subgroup, alone, centers, scales)) is not None:
        table = pd.concat([level.assign(rows=level["rows"].clip(upper=most)), table])
    return table if trials == 1 else table.assign(trials=table["rows"] * trials)


def _table(names: list[str], scales: Array, errors: Array, rows: float) -> pd.DataFrame:
    # The ratio of the prior's precision to the data's. No number of rows is worth as much as a constant.
    ratio = np.divide(errors, scales, out=np.full(len(scales), np.inf), where=scales > 0) ** 2
    share = np.divide(ratio, 1 + ratio, out=np.ones(len(ratio)), where=scales > 0)
    columns = {"prior_sd": scales, "data_std_error": errors, "rows": rows * ratio, "share": share}
    return pd.DataFrame(columns, index=pd.Index(names, name="term"))


def _width(prior: Marginal) -> float:
    """For a mixture, the sd of the normal with as much information, E[(d log p / dx)²]."""
    if not isinstance(prior, MixtureMarginal):
        return prior.location_and_scale[1]
    information, ranks = 0.0, special.ndtr(normal_scores(_NODES))
    for weight, member in zip(prior.weights, prior.members, strict=True):
        points, (low, high) = member.quantile(ranks), prior.bounds
        step = _STEP * np.minimum(member.location_and_scale[1], np.minimum(points - low, high - points))
        slopes = (prior.log_density(points + step) - prior.log_density(points - step)) / (2 * step)
        information += weight * float(np.mean(slopes**2))
    # Near a bound the slope says little of the width.
    return float(np.clip(information**-0.5, min(each.location_and_scale[1] for each in prior.members), math.inf))


def _of_subgroup(
    spec: Spec, subgroup: Subgroup, alone: DataAlone | None, centers: Array, scales: Array
) -> pd.DataFrame | None:
    """A row for the linear predictor at the subgroup's average row. None if no one normal mixture is its prior."""
    seen, places = spec.on_rows(subgroup.rows), spec.mean.coefficients.places
    if spec.family.has_categories:
        return None
    weights = np.zeros((1, len(spec.parameters)))
    weights[0, places] = spec.priors.columns(seen.column_means[0][None])
    normals = normal_priors_of(spec.priors, weights) if weights.any() else []
    if not normals:
        return None
    members = tuple((chance, Marginal(Normal(mean[0], abs(root[0, 0])))) for chance, mean, root in normals)
    prior = MixtureMarginal(members[0][1].distribution, exact=members)
    error = math.nan
    if alone is not None:
        error = float(np.linalg.norm(weights @ alone.normal.factor))
    elif spec.factorization.rank == spec.mean.coefficients.count and not spec.groups:
        error = float(np.linalg.norm(weights[:, places] @ _expected_root(spec, _at_centers(spec, centers, scales))))
    return _table([subgroup.name], np.array([_width(prior)]), np.array([error]), seen.case_count)


def _at_centers(spec: Spec, centers: Array, scales: Array) -> OutcomeDistribution:
    """With no fit to go by, take the rows as they would be if the priors' centres were true."""
    centers, scalars = centers.copy(), spec.blocks.scalars
    centers[scalars] = np.where(np.isfinite(scales), centers, 1.0)[scalars]
    is_threshold = [scalar.role == THRESHOLD for scalar in spec.scalars]
    if any(is_threshold):  # Their priors may share one centre, which would leave no room between them.
        spaced = dict(zip(spec.family.parameters, spec.family.neutral_parameters(), strict=True))
        centers[scalars][is_threshold] = [spaced[each] for each in spec.scalars if each.role == THRESHOLD]
    return spec.distribution(spec.priors.reported(centers))


def _expected_root(spec: Spec, outcome: OutcomeDistribution) -> Array:
    """Of the covariance of the mean's coefficients, or of every category's, in the priors' coordinates."""
    columns, counts = spec.priors.columns(spec.encoded.mean.matrix), spec.response.frequencies
    if spec.family.predictor_for_each_category:
        designs = [spec.priors.columns(spec.encoded.mean.matrix, each.parameter) for each in spec.predictors]
        derivatives, order = outcome.predictor_derivatives(np.zeros(len(spec))), range(len(designs))
        assert derivatives is not None
        information = np.block(
            [
                [(designs[j].T * counts * derivatives[1][min(j, k), max(j, k)]) @ designs[k] for k in order]
                for j in order
            ]
        )
        return np.linalg.cholesky(np.linalg.inv(information))
    if spec.family.thresholds_replace_intercept:
        columns = np.column_stack([columns, np.ones(len(spec))])
    triangle = upper_triangle(columns * np.sqrt(counts * outcome.information())[:, None])
    return np.linalg.inv(triangle)[: spec.mean.coefficients.count]
