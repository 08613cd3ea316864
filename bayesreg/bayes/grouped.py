"""The posterior of a model with group effects, as something to sample. ``kernel.effects`` explains the idea.

x holds the effects, largest term first since that keeps the factor sparse, and then the coefficients in a
well-conditioned basis. Coefficients with normal or flat priors are solved for along with the effects.
Any others are left to NUTS, as are the family's and the groups' parameters.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag, solve_triangular

from bayesreg.arguments import Array, Indices, blocks
from bayesreg.bayes.group_starts import other_places, rough_fits
from bayesreg.bayes.kernel.bound_effects import BoundEffects, Pattern, Quadratic
from bayesreg.bayes.kernel.layout import ThetaLayout, VarianceSplit
from bayesreg.bayes.kernel.target import Factor, Target, Whitening
from bayesreg.bayes.modes import climb
from bayesreg.bayes.problem import (
    Problem,
    extras_at,
    heavy_tailed_priors,
    likelihood_factors,
    marginal_factors,
    quadratic_likelihood,
    sampling_marginals,
    shares_to_correlations,
    start_at,
)
from bayesreg.bayes.rows import reduced_rows
from bayesreg.bayes.sparsity import filled_pattern, on_pattern
from bayesreg.design.factorization import upper_triangle
from bayesreg.errors import BayesregError
from bayesreg.likelihood.penalized import EffectColumn, NormalPrior
from bayesreg.memory import check_memory
from bayesreg.priors.correlations import root_from_shares
from bayesreg.priors.distributions import Flat, Normal
from bayesreg.spec import Spec

MAX_PLAIN_EFFECTS = 2_000
_REFINEMENTS = 8
_CELLS_AT_ONCE = 20_000_000
_COPIES_OF_PATTERN = 12
_SCALE_JUMP = 4.0  # On the log scale.
_RIVAL_LOG_ODDS = -4.0  # A group's second peak counts from about 2% of its mass.


def grouped_problems(spec: Spec) -> list[Problem]:
    """The same posterior several times over, each under a change of variables that suits one rough fit."""
    model = _Grouped(spec, plain=False)
    problems = [model.problem(*start) for start in model.rough_starts()]
    return [_with_other_scales(spec, problems[0]), *problems[1:]]


def grouped_problem(spec: Spec, *, plain: bool = False) -> Problem:
    """The first of those. ``plain`` leaves every effect and coefficient to NUTS as it is, funnel and all."""
    model = _Grouped(spec, plain)
    return model.problem(*model.rough_starts()[0])


def _with_other_scales(spec: Spec, problem: Problem) -> Problem:
    """Slopes between groups and within them can disagree, and then wide and narrow groups are both modes.

    A prior that conflicts with the data can likewise be met by inflating any one scale.
    """
    start, target = problem.starts[0], problem.target
    scales = np.flatnonzero((target.lower == 0) & np.isinf(target.upper))
    sds = [place for index, place in problem.places.items() if spec.parameters[index].role == "sd"]
    moves: list[tuple[Indices, float]] = []
    if spec.coefficient_count > 1 and target.split is None:
        moves += [(np.intersect1d(scales, sds), sign * _SCALE_JUMP) for sign in (1, -1)]
    if len(spec.priors.defaults) < len(spec.parameters):
        moves += [(place, _SCALE_JUMP) for place in scales[:, None]]
    everywhere = np.arange(target.dimension)
    moved = [replace(start, center=start.center + size * np.isin(everywhere, places)) for places, size in moves]
    return replace(problem, starts=[start, *moved])


class _Grouped:
    def __init__(self, spec: Spec, plain: bool) -> None:
        self.spec, self.rows, self.plain = spec, reduced_rows(spec), plain
        self.order = sorted(
            range(len(spec.groups)), key=lambda k: spec.groups[k].effects.start - spec.groups[k].effects.stop
        )
        self.effect_places = np.concatenate([np.arange(spec.value_count)[spec.groups[k].effects] for k in self.order])
        self.count = len(self.effect_places)
        if plain and self.count > MAX_PLAIN_EFFECTS:
            raise BayesregError(
                f"precondition=False is for teaching, with up to {MAX_PLAIN_EFFECTS:,} effects; there are "
                f"{self.count:,}."
            )
        remedy = "Use fewer predictors or groups."
        check_memory(
            "The effects' ties to the coefficients", self.count, spec.coefficient_count, _COPIES_OF_PATTERN, remedy
        )
        self._choose_basis()
        self._lay_out_effects()
        self.factors, self.lower, self.upper = self._factors()
        self.bounds = Target([], self.lower, self.upper, split=self._variance_split(self.upper))

    def _choose_basis(self) -> None:
        """Coefficients are ``origin + basis @ a``, where data and priors together make a roughly standard normal."""
        spec, count = self.spec, self.spec.coefficient_count
        normal = np.array([isinstance(spec.priors.marginal(k).distribution, Normal | Flat) for k in range(count)])
        order, self.quadratic_priors = np.argsort(~normal, kind="stable"), normal
        center, whitener = spec.priors.normal_approximation(count)
        stacked = np.vstack([quadratic_likelihood(spec, self.rows), np.column_stack([whitener, whitener @ center])])
        triangle = upper_triangle(stacked[:, [*order, count]])
        self.basis = np.empty((count, count))
        self.basis[order] = solve_triangular(triangle[:-1, :-1], np.eye(count), check_finite=False)
        self.origin = self.basis @ triangle[:-1, -1]
        self.columns = self.rows.matrix @ self.basis
        self.offset = self.rows.offset + self.rows.matrix @ self.origin
        self.regression = replace(self.rows.regression(spec.family), columns=self.columns, offset=self.offset)
        self.normal_prior = NormalPrior(np.linalg.solve(self.basis, center - self.origin), whitener @ self.basis)
        prior_rows = whitener[normal] @ np.column_stack([self.basis, self.origin - center])
        self.prior_gram = prior_rows.T @ prior_rows

        solved, effects = (0, self.count) if self.plain else (int(normal.sum()), 0)
        self.sampled = [*self.effect_places[:effects], *order[solved:], *range(count, len(spec.parameters))]
        self.outer_origin = np.append(np.zeros(effects), self.origin[order[solved:]])
        self.mixing = block_diag(np.eye(effects), triangle[solved:-1, solved:-1])[:, : len(self.outer_origin)]

    def _lay_out_effects(self) -> None:
        spec, rows = self.spec, self.rows
        self.terms, places, first = [], [], 0
        for k in self.order:
            term = spec.groups[k].term
            self.terms.append([term.width, len(term.levels), first, self.sampled.index(spec.groups[k].sds.start)])
            places.append(first + rows.groups[k].levels[:, None] * term.width + np.arange(term.width))
            first += term.width * len(term.levels)
        self.places, self.values = np.hstack(places), np.hstack([rows.groups[k].values for k in self.order])
        self.z = self._sparse(self.values)
        own = sparse.block_diag([sparse.kron(sparse.eye_array(t[1]), np.ones((t[0], t[0]))) for t in self.terms], "csc")
        own.eliminate_zeros()
        linked = self._sparse(np.ones_like(self.values))
        size = self.count + spec.coefficient_count + 1

        def lower(matrix: sparse.sparray) -> sparse.csc_array:
            return sparse.csc_array(sparse.tril(matrix, format="csc")).sorted_indices()

        # Crossed terms fill the factor in. Past some size a cruder K and more leapfrog steps are cheaper.
        budget = (
            1e6
            + (400 if spec.family.least_squares else 40) * len(rows.y)
            + self.count * size**2 * (len(self.terms) == 1)
        )
        budget += self.count * (spec.coefficient_count + 1) ** 2
        pattern = filled_pattern(lower(own + linked.T @ linked), np.full(self.count, self.count), size, budget)
        self.decoupled = pattern is None
        if pattern is None:
            largest = self.terms[0][0] * self.terms[0][1]
            pattern = filled_pattern(
                lower(own), np.where(np.arange(self.count) < largest, self.count, size - 1), size, np.inf
            )
        assert pattern is not None
        self.pattern: Pattern = pattern
        self.exact = spec.family.least_squares and not self.decoupled
        border = np.vstack([np.zeros((self.count, len(self.prior_gram))), self.prior_gram])
        self.prior_values = on_pattern(pattern, sparse.csc_array((self.count, self.count)), border)

    def _sparse(self, values: Array) -> sparse.csr_array:
        starts = np.arange(0, values.size + 1, values.shape[1])
        return sparse.csr_array((values.ravel(), self.places.ravel(), starts), shape=(len(values), self.count))

    def _quadratic(self, response: Array, weights: Array, theta: Array) -> Array:
        """The weighted squares of ``Z u + columns a - response`` on the pattern."""
        dense = np.column_stack([self.columns, self.offset - response])
        weighted = self._sparse(self.values * weights[:, None]).T
        among, border = weighted @ self.z, np.vstack([weighted @ dense, (dense.T * weights) @ dense])
        values = on_pattern(self.pattern, among, border)
        if not self.decoupled:
            return values
        # Entries were dropped, so move the last row until the cruder K has its optimum where the true one does.
        best = np.append(self._best_x(among, border, theta), 1.0)
        lower = sparse.csc_array((values, self.pattern.rows, self.pattern.starts))
        crude = lower @ best + lower.T @ best - lower.diagonal() * best
        true = np.append(among @ best[: self.count] + border[: self.count] @ best[self.count :], best @ border)
        values[self.pattern.starts[1:-1] - 1] += (true - crude)[:-1]
        return values

    def _best_x(self, among: sparse.sparray, border: Array, theta: Array) -> Array:
        from scipy.sparse.linalg import cg

        blocks = []
        for width, levels, _, first in self.terms:
            shares = theta[first + width :][: width * (width - 1) // 2]
            inverse = np.linalg.inv(theta[first : first + width, None] * root_from_shares(shares, width))
            blocks.append(sparse.kron(sparse.eye_array(levels), inverse.T @ inverse))
        side, corner = border[: self.count], border[self.count :] + self.prior_gram
        system = sparse.block_array(
            [[among + sparse.block_diag(blocks), side[:, :-1]], [side[:, :-1].T, corner[:-1, :-1]]], format="csr"
        )
        return cg(
            system,
            -np.append(side[:, -1], corner[:-1, -1]),
            rtol=1e-8,
            maxiter=2000,
            M=sparse.diags_array(1 / system.diagonal()),
        )[0]

    def _factors(self) -> tuple[list[Factor], Array, Array]:
        spec, rows, count = self.spec, self.rows, self.spec.coefficient_count
        marginals = sampling_marginals(spec)
        own = {
            place: marginals[k]
            for place, k in enumerate(self.sampled)
            if k in marginals and (k >= count or not self.quadratic_priors[k])
        }
        lower, upper = np.transpose(
            [own[place].bounds if place in own else (-np.inf, np.inf) for place in range(len(self.sampled))]
        )
        factors = marginal_factors(own)
        if not self.exact:
            layout = ThetaLayout(len(self.sampled), latent=self.pattern.size - len(self.outer_origin) - 1)
            factors += likelihood_factors(
                spec.family,
                replace(rows, matrix=self.columns, offset=self.offset),
                layout.x(self.count + np.arange(count)),
                len(self.outer_origin) + np.arange(len(spec.family.extras)),
                sparse=(layout.x(self.places), self.values),
            )
        return factors, lower, upper

    def problem(self, start: Whitening, eta: Array) -> Problem:
        """Under the change of variables that suits the mode near ``start``, whose linear predictor is near ``eta``."""
        target, start = self._refined(start, eta)
        if (eta_moved := self._moved_groups(target, start, 0.0)) is not None:
            target, start = self._refined(start, eta_moved)
        return self._as_problem(target, start)

    def _as_problem(self, target: Target, start: Whitening) -> Problem:
        spec = self.spec
        place_of = {index: place for place, index in enumerate(self.sampled) if index < len(spec.parameters)}
        settable = {
            index: place
            for index, place in place_of.items()
            if spec.parameters[index].role != "cor" and (index >= spec.coefficient_count or self.plain)
        }

        def suited_to(mode: Whitening) -> Problem:
            return self.problem(mode, self._at(target, mode)[2])

        def with_groups_moved(mode: Whitening) -> Problem | None:
            eta = self._moved_groups(target, mode, _RIVAL_LOG_ODDS)
            return None if eta is None else self._as_problem(*self._refined(mode, eta))

        return Problem(
            target,
            [start],
            settable,
            lambda values, rng: self.complete(target, values, rng),
            {place_of[index]: prior for index, prior in heavy_tailed_priors(spec).items()},
            None if self.exact else suited_to,
            with_groups_moved,
        )

    def _extras(self, theta: Array) -> Array:
        return theta[len(self.outer_origin) :][: len(self.spec.family.extras)]

    def _theta(self, whitening: Whitening) -> Array:
        return self.bounds.whitened(whitening).parameters(np.zeros((1, len(self.sampled))))[0]

    def _at(self, target: Target, whitening: Whitening) -> tuple[Array, Array, Array]:
        """The parameters at the centre, the best effects for them, and the linear predictor."""
        theta = self._theta(whitening)
        x = target.solve_effects(theta[None], np.zeros((1, target.layout.latent)))[0]
        return theta, x[: self.count], self.z @ x[: self.count] + self.columns @ x[self.count : -1] + self.offset

    def _refined(self, start: Whitening, eta: Array) -> tuple[Target, Whitening]:
        """Alternate between the variances' mode and the likelihood's quadratic there, until that settles."""
        theta, family = self._theta(start), self.spec.family
        # Where the noise may shrink to nothing, each row's effect ends at the row itself, so the quadratic goes there.
        at_the_rows = self.bounds.split is not None and not (family.discrete or family.resists_outliers)
        if at_the_rows:
            eta = family.link.forward(self.rows.y)
        for _ in range(_REFINEMENTS):
            weights, scores = self.regression.weights_and_scores(eta, self._extras(theta))
            response = eta if at_the_rows else eta + scores / np.maximum(weights, 1e-300)
            target = self._target(theta, eta, weights, response)
            mode = None if self.exact or self.plain else climb(target, start)
            if mode is None:
                break
            start, before = mode.whitening, eta
            if at_the_rows:
                break
            theta, _, eta = self._at(target, start)
            if np.sqrt(weights @ (eta - before) ** 2 / self.pattern.size) < 0.05:
                break
        return target, start

    def _target(self, theta: Array, eta: Array, weights: Array, response: Array) -> Target:
        """With the likelihood's quadratic taken from weighted least squares on ``response``."""
        spec, extras = self.spec, self._extras(theta)
        data = Quadratic(self._quadratic(response, weights, theta), len(spec) if self.exact else 0)
        if len(extras):
            power, floor = self._scaling(eta, extras)
            data = Quadratic(data.values, data.rows, len(self.outer_origin), float(extras[0]), power, floor)
        groups = BoundEffects(
            self.pattern, data, self.prior_values, self.terms, self.outer_origin, self.mixing, len(theta)
        )
        return Target(self.factors, self.lower, self.upper, groups, self.bounds.split)

    def _scaling(self, eta: Array, extras: Array) -> tuple[float, float]:
        """How the data's information follows the family's first parameter: a ``Quadratic``'s power and floor."""
        family, rows = self.spec.family, self.rows

        def growth(factor: float) -> float:
            before, after = (
                rows.counts @ family.information(eta, [first, *extras[1:]], rows.size)
                for first in (extras[0], extras[0] * factor)
            )
            return float(after / before)

        local_power = round(np.log(growth(0.99)) / np.log(0.99), 6)
        if local_power <= 0:
            return local_power, 0.0
        if family.discrete:  # Counts keep their Poisson noise, however large the precision.
            floor = min(1 / growth(1e12), 0.999)
            return local_power / (1 - floor), floor
        return 1.0, 0.0

    def _effect_columns(self, theta: Array, effects: Array) -> list[EffectColumn]:
        """Largest term first."""
        columns = []
        for k, (width, levels, first, first_sd) in zip(self.order, self.terms, strict=True):
            rows, by_level = self.rows.groups[k], effects[first : first + width * levels].reshape(levels, width)
            for j, sd in enumerate(theta[first_sd : first_sd + width]):
                columns.append(EffectColumn(rows.levels, rows.values[:, j], by_level[:, j], sd, least_sd=sd / 10))
        return columns

    def _moved_groups(self, target: Target, mode: Whitening, least_log_odds: float) -> Array | None:
        """The linear predictor with each group at its other peak, if that has these odds; None if none has."""
        if not self.spec.family.resists_outliers or self.plain:
            return None
        theta, effects, eta = self._at(target, mode)
        change = np.zeros_like(eta)
        for column in self._effect_columns(theta, effects):
            other = other_places(self.regression, eta, self._extras(theta), column)
            # Two columns could each move to fit the same row, and together overshoot it.
            untouched = np.bincount(column.levels, change != 0, len(column.effects)) == 0
            change += other.change_in_eta(column, untouched & (other.log_odds > least_log_odds))
        return eta + change if change.any() else None

    def _variance_split(self, upper: Array) -> VarianceSplit | None:
        """With hardly more rows than groups, the dispersion and the groups' spread explain the same scatter."""
        spec, rows, (_, levels, _, sd), dispersion = self.spec, self.rows, self.terms[0], len(self.outer_origin)
        family = spec.family
        if not family.extras or self.plain or levels <= 0.7 * len(spec) or np.isfinite(upper[[dispersion, sd]]).any():
            return None
        if family.extras[0].in_outcome_units:
            return VarianceSplit(dispersion, sd)
        # A precision p adds about c / p to the variance on the link scale.
        noise = [
            np.median(1 / family.information(self.offset, [p, *family.neutral_extras()[1:]], rows.size))
            for p in (20, 40)
        ]
        shift = float(np.log(np.clip(40 * (noise[0] - noise[1]), 1e-6, 1e6)))
        return VarianceSplit(dispersion, sd, shift, power=-2.0)

    def rough_starts(self) -> list[tuple[Whitening, Array]]:
        """Where to climb from, each with its linear predictor."""
        spec, outer, theta = self.spec, len(self.outer_origin), self._first_guess()
        as_least_squares = self._start(theta), self.regression.response
        if spec.family.least_squares or self.plain:
            return [as_least_squares]
        priors = [self.normal_prior]
        if not spec.priors.defaults.issuperset(range(spec.coefficient_count)):
            priors.append(replace(self.normal_prior, whitener=self.normal_prior.whitener / 1e4))
        sds = np.concatenate([first_sd + np.arange(width) for width, _, _, first_sd in self.terms])
        # In small groups, discounting outliers from the first can lead every rough fit to pass through one row of each.
        starts = [as_least_squares] if spec.family.resists_outliers else []
        for fit in rough_fits(self.regression, priors, self._effect_columns(theta, np.zeros(self.count))):
            theta[:outer] = (self.origin + self.basis @ fit.coefficients)[self.sampled[:outer]]
            theta[outer : outer + len(fit.extras)], theta[sds] = fit.extras, [column.sd for column in fit.effects]
            starts.append((self._start(theta), fit.eta))
        return starts

    def _first_guess(self) -> Array:
        spec, rows = self.spec, self.rows
        unit = (spec.family.default_spread(rows.y, self.offset, rows.size * rows.counts) or 1.0) / 2
        scales = [*extras_at(spec, rows, self.origin)]
        for group, term_rows in zip(spec.groups, rows.groups, strict=True):
            scales += [*unit / np.maximum(np.sqrt(np.mean(term_rows.values**2, axis=0)), 1e-100)]
            scales += [0.5] * len(group.term.pairs)
        return np.append(self.outer_origin, scales)

    def _start(self, theta: Array) -> Whitening:
        outer = len(self.outer_origin)
        root = block_diag(np.linalg.inv(self.mixing) if outer else np.eye(0), np.diag(theta[outer:]) / 5)
        return start_at(self.bounds, theta, root)

    def complete(self, target: Target, values: Array, rng: np.random.Generator) -> Array:
        spec, shape = self.spec, values.shape[:-1]
        values = values.reshape(-1, values.shape[-1])
        whole = np.empty((len(values), spec.value_count))
        for part in blocks(len(values), spec.value_count, _CELLS_AT_ONCE):
            parameters, z = np.hsplit(values[part], [target.dimension])
            x = target.solve_effects(parameters, z if z.size else rng.standard_normal((len(z), target.layout.latent)))
            whole[part, self.effect_places] = x[:, : self.count]
            whole[part, : spec.coefficient_count] = self.origin + x[:, self.count : -1] @ self.basis.T
            whole[part, self.sampled] = parameters
        shares_to_correlations(spec, whole)
        return whole.reshape(*shape, -1)
