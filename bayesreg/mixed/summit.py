"""The peak of a likelihood with group terms: as a point of a criterion, and as plain numbers that outlive it."""

from dataclasses import dataclass

import numpy as np

from bayesreg.arguments import Array
from bayesreg.classical.centering import from_bases, to_bases
from bayesreg.classical.points import point_of, reported_values, with_thresholds_moved
from bayesreg.mixed.criterion import Criterion
from bayesreg.mixed.gaussian import EXACT, REML, GaussianCriterion
from bayesreg.mixed.laplace import LAPLACE, LaplaceCriterion
from bayesreg.mixed.quadrature import QUADRATURE, QuadratureCriterion
from bayesreg.spec import Spec

METHODS = (REML, EXACT, LAPLACE, QUADRATURE)
NOTICED, _BADLY_OFF = 0.5, 1.0  # How far quadrature would move an estimate, in standard errors.


def make_criterion(spec: Spec, method: str, *, many_fits: bool = False) -> Criterion:
    """For quadrature it is Laplace's, which that corrects."""
    if method in (REML, EXACT):
        return GaussianCriterion(spec, method, many_fits=many_fits)
    return LaplaceCriterion(spec, many_fits=many_fits)


@dataclass(frozen=True, eq=False)
class Findings:
    """``values`` has the coefficients and scalars as reported, and ``root`` is that of ``Estimates``.

    In both, each term's part of theta stands where the model has its sds and correlations.
    """

    method: str
    values: Array
    root: Array
    log_likelihood: float
    laplace_error: float

    def on(self, criterion: Criterion) -> "Summit":
        """The criterion may be of the same cases in other rows."""
        spec, first = criterion.spec, criterion.theta.start
        order = np.append(np.arange(first), criterion.groupings.theta_places)
        point = np.append(point_of(spec, self.values[:first]), self.values[order][first:])
        root = np.ascontiguousarray(to_bases(spec, with_thresholds_moved(spec, self.root[order].T, -1)).T)
        criterion = criterion.settled_at(point)
        if self.method == QUADRATURE:
            assert isinstance(criterion, LaplaceCriterion)
            criterion = QuadratureCriterion(criterion, root)
        return Summit(criterion, point, self.log_likelihood, root, self.laplace_error)


@dataclass(frozen=True, eq=False)
class Summit:
    """``root`` times its transpose is the covariance of the ``point``. It has no variance in a scalar at its edge.

    ``laplace_error`` is how many standard errors Laplace's approximation is off by, if that was measured.
    """

    criterion: Criterion
    point: Array
    log_likelihood: float
    root: Array
    laplace_error: float = 0.0

    @property
    def theta(self) -> Array:
        return self.point[self.criterion.theta]

    @property
    def searched_root(self) -> Array:
        return self.root[self.criterion.searched, self.criterion.searched]

    def findings(self) -> Findings:
        spec, first = self.criterion.spec, self.criterion.theta.start
        order = np.argsort(np.append(np.arange(first), self.criterion.groupings.theta_places))
        values = np.append(reported_values(spec, self.point[None, :first])[0], self.theta)[order]
        root = with_thresholds_moved(spec, from_bases(spec, self.root.T)).T[order]
        return Findings(self.criterion.method, values, root, self.log_likelihood, self.laplace_error)

    def describe_approximation(self) -> str:
        off = f"{self.laplace_error:.1f} standard errors"
        if self.criterion.method == QUADRATURE:
            return (
                "The groups say too little for Laplace's approximation, which glmer uses by default, so the effects "
                "were integrated out by adaptive quadrature."
            )
        if self.laplace_error < NOTICED:
            return ""
        return (
            f"The groups say little, and Laplace's approximation is off: quadrature would move an estimate by about "
            f"{off}. It usually makes the groups seem too alike. sample() needs no approximation."
        )

    @property
    def is_badly_off(self) -> bool:
        return self.criterion.method != QUADRATURE and self.laplace_error > _BADLY_OFF
