"""That a plot says what it leaves out, and whose mean it draws."""

import itertools
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose
from support import simulated, unwarned

import bayesreg as br
from bayesreg.plots.figures import residuals

RNG = np.random.default_rng(0)
MANY_ROWS = br.Model("y ~ x", simulated(rows=6000)).ols()
WIDE = br.Model("y ~ .", pd.DataFrame(RNG.normal(size=(120, 40))).add_prefix("x").rename(columns={"x0": "y"}))
COUNTS = simulated("poisson", group_sd=1)


def caption(figure):
    return " ".join(figure.get_suptitle().split())


def sampled(model, draws=100, **options):
    with unwarned():
        return model.sample(draws, seed=1, **options)


@pytest.fixture(scope="module")
def grouped():
    return sampled(br.Model("y ~ center(x) + (x | site)", COUNTS, "poisson"))


@pytest.mark.parametrize("name", ["trace", "rank", "autocorrelation", "running", "density", "pairs", "histogram"])
def test_terms_that_are_left_out_are_counted(name):
    plot = getattr(sampled(WIDE, 40, chains=1).plot, name)
    assert f"{6 if name == 'pairs' else 36} of 41 terms are shown" in caption(plot())
    assert "terms are shown" not in caption(plot(["x1", "x2"]))


def test_a_comparison_counts_each_results_terms():
    both = br.compare(small=br.Model("y ~ x", COUNTS).ols(), wide=WIDE.ols())
    assert "For wide, 36 of 41 terms" in caption(both.plot.halfeye())


def test_rows_that_are_left_out_are_counted():
    for name in ("fit", "residuals", "quantile_residuals"):
        assert "5,000 of 6,000 points" in caption(getattr(MANY_ROWS.plot, name)())
    assert "Of 6,000 rows, 1,000" in caption(MANY_ROWS.plot.qq())
    assert "Of 6,000 rows, 400" in caption(MANY_ROWS.plot.ppc("intervals", draws=20))
    assert "first 8 of 20" in caption(MANY_ROWS.plot.ppc("boxplots", draws=20))
    alone = br.Model("y ~ x + g", COUNTS.assign(g=["only", *COUNTS.g[1:]])).ols()
    assert "finite value: 1 point" in caption(alone.plot.residuals())


def test_a_rootogram_accounts_for_every_row_even_in_the_users_axes():
    y = np.r_[RNG.poisson(3, 297), 500, 700, 9000]
    axes = Figure().subplots()
    br.Model("y ~ 1", {"y": y}, "negative_binomial").glm().plot.ppc(ax=axes)
    top, hidden = re.search(
        r"above (\d+) are not.*have (\d+), up to 9,000", " ".join(axes.get_title("left").split())
    ).groups()
    assert int(hidden) == np.sum(y > int(top)) == 300 - round(sum(bar.get_height() ** 2 for bar in axes.patches))


def test_tails_that_are_left_out_are_measured():
    prior = br.Model("y ~ x", COUNTS, priors={"x": "cauchy(0, 1)"}).sample_prior(chains=1, seed=1)
    draws = prior.draws().x.to_numpy()
    histogram, density = prior.plot.histogram("x"), prior.plot.density("x")
    centers = density.axes[0].lines[0].get_xdata()
    reach = centers[[0, -1]] + np.array([-0.5, 0.5]) * (centers[1] - centers[0])
    for figure, edges in ((histogram, histogram.axes[0].patches[0].get_data().edges), (density, reach)):
        stated = float(re.search(r"up to ([\d.]+)%", caption(figure))[1])
        assert stated == pytest.approx(100 * np.mean((draws < edges[0]) | (draws > edges[-1])))
    assert "Far tails" in caption(prior.plot.halfeye("x"))
    assert "Far tails" in caption(prior.priors.plot())
    assert "run off the axis" in caption(prior.plot.lines())
    assert "Far tails" not in caption(MANY_ROWS.plot.halfeye())


def test_an_interval_that_is_missing_is_said_to_be():
    with unwarned():
        fit = br.Model("y ~ x + treated", COUNTS.eval("treated = 1 * (site == 0)")).ols(cluster="site")
        words = caption(fit.plot.halfeye())
    assert "Undefined values and intervals are not drawn" in words
    assert "100%" not in words
    assert "beyond" not in words


def test_a_capped_pareto_k_is_counted():
    figure = residuals.pareto_shapes(np.array([0.1, 4, np.inf]), np.zeros(3, dtype=bool), 0.7, None)
    assert "Drawn at 3, but higher: 2 rows" in caption(figure)


def test_counts_past_the_range_of_numbers_are_drawn_and_said_to_be():
    prior = br.Model("y ~ x", COUNTS, "poisson", priors={"x": "normal(0, 500)"}).sample_prior(50, seed=1)
    for figure in (prior.plot.lines(), prior.plot.ppc("intervals"), prior.predictive_check("sd").plot()):
        figure.draw_without_rendering()
        assert "Values beyond 1e+150" in caption(figure)


def test_a_long_trace_keeps_its_extremes():
    posterior = sampled(br.Model("y ~ x", COUNTS), 30_000, chains=1)
    figure, draws = posterior.plot.trace("x"), posterior.draws().x
    drawn = figure.axes[0].lines[0].get_ydata()
    assert len(drawn) <= 10_000
    assert (drawn.min(), drawn.max()) == (draws.min(), draws.max())
    assert "every 6 draws" in caption(figure)


def test_the_names_of_neighbouring_extreme_rows_do_not_overlap():
    data = simulated(rows=80).rename(index="a long name for row {}".format)
    data.iloc[:3, :2] = [[9.0, 1.0], [9.01, 1.0], [9.02, 1.01]]
    figure = br.Model("y ~ x", data).ols().plot.residuals()
    figure.draw_without_rendering()
    for axes in figure.axes:
        boxes = [Text.get_window_extent(name) for name in axes.texts]
        assert len(boxes) == 3
        assert not any(first.overlaps(second) for first, second in itertools.combinations(boxes, 2))


def test_effects_of_zero_are_called_a_typical_group(grouped):
    for figure in (grouped.plot.fit(), grouped.plot.lines(), grouped.plot.halfeye(at={"x": 0})):
        assert re.search("typical group.*not the average over the groups", caption(figure))
    for figure in (grouped.plot.fit(at={"site": 3}), grouped.plot.halfeye(at={"site": 3})):
        assert "typical group" not in caption(figure)


def test_group_plots_show_the_numbers_of_the_table(grouped):
    totals = grouped.group_effects(total=True).estimate.unstack("term", sort=False)
    assert_allclose(grouped.plot.shrinkage().axes[0].lines[1].get_xydata(), totals)
    for axes, term in zip(grouped.plot.caterpillar(total=True).axes, totals, strict=True):
        assert_allclose(axes.lines[0].get_xdata(), np.sort(totals[term]))


def test_shrinkage_starts_from_each_groups_own_least_squares_line():
    data = simulated(group_sd=1).eval("odd = site % 2")
    figure = sampled(br.Model("y ~ scale(x) * odd + (x | site)", data)).plot.shrinkage()
    own = [np.polyfit(rows.x, rows.y, 1)[::-1] for _, rows in data.groupby("site")]
    assert_allclose(figure.axes[0].lines[0].get_xydata(), own)


def test_groups_and_effects_that_are_left_out_are_counted():
    posterior = sampled(br.Model("y ~ x + (1 | pair) + (1 | site)", simulated().assign(pair=np.arange(200) // 2)))
    assert "100 groups are drawn, and 15 are named" in caption(posterior.plot.caterpillar())
    assert "1 of the 2 effects" in caption(posterior.plot.shrinkage())


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: MANY_ROWS.plot.ppc("intervals", draws=100_000), "Pass draws=33333 or fewer"),
        (lambda: MANY_ROWS.plot.ppc("ecdf", draws=20_000), "at most 5,000"),
        (lambda: MANY_ROWS.plot.halfeye(at={"x": np.arange(1e6)}), "1,000,000 panels"),
        (lambda: MANY_ROWS.predictive_check("mean", by="z", draws=100_000), "fewer draws"),
    ],
)
def test_what_would_exhaust_memory_is_refused_at_once(call, words):
    with pytest.raises(br.BayesregError, match=words):
        call()
