"""Cross-validation of known errors, censored rows, categories and frequencies, against answers worked out here."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from support import ERRORS, assert_same_distribution

import bayesreg as br
from bayesreg.analysis.bridging.without_kernel import log_evidence
from bayesreg.analysis.cross_validation.held_out import assign_folds
from bayesreg.analysis.cross_validation.refits import Refitter
from bayesreg.analysis.prior_analysis import total_log_likelihood

pytestmark = pytest.mark.filterwarnings("ignore::bayesreg.BayesregWarning")
SCHOOLS = pd.DataFrame(
    {"effect": [28, 8, -3, 7, -1, 1, 18, 12], "se": [15, 10, 16, 11, 9, 11, 10, 18], "school": list("ABCDEFGH")}
)


def assert_scores(result, expected, reference_error=0.0):
    """``expected`` is one case's score, for each row and each fold that has cases of it."""
    held_out, error = result._scores.held_out, ERRORS * np.hypot(result.mcse, reference_error)
    assert result.mcse < 0.7
    assert abs(result.elpd - held_out.counts @ expected) < error
    assert result.pointwise.sum() == pytest.approx(result.elpd)


def kept_cases(result, cases):
    """For each score: its row, and the cases in every row that it is conditioned on."""
    held_out = result._scores.held_out
    for row, fold in zip(held_out.rows, held_out.folds, strict=True):
        together = held_out.folds == fold
        yield row, cases - np.bincount(held_out.rows[together], held_out.removed[together], len(cases))


def schools_exact(data, result):
    """Normal algebra given the sd, over a grid of it. A school's n cases are one with 1 / n of the variance."""
    y, variance, tau = data.effect.to_numpy(), data.se.to_numpy() ** 2, np.linspace(0.005, 150, 15_000)[:, None]
    for row, cases in kept_cases(result, data.w.to_numpy()):
        precisions = cases / (variance + cases * tau**2)
        precision = precisions.sum(axis=1) + 50.0**-2
        mean = precisions @ y / precision
        log_weights = -np.log1p(cases * tau**2 / variance).sum(axis=1) - np.log(precision) - (tau[:, 0] / 20) ** 2
        log_weights = special.log_softmax((log_weights - precisions @ y**2 + precision * mean**2) / 2)
        pooled = 1 - precisions[:, row] * tau[:, 0] ** 2
        spread = np.sqrt(variance[row] + pooled * tau[:, 0] ** 2 + pooled**2 / precision)
        yield special.logsumexp(log_weights + stats.norm.logpdf(y[row], pooled * mean + (1 - pooled) * y[row], spread))


@pytest.mark.parametrize(
    ("shrunk", "w"),
    [(1, None), (20, None), (20, [1, 2, 0.3, 1.5, 0.05, 3, 1, 0.8])],
    ids=["as published", "far apart", "frequencies"],
)
def test_the_eight_schools_have_their_closed_form(shrunk, w):
    data = SCHOOLS.assign(se=SCHOOLS.se / shrunk, w=w or 1.0)
    left = "effect | se(se) + weights(w)" if w else "effect | se(se)"
    priors = {"Intercept": "normal(0, 50)", "sd(Intercept|school)": "normal(0, 20)"}
    posterior = br.Model(f"{left} ~ 1 + (1 | school)", data, priors=priors).sample(seed=1)
    for result in (posterior.loo(), posterior.kfold(2)):
        expected = list(schools_exact(data, result))
        assert_scores(result, expected)
        assert_allclose(result._scores.elpd, expected, atol=ERRORS * 0.05)


@pytest.mark.parametrize("w", [[9, 14, 6, 3, 1], [9.5, 0.25, 6, 3.2, 0.6], [9e9, 14e9, 6e9, 3e9, 0.5]], ids=str)
def test_a_table_of_counts_has_its_negative_binomial(w):
    y, w = np.array([0, 1, 2, 3, 9]), np.array(w, dtype=float)
    model = br.Model("y | weights(w) ~ 1", {"y": y, "w": w}, "poisson", priors={"Intercept": "flat()"})
    posterior = model.sample(seed=1)

    def log_chance(count, cases):
        total, size = cases @ y, cases.sum()
        return np.log((total + np.arange(count)) / (size + 1) / np.arange(1, count + 1)).sum() - total * np.log1p(
            1 / size
        )

    loo = posterior.loo()
    expected = np.array([log_chance(y[row], cases) for row, cases in kept_cases(loo, w)])
    assert_scores(loo, expected)
    variance = np.cov(expected, aweights=w, ddof=0) * w.sum() / (w.sum() - 1)
    assert loo.std_error == pytest.approx(np.sqrt(w.sum() * variance), abs=ERRORS * loo.mcse)
    assert abs(loo.p_loo - w @ ([log_chance(count, w) for count in y] - expected)) < ERRORS * loo.mcse
    folded = posterior.kfold(2)
    assert_allclose(folded._scores.held_out.by_row(folded._scores.held_out.removed), w)
    expected = [log_chance(y[row], cases) for row, cases in kept_cases(folded, w)]
    assert abs(folded.elpd - folded._scores.held_out.counts @ expected) < ERRORS * folded.mcse


def test_frequencies_equal_repeated_rows():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=16), "g": np.arange(16) // 2, "w": rng.integers(1, 5, 16)})
    table["y"] = rng.poisson(np.exp(1 + 0.6 * table.x + rng.normal(size=8)[table.g]))
    repeated = table.loc[table.index.repeat(table.w)]
    models = [
        [br.Model(f"{left} ~ {right}", data, "poisson") for right in ("x + (1 | g)", "x")]
        for left, data in (("y | weights(w)", table), ("y", repeated.reset_index(drop=True)))
    ]
    ours, theirs = ([model.sample(seed=1).loo() for model in pair] for pair in models)
    error = ERRORS * np.linalg.norm([each.mcse for each in ours + theirs])
    first, second = (br.compare_loo(groups=pair[0], plain=pair[1]) for pair in (ours, theirs))
    columns = ["elpd", "std_error", "p_loo", "elpd_diff", "diff_std_error"]
    assert_allclose(first[columns], second[columns], atol=error)
    assert_allclose(first.weight, second.weight, atol=0.05)
    assert list(ours[0].pit.index) == list(table.index)
    split, single = (assign_folds(pair[0]._spec, 3, (), 0) for pair in models)
    assert pd.Series(split.removed, [split.rows, split.folds]).to_dict() == (
        pd.Series(single.removed).groupby([repeated.index, single.folds]).sum().to_dict()
    )


def test_weights_that_are_shares_are_refused():
    posterior = br.Model("effect | se(se) + weights(w) ~ 1", SCHOOLS.assign(w=1 / 8)).sample(seed=1)
    for verb in (posterior.loo, posterior.kfold):
        with pytest.raises(br.BayesregError, match="add up to 1"):
            verb()


def assert_agrees_with_integrals(loo, chances, weights, groups):
    """``chances`` is rows by draws by nodes of the row's group's effects, whose prior has these ``weights``."""
    reciprocals = []
    for row, group in enumerate(groups):
        others = weights * chances[(groups == group) & (np.arange(len(groups)) != row)].prod(axis=0)
        reciprocals.append(others.sum(axis=1) / (others * chances[row]).sum(axis=1))
    means = np.mean(reciprocals, axis=1)
    error = (reciprocals / means[:, None]).sum(axis=0).std() / np.sqrt(chances.shape[1])
    assert_scores(loo, -np.log(means), error)
    assert len(loo.refitted) <= 2


def normal_grid(count):
    nodes = np.linspace(-5, 5, count)
    return nodes, special.softmax(-(nodes**2) / 2)


def columns_of(posterior, *names):
    return (posterior.draws()[name].to_numpy()[::8, None] for name in names)


def test_frailties_with_censored_rows_are_integrated_out():
    rng, g = np.random.default_rng(1), np.repeat(np.arange(30), np.resize([1, 2], 30))
    time, kind = np.exp(1.5 * rng.normal(size=30))[g] * rng.weibull(2, 45), np.resize([0, 1, 0, -1, 2], 45)
    start = time * np.where(kind == 0, 1, np.where(kind == -1, 1.5, 0.7))
    data = {"time": start, "kind": kind, "end": 2 * start, "g": g}
    model = br.Model("time | cens(kind, end) ~ 1 + (1 | g)", data, "weibull", priors={"shape": "lognormal(0.7, 0.1)"})
    posterior, (nodes, weights) = model.sample(seed=1), normal_grid(121)
    level, sd, shape = columns_of(posterior, "Intercept", "sd(Intercept|g)", "shape")
    times = stats.weibull_min(shape, scale=np.exp(level + sd * nodes))
    forms = {0: times.pdf, 1: times.sf, -1: times.cdf, 2: lambda t: times.sf(t) - times.sf(2 * t)}
    chances = np.array([forms[each](t) for each, t in zip(kind, start, strict=True)])
    assert_agrees_with_integrals(posterior.loo(), chances, weights, g)


@pytest.mark.parametrize("family", ["ordinal", "categorical"])
def test_the_effects_of_categories_are_integrated_out(family):
    rng, g = np.random.default_rng(2), np.repeat(np.arange(20), np.resize([1, 2, 3], 20))
    y = np.digitize(3 * rng.normal(size=20)[g] + rng.logistic(size=len(g)), [-1.5, 1.5])
    sds = ["sd(Intercept|g)"] if family == "ordinal" else ["sd(1_Intercept|g)", "sd(2_Intercept|g)"]
    model = br.Model("y ~ 1 + (1 | g)", {"y": y, "g": g}, family, priors=dict.fromkeys(sds, "lognormal(1, 0.2)"))
    posterior, (nodes, weights) = model.sample(seed=1), normal_grid(31)
    if family == "ordinal":
        low, high, sd = columns_of(posterior, "threshold[0|1]", "threshold[1|2]", *sds)
        chances = np.diff(special.expit(np.array([low, high]) - sd * nodes), axis=0, prepend=0, append=1)
    else:
        first, second, first_sd, second_sd = columns_of(posterior, "1_Intercept", "2_Intercept", *sds)
        log_odds = [0, first + first_sd * np.repeat(nodes, 31), second + second_sd * np.tile(nodes, 31)]
        chances, weights = special.softmax(np.broadcast_arrays(*log_odds), axis=0), np.outer(weights, weights).ravel()
    loo = posterior.loo()
    assert_agrees_with_integrals(loo, chances[y], weights, g)
    assert stats.kstest(loo.pit, "uniform").pvalue > 1e-3


@pytest.mark.parametrize("family", ["ordinal", "categorical"])
@pytest.mark.parametrize("counts", [(1, 6, 5), (6, 1, 5)], ids=["the first", "the middle"])
def test_a_fold_may_lack_a_category(family, counts):
    y = np.repeat([0, 1, 2], counts)
    priors = {"threshold" if family == "ordinal" else "Intercept": "normal(0, 2)"}
    posterior = br.Model("y ~ 1", {"y": y}, family, priors=priors).sample(seed=1)
    grid = np.linspace(-9, 9, 400)
    a, b = np.repeat(grid, 400), np.tile(grid, 400)
    if family == "ordinal":
        a, b = a[a <= b], b[a <= b]
        chances = np.diff(special.expit([a, b]), axis=0, prepend=0, append=1)
        prior = np.exp(-(a**2 + b**2) / 8) * np.where(a == b, 0.5, 1)
    else:
        chances, prior = special.softmax([0 * a, a, b], axis=0), np.exp(-(a**2 + b**2) / 8)
    for result in (posterior.loo(), posterior.kfold(2)):
        expected = []
        for row, cases in kept_cases(result, np.ones(len(y))):
            weights = prior * np.prod(chances ** np.bincount(y, cases)[:, None], axis=0)
            expected.append(np.log(np.average(chances[y[row]], weights=weights)))
        assert_scores(result, expected)


def mixed_outcomes():
    rng = np.random.default_rng(3)
    data = pd.DataFrame({"x": rng.normal(50, 1, 80), "g": np.arange(80) % 8, "event": np.arange(80) % 3 > 0})
    eta = 0.5 * (data.x - 50) + 0.5 * rng.normal(size=8)[data.g]
    rating, time = np.digitize(eta + rng.logistic(size=80), [-1, 1]), np.exp(eta) * rng.weibull(2, 80)
    return data.assign(rating=rating, time=time, w=np.resize([1, 1, 1, 2.5, 6], 80))


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("rating ~ x + (1 | g)", "ordinal"),
        ("rating ~ x + (1 | g)", "categorical"),
        ("Surv(time, event) | weights(w) ~ x + (1 | g)", "weibull"),
    ],
)
def test_evidences_give_the_density_of_further_rows(formula, family):
    """Those rows are ordinary, so a plain mean over draws is an independent answer."""
    data = mixed_outcomes()
    spec, rng, further = br.Model(formula, data, family)._spec, np.random.default_rng(0), np.arange(80) < 3
    cases = data.w.to_numpy() if "weights" in formula else np.ones(80)
    fewer, more = (Refitter(spec, 1, 0)._fit(kept, rng) for kept in (cases * ~further, cases))
    lower, upper = (log_evidence(fit, partial(total_log_likelihood, fit.sample.spec), rng) for fit in (fewer, more))
    likelihood = np.exp(total_log_likelihood(spec.refit(further), fewer.sample.values))
    error = np.linalg.norm([lower.error, upper.error, likelihood.std() / likelihood.mean() / np.sqrt(1000)])
    assert error < 0.15
    assert abs(upper.value - lower.value - np.log(likelihood.mean())) < ERRORS * error


@pytest.mark.parametrize("cases", [1, 2, 0.4])
def test_a_censored_outlier_has_its_lomax_tail(cases):
    """Exponential times, whose rate has a gamma posterior."""
    time, event = np.append(np.random.default_rng(5).exponential(size=8), 3000), np.arange(9) % 4 > 0
    w, priors = np.append(np.full(8, 5.0), cases), {"Intercept": "flat()", "shape": "constant(1)"}
    model = br.Model(
        "Surv(time, event) | weights(w) ~ 1", {"time": time, "event": event, "w": w}, "weibull", priors=priors
    )
    loo = model.sample(seed=1).loo()
    expected = []
    for row, kept in kept_cases(loo, w):
        times = stats.lomax(kept @ event, scale=kept @ time)
        expected.append(times.logpdf(time[row]) if event[row] else times.logsf(time[row]))
    assert_scores(loo, expected)


def test_the_pit_of_censored_times_is_uniform():
    rng = np.random.default_rng(4)
    time, end = rng.weibull(2, 300), rng.uniform(0, 1.2, 300)
    data = {"time": np.minimum(time, end), "event": time < end}
    loo = br.Model("Surv(time, event) ~ 1", data, "weibull").sample(250, seed=1).loo()
    assert stats.kstest(loo.pit, "uniform").pvalue > 1e-3


@pytest.mark.parametrize(
    ("formula", "family"),
    [("rating ~ x", "ordinal"), ("rating ~ x", "categorical"), ("Surv(time, event) | weights(w) ~ x", "weibull")],
)
def test_the_laplace_sampler_agrees_with_nuts(formula, family):
    model = br.Model(formula, mixed_outcomes(), family)
    assert_same_distribution(model.sample(sampler="laplace", seed=1), model.sample(seed=2))
