"""What robust priors, pooled priors and planning cost, in plain fits: ``python benchmarks/informed.py``."""

from functools import partial

import pandas as pd
from common import header, regression, row, seconds

import bayesreg as br

FORMULA, SIMULATIONS = "y ~ x + z", 500


def fit_anew(data, family):
    return br.Model(FORMULA, data, family).sample(seed=1)


def main():
    br.meta_priors([fit_anew(regression("gaussian", 100, seed), "gaussian") for seed in (1, 2)])  # It may compile.
    header("job", "family", "rows", "seconds", "in plain fits")
    for family, rows in [("gaussian", 100), ("binomial", 100), ("student", 100), ("binomial", 10_000)]:
        data = regression(family, rows, 0)
        earlier = [br.Model(FORMULA, regression(family, rows, seed), family).sample(seed=1) for seed in range(1, 9)]
        model, plain = br.Model(FORMULA, data, family), seconds(partial(fit_anew, data, family))
        jobs = {
            "`to_priors`": earlier[0].to_priors,
            "`sample`, robust": model.with_priors(earlier[0].to_priors(robust=0.2)).sample,
            "`meta_priors` of 8 fits": partial(br.meta_priors, earlier),
        }
        if rows == 100:
            truth = pd.Series({"x": 0.3})
            jobs[f"`plan`, {SIMULATIONS} simulations"] = partial(
                model.plan, rows, "x > 0", 0.975, truth, SIMULATIONS, 1
            )
        for name, job in jobs.items():
            taken = seconds(job)
            row(name, family, f"{rows:,}", f"{taken:.3f}", f"{taken / plain:.1f}")


if __name__ == "__main__":
    main()
