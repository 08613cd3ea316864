"""Priors from several earlier fits."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from support import FAMILIES, assert_rate, simulated

import bayesreg as br

BCG = br.datasets.load("bcg")
TRIALS = {row.study: br.Model("yi | se(se) ~ 1", BCG.iloc[[k]]).glm() for k, row in enumerate(BCG.itertuples())}


def study(seed, rows=80, level_sd=0.5, slope_sd=0.2, origin=0.0):
    rng = np.random.default_rng(seed)
    level, slope, x = 1 + level_sd * rng.normal(), 0.5 + slope_sd * rng.normal(), rng.normal(size=rows)
    return pd.DataFrame({"x": x + origin, "y": level + slope * x + rng.normal(size=rows)}), slope


def fits(count, formula="y ~ x", first=0, **options):
    return [br.Model(formula, study(first + k, **options)[0]).ols() for k in range(count)]


def by_quadrature(estimates, errors, scale):
    """The central 95% of a new study's effect, under a flat prior on the average and a half-t on tau."""
    tau = np.geomspace(1e-4, 200, 4000)[:, None] * scale
    precisions = 1 / (errors**2 + tau**2)
    total = precisions.sum(axis=1)
    average = precisions @ estimates / total
    misfit = np.sum(precisions * (estimates - average[:, None]) ** 2 - np.log(precisions), axis=1) + np.log(total)
    weights = special.softmax(stats.t.logpdf(tau[:, 0] / scale, 4) + np.log(tau[:, 0]) - misfit / 2)
    grid = np.linspace(-20, 20, 2001) * scale
    cdf = special.ndtr((grid[:, None] - average) / np.sqrt(1 / total + tau[:, 0] ** 2)) @ weights
    return np.interp([0.025, 0.975], cdf, grid)


@pytest.mark.parametrize("count", [2, 4, 13])
def test_it_is_the_predictive_distribution(count):
    chosen = dict(list(TRIALS.items())[:count])
    unit = np.sqrt(np.mean(BCG.se[:count] ** 2) + np.var(BCG.yi[:count]))
    expected = by_quadrature(BCG.yi[:count].to_numpy(), BCG.se[:count].to_numpy(), 0.5 * unit)
    found = br.meta_priors(chosen).tidy().loc["Intercept", ["lower", "upper"]].astype(float)
    # The tails of 10,000 draws are known to about 2% of the interval.
    assert_allclose(found, expected, atol=0.04 * np.ptp(expected))


def test_it_matches_metafor():
    """Its prediction interval takes tau as known, or allows for that by a t. Ours averages over tau."""
    priors = br.meta_priors(TRIALS)
    found, by_z, by_t = priors.tidy().loc["Intercept"], (-1.8667, 0.4376), (-1.9953, 0.5663)
    assert found.estimate == pytest.approx(-0.7145, abs=0.02)
    assert by_t[0] - 0.03 < found.lower < by_z[0]
    assert by_z[1] < found.upper < by_t[1] + 0.03
    assert priors.heterogeneity().estimate["Intercept"] == pytest.approx(0.5597, rel=0.1)


@pytest.mark.study
def test_intervals_hold_a_new_studys_slope():
    hits = []
    for first in range(0, 6000, 100):
        prior = br.meta_priors(fits(8, first=first)).tidy(0.8).loc["x"]
        hits.append(prior.lower < study(first + 99)[1] < prior.upper)
    assert_rate(sum(hits), len(hits), 0.8)


def test_disagreement_sets_the_width():
    alike, unlike = (br.meta_priors(fits(8, rows=500, slope_sd=sd)).tidy().std_error for sd in (0, 0.5))
    assert unlike["x"] > 5 * alike["x"]


def test_no_origin_or_unit_changes_it():
    frames = [study(k)[0] for k in range(4)]
    plain = br.meta_priors([br.Model("y ~ x", each).ols() for each in frames])
    moved = br.meta_priors([br.Model("I(1000 * y) ~ I(x / 10 + 2000)", each).ols() for each in frames])
    assert_allclose(moved.tidy().iloc[1, :4].astype(float), 1e4 * plain.tidy().iloc[1, :4].astype(float), rtol=0.1)
    later = study(9)[0]
    levels = [
        br.Model(formula, later, priors=priors).sample_prior(seed=1).predict({"x": [0]}).std_error.iloc[0]
        for formula, priors in {"y ~ x": plain, "I(1000 * y) ~ I(x / 10 + 2000)": moved}.items()
    ]
    assert levels[1] == pytest.approx(1000 * levels[0], rel=0.15)


@pytest.mark.parametrize("family", FAMILIES)
def test_two_fits_of_any_family_serve_a_third(family):
    earlier = [br.Model("y ~ x + g", simulated(family, seed=k), family).sample(seed=1) for k in (1, 2)]
    posterior = br.Model("y ~ x + g", simulated(family), family, priors=br.meta_priors(earlier, robust=0.2)).sample(
        seed=1
    )
    assert posterior.borrowing().posterior > 0.8


def test_ratings_and_group_terms_work():
    def fit(seed):
        data = simulated(group_sd=0.7, seed=seed).eval(f"site = site + {100 * seed}")
        return br.Model("y ~ x + (1 | site)", data.assign(y=np.digitize(data.y, [1, 2])), "ordinal")

    priors = br.meta_priors([fit(seed).sample(seed=1) for seed in (1, 2, 3)])
    assert fit(4).with_priors(priors).sample(seed=1).diagnose().ok
    with pytest.raises(br.PriorError, match="groups of 'site'"):
        fit(2).with_priors(priors)


def test_it_is_saved_and_drawn(tmp_path):
    priors = br.meta_priors(dict(zip(["$a$", "b", "c"], fits(3), strict=True))).robust()
    loaded = br.Priors.load(priors.save(tmp_path / "p.toml"))
    assert_allclose(loaded.tidy().iloc[:, :4], priors.tidy().iloc[:, :4])
    assert "meta-analysis of 3 fits" in " ".join(repr(loaded).split())
    labels = [text.get_text() for text in priors.plot(terms="x").axes[0].get_yticklabels()]
    assert labels == [r"\$a\$", "b", "c", "pooled", "prior for a new study"]
    assert priors.plot()._repr_png_()
    with pytest.raises(br.BayesregError, match="no term 'z'"):
        priors.plot(terms="z")
    with pytest.warns(br.PriorWarning, match="already used"):
        br.Model("y ~ x", study(1)[0], priors=priors)
    with pytest.raises(br.BayesregError, match="no borrowing"):
        br.Model("y ~ x", study(9)[0], priors=priors.robust(0)).sample(seed=1).borrowing()


def test_fits_that_differ_or_overlap_are_refused():
    data, other = simulated(), simulated(seed=1)
    fit = br.Model("y ~ x + g", data).ols()
    for second, words in [
        (br.Model("y ~ x", other).ols(), "Only one of them has 'g"),
        (br.Model("y ~ x + g", other[other.g != "a"]).ols(), "Only one of them has 'g"),
        (br.Model("exp(y) ~ x + g", other).ols(), r"fitted for the outcome y, not exp\(y\)"),
        (br.Model("y ~ x + g", other.assign(w=2), weights="w").ols(), "Only one of them has weights"),
        (
            br.Model("y ~ x + g", other, priors={"sigma": "constant(0.75)"}).sample(seed=1),
            "'sigma' at the same constant",
        ),
        (fit, "share about 200 rows"),
        (br.Model("y ~ x + g", pd.concat([data[:5], other.set_axis(range(500, 700))])).ols(), "share about 5 rows"),
        (br.Model("y ~ x + g", data.sample(frac=0.7, random_state=0, ignore_index=True)).ols(), "share about"),
    ]:
        with pytest.raises(br.PriorError, match=words):
            br.meta_priors([fit, second])
    with pytest.raises(br.PriorError, match=r"center\(x\) was worked out from each fit's own rows"):
        br.meta_priors(fits(2, "y ~ center(x)"))
    for given, words in [([fit], "One fit cannot"), (fit, "a list of 2"), ([fit, fit.to_priors()], "is a Priors")]:
        with pytest.raises(br.BayesregError, match=words):
            br.meta_priors(given)


def test_studies_with_equal_counts_are_not_taken_for_one():
    alike = [br.Model("y ~ 1", {"y": [1] * 5 + [0] * zeros}, "binomial").glm() for zeros in (15, 15, 25)]
    assert br.meta_priors(alike).tidy().estimate.iloc[0] < 0


def test_priors_shared_by_the_fits_are_warned_of():
    shared = [br.Model("y ~ x", study(k)[0], priors={"x": "normal(0, 0.3)"}).sample(seed=1) for k in range(2)]
    with pytest.warns(br.PriorWarning, match="counts again for each fit"):
        br.meta_priors(shared)


def test_studies_without_events_do_not_pass_their_priors_for_evidence():
    arms = [br.Model("y | trials(n) ~ 1", {"y": [y], "n": [90]}, "binomial").sample(seed=1) for y in (0, 0, 3, 4)]
    with pytest.warns(br.PriorWarning, match="'fit 1', 'fit 2' the data alone give no finite estimate"):
        br.meta_priors(arms)
    with pytest.raises(br.FitError, match="a group term for the study"):
        br.meta_priors(arms[:3])
