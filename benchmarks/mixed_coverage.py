"""How often 95% intervals of classical fits with group terms cover: ``python benchmarks/mixed_coverage.py [SETS]``."""

import sys

import numpy as np
import pandas as pd
from common import header, hushed, outcome, row

import bayesreg as br

COLUMNS = ["between", "within", "sd", "known group", "new group", "new row", "between, parametric", "between, clusters"]


def covered(family, groups, size, sd, rng):
    """The groups differ in size, and ``arm`` is the same throughout each."""
    g = np.repeat(np.arange(groups), np.resize([size // 2, size, 3 * size // 2], groups))
    effects, x = sd * rng.normal(size=groups + 1), rng.normal(size=len(g))
    data = {"y": outcome(family, 0.5 * x + 0.5 * (g % 2) + effects[g], rng), "x": x, "arm": g % 2, "g": g}
    model = br.Model("y ~ arm + x + (1 | g)", data, family)
    fit = model.reml() if family == "gaussian" else model.glm()
    new, eta = pd.DataFrame({"x": 0.0, "arm": 0, "g": [0, groups]}), effects[[0, -1]]
    seed = int(rng.integers(2**31))
    tables = [
        fit.tidy().loc[["arm", "x", "sd(Intercept|g)"]],
        fit.predict(new, "link"),
        fit.predict(new[1:], "prediction"),
        *(model.bootstrap(300, method, seed).tidy().loc[["arm"]] for method in ("parametric", "cases")),
    ]
    limits, truth = pd.concat(tables), [0.5, 0.5, sd, *eta, *outcome(family, eta[1:], rng), 0.5, 0.5]
    return ((limits.lower <= truth) & (limits.upper >= truth)).to_numpy()


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 500
    header("family", "groups", "rows in each", "sd", *COLUMNS)
    with hushed():
        for number, setting in enumerate(
            [("gaussian", 6, 8, 1.0), ("gaussian", 6, 8, 0.2), ("gaussian", 30, 4, 0.5), ("poisson", 20, 6, 0.7)]
        ):
            rng = np.random.default_rng(number)
            shares = np.mean([covered(*setting, rng) for _ in range(count)], axis=0)
            row(*setting, *(f"{share:.1%}" for share in shares))
