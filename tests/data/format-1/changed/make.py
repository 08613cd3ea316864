"""How these fixtures were made, by release 0.1.0: results whose formula or method means something else today.

It is a record. A later release would write other numbers, so never run it again.
"""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import bayesreg as br

assert br.__version__ == "0.1.0"
warnings.simplefilter("ignore")
HERE, rng, row = Path(__file__).parent, np.random.default_rng(11), np.arange(48)
data = pd.DataFrame(
    {
        "x": rng.normal(size=48).round(2),
        "z": rng.lognormal(size=48).round(2),
        "flag": row % 2 == 0,
        "other": row % 4 < 2,
        "f": np.resize(list("abc"), 48),
        "g": row // 6,
        "id": 1_200_000_000_000_000_000 + row // 6 * 100,
        "dose": np.resize(np.array([0.1, 0.2, 0.7], dtype="float32"), 48),
        "sky": np.resize(["clear", "clear.", "rain", "\uff52\uff41\uff49\uff4e"], 48),
        "town": np.resize(["Zo\u00eb", "Zoe\u0308", "St. Ives", "St. Ives.", "Ely", "Rye"], 48),
        "rank": pd.Categorical(np.resize(["10", "20", "40"], 48), ["10", "20", "40"], ordered=True),
    }
)
data["y"] = (data.x * (1 + data.flag) + 0.3 * data.g + rng.normal(size=48)).round(2)
data["yes"] = rng.random(48) < 1 / (1 + np.exp(-data.x))


def sampled(model, **options):
    return model.sample(draws=50, chains=2, **({"seed": 1, "tune": 100} | options))


def ols(model):
    return model.ols()


CASES = {
    "slope-by-logical": ("y ~ x:flag", "gaussian", ols),
    "nested-in-logical": ("y ~ flag/x", "gaussian", sampled),
    "logical-without-intercept": ("y ~ 0 + flag + x", "gaussian", lambda m: m.bootstrap(40, seed=1)),
    "two-logicals": ("y ~ flag:other + I(x > 0):z", "gaussian", ols),
    "logical-main-effects": ("yes ~ flag * x", "binomial", lambda m: m.glm()),
    "logical-by-group": ("y ~ x + (0 + flag | g)", "gaussian", sampled),
    "double-bar-factor": ("y ~ f + (f || g)", "gaussian", sampled),
    "double-bar-factor-prior": ("y ~ x + (0 + x + f || g)", "gaussian", lambda m: m.sample_prior(50, 2, seed=1)),
    "long-integer-groups": ("y ~ x + (1 | id)", "gaussian", sampled),
    "long-integer-levels": ("y ~ factor(id)", "gaussian", ols),
    "float32-levels": ("y ~ factor(dose)", "gaussian", ols),
    "respelt-levels": ("y ~ sky", "gaussian", ols),
    "respelt-groups": ("y ~ (1 | town)", "gaussian", sampled),
    "second-arguments": ("y ~ I(z - mean(z, 0.25)) + I(x / max(x, z)) + I(g / var(x, z))", "gaussian", ols),
    "numbered-contrast": ("y ~ C(g, contr.treatment(4))", "gaussian", ols),
    "in-a-difference": ("y ~ x %in% (f + z - z)", "gaussian", ols),
    "clustered-ols": ("y ~ x", "gaussian", lambda m: m.ols(cluster="g")),
    "clustered-glm": ("yes ~ x", "binomial", lambda m: m.glm(cluster="g")),
    "clustered-cases": ("y ~ x", "gaussian", lambda m: m.bootstrap(40, seed=1, cluster="g")),
    "clustered-wild": ("y ~ x", "gaussian", lambda m: m.bootstrap(40, "wild", 1, cluster="g")),
    "clustered-by-long-integers": ("y ~ x", "gaussian", lambda m: m.bootstrap(40, seed=1, cluster="id")),
    "default-priors": ("yes ~ z", "binomial", sampled),
    "laplace-with-groups": ("yes ~ x + (1 | g)", "binomial", lambda m: sampled(m, sampler="laplace", tune=None)),
}

expected = {}
for name, (formula, family, fit) in CASES.items():
    try:
        result = fit(br.Model(formula, data, family))
    except br.BayesregError as error:
        print(f"{name}: refused, so no user can have saved it. {error}")
        continue
    result.save(HERE / f"{name}.bayesreg")
    tidy = result.tidy()
    expected[name] = {
        "terms": list(tidy.index),
        "tidy": tidy.iloc[:, :4].to_numpy().tolist(),
        "fitted": result.predict().iloc[:12, :4].to_numpy().tolist(),
        "new": result.predict(data[::-8], "prediction").iloc[:, :4].to_numpy().tolist(),
    }
data[::-8].to_parquet(HERE / "new-rows.parquet")
(HERE / "expected.json").write_text(json.dumps(expected) + "\n")
br.Model("y ~ x:flag", data).ols().to_priors().save(HERE / "slope-by-logical.toml")
br.Model("y ~ flag * x", data).ols().to_priors().save(HERE / "logical-main-effects.toml")
sampled(br.Model("y ~ f + (f || g)", data)).to_priors().save(HERE / "double-bar-factor.toml")
