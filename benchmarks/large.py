"""The largest fits, each in a process of its own for its peak memory: ``python benchmarks/large.py [NAME ...]``."""

import resource
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd
from common import describe_machine, duration, header, hushed, outcome, regression, row

import bayesreg as br

PARTS, PART_ROWS = 100, 500_000
FORMULA = "y ~ center(x0) + x1 + x2 + x3 + x4 + region"


def grouped(family):
    rng = np.random.default_rng(0)
    group, x = rng.integers(0, 2000, 100_000), rng.normal(size=100_000)
    data = {"y": outcome(family, 0.5 * x + 0.7 * rng.normal(size=2000)[group], rng), "x": x, "group": group}
    started = time.perf_counter()
    posterior = br.Model("y ~ x + (1 | group)", data, family).sample(seed=1)
    assert posterior.diagnose().ok
    return time.perf_counter() - started, f"smallest bulk ESS {posterior.tidy().ess_bulk.min():,.0f}"


def checks():
    posterior = br.Model("y ~ x + z", regression("negative_binomial", 100_000, 0), "negative_binomial").sample(
        sampler="laplace", seed=1
    )
    verbs = {
        "predictive_check": lambda: posterior.predictive_check("dispersion"),
        "check_residuals": posterior.check_residuals,
        "plot.ppc": posterior.plot.ppc,
        "loo": posterior.loo,
    }
    times = {}
    for name, verb in verbs.items():
        started = time.perf_counter()
        verb()
        times[name] = time.perf_counter() - started
    return sum(times.values()), ", ".join(f"{name} {duration(value)}" for name, value in times.items())


def write_part(folder, number):
    rng = np.random.default_rng(number)
    x, region = rng.normal(size=(PART_ROWS, 5)), rng.integers(0, 4, PART_ROWS)
    frame = pd.DataFrame(x).add_prefix("x").assign(region=np.array(["east", "north", "south", "west"])[region])
    frame.assign(y=x @ [1, 2, 3, 4, 5] + region + rng.normal(size=PART_ROWS)).to_parquet(
        f"{folder}/{number:03}.parquet"
    )


def parquet():
    import dask.dataframe as dd
    from distributed import Client

    with tempfile.TemporaryDirectory() as folder:
        for number in range(PARTS):
            write_part(folder, number)
        with Client(
            n_workers=2, threads_per_worker=1, memory_limit="1GB", host="127.0.0.1", dashboard_address=None
        ) as client:
            workers, started = set(client.nthreads()), time.perf_counter()
            posterior = br.Model(FORMULA, dd.read_parquet(folder)).sample(seed=1)
            elapsed = time.perf_counter() - started
            assert posterior.diagnose().ok
            assert posterior.glance().n == PARTS * PART_ROWS
            assert set(client.nthreads()) == workers, "a worker was restarted"
            peak = max(client.run(peak_megabytes).values())
            files = [f"{folder}/{number:03}.parquet" for number in range(4)]
            parts, whole = br.Model(FORMULA, dd.read_parquet(files)), br.Model(FORMULA, pd.read_parquet(files))
    gaps = [
        (ours.estimate - theirs.estimate).abs().div(theirs.std_error).max()
        for ours, theirs in (
            [fit(model).tidy() for model in (parts, whole)]
            for fit in (br.Model.ols, lambda model: model.sample(seed=1))
        )
    ]
    return elapsed, (
        f"workers peaked at {peak:,.0f} MB; on 2,000,000 rows it differs from the in-memory fit by {gaps[0]:.0e} "
        f"standard errors (ols) and {gaps[1]:.1g} (posterior)"
    )


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


JOBS = {
    "groups: gaussian, 100,000 rows in 2,000 groups": lambda: grouped("gaussian"),
    "groups: poisson, 100,000 rows in 2,000 groups": lambda: grouped("poisson"),
    "checks: negative binomial, 100,000 rows, 4,000 draws": checks,
    "parquet: 50,000,000 rows on two workers of 1 GB": parquet,
}

if __name__ == "__main__":
    if sys.argv[1:2] == ["--job"]:
        with hushed():
            br.Model("y ~ x", regression("gaussian", 100, 0)).sample()
            taken, notes = JOBS[sys.argv[2]]()
        row(sys.argv[2], duration(taken), f"{peak_megabytes():,.0f} MB", notes)
    else:
        describe_machine("dask")
        header("job", "time", "peak memory", "notes")
        for job in JOBS:
            if not sys.argv[1:] or job.startswith(tuple(sys.argv[1:])):
                subprocess.run([sys.executable, __file__, "--job", job], check=True)
