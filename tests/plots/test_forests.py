"""Forest plots of terms, means and contrasts show the numbers of their tables."""

import functools

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from support import simulated

import bayesreg as br

DATA = simulated("poisson").assign(h=np.resize(["u", "v"], 200))
MODEL = br.Model("y ~ g * h + x", DATA, "poisson")


@functools.cache
def compared():
    return br.compare(glm=MODEL.glm(), prior=MODEL.sample_prior(100, seed=1), posterior=MODEL.sample(seed=1))


def drawn(figure):
    """From top to bottom: the names, the intervals' ends, and the line at no effect if there is one."""
    (axes,) = figure.axes
    segments = sorted((each for bars in axes.collections for each in bars.get_segments()), key=lambda ends: ends[0, 1])
    marks = [line.get_xdata()[0] for line in axes.lines if line.get_linestyle() == "--"]
    return [text.get_text() for text in axes.get_yticklabels()], np.array(segments)[:, :, 0], marks


def points(figure):
    return next(line for line in figure.axes[0].lines if line.get_marker() == "o").get_xdata()


@pytest.mark.parametrize("method", ["glm", "posterior"])
@pytest.mark.parametrize("exponentiate", [False, True])
def test_terms_are_drawn_as_tidy_has_them(method, exponentiate):
    result = compared()[method]
    figure, table = (
        result.plot.forest(exponentiate=exponentiate, level=0.8),
        result.tidy(0.8, exponentiate=exponentiate)[1:],
    )
    names, ends, marks = drawn(figure)
    assert names == list(table.index)
    assert_allclose(ends, table[["lower", "upper"]])
    assert_allclose(points(figure), table.estimate)
    assert marks == [exponentiate]
    assert figure.axes[0].get_xscale() == ("log" if exponentiate else "linear")
    assert drawn(result.plot.forest(["Intercept", "x"]))[0] == ["Intercept", "x"]


def test_contrasts_are_drawn_under_their_headings_with_adjusted_intervals():
    means = compared()["glm"].means("g", by="h")
    ratios = means.contrasts("pairwise", "ratio", "tukey")
    names, ends, marks = drawn(ratios.plot.forest())
    assert names == ["h = u", "b / a", "c / a", "c / b", "h = v", "b / a", "c / a", "c / b"]
    assert_allclose(ends, ratios.tidy()[["lower", "upper"]])
    assert marks == [1]
    assert "Tukey" in ratios.plot.halfeye().get_suptitle()
    assert drawn(means.plot.forest())[2] == []
    assert [axes.get_title("left") for axes in means.plot.halfeye().axes] == ["h = u", "h = v"]


def test_a_priors_intervals_are_cut_and_the_caption_says_so():
    pairs = compared().means("g").contrasts("pairwise")
    figure = pairs.plot.forest()
    ends, table = drawn(figure)[1].reshape(3, 3, 2), pairs.tidy()[["lower", "upper"]]
    assert_allclose(ends[:, 0], table.loc["glm"])
    assert_allclose(ends[:, 1], [figure.axes[0].get_xlim()] * 3)
    assert_allclose(ends[:, 2], table.loc["posterior"])
    assert "beyond the axis" in " ".join(figure.get_suptitle().split())
    assert len(drawn(compared().plot.forest("x"))[1]) == 3
    assert isinstance(pairs.plot.halfeye(), Figure)


def test_means_of_a_log_outcome_exponentiate_to_ratios():
    pairs = br.Model("log(y + 1) ~ g", DATA).ols().means("g").contrasts("reference")
    assert_allclose(drawn(pairs.plot.forest(exponentiate=True))[1], np.exp(pairs.tidy()[["lower", "upper"]]))
    studies = br.Model("yi | se(se) ~ latitude", br.datasets.load("bcg")).glm()
    assert_allclose(points(studies.plot.forest("latitude", exponentiate=True)), np.exp(studies.tidy().estimate[1:]))


def test_very_many_rows_are_cut_and_labels_stay_text():
    data = pd.DataFrame({"g": np.resize([f"$x_{k:03}$" for k in range(20)], 60), "y": np.sin(np.arange(60))})
    figure = br.Model("y ~ g", data).ols().means("g").contrasts("pairwise").plot.forest()
    assert "The first 120 of 190 contrasts" in " ".join(figure.get_suptitle().split())
    assert drawn(figure)[0][0] == r"\$x_001\$ - \$x_000\$"


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda: br.Model("y ~ x", DATA).ols().plot.forest(exponentiate=True), "not a ratio"),
        (
            lambda: br.Model("log(y + 1) ~ x", DATA).ols().plot.forest("sigma", exponentiate=True),
            "'sigma' is not a ratio",
        ),
        (lambda: MODEL.glm().means("g").plot.forest(exponentiate=True), "comparison='ratio'"),
        (lambda: MODEL.glm().plot.forest("X"), "Did you mean 'x'"),
        (lambda: br.compare(a=MODEL.glm(), b=br.Model("z ~ g", DATA).ols()).means("g").plot.forest(), "share no axis"),
    ],
)
def test_what_cannot_be_drawn_is_refused(ask, words):
    with pytest.raises(br.BayesregError, match=words):
        ask()
