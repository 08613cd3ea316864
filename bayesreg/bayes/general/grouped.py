"""Suit the general engine's coordinates to each mode of a posterior with group terms.

With the effects rescaled as in ``effects``, the highest point over parameters and effects together is near the
parameters' own mode. So climb there from each rough fit, and then let the effects follow the parameters as their best
values do. What is left of them is about standard normal.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize
from scipy.linalg import block_diag
from scipy.sparse.linalg import LinearOperator, cg

from bayesreg.arguments import Array
from bayesreg.bayes.general.effects import EffectScaling, level_information
from bayesreg.bayes.general.guesses import RoughGuesses
from bayesreg.bayes.general.log_density import ModelDensity
from bayesreg.bayes.general.target import Following, GeneralTarget
from bayesreg.bayes.grouped.starts import SECOND_PEAK_LOG_ODDS
from bayesreg.bayes.kernel.target import Whitening
from bayesreg.bayes.problem import Problem, heavy_tailed_priors
from bayesreg.bayes.propriety import is_spike
from bayesreg.bayes.rows import ReducedRows
from bayesreg.parts.terms import GroupEffects
from bayesreg.spec import Spec

_MOST_STEPS, _LEVEL_SLOPE = 500, 0.1
_NUDGE = 1e-4  # For finite differences, in rough standard deviations.
_MOST_CONJUGATE_STEPS = 100


@dataclass(frozen=True, eq=False)
class _Coordinates:
    """A map between all values, in the priors' coordinates, and the vectors that ``density`` takes."""

    density: ModelDensity
    information: list[Array]
    tilt: Array
    tilt_origin: float

    def log_density(self, free: Array) -> tuple[float, Array]:
        return self.density(free, self.tilt, self.tilt_origin, *self.information)

    def _scalings(self, free: Array, values: Array) -> list[tuple[GroupEffects, Array, EffectScaling]]:
        spec, found = self.density.spec, []
        growth = np.exp(self.tilt @ free[: len(self.tilt)] - self.tilt_origin)
        for group, information in zip(spec.groups, self.information, strict=True):
            root, grown = group.covariance_root(values), information * (growth if group in spec.mean.groups else 1.0)
            found.append((group, root, EffectScaling(root, grown, group.term.width, self.density.prior_weight)))
        return found

    def to_free(self, values: Array) -> Array:
        free = _free_parameters(self.density.spec, values)
        for group, root, scaling in self._scalings(free, values):
            standardized = np.linalg.lstsq(root, group.of(values).T, rcond=None)[0].T
            free[group.effects] = np.column_stack(scaling.scaled(standardized)).ravel()
        return free

    def to_values(self, free: Array) -> Array:
        values = _from_free_parameters(self.density.spec, free)
        for group, root, scaling in self._scalings(free, values):
            values[group.effects] = (np.column_stack(scaling.unscaled(group.of(free))) @ root.T).ravel()
        return values


def _free_parameters(spec: Spec, values: Array) -> Array:
    count = len(spec.parameters)
    return np.append(spec.priors.bounds.to_free(spec.blocks.to_sampled(values)[:count]), values[count:])


def _from_free_parameters(spec: Spec, free: Array) -> Array:
    count = len(spec.parameters)
    values = np.append(spec.priors.bounds.from_free(free[:count]), free[count:])
    spec.blocks.from_sampled_in_place(values)
    return values


class GeneralGroupedPosterior:
    """If ``raw``, NUTS moves each effect as it is, and nothing is climbed."""

    def __init__(self, spec: Spec, rows: ReducedRows, *, raw: bool) -> None:
        self.spec, self.raw, self.count = spec, raw, len(spec.parameters)
        self.density = ModelDensity(spec, likelihood=True, prior_weight=0.0 if raw else 1.0)
        self.guesses = RoughGuesses(spec, rows)

    def problems(self) -> list[Problem]:
        """The same posterior several times over, each in coordinates that suit one mode."""
        if self.raw:
            return [self._problem(self.guesses.fits[0])]
        modes: list[Array] = []
        for guess in self.guesses.with_other_scales():
            mode = self._climbed(guess)
            if not any(self._alike(mode, other) for other in modes):
                modes.append(mode)
        moved = [self.guesses.with_groups_moved(mode, 0.0) for mode in modes]
        return [self._problem(mode) for mode in modes] + [
            self._problem(self._climbed(values)) for values in moved if values is not None
        ]

    def _alike(self, first: Array, second: Array) -> bool:
        apart = (_free_parameters(self.spec, first) - _free_parameters(self.spec, second))[: self.count]
        return bool(np.abs(np.linalg.solve(self._rough_scale(first), apart)).max() < 1)

    def _rough_scale(self, values: Array) -> Array:
        """Of the free parameters: as if there were no effects, and as if those were known."""
        spec, spreads = self.spec, np.full(self.count, len(self.spec) ** -0.5)
        for group in spec.groups:
            spreads[group.sds] = spreads[group.correlations] = len(group.term.levels) ** -0.5
        return block_diag(self.guesses.coefficient_scale(values), np.diag(spreads[spec.coefficient_count :]))

    def _row_information(self, values: Array) -> list[Array]:
        """About each predictor. For those beside the mean's it is the mean square of the rows' scores."""
        spec = self.spec
        outcome = spec.distribution(spec.priors.reported(values))
        information, names = [outcome.information()], [parameter.name for parameter in spec.family.parameters]
        for predictor in spec.predictors[1:]:
            parameters, place = list(outcome.parameters), names.index(predictor.parameter)
            parameters[place] = predictor.link.to_parameter(predictor.link.forward(parameters[place]) + _NUDGE)
            change = replace(outcome, parameters=parameters).log_density(spec.y) - outcome.log_density(spec.y)
            information.append(np.full(len(spec), min(np.mean((change / _NUDGE) ** 2), 2.0)))  # A normal's sigma has 2.
        return [np.nan_to_num(each, posinf=0.0) for each in information]

    def _coordinates(self, values: Array) -> _Coordinates:
        spec, tilt = self.spec, np.zeros(self.count)
        if self.raw:
            identities = [np.tile(np.eye(group.term.width), (len(group.term.levels), 1, 1)) for group in spec.groups]
            return _Coordinates(self.density, identities, tilt, 0.0)
        of_rows, free = self._row_information(values), _free_parameters(spec, values)
        information = [
            level_information(spec.group_rows(group), of_rows[predictor.number], len(group.term.levels))
            for predictor in spec.predictors
            for group in predictor.groups
        ]
        spreads = np.linalg.norm(self._rough_scale(values), axis=1)
        for index in range(spec.mean.coefficients.count, spec.blocks.scalars.stop):
            nudged = free.copy()
            nudged[index] += _NUDGE * spreads[index]
            outcome = spec.distribution(spec.priors.reported(_from_free_parameters(spec, nudged)))
            tilt[index] = np.nan_to_num(np.log(outcome.information() / of_rows[0]), posinf=0.0, neginf=0.0).mean()
        tilt /= _NUDGE * spreads
        return _Coordinates(self.density, information, tilt, float(tilt @ free[: self.count]))

    def _climbed(self, guess: Array) -> Array:
        """First with the scales held, so that the effects come to suit them, and not the other way about."""
        spec, values = self.spec, guess
        # With an effect for each row the top lies where the noise vanishes, unless the rescaling is exact.
        noise_may_vanish = spec.family.noise_can_vanish and sum(group.count for group in spec.mean.groups) >= len(spec)
        later = () if noise_may_vanish and not spec.least_squares else (self.count, self.count)
        for moving in (spec.coefficient_count, *later):
            higher, is_level = self._higher(values, moving)
            if not np.isfinite(higher).all():
                break
            if not is_level and not spec.family.discrete and is_spike(spec, spec.priors.reported(higher)):
                return guess
            values = higher
        return values

    def _higher(self, values: Array, moving: int) -> tuple[Array, bool]:
        """The top for the effects and the first ``moving`` parameters, by L-BFGS; and whether it is level there."""
        coordinates, scale, count = self._coordinates(values), self._rough_scale(values)[:, :moving], self.count
        start = coordinates.to_free(values)

        def moved(step: Array) -> Array:
            return start + np.append(scale @ step[:moving], step[moving:])

        def depth(step: Array) -> tuple[float, Array]:
            height, slopes = coordinates.log_density(moved(step))
            if not (np.isfinite(height) and np.isfinite(slopes).all()):
                return np.inf, np.zeros(len(step))
            return -height, -np.append(slopes[:count] @ scale, slopes[count:])

        origin, options = np.zeros(len(start) - count + moving), {"maxiter": _MOST_STEPS, "gtol": 1e-3, "ftol": 1e-12}
        found = optimize.minimize(depth, origin, jac=True, method="L-BFGS-B", options=options)
        return coordinates.to_values(moved(found.x)), bool(np.abs(found.jac).max() < _LEVEL_SLOPE)

    def _following(self, coordinates: _Coordinates, free: Array, scale: Array) -> Following:
        """How the effects' best values w move with the parameters p: H_ww dw = -H_wp dp, by conjugate gradients."""
        count, slopes = self.count, coordinates.log_density(free)[1]
        size = len(free) - count

        def bent(of_parameters: Array, of_effects: Array) -> Array:
            """The effects' part of minus the Hessian times this direction."""
            step = _NUDGE / max(1e-100, float(np.linalg.norm(np.append(of_parameters, of_effects))))
            ahead = coordinates.log_density(free + step * np.append(scale @ of_parameters, of_effects))[1]
            return (slopes - ahead)[count:] / step

        curvature = LinearOperator((size, size), lambda direction: bent(np.zeros(count), direction), dtype=float)
        moves = np.zeros((size, count))
        for index, direction in enumerate(np.eye(count)) if not self.raw else ():
            move, failed = cg(curvature, -bent(direction, np.zeros(size)), rtol=1e-3, maxiter=_MOST_CONJUGATE_STEPS)
            if not failed and np.isfinite(move).all():
                moves[:, index] = move
        by_free = np.linalg.solve(scale.T, moves.T).T
        return Following(free[count:] - by_free @ free[:count], by_free)

    def _problem(self, mode: Array) -> Problem:
        spec, count, coordinates, scale = self.spec, self.count, self._coordinates(mode), self._rough_scale(mode)
        free = coordinates.to_free(mode)
        following = self._following(coordinates, free, scale)

        def values_at(parameters: Array, z: Array | float = 0.0) -> Array:
            return coordinates.to_values(np.append(parameters, following.origin + following.slopes @ parameters + z))

        def complete(draws: Array, rng: np.random.Generator) -> Array:
            parameters, z = np.hsplit(draws.reshape(-1, draws.shape[-1]), [count])
            z = z if z.size else rng.standard_normal((len(z), len(following.origin)))
            with np.errstate(all="ignore"):
                values = [values_at(*each) for each in zip(spec.priors.bounds.to_free(parameters), z, strict=True)]
            return np.reshape(values, (*draws.shape[:-1], -1))

        def with_groups_moved(whitening: Whitening) -> Problem | None:
            moved = self.guesses.with_groups_moved(values_at(whitening.center), SECOND_PEAK_LOG_ODDS)
            return None if moved is None else self._problem(self._climbed(moved))

        return Problem(
            GeneralTarget(coordinates.log_density, spec.priors.bounds, following),
            [Whitening(free[:count], scale)],
            {index: index for index, parameter in enumerate(spec.parameters) if parameter.role != "cor"},
            complete,
            heavy_tailed_priors(spec),
            lambda whitening: self._problem(self._climbed(values_at(whitening.center))),
            with_groups_moved,
        )
