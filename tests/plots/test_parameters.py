"""Plots and pages of models with a formula for sigma, or with fixed parameters."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import simulated, unwarned

import bayesreg as br
from bayesreg.cli import main
from bayesreg.plots.terms import chosen_terms

DATA = simulated(rows=120, group_sd=0.5).eval("y = y + (y - 1.5 - 0.5 * x) * (exp(0.5 * z) - 1)")
MODEL = br.Model("y ~ x; sigma ~ z", DATA)


def caption(figure):
    return " ".join(figure.get_suptitle().split())


def test_a_parameter_is_drawn_along_its_own_column_and_without_the_data():
    fit = MODEL.glm()
    figure = fit.plot.fit(parameter="sigma")
    (panel,) = figure.axes
    z, sigma = panel.lines[0].get_data()
    assert (panel.get_xlabel(), panel.get_ylabel(), len(panel.collections)) == ("z", "sigma of y", 1)
    assert_allclose(sigma, fit.predict({"z": z}, parameter="sigma").estimate)
    assert "Held" not in caption(figure)


def test_the_band_of_new_observations_follows_sigma():
    fit = MODEL.glm()
    figure = fit.plot.fit("z")
    band = figure.axes[0].collections[1].get_paths()[0].vertices
    for z in (DATA.z.min(), DATA.z.max()):
        limits = fit.predict({"x": [DATA.x.mean()], "z": [z]}, "prediction").iloc[0]
        assert np.ptp(band[band[:, 0] == z, 1]) == pytest.approx(limits.upper - limits.lower)
    assert "The mean does not depend on z." in caption(figure)
    assert "z =" in caption(fit.plot.fit())
    assert "z =" not in caption(fit.plot.fit(prediction=False))


def test_lines_are_draws_of_the_parameter():
    prior = MODEL.sample_prior(seed=1)
    lines = np.array(prior.plot.lines(parameter="sigma", draws=5).axes[0].collections[0].get_segments())
    assert_allclose(lines[:, :, 1], prior.predict_draws({"z": lines[0, :, 0]}, draws=5, parameter="sigma"))


def test_results_under_comparison_share_one_default_column():
    both = br.compare(first=br.Model("y ~ x + z", DATA).ols(), second=br.Model("y ~ z", DATA).ols())
    assert [panel.get_xlabel() for panel in both.plot.fit().axes] == ["z", "z"]


def test_of_very_many_terms_each_formula_shows_some():
    fit = br.Model("y ~ factor(site); sigma ~ z", DATA).sample_prior(10, seed=1)
    assert [fit.tidy().index[k] for k in chosen_terms(fit._inference, None, 5)][-2:] == ["sigma_Intercept", "sigma_z"]


def test_groups_in_the_formula_for_sigma_alone():
    with unwarned(br.ConvergenceWarning):
        posterior = br.Model("y ~ x; sigma ~ z + (1 | site)", DATA).sample(seed=1, draws=300)
    assert "in log(sigma)" in caption(posterior.plot.shrinkage(parameter="sigma"))
    assert "typical group" not in caption(posterior.plot.fit())
    assert "sigma is for a typical group" in caption(posterior.plot.fit(parameter="sigma"))
    with pytest.raises(br.BayesregError, match="mu has no group terms"):
        posterior.plot.shrinkage(parameter="mu")
    with pytest.raises(br.BayesregError, match="the mean's formula has no group terms"):
        posterior.icc()


@pytest.fixture(scope="module")
def with_fixed():
    return br.Model("y ~ x + z", simulated(rows=60), priors={"z": "constant(0)"}).sample(seed=1)


@pytest.mark.parametrize(
    "name", ["trace", "rank", "autocorrelation", "running", "pairs", "density", "histogram", "update"]
)
def test_a_fixed_parameter_is_not_drawn_as_a_stuck_chain(with_fixed, name):
    draw = getattr(with_fixed.plot, name)
    figure = draw()
    assert "Fixed, and so not drawn: 'z'." in caption(figure)
    assert "z" not in [panel.get_title("left") for panel in figure.axes]
    with pytest.raises(br.BayesregError, match="fixes 'z'"):
        draw("z")


def test_the_command_takes_several_formulas(tmp_path, capsys):
    DATA.to_csv(tmp_path / "data.csv", index=False)
    page = tmp_path / "page.html"
    assert main(["report", str(tmp_path / "data.csv"), "y ~ x; sigma ~ z", "--seed", "1", "-o", str(page)]) == 0
    assert "sigma_z" in capsys.readouterr().out
    text = page.read_text(encoding="utf-8")
    assert "sigma along z (posterior)" in text
    assert "Not drawn" not in text


def test_a_number_that_another_formula_takes_as_a_factor_keeps_to_its_values():
    fit = br.Model("y ~ x + site; sigma ~ factor(site)", DATA).glm()
    assert len(fit.plot.fit("site").axes[0].get_xticks()) == 12
    assert f"site = {DATA.site.mode()[0]}." in caption(fit.plot.fit("x"))


def test_contours_of_cooks_distance_are_drawn_only_where_they_hold():
    several, one = MODEL.glm().plot.residuals(), br.Model("y ~ x", DATA).ols().plot.residuals()
    assert len(one.axes[3].lines) - len(several.axes[3].lines) == 4
    assert "dashed" not in caption(several)
