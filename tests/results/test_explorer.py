"""``model.explore()``, with its sliders moved from Python. benchmarks/sliders.py moves them in a browser."""

import sys

import numpy as np
import outcomes
import pytest
from numpy.testing import assert_allclose
from support import simulated

import bayesreg as br
from bayesreg.results import explorer as module

DATA = simulated(rows=60)
DERIVED = br.Model("y ~ x", simulated(seed=1).eval("x = x + 50")).ols().to_priors(robust=0.2)


@pytest.fixture
def notebook(monkeypatch):
    monkeypatch.setattr(module, "in_notebook", lambda: True)


def controls(explorer, name=None):
    top, sliders, picture, words = explorer.widget.children
    if name:
        top.children[0].label = name
    return (*sliders.children, picture, words)


def run(code, given=None):
    names = {"priors": given}
    exec(code, names)  # noqa: S102
    return br.Priors(names["priors"])


@pytest.mark.usefixtures("notebook")
def test_the_pictures_and_the_code_follow_the_sliders():
    model = br.Model("y ~ x + g", DATA, priors={"g": "laplace(0, 1)"})
    explorer = model.explore()
    center, width, robust, picture, words = controls(explorer)
    assert explorer.code == "priors = {'g': 'laplace(0, 1)'}"
    seen = {bytes(picture.value)}
    for slider, value in [(width, 0.1), (center, -1.5), (robust, 0.25)]:
        slider.value = value
        seen.add(bytes(picture.value))
        assert ("conflict" in words.value) == (slider is not robust)
    assert len(seen) == 4
    assert repr(explorer.priors["x"]) == "0.75 * normal(-1.5, 0.1) + 0.25 * normal(-1.5, 1)"
    controls(explorer, "sigma")[0].value = 1.0
    assert explorer.priors["sigma"].mu == 0
    assert dict(run(explorer.code)) == dict(explorer.priors)
    assert model.with_priors(explorer.priors).sample(seed=1).borrowing().posterior < 0.01


@pytest.mark.usefixtures("notebook")
def test_fewer_rows_give_a_wider_posterior():
    explorer = br.Model("y ~ x", DATA).explore()
    widths = []
    for rows in (60, 8, 1):
        explorer.widget.children[0].children[1].value = rows
        widths.append(explorer._fits()[1].tidy().std_error["x"])
    assert widths == sorted(widths)


@pytest.mark.usefixtures("notebook")
def test_a_derived_prior_keeps_its_correlations():
    explorer = br.Model("y ~ x", DATA.eval("x = x + 50"), priors=DERIVED).explore()
    center, width, robust, *_ = controls(explorer)
    assert robust.value == 0.2
    center.value, width.value, robust.value = 0.3, 0.1, 0.5
    assert explorer.code.startswith("priors = priors.adjust('x', center=0.3, width=0.1).robust(0.5)")
    assert run(explorer.code, DERIVED).tidy().equals(explorer.priors.tidy())
    assert controls(explorer, "sigma")[2] is robust


def test_adjusting_a_slope_keeps_the_level_where_the_data_were():
    plain, later = DERIVED.robust(0), br.Model("y ~ x", DATA.eval("x = x + 50"))
    adjusted = plain.adjust("x", center=2, width=0.5).adjust("sigma", center=3)
    assert_allclose(adjusted["x"].arguments, [2, 0.5])
    assert_allclose(adjusted["sigma"].arguments, [np.log(3), plain["sigma"].sd])
    middle = {"x": [50 + simulated(seed=1).x.mean()]}
    levels = [later.with_priors(each).sample_prior(seed=1).predict(middle).iloc[0, :2] for each in (plain, adjusted)]
    assert_allclose(*np.array(levels, dtype=float), atol=0.01)
    for call, words in [
        (lambda: plain.adjust("z", center=1), "not part of a joint prior"),
        (lambda: plain.adjust("sigma", center=-1), "between 0 and inf"),
        (lambda: plain.adjust("x", width=0), "positive"),
    ]:
        with pytest.raises(br.BayesregError, match=words):
            call()


@pytest.mark.usefixtures("notebook")
@pytest.mark.parametrize("kind", outcomes.FAMILIES, ids=str)
def test_every_prior_of_every_family_can_be_moved(kind):
    explorer = kind.model("x", kind.data(80)).explore()
    for dial in explorer._dials:
        center, _, _, picture, _ = controls(explorer, dial.name)
        center.value += 2 * center.step
        assert picture.layout.visibility == "visible"
        assert dial.name in explorer.priors


@pytest.mark.usefixtures("notebook")
def test_group_terms_no_outcome_and_odd_names_work():
    assert (
        "sd(Intercept|site)"
        in br.Model("y ~ x + (1 | site)", DATA).explore().widget.children[0].children[0].options[-1]
    )
    priors = {"Intercept": "normal(0, 1)", "*": "normal(0, 1)", "sigma": "exponential(1)"}
    explorer = br.Model("y ~ `<b>`", {"<b>": DATA.x}, priors=priors).explore()
    center, *_, words = controls(explorer)
    center.value = 1
    assert "no outcome yet" in words.value
    assert "<b>" not in words.value


@pytest.mark.usefixtures("notebook")
def test_a_fit_that_fails_says_why_in_place_of_the_picture():
    explorer = br.Model("y ~ x", DATA, priors={"x": "flat()", "Intercept": "flat()"}).explore()
    *_, picture, words = controls(explorer)
    assert picture.layout.visibility == "visible"
    explorer.widget.children[0].children[1].value = 1
    assert picture.layout.visibility == "hidden"
    assert "flat" in words.value


def test_without_a_notebook_or_the_extra_it_says_what_to_do(monkeypatch):
    with pytest.raises(br.BayesregError, match="jupyter lab"):
        br.Model("y ~ x", DATA).explore()
    monkeypatch.setitem(sys.modules, "ipywidgets", None)
    with pytest.raises(br.BayesregError, match="pip install ipywidgets"):
        br.Model("y ~ x", DATA).explore()
