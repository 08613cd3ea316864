import math
import re
from html.parser import HTMLParser
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import simulated

import bayesreg as br
from bayesreg.report.numbers import number

HOSTILE = (
    simulated(rows=60).rename(columns={"x": "<script>"}).replace({"g": {"a": "$\\x$", "b": "<img src=//x onerror=1>"}})
)
MODEL = br.Model("y ~ `<script>` + g + (1 | site)", HOSTILE.assign(site=lambda d: "</td>$\\y$" + d.site.astype(str)))


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_report_is_self_contained_and_keeps_text_as_text(tmp_path):
    both = br.compare(**{"<b>prior": MODEL.sample_prior(seed=1), "$\\post$": MODEL.sample(seed=1)})
    page = Page(both.report(tmp_path / "page.html").read_text(encoding="utf-8"))
    assert not page.tags & {"script", "b", "iframe"}
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert sum(link.startswith("data:image/png") for link in page.links) >= 8
    for words in (
        "<script>",
        "baseline $\\x$",
        "<img src=//x onerror=1>",
        "Diagnosis",
        "Residual checks",
        "Intraclass",
    ):
        assert words in page.text
    assert "Not drawn" not in page.text


def section(page, title):
    return Page(re.search(f"<h2>{title}</h2>(.*?)</section>", page, re.DOTALL)[1]).text


def report(path, **results):
    with mock.patch("matplotlib.figure.Figure.savefig"):  # Only the words are read, and rendering is slow.
        return br.compare(**results).report(path / "page.html").read_text(encoding="utf-8")


STRAIGHT, CURVED = simulated(seed=1), simulated(seed=2).eval("y = y + x ** 2")


@pytest.mark.parametrize("fit", [lambda m: m.ols(), lambda m: m.bootstrap(200, seed=1), lambda m: m.sample(seed=1)])
def test_every_fit_in_a_report_is_checked_under_its_name(fit, tmp_path):
    curved, straight = fit(br.Model("y ~ x", CURVED)), br.Model("y ~ x", STRAIGHT).sample(seed=1)
    page = report(tmp_path, curved=curved, straight=straight)
    first, second = section(page, "Checks").split("Residual checks (straight)")
    assert first.strip().startswith("Residual checks (curved)")
    assert "poly(x, 2)" in first
    assert "poly(x, 2)" not in second
    for name in ("curved", "straight"):  # The two audits read alike, but are of other rows.
        assert f"Model: y ~ x ({name})" in section(page, "Model")
        assert f": y ~ x ({name})" in section(page, "Estimates")
        assert f"The fit along x ({name})" in section(page, "Fit")
    assert "the chains converged (straight)" in section(page, "Diagnostics")


@pytest.mark.filterwarnings("ignore::bayesreg.PriorWarning")
def test_a_report_says_what_it_merges_and_leaves_out(tmp_path):
    model = br.Model("y ~ x + z + g + site + w", STRAIGHT.eval("w = z ** 2"))
    forced = model.with_priors({"x": "normal(5, 0.001)"}).sample(seed=1)
    page = report(tmp_path, ols=model.ols(), prior=model.sample_prior(seed=1), free=model.sample(seed=1), forced=forced)
    assert "(ols, prior, free, forced)" in section(page, "Model")
    assert re.findall(r"Priors \((.*?)\)", section(page, "Priors")) == ["prior, free", "forced"]
    assert "Priors (prior) are left out" in section(page, "Estimates")
    assert "ols has the same model and rows as free" in section(page, "Fit")
    assert "The fit (forced) is drawn along 4 of 5 predictors. plot.fit(x) draws it along 'w'" in section(page, "Fit")
    assert re.findall(r"Residual checks \((.*?)\)", section(page, "Checks")) == ["ols", "free", "forced"]


def test_a_printed_comparison_says_how_its_models_differ():
    data = simulated("binomial")
    logit, probit = (
        br.Model("y ~ x", rows, "binomial", link).glm() for rows, link in [(data, None), (data[:90], "probit")]
    )
    text = repr(br.compare(a=logit, b=probit))
    assert re.search(r"a +binomial with the logit link; 200 rows\n +b +binomial with the probit link; 90 rows", text)
    assert "link" not in repr(br.compare(a=logit, b=logit))


@pytest.mark.parametrize(
    ("formula", "rows", "recoded"),
    [("y ~ g", "g != 'a'", "'g'"), ("y ~ center(x) + g", "x > 0", "'center(x)'"), ("y ~ x + g", "g != 'b'", None)],
)
def test_a_printed_comparison_warns_of_one_name_for_two_meanings(formula, rows, recoded):
    text = repr(br.compare(all=br.Model(formula, STRAIGHT).ols(), some=br.Model(formula, STRAIGHT.query(rows)).ols()))
    assert f"code {recoded} differently" in text if recoded else "differently" not in text


def test_notebook_html_keeps_text_as_text():
    for thing in (MODEL, MODEL.priors, MODEL.sample(seed=1)):
        page = Page(thing._repr_html_())
        assert "<script>" in page.text
        assert page.tags <= {"div", "p", "strong", "table", "tr", "td", "span"}


def test_control_characters_do_not_reach_a_terminal():
    assert "\x1b" not in repr(br.Model("y ~ g", simulated().replace({"g": {"a": "\x1b[2J"}})))


@given(st.floats(-1e15, 1e15, allow_subnormal=False), st.floats(1e-15, 1e15))
def test_a_printed_number_is_within_a_hundredth_of_its_error_and_never_a_false_zero(value, error):
    shown = float(number(value, error).replace(",", ""))
    assert math.isclose(shown, value, abs_tol=error / 100, rel_tol=1e-11)
    assert (shown == 0) == (value == 0)


def test_a_comparison_stacks_each_verb_under_a_method_level():
    model = br.Model("y ~ x", simulated())
    results = {"ols": model.ols(), "bootstrap": model.bootstrap(seed=1), "posterior": model.sample(seed=1)}
    both = br.compare(**results)
    assert both.tidy().index.names == ["method", "term"]
    for name, result in results.items():
        own = result.tidy(0.9) if name == "ols" else result.tidy(0.9, interval="hdi")
        assert np.array_equal(both.tidy(0.9, interval="hdi").loc[name].iloc[:, :4], own.iloc[:, :4])
        assert both.predict({"x": [1, 2]}, "prediction").loc[name].equals(result.predict({"x": [1, 2]}, "prediction"))
        assert both.r_squared().upper[name] == result.r_squared().upper
    assert list(both.glance().n) == [200] * 3
    with pytest.raises(br.BayesregError, match="is a Model"):
        br.compare(model=model)


@pytest.mark.parametrize("name", br.datasets.available())
def test_each_data_set_loads_and_is_credited(name):
    from importlib import resources

    assert br.datasets.load(name).notna().all(axis=None)
    assert f"| `{name}` |" in resources.files(br.datasets).joinpath("SOURCES.md").read_text(encoding="utf-8")
