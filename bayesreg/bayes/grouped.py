"""The posterior of a model with group effects, as something to sample. ``kernel.effects`` explains the idea.

x holds the effects, largest term first since that keeps the factor sparse, and then the coefficients in a
well-conditioned basis. Coefficients with normal or flat priors are solved for along with the effects.
Any others are left to NUTS, as are the family's and the groups' parameters.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag, solve_triangular

from bayesreg.arguments import Array
from bayesreg.bayes.kernel import densities
from bayesreg.bayes.kernel.bound_effects import BoundEffects, Pattern, Quadratic
from bayesreg.bayes.kernel.target import Factor, Target, Whitening
from bayesreg.bayes.modes import climb
from bayesreg.bayes.problem import (
    Problem,
    extras_at,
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
from bayesreg.likelihood.newton import row_scores
from bayesreg.priors.correlations import root_from_shares
from bayesreg.priors.distributions import Flat, Normal
from bayesreg.spec import Spec

MAX_PLAIN_EFFECTS = 2_000
_REFINEMENTS = 8


def grouped_problem(spec: Spec, *, plain: bool = False) -> Problem:
    """``plain`` leaves every effect and coefficient to NUTS as it is, funnel and all."""
    model = _Grouped(spec, plain)
    target, start = model.refined()
    starts = [start]
    if len(spec.priors.defaults) < len(spec.parameters) and not plain:
        # A prior that conflicts with the data can be met by inflating any one scale, and each may be a mode.
        for place in np.flatnonzero((target.lower == 0) & np.isinf(target.upper)):
            starts.append(replace(start, center=start.center + 4 * (np.arange(target.dimension) == place)))
    places = {index: place for place, index in enumerate(model.sampled) if index >= spec.coefficient_count or plain}
    places = {
        index: place
        for index, place in places.items()
        if index < len(spec.parameters) and spec.parameters[index].role != "cor"
    }
    return Problem(target, starts, places, lambda values, rng: model.complete(target.groups, values, rng))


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
        self._choose_basis()
        self._lay_out_effects()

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
            first = len(self.sampled) + self.pattern.size - len(self.outer_origin) - 1
            likelihood = Factor(
                densities.likelihood(spec.family, sized=rows.sized),
                [rows.y, rows.size][: 1 + rows.sized],
                first + self.count + np.arange(count),
                matrix=self.columns,
                offset=self.offset,
                counts=rows.counts,
                shared=len(self.outer_origin) + np.arange(len(spec.family.extras)),
                sparse=(first + self.places, self.values),
            )
            factors.append(likelihood)
        return factors, lower, upper

    def refined(self) -> tuple[Target, Whitening]:
        """Alternate between the variances' mode and the likelihood's quadratic there, until that settles."""
        spec, family, rows, outer = self.spec, self.spec.family, self.rows, len(self.outer_origin)
        factors, lower, upper = self._factors()
        (theta, root), rivals = self._first_guess(), self._rivals(upper)
        eta = response = family.start_eta(rows.y, rows.size)
        start = start_at(Target([], lower, upper, rivals=rivals), theta, root)
        for _ in range(_REFINEMENTS):
            extras = theta[outer : outer + len(family.extras)]
            weights = rows.counts * family.information(eta, list(extras), rows.size)
            values = self._quadratic(response, weights, theta)
            data = Quadratic(values, -1, 1.0, 0.0, len(spec) * self.exact)
            if family.extras:
                nudged = rows.counts @ family.information(eta, [extras[0] * 0.99, *extras[1:]], rows.size)
                power = float(np.round(np.log(nudged / weights.sum()) / np.log(0.99), 6))
                data = replace(data, dispersion=outer, reference=float(extras[0]), power=power)
            groups = BoundEffects(
                self.pattern, data, self.prior_values, self.terms, self.outer_origin, self.mixing, len(theta)
            )
            target = Target(factors, lower, upper, groups, rivals)
            with np.errstate(all="ignore"):
                mode = None if self.exact or self.plain else climb(target, start)
            if mode is None:
                break
            start, theta = mode.whitening, target.whitened(mode.whitening).parameters(np.zeros((1, len(theta))))[0]
            x = groups.solve(theta[None], np.zeros((1, groups.latent)))[0]
            fitted = self.z @ x[: self.count] + self.columns @ x[self.count : -1] + self.offset
            moved, eta = np.sqrt(np.sum(weights * (fitted - eta) ** 2) / len(x)), fitted
            if moved < 0.05:
                break
            response = self._working_response(eta, theta[outer : outer + len(family.extras)])
        return target, start

    def _rivals(self, upper: Array) -> tuple[int, int]:
        """With hardly more rows than groups, sigma and the groups' spread explain the same scatter."""
        spec, (_, levels, _, sd), sigma = self.spec, self.terms[0], len(self.outer_origin)
        scaled = any(extra.in_outcome_units for extra in spec.family.extras[:1])
        crowded = scaled and not self.plain and levels > 0.7 * len(spec) and np.isinf(upper[[sigma, sd]]).all()
        return (sigma, sd) if crowded else (0, 0)

    def _working_response(self, eta: Array, extras: Array) -> Array:
        """Fisher scoring's: the linear predictor plus each row's score over its information."""
        family, rows = self.spec.family, self.rows
        information = family.information(eta, list(extras), rows.size)
        return eta + row_scores(family, rows.y, eta, extras, rows.size) / np.maximum(information, 1e-300)

    def _first_guess(self) -> tuple[Array, Array]:
        spec, rows, outer = self.spec, self.rows, len(self.outer_origin)
        extras = extras_at(spec, rows, self.origin)
        unit = (spec.family.default_spread(rows.y, self.offset, rows.size * rows.counts) or 1.0) / 2
        scales = [*extras]
        for group, own in zip(spec.groups, rows.groups, strict=True):
            scales += [
                *(unit / np.maximum(np.sqrt(np.mean(own.values**2, axis=0)), 1e-100)),
                *[0.5] * len(group.term.pairs),
            ]
        root = block_diag(np.linalg.inv(self.mixing) if outer else np.eye(0), np.diag(scales) / 5)
        return np.append(self.outer_origin, scales), root

    def complete(self, groups: BoundEffects, values: Array, rng: np.random.Generator) -> Array:
        spec, shape = self.spec, values.shape[:-1]
        parameters, z = np.hsplit(values.reshape(-1, values.shape[-1]), [groups.dimension])
        x = groups.solve(parameters, z if z.size else rng.standard_normal((len(z), groups.latent)))
        whole = np.empty((len(x), spec.value_count))
        whole[:, self.effect_places] = x[:, : self.count]
        whole[:, : spec.coefficient_count] = self.origin + x[:, self.count : -1] @ self.basis.T
        whole[:, self.sampled] = parameters
        shares_to_correlations(spec, whole)
        return whole.reshape(*shape, -1)
