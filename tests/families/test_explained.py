import numpy as np
import pandas as pd
import pytest

import bayesreg as br


@pytest.mark.parametrize("right", ["1", "dose"])
def test_a_binomials_r_squared_is_that_of_its_single_trials(right):
    table = pd.DataFrame({"dose": [0, 1, 2, 3], "yes": [1, 30, 8, 350], "no": [9, 70, 4, 50]})
    counts = table[["yes", "no"]].to_numpy().ravel()
    trials = {"dose": np.repeat(table.dose.repeat(2).to_numpy(), counts), "y": np.repeat([1, 0] * 4, counts)}
    gathered, single = (
        br.Model(f"cbind(yes, no) ~ {right}", table, "binomial"),
        br.Model(f"y ~ {right}", trials, "binomial"),
    )
    chances = single.glm().predict().estimate
    expected = chances.var(ddof=0) / (chances.var(ddof=0) + (chances * (1 - chances)).mean())
    assert gathered.glm().r_squared().estimate == pytest.approx(expected, abs=1e-9)
    posterior = gathered.sample(seed=1).r_squared()
    assert abs(posterior.estimate - expected) <= posterior.std_error + 1e-12


@pytest.mark.parametrize("family", ["poisson", "zero_inflated_poisson"])
def test_overdispersion_is_not_counted_as_explained(family):
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    y = rng.negative_binomial(0.7, 0.7 / (0.7 + np.exp(4 + 0.3 * x)))
    fit = br.Model("y ~ x", {"x": x, "y": y}, family).glm()
    means = fit.predict().estimate
    assert fit.r_squared().estimate == pytest.approx(
        means.var(ddof=0) / (means.var(ddof=0) + np.mean((y - means) ** 2))
    )
