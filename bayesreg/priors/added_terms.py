"""Carry the priors from a least-squares model into one with more terms.

Say the earlier fit was ``y ~ 1``, with an intercept of 50, and the new one is ``y ~ age``. The 50 is not the new
intercept, at age 0. It is the line's height at the mean age: Intercept + mean(age) * slope. In general a fit of the
columns X1 that leaves out X2 estimates

    g = b1 + A b2,    where A holds the coefficients of X2 regressed on X1.

So the earlier priors go on g, the added columns keep priors of their own, and b1 = g - A b2. The earlier fit then says
nothing about b2, as it should. A comes from the new rows, which must be from the same population as the earlier ones.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from bayesreg.arguments import Array
from bayesreg.design.factorization import Factorization, upper_triangle
from bayesreg.priors.in_force import PriorsInForce
from bayesreg.priors.joint import NO_TERMS, JointNormal, mixed
from bayesreg.priors.prior_set import FittedRows
from bayesreg.priors.scales import scale_of

_ROUNDING = 1e-10  # A variance this far below the mean square is that of a constant.
_FALSE_ALARMS = 1e-4  # How often two samples of one population are taken for different populations.


def column_moments(qr: Factorization) -> Array:
    """A row for each column of the design: its mean and its standard deviation."""
    means = qr.means[:-1]
    squares = np.sum(qr.triangle[:, :-1] ** 2, axis=0) / qr.total_weight
    variances = squares - (means - qr.shift) ** 2
    return np.column_stack([means, np.sqrt(np.where(variances > _ROUNDING * squares, variances, 0))])


def moved_column(
    earlier: FittedRows, names: Sequence[str], qr: Factorization, matrix: Array, counts: Array
) -> str | None:
    """A column whose mean or spread differs from the earlier rows' by more than chance allows.

    Here and below, each row stands for ``counts`` cases.
    """
    shared = [(index, name) for index, name in enumerate(names) if name in earlier.moments]
    limit = -special.ndtri(_FALSE_ALARMS / (4 * max(len(shared), 1)))  # Two figures a column, and two tails.
    noise, moments = np.sqrt(1 / max(earlier.count, 1) + 1 / counts.sum()), column_moments(qr)
    for index, name in shared:
        (earlier_mean, earlier_sd), (mean, sd) = earlier.moments[name], moments[index]
        larger_sd = max(sd, earlier_sd)
        if not larger_sd:
            continue
        # A standard deviation's relative variance is (kurtosis - 1) / 4n. Small samples understate the kurtosis.
        kurtosis = max(3.0, float(np.average(((matrix[:, index] - mean) / (sd or 1.0)) ** 4, weights=counts)))
        gap = max(abs(mean - earlier_mean), abs(sd - earlier_sd) / np.sqrt((kurtosis - 1) / 4))
        if gap > limit * noise * larger_sd:
            return name
    return None


def told_apart(qr: Factorization, added: Sequence[int]) -> bool:
    """Whether the rows determine A: no column of the earlier model is a combination of its others."""
    kept = [index for index in range(len(qr.constant)) if index not in added]
    triangle = upper_triangle(qr.triangle[:, [*kept, -1]])
    return Factorization(triangle, qr.constant[kept], qr.means[[*kept, -1]], qr.rows, qr.total_weight).rank == len(kept)


@dataclass(frozen=True, eq=False)
class Restatement:
    """The earlier fit's coefficients, in this model's: g = offset + weights @ b + noise @ (standard normals).

    g has an entry for each of the columns ``kept``. The others that matter are ``added``.
    """

    kept: Sequence[int]
    added: Sequence[int]
    weights: Array
    offset: Array
    noise: Array

    @classmethod
    def linear(cls, kept: Sequence[int], added: Sequence[int], regression: Array, noise: Array, count: int) -> Self:
        weights = np.eye(count)[kept]
        weights[:, added] = regression
        return cls(kept, added, weights, np.zeros(len(kept)), noise)


def restate_least_squares(
    kept: Sequence[int], added: Sequence[int], qr: Factorization, matrix: Array, weights: Array, counts: Array,
    earlier_rows: int,
) -> Restatement:  # fmt: skip
    centered_regression = np.linalg.solve(*_kept_triangle(qr, kept, added))
    regression = _uncentered(qr, kept, centered_regression) + np.outer(qr.constant[kept], qr.shift[added])
    noise = _sampling_noise(qr, matrix, weights, counts, kept, added, centered_regression, earlier_rows)
    return Restatement.linear(kept, added, regression, noise, matrix.shape[1])


def carry_over(
    priors: PriorsInForce,
    derived: Collection[int],
    added: Sequence[int],
    restate: Callable[[Array, Array], Restatement],
) -> PriorsInForce:
    """One joint prior for the ``derived`` and the ``added`` coefficients. Those not yet in it have normal priors.

    ``restate`` is given each part of the prior on the derived ones, as a mean and a root.
    """
    members, moved, total = sorted({*derived, *added, *priors.joint_indices}), sorted(derived), len(priors.names)
    terms, scales = [priors.names[k] for k in members], [scale_of(priors.blocks.parameters[k]) for k in members]

    def laid_out(normal: JointNormal) -> tuple[Array, Array]:
        mean, factor, in_joint = np.zeros(total), np.zeros((total, total)), list(priors.joint_indices)
        for index in set(members) - set(in_joint):
            mean[index], factor[index, index] = priors.marginals[index].location_and_scale
        mean[in_joint], factor[np.ix_(in_joint, in_joint)] = normal.mean, normal.root
        return mean, factor

    def converted(normal: JointNormal, restated: Restatement) -> JointNormal:
        places, (mean, factor) = [restated.kept.index(index) for index in moved], laid_out(normal)
        weights, noise = restated.weights[places], np.zeros((total, restated.noise.shape[1]))
        mean[moved], noise[moved] = mean[moved] - restated.offset[places], restated.noise[places]
        factor = np.hstack([factor, noise])
        for values in (mean, factor):
            values[moved] = np.linalg.solve(weights[:, moved], values[moved] - weights[:, added] @ values[added])
        return JointNormal.from_factor(terms, scales, mean[members], factor[members])

    joint = priors.joint or NO_TERMS
    by_part = {
        name: restate(*(each[moved] for each in laid_out(part.nearest))) for name, (_, part) in joint.parts().items()
    }
    return replace(
        priors,
        marginals={index: marginal for index, marginal in priors.marginals.items() if index not in members},
        joint=mixed(each._replace(normal=converted(each.normal, by_part[each.part])) for each in joint.components),
        joint_indices=tuple(members),
    )


def _kept_triangle(qr: Factorization, kept: Sequence[int], added: Sequence[int]) -> tuple[Array, Array]:
    """R of the kept columns, and the added columns in the same rotation."""
    triangle = upper_triangle(qr.triangle[:, [*kept, *added]])[: len(kept)]
    return triangle[:, : len(kept)], triangle[:, len(kept) :]


def _uncentered(qr: Factorization, kept: Sequence[int], centered: Array) -> Array:
    """Coefficients of the kept columns (first axis), from those of the centred columns."""
    return np.asarray(centered - np.outer(qr.constant[kept], qr.shift[kept] @ centered))


def _sampling_noise(
    qr: Factorization, matrix: Array, weights: Array, counts: Array, kept: Sequence[int], added: Sequence[int],
    regression: Array, earlier_rows: int,
) -> Array:  # fmt: skip
    """A root of the covariance of A b2 from sample to sample, by the sandwich, at the least-squares b2.

    The mean age of these rows is not quite that of the earlier ones. Without this, a large earlier study would make
    the intercept as sure as if it were.
    """
    coefficients = np.zeros(matrix.shape[1])
    coefficients[qr.independent] = qr.full_rank.solution
    columns = matrix[:, kept] - qr.shift[kept]
    unexplained = (matrix[:, added] - qr.shift[added] - columns @ regression) @ coefficients[added]
    inverse = np.linalg.inv(_kept_triangle(qr, kept, added)[0])
    scores = columns @ inverse * (weights * unexplained * np.sqrt(counts))[:, None]
    variances, axes = np.linalg.eigh(scores.T @ scores)
    # The earlier fit allowed for its own share, but as noise of constant variance, which a curve's is not.
    allowed = np.average(weights * unexplained**2, weights=counts)
    overlooked = np.maximum(variances - allowed, 0) * counts.sum() / max(earlier_rows, 1)
    return _uncentered(qr, kept, inverse @ axes * np.sqrt(np.maximum(variances, 0) + overlooked))
