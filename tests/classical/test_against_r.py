"""R's numbers: for the bundled data from tests/data/r_answers.json, and for outside data if they are at hand."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import R_ANSWERS, needs_reference, reference_cases, reference_data

import bayesreg as br

ROWS = [0, 6, 15, 24]


@pytest.mark.parametrize("case", R_ANSWERS["cases"], ids=lambda case: f"{case['family']} {case['formula']}")
def test_bundled_data(case):
    data = br.datasets.load(case["data"])
    data = data if "." in case["formula"].split() else data.assign(cluster=(np.arange(len(data)) + 1) % 9)
    model = br.Model(case["formula"], data, case["family"], case["link"], weights=case["weights"])
    fit, count = model.glm(), len(case["estimate"])
    table, glance = fit.tidy(), fit.glance()

    def close(ours, name, theirs=None):
        tolerance = 1e-8 if case["family"] == "gaussian" else 2e-5
        assert_allclose(
            np.asarray(ours, float), case[name] if theirs is None else theirs, rtol=tolerance, atol=1e-11, err_msg=name
        )

    close(table.estimate[:count], "estimate")
    close(table.std_error[:count], "std_error")
    assert_allclose(table.p_value[:count], case["p_value"], rtol=1e-3, atol=1e-300)
    close(fit.predict().estimate.iloc[ROWS], "fitted")
    close(glance.deviance, "deviance")
    if case["family"] != "gamma":  # R's likelihood there uses a rough dispersion, and ours the maximum.
        close(glance.aic, "aic")
        close(glance.bic, "bic")
    for cov, errors in case["robust"].items():
        close(model.glm(cov).tidy().std_error[:count], cov, errors)
    if "cluster" in data:
        close(model.glm("HC1", cluster="cluster").tidy().std_error[:count], "clustered")
    for name, column in fit.influence().iloc[ROWS].items():
        if (name, case["family"]) != (
            "studentized",
            "negative_binomial",
        ):  # R rescales these by a dispersion it fixed at 1.
            close(column, name)
    close(fit.residuals("pearson").iloc[ROWS], "pearson")
    close(fit.residuals("deviance").iloc[ROWS], "deviance_residuals")
    if case["vif"]:
        close(fit.vif(), "vif")
    if "theta" in case:
        close(glance.theta, "theta")
    if "sequential_p" in case:
        assert_allclose(br.anova(fit).p_value[1:], case["sequential_p"], rtol=1e-3)
    if case["family"] == "gaussian":
        close(br.anova(fit).sum_sq, "sum_sq")
        new = data.iloc[ROWS].apply(lambda column: column * 1.5 + 9 if column.name in ("temp", "Time") else column)
        for end in ("lower", "upper"):
            close(fit.predict(new, "prediction")[end], end)
        if "offset" not in case["formula"]:  # This version of R counts an offset as explained.
            for name in ("r_squared", "adj_r_squared", "f_statistic"):
                close(glance[name], name)


def test_correlation_tests():
    gala = br.datasets.load("gala")
    assert_allclose(br.correlation_test("Species", "Nearest", gala), R_ANSWERS["correlation"][0], rtol=1e-9)
    assert_allclose(
        br.correlation_test(gala.Species, gala.Area, alternative="greater"), R_ANSWERS["correlation"][1], rtol=1e-9
    )


@pytest.mark.parametrize("case", reference_cases("classical"))
def test_reference_cases(case):
    data = reference_data(case["data"], case.get("query"))
    model = br.Model(case["formula"], data, case["family"], case.get("link"))
    fit, count = model.glm(), len(case["terms"])
    table, glance, gaussian = fit.tidy()[:count], fit.glance(), case["family"] == "gaussian"
    tolerance = 1e-7 if gaussian else 1e-4
    assert glance.n == case["n"]
    assert_allclose(table.estimate, case["estimate"], rtol=tolerance)
    assert_allclose(table.std_error, case["std_error"], rtol=tolerance)
    # A relative error e in z makes one of e z^2 in a tail probability, so compare their logarithms.
    tiny = np.array(case["p_value"]) < 1e-300
    assert (table.p_value[tiny] < 1e-300).all()
    assert_allclose(
        np.log(table.p_value[~tiny]), np.log(np.array(case["p_value"])[~tiny]), rtol=2 * tolerance, atol=tolerance
    )
    for name in ("log_lik", "aic", "sigma", "theta", *["r_squared", "adj_r_squared"] * (case["name"] != "gala-offset")):
        if name in case:
            assert_allclose(glance[name], case[name], rtol=tolerance, err_msg=name)
    for kind in ("mean", "prediction"):
        for name, values in case.get(kind, {}).items():
            assert_allclose(fit.predict(case["new"], kind)[name], values, rtol=tolerance, err_msg=f"{kind} {name}")
    if gaussian:
        assert_allclose(model.ols("HC3").tidy().std_error[:count], case["hc3_std_error"], rtol=tolerance)


def printed(value):
    """A published figure, to the digits that it was printed with."""
    mantissa, _, exponent = value.partition("e")
    return pytest.approx(
        float(value), abs=0.5001 * 10.0 ** (int(exponent or 0) - len(mantissa.partition(".")[2])), rel=0
    )


def figures(text):
    return [printed(value) for value in text.split()]


class TestPublishedFigures:
    full = "Species ~ Area + Elevation + Nearest"

    def fit(self, formula, data=None):
        return br.Model(formula, br.datasets.load("gala") if data is None else data).ols()

    def test_gala_area(self):
        fit, new = self.fit("Species ~ Area"), {"Area": 2000}
        assert list(fit.tidy().estimate[:2]) == figures("63.78286 0.08196")
        assert list(fit.glance()[["r_squared", "adj_r_squared"]]) == figures("0.3817301 0.359649")
        assert list(fit.predict(new).loc[0, ["estimate", "lower", "upper"]]) == figures("227.7092 149.5818 305.8366")
        assert list(fit.predict(new, "prediction").loc[0, ["lower", "upper"]]) == figures("24.21065 431.2078")

    @pytest.mark.parametrize(
        ("smaller", "larger", "statement", "expected"),
        [
            ("Species ~ 1", full, "Area = Elevation = Nearest = 0", "10.77043 8.816845e-05"),
            ("Species ~ Area + Elevation", full, "Nearest", "0.0045 0.9472"),
            ("Species ~ Elevation", full, ["Area = 0", "Nearest = 0"], "0.2552 0.7766"),
            (
                "Species ~ I(Area + Adjacent) + Elevation + Nearest",
                full + " + Adjacent",
                "Area = Adjacent",
                "6.1252 0.02046",
            ),
            ("Species ~ Area + offset(1 * Elevation) + Nearest", full, "Elevation = 1", "231.02 1.891e-14"),
        ],
    )
    def test_gala_comparisons(self, smaller, larger, statement, expected):
        small, large = self.fit(smaller), self.fit(larger)
        pd.testing.assert_frame_equal(br.anova(small, large), br.anova(large, small))
        assert list(br.anova(small, large).iloc[1][["statistic", "p_value"]]) == figures(expected)
        assert list(large.hypothesis(statement)[["statistic", "p_value"]]) == figures(expected)

    def test_gala_residual_bootstrap(self):
        row = br.Model(self.full, br.datasets.load("gala")).bootstrap(1000, "residual", seed=1).tidy().loc["Elevation"]
        # Both intervals come from 1,000 resamples: each end has a Monte Carlo error of 0.085 standard errors.
        assert_allclose([row.lower, row.upper], [0.073, 0.277], atol=3 * np.sqrt(2) * 0.085 * row.std_error)

    def test_chickweight(self):
        fit = self.fit("log(weight) ~ Time*Diet + I(Time^2)*Diet", br.datasets.load("chickweight"))
        new = {"Time": [12, 30], "Diet": [1, 2]}
        mean, single = fit.predict(new), fit.predict(new, "prediction")
        assert list(mean[["estimate", "lower", "upper"]].to_numpy().ravel()) == figures("4.64 4.60 4.69 5.48 5.15 5.82")
        assert list(single[["lower", "upper"]].to_numpy().ravel()) == figures("4.22 5.06 4.95 6.02")
        assert list(mean.extrapolates) == [False, True]

    @needs_reference
    def test_spotify(self):
        fit, new = self.fit("danceability ~ duration_ms", reference_data("spotify")), {"duration_ms": 180000}
        assert list(fit.tidy().iloc[1][["estimate", "statistic", "p_value"]]) == figures(
            "-4.039e-07 -3.150955 1.723739e-03"
        )
        assert list(fit.predict(new).loc[0, ["lower", "upper"]]) == figures("0.6945675 0.7218813")
        assert list(fit.predict(new, "prediction").loc[0, ["lower", "upper"]]) == figures("0.4518935 0.9645553")

    @needs_reference
    def test_batting(self):
        fit = self.fit("RBI ~ H", reference_data("batting"))
        assert [fit.tidy().estimate["H"], fit.predict({"H": 100}).estimate.item()] == figures("0.482 49")

    @needs_reference
    def test_roaches(self):
        data = reference_data("roaches")
        model = br.Model("y ~ roach1 + treatment + senior + offset(log(exposure2))", data, "poisson")
        fit, new = model.glm(), {"roach1": 300, "treatment": 1, "senior": 0, "exposure2": 1}
        assert list(fit.predict(new).loc[0, ["estimate", "std_error"]]) == figures("106.42 2.63")
        assert fit.predict(new, "prediction").std_error.item() == pytest.approx(10.7, abs=0.1)
        faithful = model.with_data(data.assign(y=np.random.default_rng(0).poisson(fit.predict().estimate)))
        for real, made_up in [(fit, faithful.glm()), (model.sample(seed=1), faithful.sample(seed=1))]:
            for name in ("zeros", "dispersion"):
                assert real.predictive_check(name).p_value < 0.001
                assert real.check_residuals().table.p_value[name] < 0.01
                assert 0.005 < made_up.predictive_check(name).p_value < 0.995
                assert made_up.check_residuals().table.p_value[name] > 0.01
