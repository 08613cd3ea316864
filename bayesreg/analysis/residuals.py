"""Residuals of each kind, at one plug-in value of the parameters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from bayesreg.analysis.sample import Sample, Uncertainty
from bayesreg.arguments import Array, check_choice, generator
from bayesreg.design.factorization import upper_triangle
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.spec import Spec

KINDS = ("response", "pearson", "deviance", "quantile")
_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class PlugIn:
    """The model at one value of its parameters: a classical estimate, or the centre or one draw of a ``posterior``."""

    spec: Spec
    values: Array
    posterior: Sample | None = None
    is_one_draw: bool = False

    @cached_property
    def distribution(self) -> OutcomeDistribution:
        return self.spec.distribution(self.values)

    @property
    def eta(self) -> Array:
        return self.distribution.eta

    @cached_property
    def expected(self) -> Array:
        return self.distribution.expected()

    @cached_property
    def root_information(self) -> Array:
        return np.sqrt(self.distribution.information())

    @cached_property
    def weighted_columns(self) -> Array:
        """The directions in which fitting has moved the residuals: the design's span, with rows weighted."""
        qr = self.spec.factorization
        matrix = self.spec.encoded.mean.matrix
        columns = qr.full_rank.orthonormal(matrix if qr.full_rank is qr else matrix[:, qr.independent])
        columns *= self.root_information[:, None]
        return columns

    @cached_property
    def basis(self) -> Array:
        """An orthonormal basis of those directions."""
        columns = self.weighted_columns
        return orthonormal_basis(columns, _ROUNDING * np.einsum("ij,ij->", columns, columns))

    @cached_property
    def leverage(self) -> Array:
        """The share of each residual's variance that fitting the mean has taken. One draw puts it all back."""
        if self.is_one_draw:
            return np.zeros(len(self.spec))
        if self.posterior is None:
            spread = self.basis
        else:  # The priors decide how far each row can pull the fit.
            drawn = self.posterior.values[:, self.spec.mean.coefficients.places]
            root = upper_triangle(drawn - drawn.mean(axis=0)) / np.sqrt(len(drawn))
            spread = self.spec.encoded.mean.matrix @ root.T * self.root_information[:, None]
        return np.minimum(np.einsum("ij,ij->i", spread, spread), 1.0)

    @cached_property
    def spare_rows(self) -> int:
        """The residuals' degrees of freedom. A classical fit ignores the priors, and so fits a ``constant()`` too."""
        if self.is_one_draw:
            return len(self.spec)
        fitted = self.spec.factorization.independent
        if self.posterior is not None:
            fitted = fitted[~self.spec.priors.fixed[self.spec.mean.coefficients.places][fitted]]
        return max(1, len(self.spec) - len(fitted))

    def as_sample(self, draws: int, seed: int) -> Sample:
        return Sample(self.spec, np.broadcast_to(self.values, (draws, len(self.values))), self.spec.family, seed)

    def uniform_residuals(self, seed: int, y: Array | None = None) -> Array:
        """Where each outcome falls in its own distribution; a count is placed at random within its step.

        This is what simulating many data sets and ranking the data among them tends to (Dunn and Smyth, 1996).
        """
        family, y = self.spec.family, self.spec.y if y is None else y
        upper = self.distribution.cdf(y)
        if not family.discrete:
            return upper
        lower = self.distribution.cdf(y - 1)
        return lower + generator(seed, "residuals").random(y.shape) * (upper - lower)

    def residuals(self, kind: object, seed: int) -> Array:
        kind = check_choice("kind", kind, KINDS)
        spec = self.spec
        if kind == "quantile":
            return self.uniform_residuals(seed)
        gap = spec.y - self.expected
        if kind == "response":
            return gap / spec.response.trials
        if kind == "deviance":
            return np.sign(gap) * np.sqrt(self.distribution.deviance(spec.y))
        return gap / np.maximum(self.distribution.as_in_glm().spread(), 1e-300)


def plug_in(uncertainty: Uncertainty, seed: int | None = None) -> PlugIn:
    """The estimates; or the posterior mean, with the median for the family's scalars, which are skewed.

    Group effects are fitted to few rows each, so residuals about their means are too small and seem to rise with
    the prediction. Given a ``seed``, one posterior draw is used instead: under a true model it is distributed as
    the true values are, so its residuals are exactly uniform and unrelated to its predictions.
    """
    if not isinstance(uncertainty, Sample):
        return PlugIn(uncertainty.spec, uncertainty.values)
    spec = uncertainty.spec
    if spec.groups and seed is not None:
        drawn = uncertainty.values[generator(seed, "one draw").integers(len(uncertainty))]
        return PlugIn(spec, drawn.copy(), uncertainty, is_one_draw=True)
    values = uncertainty.values.mean(axis=0)
    values[spec.blocks.scalars] = np.median(uncertainty.values[:, spec.blocks.scalars], axis=0)
    return PlugIn(spec, values, uncertainty)


def normal_scores(uniform: Array) -> Array:
    return special.ndtri(np.clip(uniform, 1e-12, 1 - 1e-12))


def orthonormal_basis(columns: Array, negligible: float) -> Array:
    """A basis of the directions in which the columns' sum of squares is more than ``negligible``."""
    sizes, axes = np.linalg.eigh(columns.T @ columns)
    informed = sizes > negligible
    return np.asarray(columns @ (axes[:, informed] / np.sqrt(sizes[informed])))
