"""How often 95% intervals cover under HAC errors and two-way clusters: ``python benchmarks/dependent_rows.py``."""

import numpy as np
from common import header, hushed, row
from scipy import signal, stats

import bayesreg as br

DATA_SETS = 600


def coverage(fits):
    """Of a true intercept and slope of zero: as the fit gives it, and with z times its standard error."""
    tables = np.array([fit.tidy()[["estimate", "std_error", "upper"]][:2] for fit in fits])
    distance, error, reach = np.abs(tables[..., 0]), tables[..., 1], tables[..., 2] - tables[..., 0]
    return [
        f"{share:.1%}" for each in (reach, stats.norm.ppf(0.975) * error) for share in np.mean(distance < each, axis=0)
    ]


def series(rng, rows, correlation):
    return signal.lfilter([1], [1, -correlation], rng.normal(size=rows + 200))[200:]


def over_time(rng):
    header("rows", "errors' correlation", "x", "Intercept", "x", "Intercept, by z", "x, by z")
    for rows, correlation in [(30, 0), (30, 0.5), (100, 0), (100, 0.5), (100, 0.8), (100, 0.95), (1000, 0.8)]:
        for kind in ("as correlated", "trend"):
            models = (
                br.Model(
                    "y ~ x",
                    {
                        "y": series(rng, rows, correlation),
                        "x": np.linspace(-1, 1, rows) if kind == "trend" else series(rng, rows, correlation),
                        "t": range(rows),
                    },
                )
                for _ in range(DATA_SETS)
            )
            row(rows, correlation, kind, *coverage(model.ols("HAC", order="t") for model in models))


def in_two_ways(rng):
    header("clusters", "their effects' sd", "Intercept", "x", "Intercept, HC1", "x, HC1")
    for first, second in [(6, 8), (10, 30), (30, 30)]:
        a, b = np.divmod(np.arange(first * second), second)
        for sd in (0, 1):
            draws = rng.normal(size=(DATA_SETS, 2, first * second))
            draws += sd * (
                rng.normal(size=(DATA_SETS, 2, first))[..., a] + rng.normal(size=(DATA_SETS, 2, second))[..., b]
            )
            models = [br.Model("y ~ x", {"y": y, "x": x, "a": a, "b": b}) for y, x in draws]
            shares = (coverage(model.ols(cov, cluster=["a", "b"]) for model in models)[:2] for cov in ("CR2", "HC1"))
            row(f"{first} by {second}", sd, *(share for pair in shares for share in pair))


if __name__ == "__main__":
    with hushed():
        over_time(np.random.default_rng(0))
        in_two_ways(np.random.default_rng(1))
