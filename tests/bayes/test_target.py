"""The kernel's own contract, on targets built by hand: each against a closed form and finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from bayesreg.bayes.kernel import densities
from bayesreg.bayes.kernel.bound_effects import BoundEffects, Pattern, Quadratic
from bayesreg.bayes.kernel.layout import BLOCK, ThetaLayout, VarianceSplit
from bayesreg.bayes.kernel.target import Factor, LinearInput, Target, Whitening

INF = np.inf


def compiled(log_density, predictors, data, shared):
    return densities._compiled("test", log_density, log_density, predictors, data, shared)


@pytest.fixture(scope="module")
def normal():
    """Of y, up to a constant, with a predictor for the mean and one for log sigma."""
    return compiled(lambda etas, data, _: -etas[1] - ((data[0] - etas[0]) * np.exp(-etas[1])) ** 2 / 2, 2, 1, 0)


def standard_normal(normal, linear):
    rows = len(linear.places if linear.matrix is None else linear.matrix)
    return Factor(normal, [0.0], [linear, LinearInput((), np.empty((rows, 0)))])


def unwhitened(target, **options):
    return target.whitened(Whitening(np.zeros(target.dimension), np.eye(target.dimension)), **options)


def assert_density(kernel, expected, *, up_to_a_constant=False):
    points = np.random.default_rng(0).normal(size=(4, kernel.dimension)) / 2
    values, gradients = kernel.evaluate(points)
    gaps = values - [expected(point) for point in points]
    assert_allclose(gaps, gaps[0] if up_to_a_constant else 0.0, atol=1e-11 * np.abs(values).max(), equal_nan=False)
    for point, gradient in zip(points, gradients, strict=True):
        slopes = [(expected(point + step) - expected(point - step)) / 2e-5 for step in 1e-5 * np.eye(len(point))]
        assert_allclose(gradient, slopes, rtol=1e-6, atol=1e-8 * np.abs(values).max(), equal_nan=False)


def random_input(rng, rows, dimension, width, entries):
    """Places repeat, within and between inputs. A ``width`` of None leaves the matrix out."""
    matrix = None if width is None else rng.normal(size=(rows, width)) / 4
    places, offset = rng.integers(dimension, size=rows if width is None else width), rng.normal(size=rows) / 4
    sparse = rng.integers(dimension, size=(rows, entries)), rng.normal(size=(rows, entries)) / 4

    def value(theta):
        dense = theta[places] if matrix is None else matrix @ theta[places]
        return dense + offset + np.sum(sparse[1] * theta[sparse[0]], axis=1)

    return LinearInput(places, matrix, offset, sparse if entries else None), value


@pytest.mark.parametrize("rows", [1, 7, BLOCK, BLOCK + 1, 3 * BLOCK - 5])
@pytest.mark.parametrize("shapes", [[(5, 0), (2, 0)], [(9, 2), (0, 1)], [(None, 1), (4, 3)]])
def test_two_predictors(normal, rows, shapes):
    rng = np.random.default_rng(rows)
    inputs, (mean, log_sigma) = zip(*(random_input(rng, rows, 6, *shape) for shape in shapes), strict=True)
    y, counts = rng.normal(size=rows), rng.integers(1, 4, rows)
    target = Target([Factor(normal, [y], inputs, counts=counts)], [-INF] * 6, [INF] * 6)

    def expected(theta):
        return counts @ (stats.norm.logpdf(y, mean(theta), np.exp(log_sigma(theta))) - stats.norm.logpdf(0))

    assert_density(unwhitened(target), expected)


def test_three_predictors_and_a_dozen_shared_scalars():
    def log_density(etas, data, shared):
        """A Student's kernel around a polynomial."""
        mean = etas[0] + sum(scalar * data[1] ** power for power, scalar in enumerate(shared))
        nu, score = np.exp(etas[2]), (data[0] - mean) * np.exp(-etas[1])
        return -etas[1] - (nu + 1) / 2 * np.log1p(score**2 / nu)

    rng, rows, shared = np.random.default_rng(1), BLOCK + 44, np.arange(14, 2, -1)
    inputs, values = zip(*(random_input(rng, rows, 15, width, 1) for width in (6, None, 1)), strict=True)
    data = [rng.normal(size=rows), rng.uniform(-1, 1, rows)]
    target = Target([Factor(compiled(log_density, 3, 2, 12), data, inputs, shared=shared)], [-INF] * 15, [INF] * 15)
    assert_density(
        unwhitened(target), lambda theta: log_density([value(theta) for value in values], data, theta[shared]).sum()
    )


def test_a_density_may_have_no_predictor():
    density = compiled(lambda _, data, shared: -((data[0] - shared[0]) ** 2), 0, 1, 1)
    target = Target([Factor(density, [[1.0, 4.0]], [], counts=[2, 3], shared=[0])], [-INF], [INF])
    assert_density(unwhitened(target), lambda theta: -2 * (1 - theta[0]) ** 2 - 3 * (4 - theta[0]) ** 2)


LOWER, UPPER = [-INF, 2.0, -1.0, 0.0], [INF, INF, 3.0, INF]


def bounded(free):
    """The values within LOWER and UPPER, and their log Jacobians."""
    share = special.expit(free[2])
    values = np.array([free[0], 2 + np.exp(free[1]), 4 * share - 1, np.exp(free[3])])
    return values, np.array([0, free[1], np.log(4 * share * (1 - share)), free[3]])


@pytest.mark.parametrize("on_free_scale", [[], [1], [0, 2], [0, 1, 2, 3]])
def test_a_prior_on_the_free_scale_takes_no_jacobian(normal, on_free_scale):
    whitener, chosen = np.random.default_rng(2).normal(size=(4, 4)), np.isin(range(4), on_free_scale)
    places = np.where(chosen, ThetaLayout(4).free(np.arange(4)), np.arange(4))
    prior = standard_normal(normal, LinearInput(places, whitener, 0.3))
    on_natural_values = standard_normal(normal, LinearInput(range(4)))
    target = Target([prior, on_natural_values], LOWER, UPPER, without_jacobian=on_free_scale)

    def expected(free):
        values, log_jacobians = bounded(free)
        scores = whitener @ np.where(chosen, free, values) + 0.3
        return log_jacobians[~chosen].sum() - (scores @ scores + values @ values) / 2

    assert_density(unwhitened(target), expected)


@pytest.mark.parametrize("split", [None, VarianceSplit(1, 2), VarianceSplit(2, 1, shift=0.7, power=-2.0)])
def test_free_values_are_read_after_the_split_and_unconstrain_undoes_both(normal, split):
    lower, upper, center = [-1.0, 0.0, 0.0, 2.5], [3.0, INF, INF, 2.5], np.array([0.2, -1.0, 0.5])
    prior = standard_normal(normal, LinearInput(ThetaLayout(4).free(np.arange(3)), offset=-center))
    target = Target([prior], lower, upper, split=split, without_jacobian=range(4))
    kernel = unwhitened(target)

    def expected(point):
        values = kernel.parameters(point[None])[0]
        free = np.append(special.logit((values[0] + 1) / 4), np.log(values[1:3]))
        return -(np.sum((free - center) ** 2) + point[3] ** 2) / 2

    assert_density(kernel, expected)
    points = np.random.default_rng(3).normal(size=(5, 4))
    values = kernel.parameters(points)
    free, slope = target.unconstrain(values)
    assert_allclose(free[:, :3], points[:, :3], atol=1e-12)
    assert_array_equal([values[:, 3], free[:, 3], slope[:, 3]], np.broadcast_to([[2.5], [0], [1]], (3, 5)))


def test_the_driver_and_the_arrays_have_the_same_map_into_bounds():
    target = Target([], [*LOWER, 7.0], [*UPPER, 7.0])
    free = np.random.default_rng(6).normal(size=(50, 5)) * 10
    assert_allclose(unwhitened(target).parameters(free), target.bounds.from_free(free), rtol=1e-14, atol=1e-14)


def test_a_parameter_may_be_fixed_where_the_density_has_no_slope():
    density = compiled(lambda etas, _, shared: np.sqrt(shared[0]) - etas[0] ** 2, 1, 0, 1)
    target = Target([Factor(density, [], [LinearInput([0])], shared=[1])], [-INF, 0], [INF, 0])
    assert_density(unwhitened(target), lambda point: -(point[0] ** 2) - point[1] ** 2 / 2)


class RandomSlopes:
    """y = slope * w + (1, t) u[group] + noise, whose parameters are the slope, sigma, two sds and a share.

    The slope and log sigma have a joint normal prior, of which the effects' quadratic takes care.
    """

    lower, upper = np.array([-INF, 0, 0, 0, 0]), np.array([INF, INF, INF, INF, 1])
    whitener, prior_mean = np.array([[2.0, 0.7], [0.0, 1.5]]), np.array([0.4, -0.2])
    rows, levels = 12, 3

    def __init__(self):
        self.y, self.w, t = np.random.default_rng(4).normal(size=(3, self.rows))
        indicators = np.eye(self.levels)[np.arange(self.rows) % self.levels]
        self.z = (indicators[:, :, None] * np.column_stack([np.ones(self.rows), t])[:, None]).reshape(self.rows, -1)

    def target(self, fixed):
        lower, upper = self.lower.copy(), self.upper.copy()
        lower[list(fixed)] = upper[list(fixed)] = list(fixed.values())
        # x is (u, slope - its prior mean, log sigma - its prior mean, 1).
        design = np.column_stack([self.z, self.w, np.zeros(self.rows), self.prior_mean[0] * self.w - self.y])
        size = design.shape[1]
        prior = np.zeros((size, size))
        if 1 not in fixed:
            prior[-3:-1, -3:-1] = self.whitener.T @ self.whitener
        columns, rows = np.triu_indices(size)
        pattern = Pattern(np.searchsorted(columns, np.arange(size + 1)), rows)
        data = Quadratic((design.T @ design)[rows, columns], self.rows, dispersion=1, power=-2.0)
        outer_places = [0, 1 if 1 in fixed else ThetaLayout(5).free(1)]
        terms = [(2, self.levels, 0, 2)]
        groups = BoundEffects(pattern, data, prior[rows, columns], terms, self.prior_mean, np.eye(2), 5, outer_places)
        return Target([], lower, upper, groups, without_jacobian=[1])

    def covariances(self, values):
        """Of the effects, and of y."""
        _, sigma, first, second, share = values
        covariance = (2 * share - 1) * first * second
        effects = np.kron(np.eye(self.levels), [[first**2, covariance], [covariance, second**2]])
        return effects, self.z @ effects @ self.z.T + sigma**2 * np.eye(self.rows)

    def log_density(self, free, fixed):
        values = np.array([free[0], *np.exp(free[1:4]), special.expit(free[4])])
        log_jacobians = np.array([0, 0, free[2], free[3], np.log(values[4] * (1 - values[4]))])
        for place, value in fixed.items():
            values[place], log_jacobians[place] = value, -(free[place] ** 2) / 2
        scores = np.zeros(2) if 1 in fixed else self.whitener @ ([values[0], free[1]] - self.prior_mean)
        likelihood = stats.multivariate_normal.logpdf(self.y, values[0] * self.w, self.covariances(values)[1])
        return likelihood + log_jacobians.sum() - scores @ scores / 2


@pytest.mark.parametrize("fixed", [{}, {0: -0.6}, {1: 0.8}, {3: 1.7}, {4: 0.3}, {0: 1, 1: 2, 2: 3, 3: 1, 4: 0.5}])
def test_integrated_effects_with_a_joint_prior_and_fixed_parameters(fixed):
    model = RandomSlopes()
    target = model.target(fixed)
    kernel = unwhitened(target, with_effects=True)
    assert_density(kernel, lambda free: model.log_density(free, fixed), up_to_a_constant=True)

    parameters = kernel.parameters(np.random.default_rng(5).normal(size=(3, 5)))
    for values, x in zip(parameters, target.solve_effects(parameters, np.zeros((3, 6))), strict=True):
        effects, outcome = model.covariances(values)
        assert_allclose(x[:6], effects @ model.z.T @ np.linalg.solve(outcome, model.y - values[0] * model.w))
        outer = [values[0], values[1] if 1 in fixed else np.log(values[1])]
        assert_allclose(x[6:], [*(outer - model.prior_mean), 1])


def test_what_compiled_code_would_misread_is_refused(normal):
    one, two = LinearInput([0]), LinearInput([0, 0])
    for data, inputs, shared in [([0], [one], ()), ([], [one, one], ()), ([0], [one, one], [0])]:
        with pytest.raises(ValueError, match="was compiled for"):
            Factor(normal, data, inputs, shared=shared)
    with pytest.raises(ValueError, match="same number of rows"):
        Factor(normal, [0], [one, two])
    with pytest.raises(ValueError, match="cannot multiply 1 places"):
        standard_normal(normal, LinearInput([0], np.eye(2)))
    with pytest.raises(ValueError, match="negative"):
        standard_normal(normal, LinearInput([-1]))
    with pytest.raises(ValueError, match="theta holds 2 values"):
        Target([standard_normal(normal, LinearInput([2]))], [0], [1])
    with pytest.raises(ValueError, match="fixed parameter's free value"):
        Target([standard_normal(normal, LinearInput([ThetaLayout(1).free(0)]))], [1], [1])
    with pytest.raises(ValueError, match="must have a lower bound"):
        Target([], [-INF], [1])
    with pytest.raises(ValueError, match="rows of 1 numbers"):
        unwhitened(Target([], [0], [1])).evaluate(np.zeros((3, 2)))
