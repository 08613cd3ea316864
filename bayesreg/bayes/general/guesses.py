"""Rough values of everything in a model with group terms, one set near each place where a mode may be.

They are in the priors' coordinates, and within the priors' bounds.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from bayesreg.arguments import Array
from bayesreg.bayes.grouped.basis import CoefficientBasis
from bayesreg.bayes.grouped.starts import (
    NO_PRIOR,
    SCALE_JUMP,
    other_places,
    partial_fits,
    rough_fits,
    sds_under_given_correlations,
)
from bayesreg.bayes.grouped.system import largest_first
from bayesreg.bayes.quadratics import linked_parameters, scalar_parameters
from bayesreg.bayes.rows import ReducedRows
from bayesreg.design.factorization import upper_triangle
from bayesreg.families.distribution import OutcomeDistribution
from bayesreg.likelihood.penalized import EffectColumn, PenalizedFit
from bayesreg.spec import Spec


class RoughGuesses:
    """``fits`` come from fits of the mean alone."""

    def __init__(self, spec: Spec, rows: ReducedRows) -> None:
        self.spec, self.rows = spec, rows
        basis = CoefficientBasis(spec, rows, np.empty(0, dtype=np.intp))
        self.axes, prior = basis.of_the_mean()
        self.first = self._first_values(basis.origin)
        mean, origin = rows.encoded.mean, basis.origin[spec.mean.coefficients.places]
        self.regression = replace(
            rows.regression(spec.family), columns=mean.matrix @ self.axes, offset=mean.offset + mean.matrix @ origin
        )
        priors = [prior]
        if not spec.priors.defaults.issuperset(spec.mean.coefficients.indices):
            priors.append(replace(prior, whitener=prior.whitener * NO_PRIOR))
        fits = rough_fits(self.regression, priors, [column for _, _, column in self._effect_columns(self.first)])
        fits += partial_fits(spec, rows, self.regression, prior, fits)
        self.fits = [self._values_of(fit) for fit in fits]

    def _first_values(self, coefficients: Array) -> Array:
        """No effects yet, of a spread that would move their predictor by half of its unit."""
        spec, values = self.spec, np.zeros(self.spec.blocks.size)
        values[spec.blocks.coefficients] = coefficients
        mean_unit = spec.family.default_spread(spec.response, spec.encoded.mean.offset) or 1.0
        for group in spec.groups:
            sizes = np.maximum(np.sqrt(np.mean(spec.group_rows(group).values ** 2, axis=0)), 1e-100)
            values[group.sds] = (mean_unit if group in spec.mean.groups else 1.0) / 2 / sizes
        return values

    def _effect_columns(self, values: Array) -> list[tuple[int, slice, EffectColumn]]:
        """Of the mean's terms, largest first; each with the places of its standard deviation and of its effects."""
        found = []
        for group in filter(self.spec.mean.groups.__contains__, largest_first(self.spec)):
            rows = self.rows.encoded.groups[self.spec.groups.index(group)]
            assert rows is not None
            for k, sd in enumerate(values[group.sds]):
                places = slice(group.effects.start + k, group.effects.stop, group.term.width)
                column = EffectColumn(rows.levels, rows.values[:, k], values[places], sd, least_sd=sd / 10)
                found.append((group.sds.start + k, places, column))
        return found

    def _values_of(self, fit: PenalizedFit) -> Array:
        spec, values = self.spec, self.first.copy()
        values[spec.mean.coefficients.places] += self.axes @ fit.coefficients
        values[spec.blocks.scalars] = scalar_parameters(spec, fit.parameters)
        for predictor, linked in zip(spec.predictors[1:], linked_parameters(spec, fit.parameters), strict=True):
            part = self.rows.encoded.predictors[predictor.number]
            values[predictor.coefficients.places] = np.linalg.lstsq(part.matrix, linked - part.offset, rcond=None)[0]
        for (sd_place, places, _), column in zip(self._effect_columns(values), fit.effects, strict=True):
            values[sd_place], values[places] = column.sd, column.effects
        return self._within_bounds(values)

    def _within_bounds(self, values: Array) -> Array:
        spec, count = self.spec, len(self.spec.parameters)
        lower, upper = spec.priors.bounds.lower, spec.priors.bounds.upper
        values = np.array(spec.blocks.to_sampled(values))
        margin = np.minimum(np.abs(values[:count]) / 10 + 1e-100, (upper - lower) / 100)
        values[:count] = np.clip(values[:count], lower + margin, upper - margin)
        spec.blocks.from_sampled_in_place(values)
        return values

    def with_other_scales(self) -> list[Array]:
        """The fits; then the first with wide groups and narrow ones, and with each scale inflated to meet a prior."""
        spec, jumps = self.spec, []
        roles = np.array([parameter.role for parameter in spec.parameters])
        if spec.mean.coefficients.count > 1:
            jumps += [(np.flatnonzero(roles == "sd"), size) for size in (SCALE_JUMP, -SCALE_JUMP)]
        if len(spec.priors.defaults) < len(spec.parameters):
            scales = np.flatnonzero((spec.priors.bounds.lower == 0) & np.isinf(spec.priors.bounds.upper))
            jumps += [(place, SCALE_JUMP) for place in scales[:, None]]
            jumps += [(np.intersect1d(scales, index), -SCALE_JUMP) for index in sds_under_given_correlations(spec)]
        everywhere = np.arange(spec.blocks.size)
        moved = [self.fits[0] * np.exp(size * np.isin(everywhere, places)) for places, size in jumps]
        return [*self.fits, *map(self._within_bounds, moved)]

    def _outcome(self, values: Array) -> OutcomeDistribution:
        """In the reduced rows, whose offsets hold any fixed coefficients already."""
        return self.spec.distribution(values, self.rows.encoded, self.rows.response)

    def coefficient_scale(self, values: Array) -> Array:
        """A root of the coefficients' covariance if the rest were known, on the free scale."""
        spec, (_, whitener) = self.spec, self.spec.priors.normal_approximation
        precisions = [np.nan_to_num(self._outcome(values).information(), posinf=0.0), *[1.0] * len(spec.predictors[1:])]
        roots = [whitener]
        for predictor, part, precision in zip(spec.predictors, self.rows.encoded.predictors, precisions, strict=True):
            triangle = upper_triangle(part.matrix * np.sqrt(self.rows.counts * precision)[:, None])
            roots.append(triangle @ np.eye(len(whitener))[predictor.coefficients.places])
        root = solve_triangular(upper_triangle(np.vstack(roots)), np.eye(len(whitener)), check_finite=False)
        bounds, places = spec.priors.bounds, spec.blocks.coefficients
        slopes = np.maximum(bounds.slope(values[: len(spec.parameters)])[places], np.linalg.norm(root, axis=1))
        return root / np.where(np.isfinite(bounds.lower[places]), slopes, 1.0)[:, None]

    def with_groups_moved(self, values: Array, least_log_odds: float) -> Array | None:
        """With each group's effect at its other peak, if that has these odds; None if none has."""
        if not self.spec.family.resists_outliers:
            return None
        outcome, moved, touched = self._outcome(values), values.copy(), np.zeros(len(self.rows.y), dtype=bool)
        for _, places, column in self._effect_columns(values):
            other = other_places(self.regression, outcome.eta, outcome.parameters, column)
            # Two columns could each move to fit the same row, and together overshoot it.
            moving = (np.bincount(column.levels, touched, len(column.effects)) == 0) & (other.log_odds > least_log_odds)
            moved[places] += np.where(moving, other.shift, 0.0)
            touched |= moving[column.levels]
        return moved if touched.any() else None
