"""``br.from_pymc`` beside nutpie, and ``br.from_arviz`` beside ArviZ.

A first fit runs in a new process with an empty compile cache. It is timed from the built model to a table of estimates
with R-hat and ESS. The same process then fits again, with another seed.
"""

import json
import os
import subprocess
import sys
import tempfile
import time

import numpy as np
from common import describe_machine, duration, from_r, header, hushed, row, seconds
from scipy import stats

import bayesreg as br


def schools(pm):
    effect = pm.Normal("mu", 0, 5) + pm.HalfCauchy("tau", 5) * pm.Normal("z", shape=8)
    pm.Normal("y", effect, [15, 10, 16, 11, 9, 11, 10, 18], observed=[28, 8, -3, 7, -1, 1, 18, 12])


def geyser(pm):
    means = pm.Normal("mu", 70, 20, shape=2, transform=pm.distributions.transforms.ordered, initval=[50, 80])
    weights, sds = pm.Dirichlet("w", [2, 2]), pm.HalfNormal("sigma", 10, shape=2)
    pm.NormalMixture("y", weights, means, sds, observed=from_r("datasets", "faithful")["waiting"])


def items(pm):
    answers = from_r("lme4", "VerbAgg")
    person, item = answers["id"].factorize()[0], answers["item"].factorize()[0]
    ability = pm.HalfNormal("tau", 2) * pm.Normal("z", shape=len(set(person)))
    difficulty = pm.Normal("difficulty", 0, 2, shape=len(set(item)))
    pm.Bernoulli("y", logit_p=ability[person] - difficulty[item], observed=answers["r2"] == "Y")


MODELS = {"eight schools": schools, "mixture, 272 rows": geyser, "item responses, 7,584 rows": items}


def time_fits(name, tool):
    """For a first and a second fit: the seconds, and the least bulk ESS."""
    import arviz as az
    import nutpie
    import pymc as pm

    with pm.Model() as model:
        MODELS[name](pm)
    started, timings = time.perf_counter(), []
    prepared = br.from_pymc(model) if tool == "bayesreg" else nutpie.compile_pymc_model(model)
    for seed in (1, 2):
        if tool == "bayesreg":
            table = prepared.sample(seed=seed).tidy()
        else:
            draws = nutpie.sample(prepared, chains=4, seed=seed, progress_bar=False)
            table = az.summary(draws, var_names=[each.name for each in model.free_RVs], round_to="none")
        timings.append((time.perf_counter() - started, float(table["ess_bulk"].min())))
        started = time.perf_counter()
    return timings


def in_new_process(name, tool):
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={cache}"}
        done = subprocess.run([sys.executable, __file__, name, tool], env=environment, capture_output=True, check=True)
    return json.loads(done.stdout)


def sampling():
    header("model", "fit", "bayesreg", "nutpie and ArviZ", "ratio of effective draws a second")
    for name in MODELS:
        fits = zip(("first", "again"), in_new_process(name, "bayesreg"), in_new_process(name, "nutpie"), strict=True)
        for fit, (ours, our_ess), (theirs, their_ess) in fits:
            row(name, fit, duration(ours), duration(theirs), f"{our_ess / ours / (their_ess / theirs):.2g}")


def reading(size):
    import arviz as az

    rng = np.random.default_rng(0)
    theta, y = rng.normal(0, 0.3, size=(4, 1000, size)), rng.normal(size=size)
    draws = az.from_dict({"posterior": {"theta": theta}, "log_likelihood": {"y": stats.norm.logpdf(y, theta)}})
    calls = {
        "summary": (lambda: br.from_arviz(draws).tidy(), lambda: az.summary(draws)),
        "LOO": (br.from_arviz(draws).loo, lambda: az.loo(draws)),
    }
    for verb, pair in calls.items():
        ours, theirs = map(seconds, pair)
        row(f"{size:,}", verb, duration(ours), duration(theirs), f"{theirs / ours:.2g}")


if __name__ == "__main__":
    with hushed():
        if len(sys.argv) > 1:
            print(json.dumps(time_fits(*sys.argv[1:])))
        else:
            describe_machine("arviz")
            sampling()
            header("elements and rows", "verb", "bayesreg", "ArviZ", "ratio")
            for size in (10, 3000):
                reading(size)
