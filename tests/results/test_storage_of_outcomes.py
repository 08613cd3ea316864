"""Every family and every addition to the outcome comes back from a file as it was."""

import numpy as np
import pandas as pd
import pytest

import bayesreg as br

ODD = ["never used", 'a|b "c"', "é]\\", "x_y.z\n", "[1, 2)", "unused too"]


def data(rows=80):
    rng = np.random.default_rng(0)
    x, kind = rng.normal(size=rows), rng.choice([-1, 0, 0, 1, 2], rows)
    t, k, event = (
        np.exp(0.3 * x + 0.5 * rng.normal(size=rows)),
        rng.negative_binomial(2, 0.4, rows),
        rng.integers(0, 2, rows),
    )
    frame = pd.DataFrame(
        {
            "x": np.where(np.arange(rows) == 3, np.nan, x),
            "t": t,
            "k": k,
            "h": t * (k > 0),
            "n": 30,
            "g": np.arange(rows) % 8,
            "odd": pd.Categorical.from_codes(rng.integers(1, 5, rows), ODD, ordered=True),
            "score": rng.choice([-2, 0, 10], rows),
            "share": np.clip(rng.normal(0.5, 0.4, rows), 0, 1),
            "status": event + 1,
            "dead": event == 1,
            "entry": t * event / 3,
            "kind": kind,
            "word": pd.Series(kind).map({-1: "left", 0: "none", 1: "right", 2: "interval"}),
            "t_end": np.where(kind == 2, t + 1, np.nan),
            "k_end": pd.Series(k + 2, dtype="Int64").where(kind == 2),
            "no_end": np.nan,
            "floor": np.where(event, -np.inf, 0.1),
            "se": rng.uniform(0.1, 0.3, rows),
            "w": rng.choice([0, 0.5, 2], rows),
        }
    )
    return frame.set_axis([f"row {number}" for number in range(rows)])


def assert_comes_back(result, path):
    loaded = br.load(result.save(path))
    assert loaded.tidy().equals(result.tidy())
    before, after = result._spec, loaded._spec
    assert (after.family.categories, after.event_status) == (before.family.categories, before.event_status)
    np.testing.assert_equal(vars(after.response), vars(before.response))
    return loaded


@pytest.mark.filterwarnings("ignore:Dropped 1 of", "ignore:No row has the category")
@pytest.mark.parametrize(
    ("left", "family"),
    [
        ("odd", "ordinal"), ("score | weights(w)", "ordinal"), ("odd", "categorical"), ("share", "ordered_beta"),
        ("k | trials(n)", "beta_binomial"), ("k", "hurdle_poisson"), ("k", "hurdle_negative_binomial"),
        ("h", "hurdle_gamma"), ("h", "hurdle_lognormal"), ("Surv(t, status)", "lognormal"),
        ("Surv(entry, t, dead)", "weibull"), ("t | cens(word, t_end)", "weibull"), ("k | cens(kind, k_end)", "poisson"),
        ("t | cens(dead, no_end)", "gaussian"), ("t | trunc(lb = floor, ub = Inf)", "gaussian"),
        ("t | se(se)", "gaussian"), ("t | se(se, sigma = TRUE)", "gaussian"),
    ],
)  # fmt: skip
def test_fits_and_draws_come_back(left, family, tmp_path):
    model = br.Model(f"{left} ~ x", data(), family)
    assert_comes_back(model.glm(), tmp_path / "theory")
    assert_comes_back(model.sample_prior(20, seed=1), tmp_path / "prior")
    grouped = br.Model(f"{left} ~ x + (x | g)", data(), family).sample_prior(20, seed=1)
    assert assert_comes_back(grouped, tmp_path / "grouped")._spec.priors.names == grouped._spec.priors.names


@pytest.mark.parametrize("family", ["ordinal", "categorical"])
def test_odd_labels_come_back_in_posteriors_bootstraps_and_prior_files(family, tmp_path):
    frame = data().dropna(subset="x")
    model = br.Model("odd ~ x", frame.assign(odd=frame.odd.cat.remove_unused_categories()), family)
    assert_comes_back(model.bootstrap(30, seed=1), tmp_path / "bootstrap")
    priors = assert_comes_back(model.sample(seed=1), tmp_path / "posterior").to_priors()
    explored = br.Model("odd ~ x", frame[["x"]], family, priors=priors.save(tmp_path / "priors.toml"))
    assert list(explored.priors) == list(priors)
