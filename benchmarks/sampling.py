"""Effective draws per second beside Bambi with nutpie and rstanarm: ``python benchmarks/sampling.py [CASE ...]``.

Each package goes from a formula to 4 chains of 1,000 draws under its own default priors, having fitted something
before in the same process. Only our time includes the diagnostics. The smallest bulk ESS, group effects included,
is computed in the same way for all. rstanarm gets the best of its settings. A peer that runs past the case's limit
is stopped, and credited with that time and the largest ESS that 4,000 draws can be given.
"""

import contextlib
import json
import logging
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from common import describe_machine, duration, from_r, header, hushed, outcome, reference, row

MOST_ESS = 4000 * np.log10(4000)
BAMBI_FAMILIES = {
    "student": "t",
    "ordinal": "cumulative",
    "hurdle_negative_binomial": "hurdle_negativebinomial",
    "negative_binomial": "negativebinomial",
    "zero_inflated_negative_binomial": "zero_inflated_negativebinomial",
}
R_FAMILIES = ("gaussian", "binomial", "poisson", "negative_binomial", "gamma", "beta", "ordinal")


@dataclass(frozen=True)
class Case:
    """``stan`` lists rstanarm's (QR, cores) settings to try. One core is faster for a fit that takes under a second."""

    data: object
    formula: str
    family: str = "gaussian"
    bambi: str = ""
    stan: tuple = (("plain", 1), ("QR", 1))
    limit: float = 60

    @property
    def in_first_release(self):
        return ";" not in self.formula and self.family not in ("ordinal", "categorical", "weibull")


def roaches():
    return reference("roaches").assign(log_exposure=lambda d: np.log(d.exposure2), root=lambda d: np.sqrt(d.roach1))


def chicks():
    return reference("chickweight").assign(
        Diet=lambda d: "diet " + d.Diet.astype(str), y=lambda d: np.log(d.weight), T2=lambda d: d.Time**2
    )


def crossed():
    rng = np.random.default_rng(0)
    a, b, x = np.repeat(np.arange(40), 20), np.tile(np.arange(20), 40), rng.normal(size=800)
    return pd.DataFrame(
        {
            "y": 0.5 * x + rng.normal(size=40)[a] + 0.5 * rng.normal(size=20)[b] + rng.normal(size=800),
            "x": x,
            "a": a,
            "b": b,
        }
    )


def logistic():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100_000, 20)) + rng.normal(size=(100_000, 1))  # Each pair correlates 0.5.
    return pd.DataFrame(x).add_prefix("x").assign(y=outcome("binomial", x @ rng.normal(0, 0.2, 20), rng))


COUNTS = "y ~ root + treatment + senior + offset(log_exposure)"
SLOW = (("plain", 2),)
CASES = {
    "bikes": Case(lambda: reference("bikes").query("year == 2012"), "rides ~ I(temp - 21)", stan=(("plain", 1),)),
    "chickweight": Case(chicks, "y ~ Time * Diet + T2 * Diet", stan=(("QR", 1),)),
    "diamonds": Case(
        lambda: from_r("ggplot2", "diamonds").assign(y=lambda d: np.log(d.price), size=lambda d: np.log(d.carat)),
        "y ~ size + cut + color + clarity + depth + table",
        stan=(("QR", 2),),
        limit=45,
    ),
    "gala, student": Case(lambda: reference("gala"), "Species ~ Elevation", "student"),
    "roaches, poisson": Case(roaches, COUNTS, "poisson"),
    "roaches, negative_binomial": Case(roaches, COUNTS, "negative_binomial", stan=(("QR", 1), ("QR", 2))),
    "roaches, zero_inflated_poisson": Case(roaches, COUNTS, "zero_inflated_poisson"),
    "roaches, zero_inflated_negative_binomial": Case(roaches, COUNTS, "zero_inflated_negative_binomial"),
    "bikes, gamma": Case(lambda: reference("bikes"), "rides ~ temp + workingday", "gamma", stan=(("QR", 1), ("QR", 2))),
    "spotify, beta": Case(
        lambda: reference("spotify")[["danceability", "energy", "tempo"]],
        "danceability ~ energy + tempo",
        "beta",
        stan=(("QR", 2),),
    ),
    "wells, binomial": Case(
        lambda: reference("wells").rename(columns={"switch": "y"}),
        "y ~ dist + arsenic + educ",
        "binomial",
        stan=(("QR", 2),),
    ),
    "sleepstudy": Case(lambda: reference("sleepstudy"), "Reaction ~ Days + (Days | Subject)", stan=SLOW),
    "radon": Case(lambda: reference("radon"), "log_radon ~ floor + log_uranium + (1 | county)", stan=SLOW),
    "crossed, 40 by 20": Case(crossed, "y ~ x + (1 | a) + (1 | b)", stan=SLOW),
    "cbpp": Case(
        lambda: reference("cbpp"),
        "cbind(incidence, size - incidence) ~ period + (1 | herd)",
        "binomial",
        "p(incidence, size) ~ period + (1 | herd)",
        SLOW,
    ),
    "grouseticks, poisson, 118 groups": Case(
        lambda: from_r("lme4", "grouseticks").eval("height = cHEIGHT / 100"),
        "TICKS ~ height + (1 | BROOD)",
        "poisson",
        stan=SLOW,
    ),
    "bikes, sigma ~ temp": Case(lambda: reference("bikes"), "rides ~ temp; sigma ~ temp", stan=()),
    "sleepstudy, sigma ~ Days": Case(
        lambda: reference("sleepstudy"), "Reaction ~ Days + (Days | Subject); sigma ~ Days", stan=()
    ),
    "sleepstudy, sigma ~ Days + (1 | Subject)": Case(
        lambda: reference("sleepstudy"), "Reaction ~ Days + (Days | Subject); sigma ~ Days + (1 | Subject)", stan=()
    ),
    "wine, ordinal": Case(lambda: reference("wine"), "rating ~ temp + contact", "ordinal", stan=(("plain", 1),)),
    "wine, ordinal, by judge": Case(
        lambda: reference("wine"), "rating ~ temp + contact + (1 | judge)", "ordinal", stan=()
    ),
    "womenlf, categorical": Case(lambda: reference("womenlf"), "partic ~ hincome + children", "categorical"),
    "lung, censored weibull": Case(
        lambda: reference("lung")[["time", "status", "age", "sex"]].assign(
            kind=lambda d: d.status.map({1: "right", 2: "none"})
        ),
        "time | cens(kind) ~ age + sex",
        "weibull",
        "censored(time, kind) ~ age + sex",
    ),
    "biochemists, hurdle_negative_binomial": Case(
        lambda: reference("biochemists"),
        "art ~ kid5 + ment; zero_prob ~ ment",
        "hurdle_negative_binomial",
        "art ~ kid5 + ment; psi ~ ment",
    ),
    "logistic, 100,000 by 20": Case(
        logistic, "y ~ " + " + ".join(f"x{k}" for k in range(20)), "binomial", stan=(("QR", 2),), limit=200
    ),
}


def smallest_ess(arrays):
    """Each array is chains by draws by anything."""
    from arviz_stats.base import array_stats

    values = np.concatenate([np.asarray(array).reshape(4, 1000, -1) for array in arrays], axis=2)
    return float(array_stats.ess(values, chain_axis=0, draw_axis=1, method="bulk").min())


def run_ours(case, data):
    """The median of five seeds, or one run if it is slow."""
    import bayesreg as br

    runs = []
    with hushed():
        br.Model(case.formula, data[:3000] if len(data) > 60_000 else data, case.family).sample(seed=0)
        for seed in range(1, 6):
            started = time.perf_counter()
            posterior = br.Model(case.formula, data, case.family).sample(seed=seed)
            converged = posterior.diagnose().ok
            elapsed = time.perf_counter() - started
            assert converged
            runs.append((elapsed, smallest_ess(posterior.to_arviz(pointwise=False)["posterior"].data_vars.values())))
            if elapsed > 3:
                break
    return sorted(runs, key=lambda run: run[1] / run[0])[len(runs) // 2]


def bambi_child(name, path, output):
    import bambi

    logging.disable(logging.CRITICAL)
    case, data = CASES[name], pd.read_csv(path)
    family = (
        "bernoulli" if case.family == "binomial" and not case.bambi else BAMBI_FAMILIES.get(case.family, case.family)
    )

    if case.family == "ordinal":
        outcome_name = case.formula.split()[0]
        data[outcome_name] = pd.Categorical(data[outcome_name], ordered=True)

    def fit(rows, **options):
        formula = bambi.Formula(*(case.bambi or case.formula).split("; "))
        model = bambi.Model(formula, rows, family=family, link="log" if family == "gamma" else None)
        return model.fit(
            inference_method="nutpie", chains=4, cores=os.cpu_count(), progressbar=False, random_seed=1, **options
        )

    with hushed():
        fit(data.sample(min(len(data), 2000), random_state=0), draws=10, tune=10)
        print("ready", flush=True)
        started = time.perf_counter()
        result = fit(data, draws=1000)
        elapsed = time.perf_counter() - started
    draws = [
        np.moveaxis(each.to_numpy().reshape(4, 1000, -1), 2, 0).ravel()
        for each in result["posterior"].data_vars.values()
    ]
    np.concatenate([[elapsed], *draws]).tofile(output)


def run_peer(command, output, limit):
    """Seconds, ESS, and whether it finished."""
    with subprocess.Popen(
        [*command, output], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, start_new_session=True
    ) as child:
        try:
            if "ready\n" not in child.stdout:
                sys.exit(f"This peer could not start: {command}")
            child.communicate(timeout=limit)
        except subprocess.TimeoutExpired:
            return limit, MOST_ESS, False
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
    if child.returncode:
        sys.exit(f"This peer failed: {command}")
    numbers = np.fromfile(output)
    return numbers[0], smallest_ess(numbers[1:].reshape(-1, 4, 1000)), True


def rate(run):
    return run[1] / run[0]


def shown(run):
    return (
        "none"
        if run is None
        else f"{rate(run):,.0f} ({duration(run[0])})"
        if run[2]
        else f"under {rate(run):,.0f} (stopped at {run[0]:.0f} s)"
    )


def compare_rates(names, folder):
    header("case", "bayesreg", "Bambi", "rstanarm", "ratio")
    path, output = f"{folder}/data.csv", f"{folder}/draws"
    for name in names:
        case = CASES[name]
        case.data().to_csv(path, index=False)
        ours = (*run_ours(case, pd.read_csv(path)), True)
        bambi = run_peer([sys.executable, __file__, "--bambi", name, path], output, case.limit)
        script = ["Rscript", str(Path(__file__).with_name("rstanarm.R")), path, case.formula, case.family]
        tried = [
            run_peer([*script, qr, str(cores)], output, case.limit)
            for qr, cores in case.stan * (case.family in R_FAMILIES)
        ]
        stan = max(tried, key=rate, default=None)
        best = max(filter(None, [bambi, stan]), key=rate)
        row(name, shown(ours), shown(bambi), shown(stan), f"{'' if best[2] else 'over '}{rate(ours) / rate(best):.0f}")


STARTS = {
    "bayesreg": "import bayesreg as br; br.Model('rides ~ temp', data).sample(seed=1).diagnose().ok",
    "Bambi": "import bambi; bambi.Model('rides ~ temp', data).fit(inference_method='nutpie', chains=4, "
    "progressbar=False, random_seed=1)",
}
NO_COMPILE = """
import json, bayesreg as br
from bayesreg.bayes.kernel import native
br.Model("rides ~ temp", data).sample()
first = len(native.compiled)
br.Model("rides ~ temp", data[:50]).sample()
br.Model("log(weight) ~ Time * Diet", br.datasets.load("chickweight")).sample()
br.Model("rides ~ temp", data, priors={"temp": "normal(150, 50)", "sigma": "exponential(0.001)"}).sample()
print(json.dumps([first, len(native.compiled) - first]))
"""


def compare_starts(folder):
    reference("bikes").to_csv(f"{folder}/bikes.csv")

    def run(code, **environment):
        started = time.perf_counter()
        prelude = f"import pandas; data = pandas.read_csv({folder + '/bikes.csv'!r})\n"
        done = subprocess.run(
            [sys.executable, "-c", prelude + code], capture_output=True, check=True, env=os.environ | environment
        )
        return time.perf_counter() - started, done.stdout

    warm = {name: statistics.median([run(code)[0] for _ in range(4)][1:]) for name, code in STARTS.items()}
    header("process start to first posterior", "bayesreg", "Bambi", "share of Bambi's time")
    row("disk caches warm", *map(duration, warm.values()), f"{warm['bayesreg'] / warm['Bambi']:.2f}")
    row("our cache empty", duration(run(STARTS["bayesreg"], BAYESREG_CACHE=f"{folder}/empty")[0]), "", "")
    first, later = json.loads(run(NO_COMPILE, BAYESREG_CACHE=f"{folder}/another")[1])
    print(
        f"\nFunctions compiled by a first fit: {first}. By new data, other columns and other prior values "
        f"after it: {later}."
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--bambi"]:
        bambi_child(*sys.argv[2:])
    else:
        describe_machine("bambi")
        wanted = [name for name in [*CASES, "start"] if not sys.argv[1:] or name.startswith(tuple(sys.argv[1:]))]
        with tempfile.TemporaryDirectory() as temporary:
            if "start" in wanted:
                compare_starts(temporary)
            compare_rates([name for name in wanted if name in CASES], temporary)
