"""Turn a spec into something to sample: a target, and where to look for its modes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from bayesreg.arguments import Array, Indices
from bayesreg.bayes.kernel import densities
from bayesreg.bayes.kernel.target import Factor, LinearInput, Target, Whitening
from bayesreg.bayes.modes import peaks
from bayesreg.bayes.rows import Rows, reduced_rows
from bayesreg.design.factorization import upper_triangle
from bayesreg.families.base import Family
from bayesreg.likelihood.maxima import FAR_APART
from bayesreg.likelihood.resistant import resistant_changes
from bayesreg.priors.correlations import entries_from_root, root_from_shares, share_shapes
from bayesreg.priors.distributions import Beta, Distribution, Normal
from bayesreg.priors.marginal import Marginal
from bayesreg.spec import Spec


@dataclass(frozen=True)
class Problem:
    """``complete`` takes the sampler's draws to draws of all values, in the priors' coordinates.

    ``places`` says where among the target's parameters each of the model's stands, if it does, and
    ``heavy_tailed`` holds by place the priors that can give their coefficient a mode of its own.
    Where the change of variables depends on the mode, ``suited_to`` gives the problem for another one.
    ``with_groups_moved`` gives it for other places of single groups' effects, if any have a second peak.
    """

    target: Target
    starts: Sequence[Whitening]
    places: Mapping[int, int]
    complete: Callable[[Array, np.random.Generator], Array] = lambda values, _: values
    heavy_tailed: Mapping[int, Marginal] = field(default_factory=dict)
    suited_to: "Callable[[Whitening], Problem] | None" = None
    with_groups_moved: "Callable[[Whitening], Problem | None]" = lambda _: None


def heavy_tailed_priors(spec: Spec) -> dict[int, Marginal]:
    """By coefficient. A prior with light tails meets the data half way, and leaves one mode."""
    return {
        index: prior
        for index, prior in spec.priors.marginals.items()
        if index < spec.coefficient_count and prior.moments < np.inf
    }


def sampling_marginals(spec: Spec) -> dict[int, Marginal]:
    """The independent priors, with each correlation's place taken by the share of its partial correlation."""
    marginals = dict(spec.priors.marginals)
    for group in spec.groups:
        places = range(group.correlations.start, group.correlations.stop)
        if places:
            shapes = share_shapes(marginals[places[0]].distribution.arguments[0], group.term.width)
            marginals |= {index: Marginal(Beta(shape, shape)) for index, shape in zip(places, shapes, strict=True)}
    return marginals


def shares_to_correlations(spec: Spec, values: Array) -> None:
    for group in spec.groups:
        values[..., group.correlations] = entries_from_root(
            root_from_shares(values[..., group.correlations], group.term.width)
        )


def with_prior_effects(spec: Spec, parameters: Array, rng: np.random.Generator) -> Array:
    """Parameters that hold shares, completed to all values with effects drawn from their priors."""
    values = np.concatenate(
        [parameters, np.empty((*parameters.shape[:-1], spec.value_count - len(spec.parameters)))], axis=-1
    )
    shares_to_correlations(spec, values)
    for group in spec.groups:
        effects = rng.standard_normal(group.of(values).shape) @ group.covariance_root(values).mT
        values[..., group.effects] = effects.reshape(*values.shape[:-1], -1)
    return values


def marginal_factors(marginals: dict[int, Marginal]) -> list[Factor]:
    """One factor for each kind of prior. Truncation only adds a constant, so the bounds see to it."""
    by_kind: dict[type[Distribution], list[int]] = {}
    for index, marginal in sorted(marginals.items()):
        if marginal.distribution.proper:
            by_kind.setdefault(type(marginal.distribution), []).append(index)
    return [
        Factor(
            densities.prior(kind),
            list(np.transpose([marginals[k].distribution.arguments for k in indices])),
            [LinearInput(indices)],
        )
        for kind, indices in by_kind.items()
    ]


def likelihood_factors(
    family: Family, rows: Rows, columns: Any, shared: Any, sparse: tuple[Indices, Array] | None = None
) -> list[Factor]:
    """``columns`` and ``shared`` are the places of the coefficients and of the family's own parameters."""
    density = densities.likelihood(family, sized=rows.sized, whole=not family.has_outcome_term)
    data = [rows.y, rows.size] if rows.sized else [rows.y]
    inputs = [LinearInput(columns, rows.matrix, rows.offset, sparse)]
    factors = [Factor(density, data, inputs, counts=rows.counts, shared=shared)]
    if family.has_outcome_term:
        outcomes, which = np.unique(rows.y, return_inverse=True)
        counts, no_columns = np.bincount(which, rows.counts), np.empty((len(outcomes), 0))
        factors.append(
            Factor(
                densities.outcome_term(family), [outcomes], [LinearInput((), no_columns)], counts=counts, shared=shared
            )
        )
    return factors


def _target(spec: Spec, likelihood: list[Factor]) -> Target:
    priors, marginals = spec.priors, sampling_marginals(spec)
    factors = [*likelihood, *marginal_factors(marginals)]
    if priors.joint is not None:
        whitener = priors.joint_whitener
        offset = -whitener @ priors.joint.mean
        factors.append(Factor(densities.prior(Normal), [0, 1], [LinearInput(priors.joint_indices, whitener, offset)]))
    lower, upper = np.transpose([(marginals.get(k) or priors.marginal(k)).bounds for k in range(len(priors.names))])
    return Target(factors, lower, upper)


def start_at(target: Target, theta: Array, root: Array) -> Whitening:
    """A start near ``theta``, given a root of a rough covariance; both are moved inside the bounds."""
    spread = np.linalg.norm(root, axis=1)
    margin = np.minimum(spread / 10, (target.upper - target.lower) / 100)
    free, slope = target.unconstrain(np.clip(theta, target.lower + margin, target.upper - margin))
    bounded = np.isfinite(target.lower)
    return Whitening(free, root / np.where(bounded, np.maximum(slope, spread), 1.0)[:, None])


def prior_problem(spec: Spec) -> Problem:
    """The priors with the likelihood off."""
    target = _target(spec, [])
    center, whitener = spec.priors.normal_approximation(target.dimension)
    center[[parameter.role == "cor" for parameter in spec.parameters]] = 0.5
    start = start_at(target, center, np.linalg.inv(whitener))
    return Problem(target, [start], {}, lambda values, rng: with_prior_effects(spec, values, rng))


def posterior_problem(spec: Spec) -> Problem:
    rows, count = reduced_rows(spec), spec.coefficient_count
    shared = range(count, count + len(spec.family.extras))
    target = _target(spec, likelihood_factors(spec.family, rows, range(count), shared))
    places = {k: k for k in range(target.dimension)}
    return Problem(target, _starts(spec, rows, target), places, heavy_tailed=heavy_tailed_priors(spec))


def extras_at(spec: Spec, rows: Rows, coefficients: Array) -> Array:
    return rows.regression(spec.family).extras_at(rows.matrix @ coefficients + rows.offset)


def quadratic_likelihood(spec: Spec, rows: Rows, trust: Array | float = 1.0) -> Array:
    """The triangle of a weighted least-squares problem that resembles the likelihood of the coefficients."""
    family = spec.family
    eta = family.start_eta(rows.y, rows.size)
    stacked = np.column_stack([rows.matrix, eta - rows.offset])

    def weighted(extras: Array) -> Array:
        return upper_triangle(
            stacked * np.sqrt(trust * rows.counts * family.information(eta, list(extras), rows.size))[:, None]
        )

    triangle = weighted(np.array(family.neutral_extras()))
    if not family.extras:
        return triangle
    sizes = np.linalg.norm(triangle[:, :-1], axis=0) + 1e-300
    coefficients = np.linalg.lstsq(triangle[:, :-1] / sizes, triangle[:, -1], rcond=1e-12)[0] / sizes
    # A fit with no rows to spare says nothing of the dispersion, so take it from the priors' centre.
    if spec.factorization.fits_perfectly:
        coefficients = spec.priors.normal_approximation(spec.coefficient_count)[0]
    return weighted(extras_at(spec, rows, coefficients))


def _quadratic_at(spec: Spec, rows: Rows, coefficients: Array) -> Array:
    """Like ``quadratic_likelihood``, but true to the likelihood near these coefficients."""
    regression, eta = rows.regression(spec.family), rows.matrix @ coefficients + rows.offset
    weights, scores = regression.weights_and_scores(eta, regression.extras_at(eta))
    response = eta - rows.offset + scores / np.maximum(weights, 1e-300)
    return upper_triangle(np.column_stack([rows.matrix, response]) * np.sqrt(weights)[:, None])


def _starts(spec: Spec, rows: Rows, target: Target) -> list[Whitening]:
    """Where to climb from.

    When prior and data conflict there can be a mode near the data and another near the prior, with the
    dispersion inflated. All such modes lie near the path traced by trusting the data less and less, so
    climb from both of its ends and from every peak between.
    """
    count = spec.coefficient_count
    data = quadratic_likelihood(spec, rows)
    center, whitener = spec.priors.normal_approximation(count)
    prior = np.column_stack([whitener, whitener @ center])

    def start(trust: float, data: Array = data) -> tuple[Whitening, Array]:
        triangle = upper_triangle(np.vstack([data * trust, prior]))
        root = solve_triangular(triangle[:-1, :-1], np.eye(count), check_finite=False)
        coefficients = root @ triangle[:-1, -1]
        extras = extras_at(spec, rows, coefficients)
        whole = np.zeros((target.dimension,) * 2)
        whole[:count, :count] = root * max(1.0, trust)
        whole[count:, count:] = np.diag(extras / np.sqrt(len(spec) + 1))
        return start_at(target, np.append(coefficients, extras), whole), coefficients

    first, coefficients = start(1.0)
    others = []
    if np.ndim(trust := spec.family.start_trust(rows.y)):
        whitening, trusting = start(1.0, quadratic_likelihood(spec, rows, trust))
        if np.abs(rows.matrix @ (trusting - coefficients)).max() > FAR_APART:
            others.append(whitening)
    if spec.family.several_peaks:
        residuals = spec.family.start_eta(rows.y, rows.size) - rows.offset - rows.matrix @ coefficients
        for change in resistant_changes(rows.matrix, residuals, rows.size, rows.counts):
            others.append(start(1.0, _quadratic_at(spec, rows, coefficients + change))[0])
    if len(spec.priors.defaults) == len(spec.parameters):
        return [first, *others]
    path = [start(1e4)[0], first] if spec.factorization.rank == count else [first]
    for step in range(1, 40):
        if np.linalg.norm(whitener @ (coefficients - center)) < 1:
            break
        whitening, coefficients = start(0.5**step)
        path.append(whitening)
    return [path[k] for k in sorted({0, *peaks(target, path), len(path) - 1})] + others
