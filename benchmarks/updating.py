"""Two halves in turn, against the whole: ``python benchmarks/updating.py [MODEL ...]``."""

import sys
from functools import partial

import numpy as np
from common import TRIALS, header, over_seeds, regression, row

import bayesreg as br
from bayesreg.families import FAMILIES


def grouped(group_sd, slope_sd, seed):
    """Forty groups of ten rows, so that each half has twenty of its own. Intercepts and slopes correlate by 0.6."""
    data, scores = regression("gaussian", 400, seed), np.random.default_rng([seed, 1]).normal(size=(2, 40))
    g = np.arange(400) // 10
    return data.assign(g=g, y=data.y + group_sd * scores[0, g] + slope_sd * ([0.6, 0.8] @ scores)[g] * data.x)


# A formula, a family, and the data for a seed.
UPDATES = {
    **{family: ("y ~ x + z", family, partial(regression, family, 400)) for family in FAMILIES},
    "beta_binomial": (f"cbind(y, {TRIALS} - y) ~ x + z", "beta_binomial", partial(regression, "beta_binomial", 400)),
    "negative_binomial, on Poisson counts": ("y ~ x + z", "negative_binomial", partial(regression, "poisson", 400)),
    "zero_inflated_poisson, with no extra zeros": (
        "y ~ x + z", "zero_inflated_poisson", partial(regression, "poisson", 400),
    ),
    "`(1 | g)`": ("y ~ x + z + (1 | g)", "gaussian", partial(grouped, 0.6, 0.0)),
    "`(1 | g)`, where groups hardly differ": ("y ~ x + z + (1 | g)", "gaussian", partial(grouped, 0.15, 0.0)),
    "`(1 | g)`, where groups do not differ": ("y ~ x + z + (1 | g)", "gaussian", partial(grouped, 0.0, 0.0)),
    "`(x | g)`": ("y ~ x + z + (x | g)", "gaussian", partial(grouped, 0.6, 0.4)),
    "`sigma ~ x`": ("y ~ x + z; sigma ~ x", "gaussian", partial(regression, "gaussian", 400)),
}  # fmt: skip


def halves(case, seed):
    formula, family, simulate = UPDATES[case]
    data = simulate(seed)
    whole = br.Model(formula, data, family)
    priors = whole.with_data(data[:200]).sample(seed=seed).to_priors()
    second, expected = (
        br.Model(formula, data[200:], family, priors=priors).sample(seed=seed).tidy(),
        whole.sample(seed=seed).tidy(),
    )
    gaps = np.abs(
        [(second.estimate - expected.estimate) / expected.std_error, second.std_error / expected.std_error - 1]
    )
    of_mean = expected.index.str.contains(r"^(?:\d_)?(?:Intercept|x|z)$")
    return [*gaps[:, of_mean].max(axis=1), *gaps[:, ~of_mean].max(axis=1, initial=0)]


def main(wanted):
    header("model", "coefficients: mean", "their sd", "other parameters: mean", "their sd", "sets within 0.2 and 10%")
    for case in (name for name in UPDATES if not wanted or name.startswith(tuple(wanted))):
        gaps = np.array(over_seeds(partial(halves, case), 20))
        worst = [
            format(value, form) if value else ""
            for value, form in zip(gaps.max(axis=0), [".2f", ".0%"] * 2, strict=True)
        ]
        row(case, *worst, f"{np.all(gaps < [0.2, 0.1] * 2, axis=1).sum()} of 20")


if __name__ == "__main__":
    main(sys.argv[1:])
