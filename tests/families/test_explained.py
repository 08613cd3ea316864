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
