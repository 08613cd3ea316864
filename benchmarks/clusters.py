"""Do 95% intervals cover with few, unequal or rarely treated clusters?

``python benchmarks/clusters.py [DATA_SETS [FAMILY ...]]``. In place of a family, r_squared gives the table of R²
and new rows, formulas that of a second formula, and few_rows that of a second formula without clusters.
"""

import itertools
import sys
from functools import partial

import numpy as np
from common import header, outcome, row
from scipy import special, stats
from studies import over_seeds

import bayesreg as br

DATA_SETS = 1200
RESAMPLES = 200
SLOPE = 0.3
CLUSTER_SD = {"gaussian": 0.8, "binomial": 0.5, "poisson": 0.4}  # For the first, half the variance.
SIZES = {
    "equal": lambda count: np.full(count, 12),
    "3 to 100": lambda count: np.geomspace(3, 100, count).round().astype(int),
    "one has 80%": lambda count: np.append(np.full(count - 1, 6), 24 * (count - 1)),
}
PREDICTORS = {
    "by row": lambda count, codes, rng: rng.normal(size=len(codes)),
    "by cluster": lambda count, codes, rng: rng.normal(size=count)[codes],
    "half treated": lambda count, codes, rng: 1.0 * (rng.permutation(count) < count // 2)[codes],
    "two treated": lambda count, codes, rng: 1.0 * (rng.permutation(count) < 2)[codes],
}
COUNTS = (6, 10, 30)


def simulate(family, count, sizes, predictor, seed):
    """The model, the true slope, and the true mean at x = 1, both averaged over clusters."""
    rng = np.random.default_rng([seed, count])
    codes = np.repeat(np.arange(count), SIZES[sizes](count))
    x, sd = PREDICTORS[predictor](count, codes, rng), CLUSTER_SD[family]
    effects = sd * rng.normal(size=count)[codes]
    if family == "binomial":  # A latent normal ties a cluster's rows together, and keeps the logit of the average.
        mean, latent = special.expit(SLOPE), effects + np.sqrt(1 - sd**2) * rng.normal(size=len(x))
        y = special.ndtr(latent) < special.expit(SLOPE * x)
    else:
        mean = np.exp(1 + SLOPE + sd**2 / 2) if family == "poisson" else 1 + SLOPE
        y = outcome(family, 1 + SLOPE * x + effects, rng)
    return br.Model("y ~ x", {"y": y, "x": x, "g": codes}, family), mean


def trial(cell, seed):
    """For each method: whether it held the slope, that interval's width, and whether it held the mean."""
    model, mean = simulate(*cell, seed)
    calls = {
        "HC1": partial(model.glm, "HC1"),
        "CR2": model.glm,
        "cases": partial(model.bootstrap, RESAMPLES, seed=seed),
    }
    if cell[0] == "gaussian":
        calls["wild"] = partial(model.bootstrap, RESAMPLES, "wild", seed)
    intervals = {"cases": ["equal-tailed", "hdi", "bca"], "wild": ["equal-tailed", "hdi"]}
    found = {}
    for method, call in calls.items():
        try:
            result = call(cluster="g")
        except br.BayesregError:
            result = None
        for interval in intervals.get(method, ["equal-tailed"]):
            name = method if interval == "equal-tailed" else f"{method}, {interval}"
            found[name] = [np.nan] * 3
            if result is not None:
                low, high = result.tidy(interval=interval).to_numpy()[1, 2:4]
                found[name] = [held(low, SLOPE, high), high - low, np.nan]
                if name in ("CR2", "cases", "wild"):
                    low, high = result.predict({"x": [1.0]}).to_numpy()[0, 2:4]
                    found[name][2] = held(low, mean, high)
    return found


def held(low, truth, high):
    return np.nan if np.isnan(low) else float(low <= truth <= high)


def study(family, data_sets):
    """The clusters' number goes round ``COUNTS``, so that a third of a row's data sets have each."""
    cells = [(sizes, predictor) for sizes in SIZES for predictor in PREDICTORS]
    if family != "gaussian":
        cells = [cell for cell in cells if cell[1] in ("by row", "half treated")]
    by_count = {count: [] for count in COUNTS}
    for sizes, predictor in cells:
        trials = over_seeds(partial(trial_of_any_count, family, sizes, predictor), data_sets)
        if (sizes, predictor) == cells[0]:
            names = list(trials[0])
            header(f"{family}: sizes", "predictor", *names, "mean, lowest", "width, most", "refused")
        table = np.array([list(each.values()) for each in trials])
        report(table, sizes, predictor)
        for place, count in enumerate(COUNTS):
            by_count[count].append(table[place :: len(COUNTS)])
    for count, tables in by_count.items():
        report(np.vstack(tables), f"{count} clusters", "all")


def trial_of_any_count(family, sizes, predictor, seed):
    return trial((family, COUNTS[seed % len(COUNTS)], sizes, predictor), seed)


def report(table, *labels):
    slope, width, mean = np.moveaxis(table, 2, 0)
    means = mean[:, ~np.isnan(mean).all(axis=0)]
    row(
        *labels,
        *(f"{share:.1%}" for share in np.nanmean(slope, axis=0)),
        f"{np.nanmean(means, axis=0).min():.1%}",
        f"{np.nanmedian(width[:, 2:] / width[:, 1:2], axis=0).max():.2f}",
        f"{np.isnan(slope).mean(axis=0).max():.1%}",
    )


def r_squared_trial(sizes, predictor, slope, seed):
    """Whether each method held the population's R², and how often it held a row of a new cluster."""
    count, rng, sd = COUNTS[seed % len(COUNTS)], np.random.default_rng(seed), CLUSTER_SD["gaussian"]
    codes = np.repeat(np.arange(count), SIZES[sizes](count))
    x, noise_sd = PREDICTORS[predictor](count, codes, rng), sd * np.sqrt(2)
    y = slope * x + sd * (rng.normal(size=count)[codes] + rng.normal(size=len(x)))
    model, truth = br.Model("y ~ x", {"y": y, "x": x, "g": codes}), slope**2 / (slope**2 + noise_sd**2)
    found = []
    for result in (model.ols(cluster="g"), model.bootstrap(RESAMPLES, seed=seed, cluster="g")):
        share, new = result.r_squared(), result.predict({"x": [2.0]}, "prediction").to_numpy(float)[0, 2:4]
        found += [held(share.lower, truth, share.upper), np.diff(special.ndtr((new - 2 * slope) / noise_sd))[0]]
    return found


def r_squared_study(data_sets):
    header("sizes", "predictor", "slope", "R², CR2", "new row, CR2", "R², cases", "new row, cases")
    for cell in itertools.product(SIZES, ("by row", "by cluster"), (SLOPE, 2)):
        table = over_seeds(partial(r_squared_trial, *cell), data_sets)
        row(*map(str, cell), *(f"{share:.1%}" for share in np.nanmean(table, axis=0)))


# Each family's second parameter, both formulas' true coefficients, and the distribution at their linear predictors.
SECOND_FORMULAS = {
    "gaussian": ("sigma", [0, 1, 0, 0.4], lambda eta, other: stats.norm(eta, np.exp(other))),
    "gamma": ("shape", [0, 0.3, 1.5, 0.4], lambda eta, other: stats.gamma(np.exp(other), scale=np.exp(eta - other))),
}
# The clusters, the correlation within them, and the share of z's variance that lies between them.
FORMULA_DESIGNS = [(10, 0.1, 0), (10, 0.1, 1), (10, 0.5, 0.5), (10, 0.9, 0), (10, 0.9, 1), (40, 0.5, 0.5)]
FORMULA_COLUMNS = ["Intercept", "x", "its intercept", "its slope", "its value", "new row"]


def formula_coverage(family, result):
    """Whether it held each coefficient and the second parameter at x = z = 1, and how often a new row there."""
    parameter, truth, distribution = SECOND_FORMULAS[family]
    new, eta, other = {"x": [1.0], "z": [1.0]}, sum(truth[:2]), sum(truth[2:])
    table = result.tidy()
    value, observation = result.predict(new, parameter=parameter).iloc[0], result.predict(new, "prediction").iloc[0]
    return [
        *map(held, table.lower, truth, table.upper),
        held(value.lower, np.exp(other), value.upper),
        np.diff(distribution(eta, other).cdf([observation.lower, observation.upper]))[0],
    ]


def second_formula(family, x, z, scores, **columns):
    """A normal copula gives each row its family's distribution, however the ``scores`` depend on each other."""
    parameter, truth, distribution = SECOND_FORMULAS[family]
    y = distribution(truth[0] + truth[1] * x, truth[2] + truth[3] * z).ppf(special.ndtr(scores))
    return br.Model(f"y ~ x; {parameter} ~ z", {"y": y, "x": x, "z": z, **columns}, family)


def formulas_trial(family, method, count, correlation, between, seed):
    rng, codes = np.random.default_rng([seed, count]), np.repeat(np.arange(count), 10)
    x, z, scores = (
        np.sqrt(share) * rng.normal(size=count)[codes] + np.sqrt(1 - share) * rng.normal(size=len(codes))
        for share in (0.5, between, correlation)
    )
    model = second_formula(family, x, z, scores, g=codes)
    result = model.glm(cluster="g") if method == "glm" else model.bootstrap(RESAMPLES, seed=seed, cluster="g")
    return formula_coverage(family, result)


def formulas_study(data_sets):
    header("family", "method", "clusters", "correlation", "z between", *FORMULA_COLUMNS)
    cells = [(family, "glm", *design) for family in SECOND_FORMULAS for design in FORMULA_DESIGNS]
    for cell in [*cells, ("gaussian", "bootstrap", 10, 0.5, 0.5)]:
        table = over_seeds(partial(formulas_trial, *cell), data_sets)
        row(*map(str, cell), *(f"{share:.1%}" for share in np.nanmean(table, axis=0)))


def few_rows_trial(rows, seed):
    x, z, scores = np.random.default_rng([seed, rows]).normal(size=(3, rows))
    return formula_coverage("gaussian", second_formula("gaussian", x, z, scores).glm())


def few_rows_study(data_sets):
    header("rows", *FORMULA_COLUMNS)
    for rows in (20, 30, 50):
        table = over_seeds(partial(few_rows_trial, rows), data_sets)
        row(str(rows), *(f"{share:.1%}" for share in np.nanmean(table, axis=0)))


STUDIES = {"r_squared": r_squared_study, "formulas": formulas_study, "few_rows": few_rows_study}

if __name__ == "__main__":
    size = int(sys.argv[1]) if sys.argv[1:] else DATA_SETS
    for name in sys.argv[2:] or [*CLUSTER_SD, *STUDIES]:
        if name in STUDIES:
            STUDIES[name](size)
        else:
            study(name, size)
