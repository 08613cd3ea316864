"""The pictures of categories, times to an event and published estimates show the numbers that they claim to."""

import functools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesreg as br
from bayesreg.cli import main

LUNG, BCG, HOUSING, WINE = map(br.datasets.load, ("lung", "bcg", "housing", "wine"))


def caption(figure):
    return " ".join(figure.get_suptitle().split())


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def points(ax):
    return [each.get_offsets().data for each in ax.collections if type(each).__name__ == "PathCollection"]


def drawn(figure):
    return [line.get_xydata() for ax in figure.axes for line in ax.lines]


def forest_lines(figure):
    """By name, the numbers written beside it."""
    ax = figure.axes[0]
    pairs = zip(ax.get_yticklabels(), ax.child_axes[0].get_yticklabels(), strict=True)
    return [(name.get_text(), [float(each.strip("[],")) for each in text.get_text().split()]) for name, text in pairs]


@functools.cache
def ratings():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    return pd.DataFrame({"x": x, "y": np.digitize(x + rng.logistic(size=300), [-1, 1]), "w": rng.integers(1, 4, 300)})


@pytest.mark.parametrize("family", ["ordinal", "categorical"])
def test_each_category_has_its_predicted_curve_over_shares_that_add_up(family):
    fit = br.Model("y ~ x", ratings(), family).glm()
    figure = fit.plot.fit()
    ax = figure.axes[0]
    expected = fit.predict({"x": ax.lines[0].get_xdata()}).estimate.to_numpy().reshape(-1, 3).T
    np.testing.assert_allclose([line.get_ydata() for line in ax.lines], expected)
    np.testing.assert_allclose(sum(each[:, 1] for each in points(ax)), 1)
    assert legend(figure) == ["y = 0", "y = 1", "y = 2"]


def test_shares_are_of_the_cases_that_the_curve_is_held_at():
    figure = br.Model("Sat | weights(Freq) ~ Infl + Cont", HOUSING, "ordinal").glm().plot.fit("Infl")
    cases = HOUSING[HOUSING.Cont == "High"].pivot_table("Freq", "Sat", "Infl", "sum", observed=True)
    np.testing.assert_allclose([each[:, 1] for each in points(figure.axes[0])], cases / cases.sum())
    assert "Held at Cont = High" in caption(figure)


@pytest.mark.parametrize(
    ("formula", "family", "rows", "draw"),
    [
        ("y{} ~ x + I(w > 1)", "ordinal", ratings().assign(count=lambda rows: rows.w**3), lambda plot: plot.fit()),
        ("Surv(time, status){} ~ age", "weibull", LUNG.eval("count = age % 3 + 1"), lambda plot: plot.survival("sex")),
    ],
)
def test_frequencies_draw_what_repeated_rows_do(formula, family, rows, draw):
    weighted = draw(br.Model(formula.format(" | weights(count)"), rows, family).glm().plot)
    repeated = draw(br.Model(formula.format(""), rows.loc[rows.index.repeat(rows["count"])], family).glm().plot)
    for first, second in zip(*(drawn(each) + points(each.axes[0]) for each in (weighted, repeated)), strict=True):
        np.testing.assert_allclose(first, second, atol=1e-5)


def test_many_categories_get_a_panel_each_and_any_cut_is_stated():
    rows = pd.DataFrame({"y": np.arange(200) % 40, "x": np.arange(200.0)})
    plots = br.Model("y ~ x", rows, "ordinal").sample_prior(20, 1, seed=1).plot
    figure = plots.lines(draws=2)
    assert len(figure.axes) == 36
    assert "36 of 40 categories" in caption(figure)
    assert plots.fit(category=39).axes[0].get_ylabel() == "probability that y = 39"
    eyes = plots.halfeye(at={"x": 1}, category=[0, "7"]).axes[0]
    assert [text.get_text() for text in eyes.get_yticklabels()] == ["y = 0", "y = 7"]
    with pytest.raises(br.BayesregError, match="no category '40'"):
        plots.fit(category=40)
    with pytest.raises(br.BayesregError, match="category= chooses"):
        br.Model("y ~ x", rows).ols().plot.fit(category=1)


def test_resamples_show_their_own_shares_or_say_why_not():
    model = br.Model("y | weights(w) ~ x", ratings(), "ordinal")
    first, second = model.bootstrap(10, seed=1).plot.resamples(count=2).axes
    np.testing.assert_allclose(sum(each[:, 1] for each in points(first)), 1)
    assert not np.array_equal(points(first), points(second))
    with pytest.raises(br.BayesregError, match="no longer have the data's rows"):
        model.bootstrap(10, "parametric", seed=1).plot.resamples()


def test_censored_rows_are_marked():
    figure = br.Model("Surv(time, status) ~ age", LUNG, "weibull").glm().plot.fit()
    assert [len(each) for each in points(figure.axes[0])] == [165, 63]
    assert "Triangles are censored" in caption(figure)


def test_a_survival_curve_averages_its_rows_over_their_own_steps():
    fit = br.Model("Surv(time, status) ~ age", LUNG, "weibull").glm()
    ax, women = fit.plot.survival("sex").axes[0], LUNG[LUNG.sex == "female"]
    (times, heights), marks = ax.lines[0].get_data(), ax.lines[2].get_xydata()
    np.testing.assert_allclose(heights, fit.survival(times, women).estimate.groupby("time").mean())
    steps = stats.ecdf(stats.CensoredData.right_censored(women.time, women.status == 1)).sf
    np.testing.assert_allclose(marks[:, 1], steps.evaluate(marks[:, 0]))
    band = ax.collections[0].get_paths()[0].vertices
    assert band[band[:, 0] == 0, 1] == pytest.approx(1)


def test_with_late_entry_both_curves_start_at_the_first_entry():
    fit = br.Model("Surv(entry, time, status) ~ 1", LUNG[LUNG.time > 200].assign(entry=200), "weibull").glm()
    fitted, steps, _ = fit.plot.survival().axes[0].lines
    lasting = fit.survival(fitted.get_xdata(), {}).estimate
    np.testing.assert_allclose(fitted.get_ydata(), lasting / lasting.iloc[0])
    assert fitted.get_xydata()[0].tolist() == steps.get_xydata()[0].tolist() == [200, 1]


def test_a_missing_kaplan_meier_curve_is_explained():
    figure = br.Model("time | trunc(ub = 2000) ~ 1", LUNG, "weibull").glm().plot.survival()
    assert "not drawn, since an upper bound" in caption(figure)


def test_the_forest_agrees_with_metafor():
    """predict(rma(yi, sei = se, method = "EE")), and the same with "ML", whose new study takes tau as known."""
    lines = forest_lines(br.Model("yi | se(se) ~ 1", BCG).glm().plot.forest())
    assert lines[0] == ("Aronson 1948", pytest.approx([-0.8893, -2.0077, 0.2291], abs=6e-4))
    assert lines[-1] == ("pooled", pytest.approx([-0.42998, -0.50934, -0.35063], abs=6e-4))
    *_, (_, pooled), (_, new) = forest_lines(br.Model("yi | se(se, sigma = TRUE) ~ 1", BCG).glm().plot.forest())
    assert pooled == pytest.approx([-0.71120, -1.04812, -0.37427], abs=6e-4)
    assert new[0] < -1.80176 < 0.37937 < new[1]


def test_a_new_study_has_its_scatter_and_no_sampling_error():
    priors = {"Intercept": "normal(1, 0.3)", "sigma": "constant(0.4)"}
    model = br.Model("yi | se(se, sigma = TRUE) ~ 1", BCG, priors=priors)
    draws = model.sample_prior(seed=1)
    ends = forest_lines(draws.plot.forest())[-1][1]
    reached = stats.norm.cdf(np.array(ends)[:, None], draws.draws()["Intercept"].to_numpy(), 0.4).mean(axis=1)
    assert reached == pytest.approx([0.025, 0.975], abs=1e-4)


def test_moderators_give_subgroups_or_chosen_points():
    rows = BCG.assign(zone=np.where(BCG.latitude > 35, "$north$", "south"))
    fit = br.Model("yi | se(se) ~ zone + latitude", rows).glm()
    lines = forest_lines(fit.plot.forest())
    assert lines[0][0] == r"zone = \$north\$"
    at = {"zone": ["south"], "latitude": [rows.latitude[rows.zone == "south"].mean()]}
    expected = fit.predict(at).iloc[0][["estimate", "lower", "upper"]].astype(float)
    assert lines[-1][1] == pytest.approx(expected.tolist(), abs=6e-4)
    assert forest_lines(fit.plot.forest(at=at, exponentiate=True))[-1][1] == pytest.approx(
        np.exp(expected).tolist(), rel=5e-3
    )
    with pytest.raises(br.BayesregError, match=r"for the studies of one model with se\(\)"):
        br.Model("yi ~ 1", BCG).ols().plot.forest(label="study")


@pytest.mark.parametrize(
    ("formula", "rows", "family", "expected"),
    [
        ("Surv(time, status) ~ sex", LUNG, "weibull", ["Hazard ratios", "Survival by sex"]),
        ("yi | se(se, sigma = TRUE) ~ 1", BCG, "gaussian", ["The studies, and what they say together"]),
        ("Sat | weights(Freq / 7) ~ Cont", HOUSING, "categorical", ["The fit along Cont"]),
    ],
)
def test_the_report_has_each_outcomes_picture(formula, rows, family, expected, tmp_path, monkeypatch):
    monkeypatch.setattr("bayesreg.report.document.Picture.html", lambda picture: picture.caption)
    page = br.Model(formula, rows, family).glm().report(tmp_path / "page.html").read_text()
    assert [words for words in expected if words not in page] == []
    assert "mu[" not in page


def test_the_command_takes_the_order_of_ratings(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("bayesreg.report.document.Picture.html", lambda picture: picture.caption)
    path, page = tmp_path / "wine.csv", tmp_path / "page.html"
    WINE.assign(taste=pd.cut(WINE.rating.astype(int), [0, 2, 3, 5], labels=["mild", "fair", "bitter"])).to_csv(path)
    command = ["report", str(path), "taste ~ temp", "--family", "ordinal", "--seed", "1", "-o", str(page)]
    assert main(command) == main([*command, "--order", "mild", "bitter"]) == 1
    assert "--order low medium high" in (errors := capsys.readouterr().err)
    assert "must name each category" in errors
    assert main([*command, "--order", "mild", "fair", "bitter"]) == 0
    assert "threshold[mild|fair]" in page.read_text()
