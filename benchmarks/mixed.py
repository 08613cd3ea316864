"""``reml()`` and ``glm()`` with group terms, against lme4: ``python benchmarks/mixed.py [DATA ...]``.

It needs R with lmerTest and mlmRev. Each time includes reading the formula and the frame.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
from common import describe_machine, duration, header, hushed, row, seconds

import bayesreg as br

CASES = [
    ("lme4", "Dyestuff", "Yield ~ 1 + (1 | Batch)", "gaussian"),
    ("lme4", "cbpp", "cbind(incidence, size - incidence) ~ factor(period) + (1 | herd)", "binomial"),
    ("MASS", "oats", "Y ~ V + N + (1 | B/V)", "gaussian"),
    ("lme4", "Penicillin", "diameter ~ 1 + (1 | plate) + (1 | sample)", "gaussian"),
    ("lme4", "sleepstudy", "Reaction ~ Days + (Days | Subject)", "gaussian"),
    (
        "lme4",
        "grouseticks",
        "TICKS ~ factor(YEAR) + scale(HEIGHT) + (1 | BROOD) + (1 | INDEX) + (1 | LOCATION)",
        "poisson",
    ),
    ("mlmRev", "Contraception", "use ~ age + I(age^2) + urban + livch + (1 | district)", "binomial"),
    ("mlmRev", "Exam", "normexam ~ standLRT + sex + (standLRT | school)", "gaussian"),
    ("mlmRev", "Hsb82", "mAch ~ meanses * cses + sector * cses + (cses | school)", "gaussian"),
    ("mlmRev", "egsingle", "math ~ year + (year | childid) + (year | schoolid)", "gaussian"),
    ("lme4", "VerbAgg", "r2 ~ Anger + Gender + btype + situ + (1 | id) + (1 | item)", "binomial"),
    ("mlmRev", "Chem97", "score ~ gcsecnt + (1 | school) + (1 | lea)", "gaussian"),
    ("lme4", "InstEval", "y ~ service + (1 | s) + (1 | d) + (1 | dept)", "gaussian"),
]


def by_lme4(package, name, formula, family):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data.csv"
        command = ["Rscript", Path(__file__).with_name("lme4.R"), package, name, formula, family, path]
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        return pd.read_csv(path), *map(float, printed.split())


def compare(package, name, formula, family):
    data, alone, with_table, height = by_lme4(package, name, formula, family)

    def fit():
        model = br.Model(formula, data, family)
        return model.reml() if family == "gaussian" else model.glm()

    ours, ours_with_table = seconds(fit), seconds(lambda: fit().tidy())
    times = [
        (duration(mine), duration(theirs), f"{theirs / mine:.1f}")
        for mine, theirs in [(ours, alone), (ours_with_table, with_table)]
    ]
    row(name, f"{len(data):,}", formula, *times[0], *times[1], f"{fit().glance()['log_lik'] - height:+z.4f}")


if __name__ == "__main__":
    describe_machine()
    header("data", "rows", "formula", "fit", "lme4", "ratio", "with tidy()", "with summary()", "ratio", "log lik gain")
    with hushed():
        for case in CASES:
            if case[1] in sys.argv[1:] or not sys.argv[1:]:
                compare(*case)
        sleep = br.Model("Reaction ~ Days + (Days | Subject)", br.datasets.load("sleepstudy"))
        header("sleepstudy, 5,000 resamples", "time")
        for method in ("parametric", "cases"):
            row(method, duration(seconds(lambda method=method: sleep.bootstrap(method=method, seed=1))))
