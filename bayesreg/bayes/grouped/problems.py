"""Fit the change of variables to a mode: alternate between the scales' mode and the likelihood's quadratic there."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from bayesreg.arguments import Array, Indices, blocks
from bayesreg.bayes.factors import likelihood_factors, places_without_jacobian, prior_factors
from bayesreg.bayes.grouped.basis import CoefficientBasis
from bayesreg.bayes.grouped.curvature import RowQuadratics, family_parameters, row_quadratics
from bayesreg.bayes.grouped.dispersion import scaled_with_dispersion, variance_split
from bayesreg.bayes.grouped.starts import (
    NO_PRIOR,
    SCALE_JUMP,
    SECOND_PEAK_LOG_ODDS,
    other_places,
    partial_fits,
    rough_fits,
    sds_under_given_correlations,
)
from bayesreg.bayes.grouped.system import EffectsSystem, largest_first
from bayesreg.bayes.kernel.bound_effects import BoundEffects, Quadratic
from bayesreg.bayes.kernel.target import Target, Whitening
from bayesreg.bayes.modes import climb
from bayesreg.bayes.plan import SamplingPlan, Unknowns
from bayesreg.bayes.problem import Problem, heavy_tailed_priors, start_at
from bayesreg.bayes.quadratics import linked_parameters, sampled_scalars
from bayesreg.bayes.rows import ReducedRows
from bayesreg.errors import BayesregError
from bayesreg.likelihood.penalized import EffectColumn
from bayesreg.memory import check_memory
from bayesreg.spec import Spec

MAX_RAW_EFFECTS = 2_000
_REFINEMENTS, _SETTLED = 8, 0.05  # At most; or until x moves by this many standard deviations, on average.
_SCORING_STEPS, _LONGEST_STEP, _NEARLY_SETTLED = 40, 1.0, 0.3  # The longest is in another predictor than the mean's.
_OVERSHOOT, _NO_LOSS = 1.5, 0.02  # A step's true curvature, over the expected one and in log density.
_WOBBLES = 8
_CELLS_AT_ONCE = 20_000_000
_COPIES_OF_PATTERN = 12


def grouped_problems(spec: Spec, rows: ReducedRows, plan: SamplingPlan) -> list[Problem]:
    """The same posterior several times over, each under a change of variables that suits one rough fit."""
    model = _GroupedPosterior(spec, rows, plan)
    first, *others = (model.problem(guess) for guess in model.rough_guesses())
    return [first if model.is_raw else _with_other_scales(spec, first), *others]


def _with_other_scales(spec: Spec, problem: Problem) -> Problem:
    """Slopes between groups and within them can disagree, and then wide and narrow groups are both modes.

    A prior that conflicts with the data can likewise be met by inflating any one scale.
    """
    start, target = problem.starts[0], problem.target
    assert isinstance(target, Target)
    scales = np.flatnonzero((target.lower == 0) & np.isinf(target.upper))
    sds = [place for index, place in problem.places.items() if spec.parameters[index].role == "sd"]
    moves: list[tuple[Indices, float]] = []
    if spec.mean.coefficients.count > 1 and target.split is None:
        moves += [(np.intersect1d(scales, sds), sign * SCALE_JUMP) for sign in (1, -1)]
    if len(spec.priors.defaults) < len(spec.parameters):
        moves += [(place, SCALE_JUMP) for place in scales[:, None]]
    moves += [
        (np.intersect1d(scales, problem.places[index]), -SCALE_JUMP) for index in sds_under_given_correlations(spec)
    ]
    everywhere = np.arange(target.dimension)
    moved = [replace(start, center=start.center + size * np.isin(everywhere, places)) for places, size in moves]
    return replace(problem, starts=[start, *moved])


@dataclass(frozen=True)
class _Guess:
    """Where a mode may be: what NUTS moves, and the linear predictors, as predictors by rows."""

    whitening: Whitening
    etas: Array


class _GroupedPosterior:
    def __init__(self, spec: Spec, rows: ReducedRows, plan: SamplingPlan) -> None:
        self.spec, self.rows, self.is_raw = spec, rows, plan.unknowns is Unknowns.RAW_EFFECTS
        self.effect_places = np.concatenate([np.arange(g.effects.start, g.effects.stop) for g in largest_first(spec)])
        self._check_size()
        self.basis = basis = CoefficientBasis(spec, rows, self.effect_places if self.is_raw else self.effect_places[:0])
        self.system = EffectsSystem(spec, rows, basis, may_be_exact=plan.may_integrate_effects)
        self.is_exact = plan.may_integrate_effects and self.system.is_whole
        self.mean_axes, self.mean_prior = basis.of_the_mean()
        mean = self.system.predictors[0]
        columns = mean.columns if len(spec.predictors) == 1 else rows.encoded.mean.matrix @ self.mean_axes
        self.regression = replace(rows.regression(spec.family), columns=columns, offset=mean.offset)
        self.scalar_places = [basis.place_of[index] for index in range(len(spec.parameters))[spec.blocks.scalars]]

        apart = [prior for prior in spec.priors.factors if not basis.is_solved_for(prior)]
        self.factors = prior_factors(apart, basis.place_of, len(basis.moved))
        if not self.is_exact:
            self.factors += likelihood_factors(spec, rows, self.system.inputs(), basis.place_of)
        lower, upper = np.full(len(basis.moved), -np.inf), np.full(len(basis.moved), np.inf)
        indices, places = list(basis.place_of), list(basis.place_of.values())
        lower[places], upper[places] = spec.priors.bounds.lower[indices], spec.priors.bounds.upper[indices]
        split = None if self.is_raw else variance_split(spec, self.regression, basis.place_of)
        self.bounds = Target([], lower, upper, split=split)

    def _check_size(self) -> None:
        count = len(self.effect_places)
        if self.is_raw and count > MAX_RAW_EFFECTS:
            raise BayesregError(
                f"precondition=False is for teaching, with up to {MAX_RAW_EFFECTS:,} effects; there are {count:,}."
            )
        what, remedy = "The effects' ties to the coefficients", "Use fewer predictors or groups."
        check_memory(what, count, self.spec.coefficient_count, _COPIES_OF_PATTERN, remedy)

    def problem(self, guess: _Guess) -> Problem:
        """Under the change of variables that suits the mode near ``guess``."""
        target, start = self._refined(guess)
        if (etas := self._moved_groups(target, start, 0.0)) is not None:
            target, start = self._refined(_Guess(start, etas))
        return self._as_problem(target, start)

    def _as_problem(self, target: Target, start: Whitening) -> Problem:
        spec, place_of = self.spec, self.basis.place_of
        settable = {
            index: place
            for index, place in place_of.items()
            if spec.parameters[index].role != "cor" and (index >= spec.coefficient_count or self.is_raw)
        }

        def suited_to(mode: Whitening) -> Problem:
            return self.problem(_Guess(mode, self.system.etas(self._best_x(target, self._theta(mode)))))

        def with_groups_moved(mode: Whitening) -> Problem | None:
            etas = self._moved_groups(target, mode, SECOND_PEAK_LOG_ODDS)
            return None if etas is None else self._as_problem(*self._refined(_Guess(mode, etas)))

        return Problem(
            target,
            [start],
            settable,
            lambda values, rng: self._complete(target, values, rng),
            {place_of[index]: prior for index, prior in heavy_tailed_priors(spec).items()},
            None if self.is_exact else suited_to,
            with_groups_moved,
        )

    def _theta(self, whitening: Whitening) -> Array:
        return self.bounds.whitened(whitening).parameters(np.zeros((1, len(self.basis.moved))))[0]

    def _scalars(self, theta: Array) -> Array:
        scalars = theta[self.scalar_places]
        self.spec.parts.scalar_blocks.from_sampled_in_place(scalars)
        return scalars

    def _best_x(self, target: Target, theta: Array) -> Array:
        return target.solve_effects(theta[None], np.zeros((1, target.layout.latent)))[0]

    def _refined(self, guess: _Guess) -> tuple[Target, Whitening]:
        start, etas, family = guess.whitening, guess.etas, self.spec.family
        theta, wobble = self._theta(start), None
        # Where the noise may shrink to nothing, each row's effect ends at the row itself, so the quadratic goes there.
        noise_may_vanish = self.bounds.split is not None and family.noise_can_vanish and not family.resists_outliers
        if noise_may_vanish:
            etas = family.link.forward(self.rows.y)[None]
        for _ in range(_REFINEMENTS):
            if len(etas) > 1 and not self.is_raw:
                etas, wobble = self._scored(theta, etas, wobble)
            quadratics = row_quadratics(self.spec, self.regression, etas, self._scalars(theta), wobble)
            target = self._target(theta, replace(quadratics, scores=0 * etas) if noise_may_vanish else quadratics)
            if family.resists_outliers and not self.is_raw:
                target, quadratics = self._without_overshoot(theta, target, quadratics, wobble)
            mode = None if self.is_exact or self.is_raw else climb(target, start)
            if mode is None:
                break
            start = mode.whitening
            if noise_may_vanish:
                break
            theta = self._theta(start)
            etas = self.system.etas(self._best_x(target, theta))
            if self._distance(quadratics, etas) < _SETTLED:
                break
        return target, start

    def _step_length(self, theta: Array, quadratics: RowQuadratics, step: Array) -> float:
        """How much to take of this step in the mean's predictor: all of it, unless that would go well past the top.

        A Student row close to the fit curves (nu + 3) / nu times as much as the expected information says. Under
        heavy tails whole steps therefore swing ever wider, and sigma grows to cover the misfit until the peak is lost.
        """
        if not self.spec.family.resists_outliers:
            return 1.0
        rows, eta = self.regression, quadratics.etas[0]
        parameters = family_parameters(self.spec, quadratics.etas, self._scalars(theta))
        gain = rows.log_likelihood(eta + step, parameters) - rows.log_likelihood(eta, parameters)
        expected, actual = quadratics.weights[0, 0] @ step**2, 2 * (quadratics.scores[0] @ step - gain)
        return float(expected / actual) if max(_OVERSHOOT * expected, _NO_LOSS) < actual < np.inf else 1.0

    def _without_overshoot(
        self, theta: Array, target: Target, quadratics: RowQuadratics, wobble: Array | None
    ) -> tuple[Target, RowQuadratics]:
        """The same, from near enough to the top that the quadratic's own top may be trusted."""
        for _ in range(_SCORING_STEPS):
            etas = quadratics.etas
            step = self.system.etas(self._best_x(target, theta))[0] - etas[0]
            if (length := self._step_length(theta, quadratics, step)) == 1:
                break
            etas = np.vstack([etas[0] + length * step, etas[1:]])
            quadratics = row_quadratics(self.spec, self.regression, etas, self._scalars(theta), wobble)
            target = self._target(theta, quadratics)
        return target, quadratics

    def _distance(self, quadratics: RowQuadratics, etas: Array) -> float:
        change = etas - quadratics.etas
        return float(np.sqrt(np.einsum("ji,jki,ki->", change, quadratics.weights, change) / self.system.pattern.size))

    def _scored(self, theta: Array, etas: Array, wobble: Array | None) -> tuple[Array, Array]:
        """Fisher scoring in short steps, with the scales held: one whole step in log(sigma) can overshoot far."""
        for _ in range(_SCORING_STEPS):
            quadratics = row_quadratics(self.spec, self.regression, etas, self._scalars(theta), wobble)
            target = self._target(theta, quadratics)
            z = np.random.default_rng(0).standard_normal((_WOBBLES + 1, target.layout.latent))
            z[0] = 0.0
            drawn = self.system.etas(target.solve_effects(np.tile(theta, (len(z), 1)), z).T)
            deviations = (drawn[0, :, 1:] - drawn[0, :, :1]).T
            wobble, step = np.vstack([deviations, -deviations]), drawn[..., 0] - etas
            if not np.isfinite(drawn).all():
                return etas, np.zeros_like(wobble)
            step[0] *= self._step_length(theta, quadratics, step[0])
            step[1:] /= max(1.0, np.abs(step[1:]).max() / _LONGEST_STEP)
            etas = etas + step
            if self._distance(quadratics, drawn[..., 0]) < _NEARLY_SETTLED:
                break
        assert wobble is not None
        return etas, wobble

    def _target(self, theta: Array, quadratics: RowQuadratics) -> Target:
        spec, basis, system = self.spec, self.basis, self.system
        data = Quadratic(system.quadratic(quadratics, theta), spec.case_count if self.is_exact else 0)
        if spec.scalars and len(spec.predictors) == 1:
            scalars, place = self._scalars(theta), self.scalar_places[0]
            data = scaled_with_dispersion(data, self.regression, quadratics.etas[0], scalars, place)
        effects = BoundEffects(
            system.pattern, data, system.prior_values, system.terms, basis.outer_origin, basis.mixing, len(theta),
            basis.outer_places,
        )  # fmt: skip
        bounds, free = self.bounds, places_without_jacobian(spec, basis.place_of)
        return Target(self.factors, bounds.lower, bounds.upper, effects, bounds.split, without_jacobian=free)

    def _effect_columns(self, theta: Array, x: Array) -> tuple[list[int], list[EffectColumn]]:
        """Of the mean's terms, largest first; and the place of each one's standard deviation."""
        places, columns = [], []
        for group, term in zip(self.system.groups, self.system.terms, strict=True):
            if group not in self.spec.mean.groups:
                continue
            rows = self.rows.encoded.groups[self.spec.groups.index(group)]
            assert rows is not None
            by_level = x[term.first_effect :][: group.count].reshape(term.levels, term.width)
            for k, sd in enumerate(theta[term.first_sd :][: term.width]):
                places.append(term.first_sd + k)
                columns.append(EffectColumn(rows.levels, rows.values[:, k], by_level[:, k], sd, least_sd=sd / 10))
        return places, columns

    def _moved_groups(self, target: Target, mode: Whitening, least_log_odds: float) -> Array | None:
        """The linear predictors with each group at its other peak, if that has these odds; None if none has."""
        if not self.spec.family.resists_outliers or self.is_raw:
            return None
        theta = self._theta(mode)
        x = self._best_x(target, theta)
        etas, change = self.system.etas(x), np.zeros(len(self.rows.y))
        parameters = family_parameters(self.spec, etas, self._scalars(theta))
        for column in self._effect_columns(theta, x)[1]:
            other = other_places(self.regression, etas[0], parameters, column)
            # Two columns could each move to fit the same row, and together overshoot it.
            untouched = np.bincount(column.levels, change != 0, len(column.effects)) == 0
            change += other.change_in_eta(column, untouched & (other.log_odds > least_log_odds))
        etas[0] += change
        return etas if change.any() else None

    def rough_guesses(self) -> list[_Guess]:
        """Where to climb from. The rough fits are of the mean alone, with the family's parameters alike in all rows."""
        spec, regression, theta = self.spec, self.regression, self._first_theta()
        parameters = regression.parameters_at(regression.offset)
        as_least_squares = self._guess(theta, regression.linked_outcome, parameters)
        if spec.least_squares or self.is_raw:
            return [as_least_squares]
        priors = [self.mean_prior]
        if not spec.priors.defaults.issuperset(spec.mean.coefficients.indices):
            priors.append(replace(self.mean_prior, whitener=self.mean_prior.whitener * NO_PRIOR))
        sd_places, columns = self._effect_columns(theta, np.zeros(self.system.effect_count))
        # In small groups, discounting outliers from the first can lead every rough fit to pass through one row of each.
        guesses = [as_least_squares] if spec.family.resists_outliers and len(spec.predictors) == 1 else []
        fits = rough_fits(regression, priors, columns)
        for fit in fits + partial_fits(spec, self.rows, regression, self.mean_prior, fits):
            theta[sd_places] = [column.sd for column in fit.effects]
            guesses.append(self._guess(self._with_coefficients(theta, fit.coefficients), fit.eta, fit.parameters))
        return guesses

    def _with_coefficients(self, theta: Array, of_mean: Array) -> Array:
        coefficients, outer = self.basis.origin.copy(), len(self.basis.moved_origin)
        coefficients[self.spec.mean.coefficients.places] += self.mean_axes @ of_mean
        return np.append(coefficients[self.basis.moved[:outer]], theta[outer:])

    def _first_theta(self) -> Array:
        """Effects that move their predictor by half of its unit, and no correlations."""
        spec, rows = self.spec, self.rows
        weighted = replace(rows.response, weights=rows.response.weights * rows.counts)
        mean_unit = spec.family.default_spread(weighted, self.regression.offset) or 1.0
        scales = [1.0] * len(spec.scalars)
        for group, term_rows in zip(spec.groups, rows.encoded.groups, strict=True):
            assert term_rows is not None
            unit = mean_unit if group in spec.mean.groups else 1.0
            scales += [*unit / 2 / np.maximum(np.sqrt(np.mean(term_rows.values**2, axis=0)), 1e-100)]
            scales += [0.5] * len(group.term.pairs)
        return np.append(self.basis.moved_origin, scales)

    def _guess(self, theta: Array, eta: Array, parameters: Array) -> _Guess:
        theta, outer = theta.copy(), len(self.basis.moved_origin)
        sizes = theta.copy()
        theta[self.scalar_places], sizes[self.scalar_places] = sampled_scalars(self.spec, parameters)
        root = block_diag(np.linalg.inv(self.basis.moved_mixing) if outer else np.eye(0), np.diag(sizes[outer:]) / 5)
        etas = np.array(np.broadcast_arrays(eta, *linked_parameters(self.spec, parameters)))
        return _Guess(start_at(self.bounds, theta, root), etas)

    def _complete(self, target: Target, draws: Array, rng: np.random.Generator) -> Array:
        """All the model's values from the sampler's. Any z that it did not move is standard normal."""
        spec, shape, effect_count = self.spec, draws.shape[:-1], self.system.effect_count
        draws = draws.reshape(-1, draws.shape[-1])
        values = np.empty((len(draws), spec.blocks.size))
        for part in blocks(len(draws), spec.blocks.size, _CELLS_AT_ONCE):
            parameters, z = np.hsplit(draws[part], [target.dimension])
            x = target.solve_effects(parameters, z if z.size else rng.standard_normal((len(z), target.layout.latent)))
            values[part, self.effect_places] = x[:, :effect_count]
            in_basis = x[:, effect_count:][:, : spec.coefficient_count]
            values[part, spec.blocks.coefficients] = self.basis.origin + in_basis @ self.basis.axes.T
            values[part, self.basis.moved] = parameters
        spec.blocks.from_sampled_in_place(values)
        return values.reshape(*shape, -1)
