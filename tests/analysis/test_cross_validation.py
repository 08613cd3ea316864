import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from support import ERRORS, outcome, simulated, unwarned

import bayesreg as br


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
def test_loo_agrees_with_leaving_each_row_out(family):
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

    posterior, expected = model.sample(seed=1), brute_force(model, data, density)
    loo, every_row = posterior.loo(), posterior.kfold(20)
    assert list(loo.refitted) == list(loo.pareto_k.index[loo.pareto_k > 0.7]) == [19]
    # A row's Monte Carlo error is at most about 0.03, in either estimate.
    for found in (loo, every_row):
        assert_allclose(found.pointwise, expected, atol=ERRORS * 0.03)
        assert found.elpd == pytest.approx(expected.sum(), abs=0.25)
    if family == "gaussian":
        assert_allclose(loo.pit, every_row.pit, atol=ERRORS * 0.015)
    with pytest.warns(br.ConvergenceWarning, match="1 row that were not refitted"):
        posterior.loo(refit=False)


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
