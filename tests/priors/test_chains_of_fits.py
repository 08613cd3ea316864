"""What priors must remember from one fit to the next: clusters, and levels that some of the data lack."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import ERRORS, simulated, unwarned

import bayesreg as br

CLUSTERED = {
    "theory": lambda model: model.glm(cluster="site"),
    "bootstrap": lambda model: model.bootstrap(200, seed=1, cluster="site"),
}


@pytest.mark.parametrize("method", CLUSTERED)
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_priors_from_clusters_are_refused_for_more_rows_of_them(family, method, tmp_path):
    fit, later = CLUSTERED[method](br.Model("y ~ x", simulated(family), family)), simulated(family, seed=1)
    saved = br.load(fit.save(tmp_path / "fit.bayesreg")).to_priors().save(tmp_path / "priors.toml")
    for priors in (fit.to_priors(), br.Priors.load(saved)):
        for rows in (later, later.assign(site=later.site.where(later.index > 5)), later.astype({"site": str})):
            with pytest.raises(br.PriorError, match=r"12 of these 12 groups of 'site'.*for_new_groups\('site'\)"):
                br.Model("y ~ x", rows, family, priors=priors)
        with pytest.warns(br.PriorWarning, match="groups of 'site', and these data have no such column"):
            br.Model("y ~ x", later.drop(columns="site"), family, priors=priors)
        br.Model("y ~ x", later.assign(site=later.site + 12), family, priors=priors)
        br.Model("y ~ x", later, family, priors=priors.for_new_groups("site"))
        br.Model("y ~ x", later.drop(columns="site"), family, priors=priors.for_new_groups())


def test_clusters_are_remembered_through_a_fit_that_has_none():
    first = br.Model("y ~ x", simulated()).ols(cluster="site").to_priors()
    middle, last = simulated(seed=1), simulated(seed=2)
    second = br.Model("y ~ x", middle.assign(site=middle.site + 12), priors=first).sample(seed=1).to_priors()
    for shift in (0, 12):
        with pytest.raises(br.PriorError, match="groups of 'site'"):
            br.Model("y ~ x", last.assign(site=last.site + shift), priors=second)
    br.Model("y ~ x", last.assign(site=last.site + 24), priors=second)


def covariance(priors, terms):
    sds = priors.tidy().std_error[terms].to_numpy()
    return priors.correlation().loc[terms, terms].to_numpy() * np.outer(sds, sds)


@pytest.mark.parametrize("formula", ["y ~ g + x", "y ~ g * x"])
def test_a_level_that_the_middle_data_lack_gets_its_exact_posterior(formula, tmp_path):
    """With sigma known, the update of all the coefficients has a closed form."""
    first, middle = br.Model(formula, simulated(rows=60)).ols().to_priors(), simulated(rows=300, seed=1)
    matrix = br.Model(formula, middle).ols().design_matrix()[middle.g != "b"]
    terms, rows = list(matrix.columns), middle[middle.g != "b"]
    prior_precision = np.linalg.inv(covariance(first, terms))
    expected = np.linalg.inv(prior_precision + matrix.T @ matrix)
    mean = expected @ (prior_precision @ first.tidy().estimate[terms] + matrix.T @ rows.y)
    posterior = br.Model(formula, rows, priors=first | {"sigma": "lognormal(0, 0.001)"}).sample(seed=1)
    sds, error = np.sqrt(np.diag(expected)), ERRORS / np.sqrt(posterior.tidy().ess_tail.min())

    saved = posterior.to_priors().save(tmp_path / "priors.toml")
    found = br.Model(formula, simulated(seed=2), priors=saved).priors
    assert_allclose((found.tidy().estimate[terms] - mean) / sds, 0, atol=error)
    assert_allclose((covariance(found, terms) - expected) / np.outer(sds, sds), 0, atol=np.sqrt(2) * error)
    assert posterior.to_priors(joint=False)["g[T.b]"] == posterior.to_priors()["g[T.b]"]
    br.Model(formula, simulated(seed=2).query("g != 'b'"), priors=saved)


def test_an_independent_prior_for_an_absent_level_is_passed_on_unchanged():
    priors = first = br.Model("y ~ g", simulated("poisson"), "poisson").glm().to_priors(joint=False)
    for seed in (1, 2):
        rows = simulated("poisson", seed=seed).query("g != 'b'")
        with unwarned(br.PriorWarning):  # Such rows are so alike that some are taken for the earlier ones.
            priors = br.Model("y ~ g", rows, "poisson", priors=priors).sample(seed=1).to_priors()
    pd.testing.assert_series_equal(priors.tidy().loc["g[T.b]"][:4], first.tidy().loc["g[T.b]"][:4])


def test_a_level_that_cannot_be_passed_on_is_warned_of():
    data = simulated(rows=400).assign(g=np.resize(["a"] * 20 + ["b"] + ["c"] * 19, 400))
    first = br.Model("y ~ g", data[:40]).ols().to_priors()
    with unwarned(br.PriorWarning):
        posterior = br.Model("y ~ g + z", data[40:80].query("g != 'b'"), priors=first).sample(seed=1)
    with pytest.warns(br.PriorWarning, match=r"leave out what earlier fits learnt of 'g\[T.b\]'"):
        assert "g[T.b]" not in list(posterior.to_priors())
