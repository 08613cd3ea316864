"""That plots show the numbers of the tables. tests/contracts makes every plot of every result."""

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.text import Text
from numpy.testing import assert_allclose
from support import simulated

import bayesreg as br

DATA = simulated(rows=80)
MODEL = br.Model("y ~ x + g", DATA)
FIT, POSTERIOR = MODEL.ols(), MODEL.sample(seed=1)


def texts(figure):
    figure.draw_without_rendering()
    return " ".join(text.get_text() for text in figure.findobj(Text))


def test_halfeyes_draw_each_methods_interval_in_its_own_colour():
    both = br.compare(ols=FIT, posterior=POSTERIOR)
    figure = both.plot.halfeye("x", level=0.9)
    outer = [line for line in figure.axes[0].lines if line.get_linewidth() == 1.3]
    assert_allclose([line.get_xdata() for line in outer], both.tidy(0.9).xs("x", level="term")[["lower", "upper"]])
    assert [line.get_color() for line in outer] == ["#E69F00", "#0072B2"]
    assert "90%" in texts(figure)


@pytest.mark.parametrize(("result", "interval"), [(FIT, "equal-tailed"), (POSTERIOR, "hdi")])
def test_fit_marks_both_intervals_at_a_point(result, interval):
    at = {"x": 4.0, "g": "b"}
    axes = result.plot.fit("x", at=at, interval=interval).axes[0]
    bars = [each.get_segments()[0] for each in axes.collections if hasattr(each, "get_segments")]
    for bar, kind in zip(bars, ("prediction", "mean"), strict=True):
        row = result.predict(at, kind, interval=interval).iloc[0]
        assert_allclose(bar, [[4, row.lower], [4, row.upper]])
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("x", "y")
    assert "Held at g = b" in texts(axes.figure)


def test_lines_are_the_draws_and_the_histogram_marks_the_interval():
    lines = np.array(POSTERIOR.plot.lines("x", draws=10).axes[0].collections[-1].get_segments())
    slopes = np.diff(lines[:, :2, 1])[:, 0] / np.diff(lines[0, :2, 0])
    assert_allclose(slopes, POSTERIOR.draws()["x"][::400])
    marks = [line.get_xdata()[0] for line in POSTERIOR.plot.histogram("r_squared").axes[0].lines]
    assert_allclose(marks, POSTERIOR.r_squared()[["lower", "upper", "estimate"]])


@pytest.mark.parametrize(
    "kind", ["density", "ecdf", "densities", "histograms", "boxplots", "polygons", "intervals", "rootogram"]
)
def test_every_kind_of_predictive_plot_is_drawn(kind):
    model = br.Model("y ~ x", simulated("poisson"), "poisson")
    for result in (model.glm(), model.sample_prior(seed=1)):
        assert "data" in texts(result.plot.ppc(kind))


@pytest.mark.parametrize(
    ("family", "words"), [("gaussian", "density"), ("poisson", "each count"), ("binomial", "calibrated")]
)
def test_the_default_predictive_plot_suits_the_family(family, words):
    assert words in texts(br.Model("y ~ x", simulated(family), family).glm().plot.ppc())


def test_plots_leave_matplotlibs_state_alone_and_take_an_axes():
    before, open_figures = dict(mpl.rcParams), pyplot.get_fignums()
    assert POSTERIOR.plot.trace()._repr_png_().startswith(b"\x89PNG")
    assert (dict(mpl.rcParams), pyplot.get_fignums()) == (before, open_figures)
    figure = mpl.figure.Figure()
    makers = [
        FIT.plot.fit,
        POSTERIOR.plot.lines,
        FIT.plot.qq,
        FIT.plot.ppc,
        POSTERIOR.loo().plot,
        MODEL.permutation_test("x").plot,
    ]
    makers += [
        FIT.predictive_check("max").plot,
        lambda ax: POSTERIOR.plot.trace("x", ax=ax),
        POSTERIOR.loo().plot_pareto_k,
    ]
    for axes, make in zip(figure.subplots(3, 3).ravel(), makers, strict=True):
        assert make(ax=axes) is figure
        assert axes.has_data()
    with pytest.raises(br.BayesregError, match="one panel"):
        POSTERIOR.plot.halfeye(ax=figure.axes[0])


def test_dollar_signs_and_underscores_stay_text_in_every_plot():
    data = (
        DATA.rename(columns={"x": "$\\x$", "y": "_$\\y$"})
        .assign(g=DATA.g.map("$\\{}$".format))
        .set_axis([f"$\\r{k}$" for k in range(80)])
    )
    model = br.Model("`_$\\y$` ~ `$\\x$` + g", data)
    for result in (model.ols(), model.bootstrap(200, seed=1), model.sample(seed=1)):
        for name in (name for name in dir(result.plot) if not name.startswith("_")):
            # Matplotlib cannot typeset these as mathematics, so drawing at all shows that it did not try.
            assert texts(getattr(result.plot, name)())
    assert r"\$\x\$" in texts(model.priors.plot())
    assert r"\$\b\$" in texts(result.plot.fit(by="g"))


def test_a_figure_can_be_shown_from_a_script(monkeypatch):
    shown = []
    monkeypatch.setattr(pyplot, "show", lambda: shown.append(pyplot.gcf()))
    figure = FIT.plot.fit()
    figure.show()
    pyplot.close(figure)
    assert shown == [figure]
