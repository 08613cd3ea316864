"""``means`` against Bambi, and its memory on a million cells: ``python benchmarks/means.py [PART ...]``.

The parts are "gaussian", "binomial" and "million". Both libraries summarise 4,000 posterior draws.
"""

import sys
import time

import numpy as np
import pandas as pd
from common import Memory, describe_machine, duration, header, hushed, outcome, row, seconds

import bayesreg as br

FORMULA = "y ~ g * h + x"
ROWS = (200, 5_000)  # Bambi holds every draw of every row at once.
MILLION = 1_000_000


def experiment(family, rows):
    rng = np.random.default_rng(1)
    g, h, x = rng.choice(list("abcd"), rows), rng.choice(list("uvw"), rows), rng.normal(size=rows)
    return pd.DataFrame({"y": outcome(family, 0.5 * x + 0.4 * (g == "b"), rng), "g": g, "h": h, "x": x})


def questions(posterior, model, draws):
    """By name, our call and Bambi's."""
    from bambi import interpret

    def theirs(function, *arguments, **options):
        return lambda: function(model, draws, *arguments, use_hdi=False, prob=0.95, **options).summary

    return {
        "means over a grid": (
            lambda: posterior.means("g").tidy(),
            theirs(interpret.predictions, ["g", "h"], average_by="g"),
        ),
        "pairs over a grid": (
            lambda: posterior.means("g", by="h").contrasts("pairwise").tidy(),
            theirs(interpret.comparisons, "g", "h"),
        ),
        "means of subgroups of the data": (
            lambda: posterior.means(by="g", over="data").tidy(),
            theirs(interpret.predictions, average_by="g"),
        ),
        "pairs over the data": (
            lambda: posterior.means("h", over="data").contrasts("pairwise").tidy(),
            theirs(interpret.comparisons, "h", average_by="all"),
        ),
    }


def against_bambi(family):
    import bambi

    header(f"{family}: {FORMULA}", "rows", "bayesreg", "Bambi", "ratio")
    for rows in ROWS:
        data = experiment(family, rows)
        with hushed():
            posterior = br.Model(FORMULA, data, family).sample(seed=1)
            model = bambi.Model(FORMULA, data, family="bernoulli" if family == "binomial" else family)
            draws = model.fit(inference_method="nutpie", chains=4, progressbar=False, random_seed=1)
        for name, calls in questions(posterior, model, draws).items():
            with hushed():
                ours, theirs = map(seconds, calls)
            row(name, f"{rows:,}", duration(ours), duration(theirs), f"{theirs / ours:.1f}")


def million_cells():
    rng = np.random.default_rng(1)
    levels = {name: [f"{name}{k:02}" for k in range(10)] for name in "abcdef"}
    data = pd.DataFrame({name: rng.choice(each, 2_000) for name, each in levels.items()}).assign(
        x=rng.normal(size=2_000)
    )
    data["y"] = outcome("binomial", 0.5 * data.x.to_numpy(), rng)
    census = pd.DataFrame(
        {name: pd.Categorical.from_codes(rng.integers(0, 10, MILLION), each) for name, each in levels.items()}
    )
    census = census.assign(x=rng.normal(size=MILLION), n=rng.integers(1, 500, MILLION))
    formula = "y ~ a + b + c + d + e + f + x"
    with hushed():
        linear, logistic = br.Model(formula, data).sample(seed=1), br.Model(formula, data, "binomial")
        fit, posterior = logistic.glm(), logistic.sample(250, seed=1)
    jobs = {
        "poststratified, identity link, 4,000 draws": lambda: linear.means("a", over=census, weights="n"),
        "poststratified, logit, theory": lambda: fit.means("a", over=census, weights="n"),
        "poststratified, logit, 1,000 draws": lambda: posterior.means("a", over=census, weights="n"),
        "a grid, logit, 1,000 draws": lambda: posterior.means("a"),
        "a mean for each cell, logit, theory": lambda: fit.means(list(levels)),
    }
    header("a million cells", "time", "memory added")
    for name, job in jobs.items():
        with Memory() as memory, hushed():
            started = time.perf_counter()
            job().tidy()
            taken = time.perf_counter() - started
        row(name, duration(taken), f"{memory.added:,.0f} MB")


if __name__ == "__main__":
    describe_machine("bambi")
    for part in sys.argv[1:] or ["gaussian", "binomial", "million"]:
        if part == "million":
            million_cells()
        else:
            against_bambi(part)
