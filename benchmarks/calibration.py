"""Simulation-based calibration of default fits: ``python benchmarks/calibration.py [NAME ...]``.

With ``--quick`` first, each model is run on 60 rows alone, for 150 simulations.
"""

import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from common import header, hushed, row
from scipy import stats

import bayesreg as br
from bayesreg.families import FAMILIES

SIMULATIONS = 500
WEAK = {"Intercept": "normal(0.5, 1.5)", "*": "normal(0, 1)"}
SCALARS = {
    "sigma": "exponential(1)",
    "theta": "lognormal(1, 1)",
    "shape": "lognormal(1, 1)",
    "phi": "lognormal(3, 0.7)",
}


def design(rows):
    rng = np.random.default_rng(rows)
    x, z = rng.normal(size=(2, rows))
    groups = {"a": np.arange(rows) % (5 if rows < 50 else 20), "b": rng.permutation(rows) % (3 if rows < 50 else 7)}
    return pd.DataFrame({"x": x, "z": z + x, "w": rng.uniform(0.5, 2, rows), "n": rng.integers(1, 20, rows), **groups})


def model(formula, rows, family="gaussian", link=None, priors=(), weights=None):
    names = [parameter.name for parameter in FAMILIES[family].parameters]
    if "se(" in formula and "sigma" not in formula:
        names.remove("sigma")
    scalars = {name: SCALARS[name] for name in names if name in SCALARS and f"{name} ~" not in formula}
    data, weak = design(rows), WEAK
    if FAMILIES[family].has_categories:  # Only the outcome can say which there are.
        data["y"] = np.arange(rows) % 4
    if FAMILIES[family].thresholds_replace_intercept:
        weak = {"*": WEAK["*"], "threshold": "normal(0, 2)"}
    if "cens(" in formula or "Surv(" in formula:
        data = data.assign(**recorded(rows))
    return br.Model(formula, data, family, link, weak | scalars | dict(priors), weights)


def recorded(rows):
    """Censored outcomes. Calibration takes from them only how the study was censored."""
    rng = np.random.default_rng(rows + 1)
    time, limit, level = rng.exponential(2, rows), rng.exponential(2, rows), rng.normal(0.5, 1.5, rows)
    count, kind = rng.poisson(3, rows), rng.permutation(np.resize([-1, 0, 1, 2], rows))
    return {
        "time": np.minimum(time, limit),
        "event": time <= limit,
        "entry": np.minimum(time, limit) * rng.uniform(0, 0.5, rows),
        "level": np.maximum(level, 0),
        "below": -1 * (level < 0),
        "count": np.minimum(count, 3),
        "above": 1 * (count > 3),
        "start": time,
        "end": time + limit,
        "kind": kind,
    }


def of_family(rows, name, link):
    """Under a link with a range, the priors keep nearly all rows within it."""
    priors = {}
    if link.is_bounded:
        center = link.forward(np.array(0.4 if FAMILIES[name].takes_trials else 3.0)).item()
        priors = {"Intercept": f"normal({center}, {abs(center) / 8})", "*": f"normal(0, {abs(center) / 20})"}
    left = "y | trials(n)" if FAMILIES[name].takes_trials and FAMILIES[name].parameters else "y"
    return model(f"{left} ~ x + z", rows, name, link.name, priors)


def with_formula(parameter, center):
    return {f"{parameter}_Intercept": f"normal({center}, 0.7)", f"{parameter}_*": "normal(0, 0.5)"}


def joint(rows):
    earlier = design(30).assign(y=np.random.default_rng(0).normal(size=30))
    return br.Model("y ~ x + z", design(rows), priors=br.Model("y ~ x + z", earlier).ols().to_priors(2))


def borrowed(rows, formula, family, make_priors):
    """``make_priors`` is given posteriors of four earlier studies, whose groups are their own."""
    fits = []
    for seed in range(4):
        rng, earlier = np.random.default_rng(seed), design(60 + seed)
        eta = 0.3 * rng.normal() + 0.4 * earlier.x + 0.5 * rng.normal(size=20)[earlier.a]
        y = rng.poisson(np.exp(eta)) if family == "poisson" else eta + rng.standard_t(5, len(eta))
        fits.append(br.Model(formula, earlier.assign(y=y, a=earlier.a + 100 * seed), family).sample(seed=seed))
    return br.Model(formula, design(rows), family, priors=make_priors(fits))


def models(rows):
    """Name to a function that builds it."""
    spread = {"sd(a)": "exponential(1.5)"}
    return {
        **{
            f"{name}, {link.name}": lambda name=name, link=link: of_family(rows, name, link)
            for name, family in FAMILIES.items()
            for link in family.links
        },
        "binomial with trials": lambda: model("cbind(y, n - y) ~ x + z", rows, "binomial"),
        "gaussian, default priors": lambda: br.Model("y ~ x + z", design(rows).eval("y = x + w"), weights="w"),
        "priors: student_t, laplace, normal on sigma": lambda: model(
            "y ~ x + z", rows, priors={"x": "student_t(3, 0, 1)", "z": "laplace(0, 0.5)", "sigma": "normal(1, 1)"}
        ),
        "priors: cauchy, uniform, gamma on sigma": lambda: model(
            "y ~ x + z", rows, priors={"x": "cauchy(0, 1)", "z": "uniform(-1, 1)", "sigma": "gamma(2, 2)"}
        ),
        "priors: exponential, beta, lognormal": lambda: model(
            "y ~ x + z", rows, priors={"x": "exponential(1)", "z": "beta(2, 2)", "sigma": "lognormal(0, 1)"}
        ),
        "priors: joint": lambda: joint(rows),
        "groups: gaussian (x | a), lkj": lambda: model("y ~ x + (x | a)", rows, priors=spread | {"cor(a)": "lkj(2)"}),
        "groups: gaussian, crossed": lambda: model(
            "y ~ x + (1 | a) + (1 | b)", rows, priors=spread | {"sd(b)": "exponential(1.5)"}
        ),
        "groups: poisson (1 | a)": lambda: model("y ~ x + (1 | a)", rows, "poisson", priors=spread),
        "groups: binomial (x || a)": lambda: model("y ~ x + (x || a)", rows, "binomial", priors=spread),
        "formulas: sigma ~ x": lambda: model("y ~ x + z; sigma ~ x", rows, priors=with_formula("sigma", 0)),
        "formulas: sigma ~ (1 | a)": lambda: model(
            "y ~ x + (1 | a); sigma ~ (1 | a)",
            rows,
            priors=spread | with_formula("sigma", 0) | {"sigma_sd(a)": "exponential(3)"},
        ),
        "formulas: theta ~ x": lambda: model(
            "y ~ x + z; theta ~ x", rows, "negative_binomial", priors=with_formula("theta", 1)
        ),
        "formulas: zero_prob ~ x": lambda: model(
            "y ~ x + z; zero_prob ~ x", rows, "zero_inflated_poisson", priors=with_formula("zero_prob", -1)
        ),
        "censored: right, weibull": lambda: model("Surv(time, event) ~ x + z", rows, "weibull"),
        "censored: late entry, weibull": lambda: model("Surv(entry, time, event) ~ x + z", rows, "weibull"),
        "censored: left, gaussian": lambda: model("level | cens(below) ~ x + z", rows),
        "censored: right, poisson": lambda: model("count | cens(above) ~ x + z", rows, "poisson"),
        "censored: every kind, lognormal": lambda: model("start | cens(kind, end) ~ x + z", rows, "lognormal"),
        "truncated: gaussian": lambda: model("y | trunc(lb = -1, ub = 3) ~ x + z", rows),
        "truncated: poisson": lambda: model("y | trunc(lb = 1) ~ x + z", rows, "poisson"),
        "known errors": lambda: model("y | se(w) ~ x + z", rows),
        "known errors and sigma": lambda: model("y | se(w, sigma = TRUE) ~ x + z", rows),
        "frequencies: poisson": lambda: model("y | weights(b + 1) ~ x + z", rows, "poisson"),
        "ordinal, twelve categories": lambda: br.Model(
            "y ~ x + z",
            design(rows).assign(y=pd.Categorical(np.arange(rows) % 4, range(12), ordered=True)),
            "ordinal",
            priors={"*": WEAK["*"], "threshold": "spaced(0, 1.5)"},
        ),
        "groups: ordinal (1 | a)": lambda: model("y ~ x + (1 | a)", rows, "ordinal", priors=spread),
        "groups: categorical (1 | a)": lambda: model("y ~ x + (1 | a)", rows, "categorical", priors=spread),
        "groups: censored weibull (1 | a)": lambda: model(
            "Surv(time, event) ~ x + (1 | a)", rows, "weibull", priors=spread
        ),
        "mixtures: by hand": lambda: model(
            "y ~ x + z", rows, priors={"x": "0.7 * normal(1, 0.05) + 0.3 * normal(0, 1)"}
        ),
        "mixtures: robust": lambda: borrowed(rows, "y ~ x", "gaussian", lambda fits: fits[0].to_priors(robust=0.3)),
        "mixtures: a student's posterior": lambda: borrowed(rows, "y ~ x", "student", lambda fits: fits[0].to_priors()),
        "mixtures: meta-analytic, poisson": lambda: borrowed(
            rows, "y ~ x", "poisson", lambda fits: br.meta_priors(fits, robust=0.2)
        ),
        "mixtures: robust, (1 | a)": lambda: borrowed(
            rows, "y ~ x + (1 | a)", "gaussian", lambda fits: fits[0].to_priors(robust=0.3)
        ),
    }


def run(job):
    seed, name, rows, simulations = job
    with hushed():
        found = models(rows)[name]().calibrate(simulations, seed=seed)
    return found.table.p_value.to_numpy(), found.ok, found.flagged, found.refused


if __name__ == "__main__":
    quick = sys.argv[1:2] == ["--quick"]
    wanted, simulations = tuple(sys.argv[1 + quick :]), 150 if quick else SIMULATIONS
    jobs = [(name, rows, simulations) for name in models(10) for rows in ((60,) if quick else (10, 200))]
    jobs = [(number, *job) for number, job in enumerate(jobs) if not wanted or job[0].startswith(wanted)]
    header("model", "rows", "quantities", "smallest p", "verdict", "fits flagged", "refused")
    pooled, rejected = [], []
    with ProcessPoolExecutor() as pool:
        for (_, name, rows, _), (p_values, ok, flagged, refused) in zip(jobs, pool.map(run, jobs), strict=True):
            row(
                name,
                rows,
                len(p_values),
                f"{p_values.min():.2g}",
                "calibrated" if ok else "**rejected**",
                flagged,
                refused,
            )
            pooled, rejected = [*pooled, *p_values], rejected + [(name, rows)] * (not ok)
    below, (least, most) = np.sum(np.array(pooled) < 0.05), stats.binom.interval(0.95, len(pooled), 0.05)
    print(f"\n{below} of {len(pooled)} p-values are below 0.05, where chance gives {least:.0f} to {most:.0f}.")
    chance = stats.binom.sf(len(rejected) - 1, len(jobs), 0.01)
    print(f"{len(rejected)} of {len(jobs)} models are rejected; chance gives as many {chance:.0%} of the time.")
    for name, rows in rejected:  # A real fault grows plainer with more simulations, and bad luck does not repeat.
        p_values, ok, *_ = run((1000, name, rows, 4 * simulations))
        verdict = "calibrated" if ok else "rejected"
        print(
            f"{name}, {rows} rows, on {4 * simulations:,} new simulations: {verdict}, smallest p {p_values.min():.2g}."
        )
