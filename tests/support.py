"""Data and comparisons that many tests share."""

import contextlib
import json
import os
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesreg as br

ROOT = Path(__file__).parents[1]
REFERENCE = Path(os.environ["BAYESREG_REFERENCE"]) if os.environ.get("BAYESREG_REFERENCE") else None
needs_reference = pytest.mark.skipif(REFERENCE is None, reason="BAYESREG_REFERENCE is not set")
R_ANSWERS = json.loads((ROOT / "tests/data/r_answers.json").read_text())

FAMILY_LINKS = [
    ("gaussian", None), ("student", None), ("binomial", "logit"), ("binomial", "probit"), ("binomial", "cloglog"),
    ("poisson", None), ("negative_binomial", None), ("gamma", None), ("beta", None),
    ("zero_inflated_poisson", None), ("zero_inflated_negative_binomial", None),
]  # fmt: skip
FAMILIES = list(dict.fromkeys(family for family, _ in FAMILY_LINKS))
TRUE_EXTRAS = {"sigma": 0.8, "nu": 4.0, "theta": 3.0, "shape": 5.0, "phi": 12.0, "zero_prob": 0.25}
LOGISTIC_SCALE = 0.45  # Of the family that the contracts define outside the package.
# Monte Carlo comparisons allow this many standard errors: about one false alarm in 150,000.
ERRORS = 4.5


def reference_cases(name, kind=None):
    if REFERENCE is None:
        return [pytest.param(None, marks=needs_reference)]
    cases = json.loads((REFERENCE / f"reference/{name}.json").read_text())
    return [pytest.param(case, id=case["name"]) for case in cases if kind in (None, case.get("kind"))]


def reference_data(name, query=None):
    frame = pd.read_csv(REFERENCE / f"data/{name}.csv")
    return frame.query(query) if query else frame


def outcome(family, eta, rng, link=None):
    """Simulated without any of the package's code."""
    sigma, nu, theta, shape, phi, zero_prob = TRUE_EXTRAS.values()
    mean, count = np.exp(eta), len(eta)
    if family.startswith("zero_inflated_"):
        return outcome(family.removeprefix("zero_inflated_"), eta, rng) * (rng.random(count) > zero_prob)
    if family == "binomial":
        chance = {"probit": special.ndtr(eta), "cloglog": 1 - np.exp(-mean)}.get(link, special.expit(eta))
        return rng.binomial(1, chance)
    return {
        "gaussian": lambda: rng.normal(eta, sigma),
        "student": lambda: eta + sigma * rng.standard_t(nu, count),
        "logistic": lambda: rng.logistic(eta, LOGISTIC_SCALE),
        "poisson": lambda: rng.poisson(mean),
        "negative_binomial": lambda: rng.negative_binomial(theta, theta / (theta + mean)),
        "gamma": lambda: rng.gamma(shape, mean / shape),
        "beta": lambda: rng.beta(special.expit(eta) * phi, special.expit(-eta) * phi),
    }[family]()


def simulated(family="gaussian", link=None, rows=200, seed=0, group_sd=0.0):
    """y = level + 0.5 x - 0.4 [g is b] + 0.3 [g is c] on the link scale; z is unrelated, and ``site`` has 12 groups."""
    rng = np.random.default_rng(seed)
    x, g, site = rng.normal(size=rows), np.resize(list("abc"), rows), rng.integers(0, 12, rows)
    eta = level_of(family) + 0.5 * x - 0.4 * (g == "b") + 0.3 * (g == "c") + group_sd * rng.normal(size=12)[site]
    return pd.DataFrame(
        {"y": outcome(family, eta, rng, link), "x": x, "z": rng.normal(size=rows), "g": g, "site": site}
    )


def level_of(family):
    return 0.0 if family in ("binomial", "beta") else 1.5


@contextlib.contextmanager
def unwarned(category=br.BayesregWarning):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", category)
        yield


def assert_draws_agree(draws, mean, sd, lower=None, upper=None, reference_ess=np.inf):
    """Compare ``draws()`` with a reference's summaries, within the Monte Carlo error of both."""
    from arviz_stats.base import array_stats

    chains = draws.index.get_level_values("chain").nunique()
    for k, name in enumerate(draws.columns):
        values = draws[name].to_numpy().reshape(chains, -1)
        unit, inflation = values.std(), np.sqrt(1 + values.size / reference_ess)
        values = values / unit
        checks = [("mean", values.mean(), mean[k], {"method": "mean"}), ("sd", values.std(), sd[k], {"method": "sd"})]
        for prob, ends in ((0.025, lower), (0.975, upper)):
            if ends is not None:
                checks.append((prob, np.quantile(values, prob), ends[k], {"method": "quantile", "prob": prob}))
        for what, ours, theirs, how in checks:
            error = float(array_stats.mcse(values, **how)) * inflation
            assert abs(ours - theirs / unit) < ERRORS * error, (name, what, ours * unit, theirs)


def assert_same_distribution(first, second):
    other = second.draws()
    size = second.tidy()["ess_tail"].min() if hasattr(second, "diagnose") else len(other)
    summaries = (other.mean(), other.std(), other.quantile(0.025), other.quantile(0.975))
    assert_draws_agree(first.draws(), *(each.to_numpy() for each in summaries), reference_ess=size)


def assert_rate(hits, total, rate):
    """``hits`` of ``total`` is consistent with the chance ``rate``."""
    assert stats.binomtest(int(hits), total, rate).pvalue > 1e-4, f"{hits} of {total}, expected {rate}"


def run_python(code, *arguments, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | environment,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done
