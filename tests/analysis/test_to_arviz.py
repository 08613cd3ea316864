"""ArviZ itself, in whichever version is installed, is the judge of ``to_arviz()``."""

import functools
from importlib.util import find_spec

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from support import simulated, unwarned

import bayesreg as br

with unwarned(Warning):
    import arviz as az

OLD_ARVIZ = az.__version__.startswith("0.")
DATA = simulated(rows=60, group_sd=0.7).assign(
    **{"body mass": lambda d: d.z**2, "größe": lambda d: d.z**3, "row": lambda d: np.cos(d.z), "sample": lambda d: d.z}
)
FORMULAS = {
    "plain": "y ~ x + g",
    "groups": "y ~ x + (x | site) + (1 | g)",
    "odd names": "I(y / 2) ~ I(x / 2) + `body mass` + größe + row + sample",
    "odd outcome": "sample ~ x",
}
every_formula = pytest.mark.parametrize("name", FORMULAS)
# What ArviZ and Matplotlib warn of among themselves is not ours to judge.
pytestmark = pytest.mark.filterwarnings("ignore")


@functools.cache
def posterior_of(name):
    return br.Model(FORMULAS[name], DATA).sample(250, seed=1)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@every_formula
def test_the_summary_is_ours(name):
    posterior = posterior_of(name)
    table, summary = posterior.diagnose().table, az.summary(posterior.to_arviz(), round_to="none")
    assert len(summary) == posterior._spec.blocks.size
    assert_allclose(
        summary[["r_hat", "ess_bulk", "mcse_mean"]][: len(table)].astype(float),
        table[["r_hat", "ess_bulk", "mcse"]],
        rtol=1e-6,
    )


@every_formula
def test_loo_and_extract_take_the_draws(name):
    posterior = posterior_of(name)
    draws = posterior.to_arviz()
    loo = az.loo(draws)
    assert (loo.elpd_loo if OLD_ARVIZ else loo.elpd) == pytest.approx(posterior.loo().elpd, abs=1)
    for group in ("posterior", "posterior_predictive"):
        assert list(az.extract(draws, group=group, keep_dataset=True).data_vars) == list(draws[group].data_vars)


@every_formula
def test_the_plots_are_drawn(name):
    draws = posterior_of(name).to_arviz()
    az.plot_trace(draws, backend="matplotlib")
    if OLD_ARVIZ:
        az.plot_ppc(draws, num_pp_samples=5)
    else:
        az.plot_ppc_dist(draws, num_samples=5, backend="matplotlib")
    assert len(plt.get_fignums()) == 2


@pytest.mark.skipif(not (find_spec("h5netcdf") or find_spec("netCDF4")), reason="no netCDF library is installed")
@every_formula
def test_the_draws_survive_netcdf(name, tmp_path):
    draws, path = posterior_of(name).to_arviz(), str(tmp_path / "draws.nc")
    draws.to_netcdf(path)
    again = az.from_netcdf(path)
    for group in ("posterior", "log_likelihood", "sample_stats"):
        for variable, values in draws[group].data_vars.items():
            assert_array_equal(again[group][variable], values)


def test_the_log_likelihood_is_each_rows():
    draws = posterior_of("odd outcome").to_arviz()
    intercept, slope, sigma = (draws["posterior"][term].to_numpy()[..., None] for term in ("Intercept", "x", "sigma"))
    (found,) = draws["log_likelihood"].data_vars.values()
    assert_allclose(found, stats.norm.logpdf(DATA["sample"], intercept + slope * DATA.x.to_numpy(), sigma))


@pytest.mark.parametrize("options", [{}, {"sampler": "nutpie"}])
def test_prior_draws_are_taken_too(options):
    prior = br.Model(FORMULAS["groups"], DATA).sample_prior(100, seed=1, **options)
    draws = prior.to_arviz()
    assert az.summary(draws, group="prior", round_to="none")["mean"]["x"] == pytest.approx(prior.draws().x.mean())
    if OLD_ARVIZ:
        az.plot_ppc(draws, group="prior", num_pp_samples=5)
    else:
        az.plot_ppc_dist(draws, group="prior_predictive", num_samples=5, backend="matplotlib")


LEVELS = ["n/a", "so|so", "good [+]"]
OBSERVED = DATA.assign(
    code=lambda d: np.digitize(d.y, d.y.quantile([0.3, 0.7])),
    verdict=lambda d: pd.Categorical.from_codes(d.code, LEVELS, ordered=True),
    stars=lambda d: np.array([1, 2, 5])[d.code],
    time=lambda d: np.exp(d.y),
    event=np.arange(60) % 3 > 0,
    kind=np.resize([0, 1, -1, 2], 60),
    w=np.resize([1, 2.5], 60),
)
OUTCOMES = {
    "labels": ("verdict ~ x", "ordinal"),
    "choices": ("verdict ~ x + (1 | site)", "categorical"),
    "stars": ("stars | weights(w) ~ x", "ordinal"),
    "survival": ("Surv(time / 9, time, event) ~ x", "weibull"),
    "intervals": ("y | cens(kind, y + 1) + se(w) ~ x", "gaussian"),
}


@functools.cache
def draws_of(name):
    formula, family = OUTCOMES[name]
    return br.Model(formula, OBSERVED, family).sample(250, seed=1).to_arviz()


@pytest.mark.parametrize("name", OUTCOMES)
def test_arviz_takes_every_kind_of_outcome(name, tmp_path):
    draws = draws_of(name)
    assert np.isfinite(az.summary(draws, round_to="none")["mean"]).all()
    az.loo(draws)
    if OLD_ARVIZ:
        az.plot_ppc(draws, num_pp_samples=5)
    elif name in ("labels", "choices", "stars"):
        az.plot_ppc_rootogram(draws, backend="matplotlib")
    elif name == "survival":
        az.plot_ppc_censored(draws, num_samples=5, backend="matplotlib")
    if find_spec("h5netcdf") or find_spec("netCDF4"):
        draws.to_netcdf(path := str(tmp_path / "draws.nc"))
        again = az.from_netcdf(path)
        for group in ("posterior", "observed_data", "constant_data", "posterior_predictive"):
            for variable, values in draws[group].data_vars.items():
                assert_array_equal(again[group][variable], values)


def test_categories_can_be_read():
    labels, stars = draws_of("labels"), draws_of("stars")
    assert list(labels["posterior"].data_vars) == ["x", "threshold[n÷a|so|so]", "threshold[so|so|good [+]]"]
    assert labels["observed_data"]["verdict"].attrs["categories"] == "0 = n/a, 1 = so|so, 2 = good [+]"
    assert_array_equal(labels["observed_data"]["verdict"], OBSERVED.code)
    assert_array_equal(labels["constant_data"]["verdict_label"], OBSERVED.verdict)
    assert_array_equal(stars["observed_data"]["stars"], OBSERVED.stars)
    assert_array_equal(np.unique(stars["posterior_predictive"]["stars"]), [1, 2, 5])
    assert "good [+]_Intercept|site" in draws_of("choices")["posterior"].data_vars


def test_a_rows_log_likelihood_is_that_of_all_its_cases():
    draws = draws_of("stars")
    slope, *thresholds = (values.to_numpy()[..., None] for values in draws["posterior"].data_vars.values())
    chances = np.diff(special.expit(thresholds - slope * OBSERVED.x.to_numpy()), axis=0, prepend=0, append=1)
    expected = OBSERVED.w.to_numpy() * np.log(np.choose(OBSERVED.code.to_numpy(), chances))
    assert_allclose(draws["log_likelihood"]["stars"], expected)
    assert_array_equal(draws["constant_data"]["frequencies"], OBSERVED.w)


def test_how_rows_were_observed_is_constant_data():
    survival, intervals = (draws_of(name)["constant_data"] for name in ("survival", "intervals"))
    assert_array_equal(survival["time"], OBSERVED.event)
    assert_allclose(survival["lower"], OBSERVED.time / 9)
    assert_array_equal(intervals["censoring"], OBSERVED.kind)
    assert_array_equal(intervals["interval_end"], (OBSERVED.y + 1).where(OBSERVED.kind == 2))
    assert_array_equal(intervals["errors"], OBSERVED.w)
