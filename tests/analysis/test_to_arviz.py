"""ArviZ itself, in whichever version is installed, is the judge of ``to_arviz()``."""

import functools
from importlib.util import find_spec

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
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
