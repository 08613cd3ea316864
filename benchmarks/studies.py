"""Are intervals, tests and diagnoses right as often as they claim? ``python benchmarks/studies.py [STUDY ...]``."""

import sys
from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
from common import header, over_seeds, regression, row
from scipy import special, stats

import bayesreg as br

FAMILIES = (
    "gaussian", "student", "binomial", "poisson", "negative_binomial", "gamma", "beta", "zero_inflated_poisson",
    "zero_inflated_negative_binomial",
)  # fmt: skip


def covers(seed):
    data, rng = regression("gaussian", 200, seed).assign(pair=np.arange(200) // 2), np.random.default_rng([seed, 1])
    model, new, mean = br.Model("y ~ x + z", data), {"x": 1, "z": 0}, 2.0
    cases, posterior = model.bootstrap(2000, seed=seed), model.sample(seed=seed)
    results = {
        "ols": (model.ols(), "equal-tailed"),
        "ols, HC3": (model.ols("HC3"), "equal-tailed"),
        "ols, clustered": (model.ols(cluster="pair"), "equal-tailed"),
        "bootstrap, cases": (cases, "equal-tailed"),
        "bootstrap, cases, BCa": (cases, "bca"),
        "bootstrap, clusters": (model.bootstrap(2000, seed=seed, cluster="pair"), "equal-tailed"),
        **{
            f"bootstrap, {kind}": (model.bootstrap(2000, kind, seed), "equal-tailed")
            for kind in ("residual", "wild", "parametric")
        },
        "posterior": (posterior, "equal-tailed"),
        "posterior, HDI": (posterior, "hdi"),
    }
    truth, found = np.array([1.5, 0.5, 0.8, mean, rng.normal(mean, 0.8)]), {}
    for name, (result, interval) in results.items():
        parts = [
            result.tidy(interval=interval).drop("z"),
            result.predict(new, interval=interval),
            result.predict(new, "prediction"),
        ]
        lower, upper = np.vstack([part[["lower", "upper"]].to_numpy() for part in parts]).T
        found[name] = (lower < truth) & (truth < upper)
    null = br.Model("y ~ x + z + v", data.assign(v=data.x + rng.normal(size=200)))
    return found, null.permutation_test("v", 999, seed=seed).p_value <= 0.05


def coverage():
    found, rejected = zip(*over_seeds(covers, 2000), strict=True)
    header("95% interval", "intercept", "slope", "sigma", "mean at a point", "new observation")
    for name in found[0]:
        row(name, *(f"{share:.1%}" for share in np.mean([each[name] for each in found], axis=0)))
    print(
        "\nThe permutation test of a null term that is correlated with another rejects at 5% in "
        f"{np.mean(rejected):.1%}."
    )


FAULTS = {
    "variance twice the Poisson's": ("poisson", lambda x, rng: rng.negative_binomial(np.exp(1.5 + x / 2), 0.5)),
    "20% extra zeros at a mean of 5": ("poisson", lambda x, rng: rng.poisson(5, 200) * (rng.random(200) > 0.2)),
    "Poisson log mean has -0.1 x²": ("poisson", lambda x, rng: rng.poisson(np.exp(1.5 + x / 2 - 0.1 * x**2))),
    "Gaussian mean has 0.2 x², sigma 1": ("gaussian", lambda x, rng: x + 0.2 * x**2 + rng.normal(size=200)),
    "Gaussian fit to t errors, 2 df": ("gaussian", lambda x, rng: x + rng.standard_t(2, 200)),
    "Gaussian log sigma has 0.2 x": ("gaussian", lambda x, rng: x + np.exp(0.2 * x) * rng.normal(size=200)),
    "Student log sigma has 0.3 x": ("student", lambda x, rng: x + np.exp(0.3 * x) * rng.standard_t(4, 200)),
    "gamma log shape has 0.4 x": ("gamma", lambda x, rng: rng.gamma(5 * np.exp(0.4 * x), np.exp(0.1 * x) / 5)),
    "beta log phi has 0.4 x": ("beta", lambda x, rng: rng.beta(6 * np.exp(0.4 * x), 6 * np.exp(0.4 * x))),
    "log theta has 0.7 x, at a mean of 10": (
        "negative_binomial",
        lambda x, rng: rng.poisson(rng.gamma(3 * np.exp(0.7 * x), 10 / 3 * np.exp(-0.7 * x))),
    ),
    "logit zero_prob has 0.7 x": (
        "zero_inflated_poisson",
        lambda x, rng: rng.poisson(5, 200) * (rng.random(200) > special.expit(0.7 * x - 1)),
    ),
}


def residual_p_values(name, seed):
    if name in FAULTS:
        rng = np.random.default_rng(seed)
        x = rng.normal(size=200)
        result = br.Model("y ~ x", {"x": x, "y": FAULTS[name][1](x, rng)}, FAULTS[name][0]).glm()
    else:
        family, _, how = name.partition(", ")
        model = br.Model(
            "y ~ x + z" + " + (1 | g)" * (how == "groups"),
            regression(family, 200, seed).assign(g=np.arange(200) // 5),
            family,
        )
        result = model.sample(500, 2, seed=seed) if how else model.glm()
    return result.check_residuals(seed=seed).table.p_value


def series(family, correlation, seed, length=200):
    """200 rows in independent runs of ``length``. Each row follows the family; a normal copula ties it to the last."""
    rng = np.random.default_rng(seed)
    x, scores = rng.normal(size=200), rng.normal(size=200)
    for place in np.flatnonzero(np.arange(200) % length):
        scores[place] = correlation * scores[place - 1] + np.sqrt(1 - correlation**2) * scores[place]
    run = np.arange(200) // length
    eta = x / 2 + (rng.normal(0, 0.5, 200)[run] if length < 200 else 0)
    mean, chance = np.exp(1.5 + eta), special.expit(eta)
    distribution = {
        "gaussian": stats.norm(eta, 0.8),
        "student": stats.t(4, eta, 0.8),
        "binomial": stats.bernoulli(chance),
        "poisson": stats.poisson(mean),
        "negative_binomial": stats.nbinom(3, 3 / (3 + mean)),
        "gamma": stats.gamma(5, scale=mean / 5),
        "beta": stats.beta(12 * chance, 12 * (1 - chance)),
    }[family.removeprefix("zero_inflated_")]
    zeros = 0.25 if family.startswith("zero_inflated_") else 0
    y = np.maximum(distribution.ppf(np.maximum(special.ndtr(scores) - zeros, 1e-12) / (1 - zeros)), distribution.a)
    return pd.DataFrame({"y": y, "x": x, "g": run, "f": rng.choice(list("abcde"), 200), "t": np.arange(200)})


# Each case has its true correlation, what is added to y ~ x, and the columns that the rows are sorted by.
ORDERS = {
    "sorted by x": (0, "", ["x"]),
    "by a factor": (0, " + f", ["f"]),
    "by y": (0, "", ["y"]),
    "by a factor, then y": (0, " + f", ["f", "y"]),
    "by an unused factor, then y": (0, "", ["f", "y"]),
    "correlation 0.25": (0.25, "", ["t"]),
    "0.5": (0.5, "", ["t"]),
    "0.5, shuffled, time in the model": (0.5, " + t", ["x"]),
}
GROUPED_ORDERS = {"in time order": (0, ["t"]), "sorted by y": (0, ["y"]), "correlation 0.5": (0.5, ["t"])}


def finds_correlation(result, seed):
    return result.check_residuals(simulations=200, seed=seed).table.p_value.get("serial correlation", 1) < 0.05


def correlation_found(family, seed):
    return [
        finds_correlation(br.Model(f"y ~ x{terms}", series(family, true, seed).sort_values(by), family).glm(), seed)
        for true, terms, by in ORDERS.values()
    ]


def correlation_found_in_groups(family, seed):
    models = [
        br.Model("y ~ x + (1 | g)", series(family, true, seed, length=10).sort_values(by), family)
        for true, by in GROUPED_ORDERS.values()
    ]
    return [finds_correlation(model.sample(100, 1, tune=150, seed=seed), seed) for model in models]


def serial():
    for title, cases, function, families, count in (
        ("family", ORDERS, correlation_found, FAMILIES, 500),
        ("20 groups of 10", GROUPED_ORDERS, correlation_found_in_groups, ["gaussian", "binomial", "poisson"], 200),
    ):
        header(title, *cases)
        for family in families:
            rates = np.mean(over_seeds(partial(function, family), count), axis=0)
            row(family, *(f"{rate:.1%}" for rate in rates))


def residuals():
    tests = [
        "uniformity", "dispersion", "zeros", "outliers", "curvature", "unequal spread", "unequal zeros",
        "serial correlation",
    ]  # fmt: skip
    for title, names in (
        ("true model", [*FAMILIES, "poisson, posterior", "poisson, groups", "gaussian, groups"]),
        ("planted fault", FAULTS),
    ):
        header(title, *tests)
        for name in names:
            rates = (pd.DataFrame(over_seeds(partial(residual_p_values, name), 500)) < 0.05).mean()
            row(name, *(f"{rates[test]:.1%}" if test in rates else "" for test in tests))
    serial()


def healthy(seed):
    family = list(FAMILIES)[seed % len(FAMILIES)]
    posterior = br.Model("y ~ x + z", regression(family, 100, seed), family).sample(seed=seed)
    return not posterior.diagnose().ok, posterior._record.attempts > 1


def pathology(name, seed):
    case = br.teaching.pathology(name, seed)
    return case.broken.diagnose().cause == name, case.repaired.diagnose().ok


def diagnoses():
    header("pathology", "named rightly", "repair passes")
    for name in br.teaching.PATHOLOGIES:
        row(name, *(f"{count} of 20" for count in np.sum(over_seeds(partial(pathology, name), 20), axis=0)))
    counts = Counter(over_seeds(healthy, 500))
    flagged, retried = (sum(count for key, count in counts.items() if key[k]) for k in (0, 1))
    print(f"\nOf 500 healthy fits, across the families, {flagged} were flagged and {retried} needed a second try.")


STUDIES = {"coverage": coverage, "residuals": residuals, "diagnoses": diagnoses}

if __name__ == "__main__":
    for study in sys.argv[1:] or STUDIES:
        STUDIES[study]()
