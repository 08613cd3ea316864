"""What each prior is worth, in rows like the model's.

That is the prior's information over one row's. A mixture's is the expected local information ratio of Neuenschwander
and others (2020), which counts its sharp part for more than its variance would.
"""

import math

import numpy as np
import pandas as pd
from scipy import special

from bayesreg.analysis.data_alone import data_alone
from bayesreg.analysis.sample import normal_scores
from bayesreg.analysis.subgroup_level import subgroup_level
from bayesreg.arguments import Array
from bayesreg.design.factorization import upper_triangle
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.families.thresholds import THRESHOLD
from bayesreg.priors.marginal import Marginal, MixtureMarginal
from bayesreg.review.carrying import derived_parameters
from bayesreg.review.subgroup import subgroup_of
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
    errors, alone, root = np.full(len(marginals), np.nan), data_alone(spec), None
    if alone is not None:
        errors[list(alone.spreads)] = [spread.std_error[0] for spread in alone.spreads.values()]
        root = alone.normal.factor
    elif spec.factorization.rank == spec.mean.coefficients.count and not spec.groups:
        root = _expected_root(spec, _at_centers(spec, centers, scales))
        errors[: len(root)] = np.linalg.norm(root, axis=1)
    table = _table(list(priors.names), scales, errors, spec.case_count)
    subgroup, source = subgroup_of(spec), spec.given.source
    if source is None or (subgroup is None and spec.frozen_priors is None):
        return table
    # The earlier rows were of another design, and none of them can count for more than one of these.
    seen, derived = spec if subgroup is None else spec.on_rows(subgroup.rows), list(derived_parameters(spec))
    size = seen.total_size / seen.case_count
    most = source.size / min(1.0, source.widen) ** 2 / size
    rows = table["rows"].to_numpy(copy=True)
    rows[derived] = np.minimum(rows[derived] * seen.case_count / spec.case_count, most)
    table["rows"] = rows
    if (level := _of_subgroup(spec, centers, root)) is not None:
        table = pd.concat([level.assign(rows=level["rows"].clip(upper=most)), table])
    if size == 1:
        return table
    return table.assign(**{"trials" if spec.family.takes_trials else "exposure": table["rows"] * size})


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


def _of_subgroup(spec: Spec, centers: Array, root: Array | None) -> pd.DataFrame | None:
    level = subgroup_level(spec)
    if level is None or (prior := level.prior(spec.priors, centers)) is None:
        return None
    error = math.nan if root is None else float(np.linalg.norm(level.weights[: len(root)] @ root))
    return _table([level.name], np.array([_width(prior)]), np.array([error]), level.cases)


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
