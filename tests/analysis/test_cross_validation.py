import itertools
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from support import ERRORS, FAMILY_LINKS, TRUE_EXTRAS, level_of, outcome, simulated, unwarned

import bayesreg as br
from bayesreg.analysis import arviz_stats
from bayesreg.analysis.bridging.bridge import bridge
from bayesreg.analysis.bridging.without_kernel import log_evidence
from bayesreg.analysis.cross_validation.quadrature import SharedEffect, first_given_others
from bayesreg.analysis.cross_validation.refits import Refitter
from bayesreg.analysis.prior_analysis import total_log_likelihood
from bayesreg.families.response import Response
from bayesreg.results.bayesian import Posterior


def brute_force(model, data, density):
    """Each row's log predictive density from a fit without it, under the whole model's priors."""
    found = []
    for row in data.index:
        posterior = br.Model(model.formula, data.drop(row), model._spec.family.name, priors=model.priors).sample(
            seed=row
        )
        found.append(special.logsumexp(density(data.loc[row], posterior.draws())) - np.log(4000))
    return np.array(found)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_loo_agrees_with_leaving_each_row_out(family, monkeypatch):
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=19), 6)
    data = pd.DataFrame({"x": x, "y": outcome(family, 1 + 0.3 * x, rng)})
    priors = {"Intercept": "normal(0, 3)", "x": "normal(0, 1)"}
    model = br.Model("y ~ x", data, family, priors=priors)

    def density(row, draws):
        eta = draws["Intercept"] + draws["x"] * row.x
        return (
            stats.poisson.logpmf(row.y, np.exp(eta))
            if family == "poisson"
            else stats.norm.logpdf(row.y, eta, draws["sigma"])
        )

    def far_row_above_the_limit(*arguments, smoothed=arviz_stats.smoothed_loo_weights):
        weights, shapes = smoothed(*arguments)
        shapes[19] = max(shapes[19], 0.71)
        return weights, shapes

    posterior, expected = model.sample(seed=1), brute_force(model, data, density)
    # The far row's Pareto k scatters about 0.7, so it is held above: the test is of the refit that follows.
    with monkeypatch.context() as patch:
        patch.setattr(arviz_stats, "smoothed_loo_weights", far_row_above_the_limit)
        loo = posterior.loo()
        with pytest.warns(br.ConvergenceWarning, match="1 row that were not refitted"):
            posterior.loo(refit=False)
    every_row = posterior.kfold(20)
    assert list(loo.refitted) == list(loo.pareto_k.index[loo.pareto_k > 0.7]) == [19]
    # A row's Monte Carlo error is at most about 0.03, in either estimate.
    for found in (loo, every_row):
        assert_allclose(found.pointwise, expected, atol=ERRORS * 0.03)
        assert found.elpd == pytest.approx(expected.sum(), abs=0.25)
    if family == "gaussian":
        assert_allclose(loo.pit, every_row.pit, atol=ERRORS * 0.015)


def test_compare_loo_ranks_models_and_stacks_them():
    data = simulated()
    fits = {
        name: br.Model(formula, data).sample(seed=1).loo()
        for name, formula in [("flat", "y ~ 1"), ("x", "y ~ x"), ("g", "y ~ g")]
    }
    table = br.compare_loo(**fits)
    assert list(table.index) == ["x", "g", "flat"]
    gaps = fits["g"].pointwise - fits["x"].pointwise
    assert_allclose(table.loc["g", ["elpd_diff", "diff_std_error"]], [gaps.sum(), np.sqrt(200) * gaps.std()])
    densities = np.exp([fits[name].pointwise for name in table.index])
    others = np.random.default_rng(0).dirichlet([0.5] * 3, 2000)
    assert np.log(table.weight.to_numpy() @ densities).sum() >= np.log(others @ densities).sum(axis=1).max() - 1e-6
    assert table.weight.sum() == pytest.approx(1)


def test_compare_loo_applies_the_jacobian_or_refuses():
    data = simulated().eval("y = exp(y)")
    plain, logged, decimal = (br.Model(f"{left} ~ x", data).sample(seed=1) for left in ("y", "log(y)", "log10(y)"))
    table = br.compare_loo(plain=plain, logged=logged, decimal=decimal)
    assert table.elpd["logged"] == pytest.approx(logged.loo().elpd - np.log(data.y).sum())
    assert table.elpd["decimal"] == pytest.approx(table.elpd["logged"], abs=0.5)
    assert table.index[-1] == "plain"
    for other, words in [
        (br.Model("I(1 / y) ~ x", data), "one outcome"),
        (br.Model("y ~ x", data[1:]), "same rows"),
        (br.Model("round(y) ~ x", data, "poisson"), "densities"),
    ]:
        with pytest.raises(br.BayesregError, match=words), unwarned():
            br.compare_loo(plain=plain, other=other.sample(seed=1))


# Exact answers


def assert_exact(result, expected, reference_error=0.0):
    """The total is within the stated Monte Carlo error, which is itself small enough to mean something."""
    assert result.mcse < 0.7
    assert abs(result.elpd - np.sum(expected)) < ERRORS * np.hypot(result.mcse, reference_error)
    assert_allclose(result.pointwise, expected, atol=ERRORS * np.hypot(result.mcse, reference_error))


def given_the_rest(y, covariance):
    """Each element's mean and sd given all others, for y ~ N(0, covariance); stacked over the first axes."""
    precision = np.linalg.inv(covariance)
    diagonal = np.diagonal(precision, axis1=-2, axis2=-1)
    return y - precision @ y / diagonal, diagonal**-0.5


def one_way_exact(data, folds, intercept_sd, scale_prior):
    """Held-out log densities and PITs of y ~ 1 + (1 | g): normal algebra, over a grid of the two log scales."""
    y, same = data.y.to_numpy(), np.equal.outer(*[data.g.to_numpy()] * 2)
    grid = np.linspace(-4, 13, 240)
    sigma, sd = (np.exp(each).ravel()[:, None] for each in np.meshgrid(grid, grid))
    log_prior = (scale_prior.logpdf(np.log(sigma)) + scale_prior.logpdf(np.log(sd)))[:, 0]
    elpd, pit = np.empty((2, len(y)))
    for fold in np.unique(folds):
        kept, held = folds != fold, folds == fold
        # In the eigenvectors of Z Z' the covariance is diagonal, but for the intercept's rank one.
        sizes, axes = np.linalg.eigh(same[np.ix_(kept, kept)])
        inverse = 1 / (sigma**2 + sd**2 * sizes.round())
        ys, ones, shared = y[kept] @ axes, axes.sum(axis=0), same[np.ix_(held, kept)] @ axes
        precision = (inverse @ ones**2 + intercept_sd**-2)[:, None]
        level = (inverse @ (ones * ys))[:, None] / precision
        squares = np.sum(inverse * (ys - level * ones) ** 2, axis=1) + (level[:, 0] / intercept_sd) ** 2
        weights = special.log_softmax(log_prior + (np.log(inverse).sum(axis=1) - np.log(precision[:, 0]) - squares) / 2)
        mean = level + sd**2 * (inverse * (ys - level * ones)) @ shared.T
        variance = sigma**2 + np.maximum(sd**2 - sd**4 * inverse @ shared.T**2, 0)
        variance += (1 - sd**2 * (inverse * ones) @ shared.T) ** 2 / precision
        scores = (y[held] - mean) / np.sqrt(variance)
        elpd[held] = special.logsumexp(weights[:, None] - (scores**2 + np.log(2 * np.pi * variance)) / 2, axis=0)
        pit[held] = np.exp(weights) @ special.ndtr(scores)
    return elpd, pit


def one_way(sizes, group_sd, slip=0.0):
    rng, g = np.random.default_rng(3), np.repeat(np.arange(len(sizes)), sizes)
    y = group_sd * rng.normal(size=len(sizes))[g] + rng.normal(size=len(g))
    y[-1] += slip
    data = pd.DataFrame({"y": y, "g": g})
    priors = {"Intercept": "normal(0, 1000)", "sigma": "lognormal(2, 3)", "sd(Intercept|g)": "lognormal(2, 3)"}
    posterior = br.Model("y ~ 1 + (1 | g)", data, priors=priors).sample(seed=1)
    return posterior, lambda result: one_way_exact(data, result._scores.held_out.folds, 1000, stats.norm(2, 3))


@pytest.mark.filterwarnings("ignore::bayesreg.BayesregWarning")
@pytest.mark.parametrize(
    ("sizes", "group_sd", "slip"),
    [([1] * 8 + [2] * 6 + [3] * 2, 500, 0), ([4] * 7, 5, 3000), ([5] * 6 + [1], 2, 20_000)],
    ids=["tiny groups far apart", "an outlier in its group", "an outlier alone in its group"],
)
def test_normal_groups_have_their_closed_form(sizes, group_sd, slip):
    posterior, exact = one_way(sizes, group_sd, slip)
    for result in (posterior.loo(), posterior.kfold(3), posterior.kfold(3, by="g")):
        elpd, pit = exact(result)
        assert_exact(result, elpd)
        assert_allclose(result.pit, pit, atol=ERRORS * 0.015)


@pytest.mark.parametrize("slip", [8, 1e5])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_gross_outlier_has_its_t_density(slip, weighted):
    rng = np.random.default_rng(5)
    x, w = rng.normal(size=(40, 2)), rng.uniform(0.5, 4, 40) ** weighted
    y = x @ [1, -2] + rng.normal(size=40) / np.sqrt(w) + slip * (np.arange(40) == 7)
    data, matrix = {"a": x[:, 0], "b": x[:, 1], "w": w, "y": y}, np.column_stack([np.ones(40), x])
    priors = dict.fromkeys(["Intercept", "*", "sigma"], "flat()")
    posterior = br.Model("y ~ a + b", data, priors=priors, weights="w" if weighted else None).sample(seed=1)
    for result in (posterior.loo(), posterior.kfold(4)):
        folds, expected = result._scores.held_out.folds, []
        for row in range(40):
            kept = folds != folds[row]
            inverse = np.linalg.inv(matrix[kept].T * w[kept] @ matrix[kept])
            fitted = matrix @ inverse @ matrix[kept].T @ (w * y)[kept]
            df = kept.sum() - 4  # A prior flat in sigma costs one degree more than the coefficients.
            variance = (w * (y - fitted) ** 2)[kept].sum() / df * (1 / w[row] + matrix[row] @ inverse @ matrix[row])
            expected.append(stats.t.logpdf(y[row], df, fitted[row], np.sqrt(variance)))
        assert_exact(result, expected)
        assert result.pit[7] == 1
        assert f"{result.mcse:.2g}" in repr(result)


@pytest.mark.filterwarnings("ignore::bayesreg.PriorWarning")
def test_an_outlying_count_has_its_negative_binomial():
    y = np.append(np.random.default_rng(2).poisson(6, 29), 50_000)
    posterior = br.Model("y ~ 1", {"y": y}, "poisson", priors={"Intercept": "flat()"}).sample(seed=1)
    # Every other row is an outlier too, for a fit that is dragged this far.
    assert_exact(posterior.loo(), stats.nbinom.logpmf(y, y.sum() - y, 29 / 30))


@pytest.mark.filterwarnings("ignore::bayesreg.ConvergenceWarning")
@pytest.mark.parametrize("groups", ["(x | a)", "(x || a)", "(1 | b/a)", "(1 | a) + (1 | c)", "(0 + x | a) + (1 | b)"])
def test_slopes_nesting_and_crossing_are_integrated_out(groups):
    rng = np.random.default_rng(7)
    a = np.repeat(np.arange(24), np.resize([1, 2, 3], 24))
    b, c, x = a // 3, rng.permutation(48) // 2, rng.normal(size=48) * (np.arange(48) > 0)
    y = 3 * rng.normal(size=24)[a] + x * rng.normal(size=24)[a] + 2 * rng.normal(size=8)[b] + rng.normal(size=48)
    priors = {"Intercept": "normal(0, 5)", "sigma": "lognormal(0, 0.2)"}
    with unwarned():
        posterior = br.Model(f"y ~ 1 + {groups}", {"a": a, "b": b, "c": c, "x": x, "y": y}, priors=priors).sample(
            seed=1
        )
    spec, values = posterior._spec, posterior._uncertainty.values[::4]
    covariance = 25 + values[:, 1, None, None] ** 2 * np.eye(48)
    for group in spec.groups:
        rows = spec.group_rows(group)
        loadings = rows.values @ group.covariance_root(values)
        covariance += loadings @ loadings.mT * np.equal.outer(rows.levels, rows.levels)
    reciprocal = 1 / stats.norm.pdf(y, *given_the_rest(y, covariance))
    error = (reciprocal / reciprocal.mean(axis=0)).sum(axis=1).std() / np.sqrt(len(values))
    loo = posterior.loo()
    assert_exact(loo, -np.log(reciprocal.mean(axis=0)), error)
    # Most of the rows that reweighting alone would have sent to a refit no longer need one.
    draws = posterior._uncertainty
    plain = stats.norm.logpdf(y[:, None], draws.eta(spec.encoded), draws.values[:, spec.blocks.scalars.start])
    assert len(loo.refitted) <= np.sum(arviz_stats.smoothed_loo_weights(plain, 1.0)[1] > 0.7) / 2


def brute_force_ratio(family, y, extras, base, slope):
    """The trapezoid rule, on a grid that is fine about the prior and about each row's peak."""
    peaks = (family.start_eta(Response(y)) - base) / slope
    t = np.unique(np.append(np.linspace(-12, 12, 20_001), peaks + np.sinh(np.linspace(-12, 12, 20_001)) / 1e5))
    with np.errstate(all="ignore"):
        rows = np.fmax(family.at(base + slope * t, extras, Response()).log_density(y), -np.inf)
    without = rows[1:].sum(axis=0) - t**2 / 2 + np.log(np.gradient(t))
    return (
        t,
        special.softmax(without),
        special.softmax(without + rows[0]),
        (special.logsumexp(without + rows[0]) - special.logsumexp(without)),
    )


@pytest.mark.parametrize(("family", "link"), FAMILY_LINKS)
def test_quadrature_is_right_from_either_side(family, link):
    """Wide and narrow priors, counts near a million, zeros, and Student rows that disagree."""
    rng, draws = np.random.default_rng(11), 2000
    model = br.Model("y ~ 1", simulated(family, link), family, link)._spec.family
    extras = [TRUE_EXTRAS[extra.name] for extra in model.parameters]
    for count, sd, level in itertools.product([1, 2, 4], [0.3, 6.0], [0, 12]):
        base = level_of(family) + level * (family not in ("binomial", "beta")) + rng.normal(0, 0.3, (count, 1))
        slope = sd * rng.uniform(0.5, 1.5, (count, 1))
        y = outcome(family, (base + slope * rng.uniform(-0.5, 0.5))[:, 0], rng, link)[:, None] * 1.0
        y[0] += 8 * (family == "student")
        t, without, with_first, exact = brute_force_ratio(model, y, extras, base, slope)
        at_base = model.at(np.tile(base, draws), [np.full(draws, each) for each in extras], Response(y))
        rows = SharedEffect(model, at_base, np.tile(slope, draws))
        for sign, chances in ((1, without), (-1, with_first)):
            ratios = np.exp(sign * (first_given_others(rows, rng.choice(t, draws, p=chances), rng)[0] - exact))
            assert ratios.std() < 0.6
            assert abs(ratios.mean() - 1) < ERRORS * ratios.std() / np.sqrt(draws) + 1e-4  # The grid's own error.


@pytest.mark.parametrize(("family", "level"), [("poisson", 14), ("zero_inflated_poisson", 9), ("binomial", 0)])
def test_an_effect_for_each_row_agrees_with_brute_force(family, level):
    rng = np.random.default_rng(4)
    eta = level + 0.8 * rng.normal(size=30)
    y = rng.binomial(5000, special.expit(eta)) if family == "binomial" else outcome(family, eta, rng)
    left = "cbind(y, 5000 - y)" if family == "binomial" else "y"
    posterior = br.Model(f"{left} ~ 1 + (1 | id)", {"y": y, "id": range(30)}, family).sample(seed=1)
    draws, reciprocal = posterior.draws()[::4], []
    center, sd = draws[["Intercept"]].to_numpy(), draws[["sd(Intercept|id)"]].to_numpy()
    for count in np.maximum(y, 1):
        peak = special.logit(count / 5000) if family == "binomial" else np.log(count)
        grid = peak + np.linspace(-20, 20, 161) / np.sqrt(count)
        mass = (
            stats.binom.pmf(count, 5000, special.expit(grid))
            if family == "binomial"
            else stats.poisson.pmf(count, np.exp(grid))
        )
        reciprocal.append(1 / (stats.norm.pdf(grid, center, sd) @ mass * (grid[1] - grid[0])))
    reciprocal = np.transpose(reciprocal)
    if "zero_prob" in draws:  # At these rates every zero is an extra one.
        chance = draws[["zero_prob"]].to_numpy()
        reciprocal = np.where(y == 0, 1 / chance, reciprocal / (1 - chance))
    error = (reciprocal / reciprocal.mean(axis=0)).sum(axis=1).std() / np.sqrt(len(draws))
    loo = posterior.loo()
    assert_exact(loo, -np.log(reciprocal.mean(axis=0)), error)
    assert len(loo.refitted) <= 1
    assert stats.kstest(loo.pit, "uniform").pvalue > 1e-3


@pytest.mark.filterwarnings("ignore::bayesreg.BayesregWarning")
@pytest.mark.parametrize(
    ("family", "terms", "priors"),
    [
        ("gaussian", "(x + z | site) + (1 | g)", {}),
        ("student", "(1 | site)", {"x": "uniform(0, 0.6)"}),
        ("zero_inflated_negative_binomial", "z", {"x": "lognormal(0, 1)", "z": "cauchy(0, 1)"}),
        ("binomial", "(x | site)", {}),
        ("gaussian", "z; sigma ~ z", {"x": "constant(0.5)"}),
        ("gaussian", "(1 | site); sigma ~ z + (1 | site)", {}),
        ("gaussian", "(x | site)", {"sigma": "constant(1)", "cor(Intercept,x|site)": "constant(0.3)"}),
    ],
)
def test_evidences_give_the_density_of_further_rows(family, terms, priors):
    """Those rows are ordinary, so a plain mean over draws is an independent answer."""
    spec = br.Model(f"y ~ x + {terms}", simulated(family, rows=70, group_sd=0.5), family, priors=priors)._spec
    refitter, rng, kept = Refitter(spec, 1, 0), np.random.default_rng(0), np.arange(70) >= 4
    fewer, more = (refitter._fit(rows, rng) for rows in (kept, np.ones(70, dtype=bool)))
    lower, upper = (log_evidence(fit, partial(total_log_likelihood, fit.sample.spec), rng) for fit in (fewer, more))
    likelihood = np.exp(total_log_likelihood(spec.refit(~kept), fewer.sample.values))
    error = np.linalg.norm([lower.error, upper.error, likelihood.std() / likelihood.mean() / np.sqrt(1000)])
    assert error < 0.15
    assert abs(upper.value - lower.value - np.log(likelihood.mean())) < ERRORS * error


def test_outliers_left_unscored_are_counted_and_leave_no_stated_error():
    data = simulated(rows=30)
    data.loc[3, "y"] += 200
    posterior = br.Model("y ~ x", data).sample(seed=1)
    with pytest.warns(br.ConvergenceWarning, match="no steady score"):
        hasty = posterior.kfold(2, refit=False)
    assert np.isnan(hasty.mcse)
    with pytest.warns(br.ConvergenceWarning, match="'hasty'"):
        table = br.compare_loo(hasty=hasty, careful=posterior.kfold(2))
    assert table.unreliable_rows.to_dict() == {"careful": 0, "hasty": 1}


@pytest.mark.parametrize("apart", [0.5, 4.0])
def test_a_bridge_states_its_error(apart):
    rng = np.random.default_rng(0)
    found = [bridge(*(3 + apart * rng.normal(at, 1, (2, 300)) - apart**2 / 2 for at in (0, apart))) for _ in range(100)]
    scores = np.array([(each.value - 3) / each.error for each in found])
    assert abs(scores.mean()) < ERRORS / np.sqrt(100)
    assert abs(scores.std() - 1) < ERRORS / np.sqrt(200)
    assert bridge(rng.normal(-50, 1, (2, 300)), rng.normal(50, 1, (2, 300))).error == np.inf


def test_the_stated_error_is_the_spread_over_seeds():
    model = br.Model("y ~ x + g", simulated(rows=25))
    with unwarned():
        results = [model.sample(300, seed=seed).loo() for seed in range(40)]
    ratio = np.std([each.elpd for each in results], ddof=1) / np.mean([each.mcse for each in results])
    assert abs(ratio - 1) < ERRORS / np.sqrt(2 * 39)


# What is refused


def test_only_the_same_folds_compare():
    data = simulated(rows=40).assign(reversed_g=lambda d: pd.Categorical(d.g, ["c", "a", "b"]))
    a, b = br.Model("y ~ x", data).sample(seed=1), br.Model("y ~ z", data).sample(seed=2)
    ours, by_g = a.kfold(2), a.kfold(2, by="g")
    table = br.compare_loo(a=ours, b=b.kfold(2))
    assert list(table.index) == ["a", "b"]
    assert table.mcse["a"] == ours.mcse
    br.compare_loo(a=by_g, b=b.kfold(2, by="reversed_g"))
    br.compare_loo(a=a.kfold(2, seed=5), b=b.kfold(2, seed=5))
    for first, other, words in [
        (ours, b.kfold(2, seed=5), "same seed"),
        (ours, b.kfold(3), "3-fold"),
        (ours, b, "LOO"),
        (by_g, b.kfold(2, by="site"), "by site"),
    ]:
        with pytest.raises(br.BayesregError, match=f"'a'.*'b'.*{words}"):
            br.compare_loo(a=first, b=other)


def test_only_the_same_trials_compare():
    data = simulated("poisson", rows=30).assign(w=np.resize([1, 2], 30))
    counts, of_40, of_50 = (
        br.Model(f"{left} ~ x", data, family).sample(seed=1)
        for left, family in [("y", "poisson"), ("cbind(y, 40 - y)", "binomial"), ("cbind(y, 50 - y)", "binomial")]
    )
    br.compare_loo(counts=counts, of_40=of_40)
    with pytest.raises(br.BayesregError, match="'of_40' and 'of_50'.*trials"):
        br.compare_loo(counts=counts, of_40=of_40, of_50=of_50)
    shares = [br.Model(f"I(y / {n}) ~ x", data.assign(n=n), "binomial", weights="n").sample(seed=1) for n in (40, 50)]
    br.compare_loo(shares=shares[0], of_40=of_40)
    with pytest.raises(br.BayesregError, match="trials differ"):
        br.compare_loo(shares=shares[1], of_40=of_40)
    # Precision weights are a model of the same outcome's spread.
    br.compare_loo(**{str(w): br.Model("y ~ x", data, weights=w).sample(seed=1) for w in (None, "w")})


VERBS = {"loo": (), "kfold": (2,), "sensitivity": ()}


@pytest.mark.parametrize("name", ["stuck chain", "short warm-up", "step too large", "step too small"])
def test_chains_that_went_wrong_are_refused(name):
    case = br.teaching.pathology(name)
    for verb, arguments in VERBS.items():
        with pytest.raises(br.FitError, match=rf"{verb}\(\) needs.*{name.capitalize()}"):
            getattr(case.broken, verb)(*arguments)
    with pytest.raises(br.FitError, match="'bad' cannot be scored"):
        br.compare_loo(good=case.repaired, bad=case.broken)


def test_chains_that_disagree_on_one_groups_effect_are_refused():
    with unwarned():
        sound = br.Model("y ~ x + (1 | site)", simulated(group_sd=1)).sample(seed=1)
    trace = sound._chains.trace.copy()
    trace[0, :, -1] += 3
    with pytest.raises(br.FitError, match="did not converge: R-hat.*site"):
        Posterior(sound._spec, replace(sound._chains, trace=trace), sound._record).loo()


def test_rough_chains_go_on_with_a_warning():
    model = br.Model("y ~ x", simulated(rows=50))
    with unwarned():
        short, sound = model.sample(40, seed=1), model.sample(seed=1)
    chains = sound._chains
    diverging = np.zeros_like(chains.statistics["diverging"])
    diverging[0, -1] = True
    stray = Posterior(
        sound._spec, replace(chains, statistics=chains.statistics | {"diverging": diverging}), sound._record
    )
    for posterior, (verb, arguments) in itertools.product((short, stray), VERBS.items()):
        with pytest.warns(br.ConvergenceWarning, match="failed their diagnosis"):
            getattr(posterior, verb)(*arguments)


def test_a_repeated_draw_in_the_tail_is_no_raw_error():
    log_likelihood = np.maximum(np.random.default_rng(0).normal(size=(1, 1000)), -0.5)
    assert arviz_stats.smoothed_loo_weights(log_likelihood, 1.0)[1] == np.inf
    assert np.isfinite(arviz_stats.power_scaling(log_likelihood.T, log_likelihood[0])).all()


def test_rows_in_another_order_are_not_paired_even_if_their_outcomes_match():
    data = simulated("binomial", rows=80).sort_values("y").reset_index(drop=True)
    resorted = data.sort_values(["y", "x"]).reset_index(drop=True)
    first, second = (br.Model("y ~ x", rows, "binomial").sample(seed=1) for rows in (data, resorted))
    with pytest.raises(br.BayesregError, match="different orders"):
        br.compare_loo(first=first, second=second)
