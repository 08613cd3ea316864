"""The time and Monte Carlo error of ``log_evidence()``, beside those of R's bridgesampling on the same two models.

    python benchmarks/evidence.py

It needs R with bridgesampling, lme4 and jsonlite. Each side starts from 4,000 draws, and sampling is not timed. R is
given log posteriors written by hand, with the Gaussian model's effects already integrated out.
"""

import json
import subprocess
from pathlib import Path

import pandas as pd
from common import describe_machine, duration, header, hushed, row, seconds

import bayesreg as br

SCRIPT = Path(__file__).parents[1] / "tests/analysis/bridgesampling.R"


def main():
    in_r = json.loads(subprocess.run(["Rscript", SCRIPT], capture_output=True, text=True, check=True).stdout)
    sleep = {
        "Intercept": "normal(250, 50)", "Days": "normal(0, 20)", "sigma": "normal(0, 50)",
        "sd(Intercept|Subject)": "normal(0, 50)", "sd(Days|Subject)": "normal(0, 10)", "cor(Subject)": "lkj(2)",
    }  # fmt: skip
    herds = {"Intercept": "normal(0, 2)", "*": "student_t(4, 0, 1)", "sd(herd)": "exponential(1)"}
    cbpp = pd.DataFrame(in_r["cbpp"]["data"]).astype(int)
    models = {
        "sleepstudy": br.Model("Reaction ~ Days + (Days | Subject)", br.datasets.load("sleepstudy"), priors=sleep),
        "cbpp": br.Model("incidence | trials(size) ~ factor(period) + (1 | herd)", cbpp, "binomial", priors=herds),
    }
    describe_machine()
    header("model", "log evidence", "in R", "time", "in R", "times as fast")
    for name, model in models.items():
        with hushed():
            posterior, theirs = model.sample(seed=1), in_r[name]
            found, time = posterior.log_evidence(), seconds(posterior.log_evidence)
        row(
            name,
            f"{found.estimate:.3f} ± {found.std_error:.3f}",
            f"{theirs['log_evidence']:.3f} ± {theirs['error']:.3f}",
            duration(time),
            duration(theirs["seconds"]),
            f"{theirs['seconds'] / time:.1f}",
        )


if __name__ == "__main__":
    main()
