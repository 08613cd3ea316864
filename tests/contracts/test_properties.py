"""What must hold for any data, any formula text and any file."""

import contextlib
import tomllib

import numpy as np
import pandas as pd
import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import FAMILIES, simulated, unwarned

import bayesreg as br
from bayesreg.design.functions import FUNCTIONS

DATA = simulated(rows=30).assign(
    flag=lambda d: d.z > 0, w=np.linspace(1, 2, 30), day=pd.date_range("2020-01-01", periods=30)
)
pytestmark = pytest.mark.filterwarnings("ignore::bayesreg.BayesregWarning")


@settings(max_examples=40)
@given(
    st.sampled_from(FAMILIES),
    st.integers(0, 1000),
    st.integers(-8, 8),
    st.sampled_from([0, 50, -1e4]),
    st.permutations(["é", "b 2", "<c>"]),
)
def test_row_order_units_and_level_names_change_no_conclusion(family, seed, power, shift, names):
    data, renamed = simulated(family, rows=150, seed=seed), dict(zip("abc", names, strict=True))

    def changed(frame):
        return frame.assign(x=(frame.x + shift) * 10.0**power, g=frame.g.map(renamed))

    first, second = (
        br.Model("y ~ x + g", data, family),
        br.Model("y ~ x + g", changed(data.sample(frac=1, random_state=seed)), family),
    )
    one, other = first.glm().predict(data[:6]), second.glm().predict(changed(data[:6]))
    assert_allclose(other[["estimate", "lower", "upper"]], one[["estimate", "lower", "upper"]], rtol=1e-4)
    one, other = (
        first.sample(seed=1).predict(data[:6], "link"),
        second.sample(seed=2).predict(changed(data[:6]), "link"),
    )
    assert_allclose((one.estimate - other.estimate) / one.std_error, 0, atol=0.2)
    assert_allclose(other.std_error, one.std_error, rtol=0.15)


LEAVES = st.sampled_from(
    [
        "x",
        "z",
        "g",
        "y",
        "site",
        "flag",
        "w",
        "day",
        ".",
        "0",
        "1",
        "2",
        "3",
        "-1",
        "0.5",
        "1e400",
        "'a'",
        "TRUE",
        "pi",
        "Sum",
        "`x`",
        "nope",
    ]
)
OPERATORS = st.sampled_from(["+", "-", "*", ":", "/", "^", "|", "||", "%in%", "%%", "==", ">", "&", "~"])
KEYWORDS = st.sampled_from(
    [
        "",
        "",
        "",
        "df=",
        "knots=",
        "levels=",
        "labels=",
        "ref=",
        "degree=",
        "base=",
        "raw=",
        "center=",
        "Boundary.knots=",
    ]
)
CALLS = st.sampled_from(
    [*FUNCTIONS, *["I", "offset", "cbind", "factor", "C", "poly", "bs", "ns", "relevel", "c", "ifelse", "scale"] * 3]
)
EXPRESSIONS = st.recursive(
    LEAVES,
    lambda inner: st.one_of(
        st.builds("{} {} {}".format, inner, OPERATORS, inner),
        st.builds("({})".format, inner),
        st.builds("{}{}".format, st.sampled_from("-!"), inner),
        st.builds(
            lambda name, parts: f"{name}({', '.join(parts)})",
            CALLS,
            st.lists(st.builds("{}{}".format, KEYWORDS, inner), max_size=3),
        ),
        st.builds("{}({}, {}{})".format, CALLS, st.sampled_from(["x", "g", "site"]), KEYWORDS, inner),
    ),
    max_leaves=6,
)
FORMULAS = st.one_of(
    st.builds("y ~ {}".format, EXPRESSIONS),
    st.builds("{} ~ x".format, EXPRESSIONS),
    st.builds("y ~ x + ({} | {})".format, EXPRESSIONS, st.one_of(LEAVES, EXPRESSIONS)),
    st.builds("y ~ {}".format, st.text("xgy01 .+-*:/^|()[]`'\",=%~I\\\n{}", max_size=12)),
    st.text(max_size=20),
)


@settings(max_examples=2500)
@given(FORMULAS, st.sampled_from(["gaussian", "gaussian", "binomial"]))
def test_any_formula_gives_a_result_or_our_error(formula, family):
    with contextlib.suppress(br.BayesregError):
        model = br.Model(formula, DATA, family)
        assert "Priors" in repr(model)
        assert len(model.glm().predict(DATA[:2])) == 2


@settings(max_examples=300)
@given(st.text("xzg[T.b]:0123+-*/()=<>,; `", max_size=14))
def test_any_hypothesis_gives_a_result_or_our_error(statement):
    with contextlib.suppress(br.BayesregError):
        assert 0 <= br.Model("y ~ x * z + g", DATA).ols().hypothesis(statement).p_value <= 1


FORMULA = "y ~ center(x) + poly(z, 2) + ns(w, 2) + relevel(g, 'b') + I(site - mean(site))"
NUMBERS = st.one_of(st.floats(), st.integers(-5, 5), st.sampled_from([1e300, 1e-300, 1e140, 1e-140]))
PRIOR_TEXT = st.builds(
    lambda name, values: f"{name}({', '.join(map(str, values))})",
    st.sampled_from(
        ["normal", "gamma", "lognormal", "beta", "uniform", "cauchy", "student_t", "exponential", "lkj", "flat"]
    ),
    st.lists(NUMBERS, max_size=3),
)
VALUES = st.recursive(
    st.one_of(NUMBERS, st.booleans(), st.text(max_size=5), PRIOR_TEXT),
    lambda inner: st.one_of(st.lists(inner, max_size=3), st.dictionaries(st.text(max_size=3), inner, max_size=2)),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def prior_file(tmp_path_factory):
    return br.Model(FORMULA, DATA).ols().to_priors().save(tmp_path_factory.mktemp("priors") / "good.toml")


def use(path):
    with contextlib.suppress(br.BayesregError), np.errstate(all="ignore"):
        assert "Priors" in repr(br.Priors.load(path))
        assert len(br.Model(FORMULA, DATA, priors=path).sample_prior(10).draws()) == 40


@settings(max_examples=500)
@given(st.data())
def test_any_change_to_a_prior_file_gives_a_result_or_our_error(prior_file, data):
    place = document = tomllib.loads(prior_file.read_text())
    while True:
        key = data.draw(st.sampled_from(list(place) if isinstance(place, dict) else range(len(place))))
        if not isinstance(place[key], dict | list) or not place[key] or not data.draw(st.integers(0, 4)):
            break
        place = place[key]
    if data.draw(st.integers(0, 5)):
        place[key] = data.draw(VALUES)
    else:
        del place[key]
    path = prior_file.with_name("changed.toml")
    path.write_text(tomli_w.dumps(document), encoding="utf-8")
    use(path)


@settings(max_examples=200)
@given(st.data())
def test_any_bytes_as_a_prior_file_give_a_result_or_our_error(prior_file, data):
    content, path = prior_file.read_bytes(), prior_file.with_name("spliced.toml")
    cut = data.draw(st.integers(0, len(content)))
    path.write_bytes(content[:cut] + data.draw(st.binary(max_size=8)) + content[cut:] * data.draw(st.booleans()))
    use(path)


@settings(max_examples=150)
@given(
    st.sampled_from(["Intercept", "x", "sigma"]), PRIOR_TEXT.filter(lambda text: "nan" not in text and "()" not in text)
)
def test_any_prior_gives_a_posterior_or_our_error(name, text):
    with contextlib.suppress(br.BayesregError), unwarned():
        assert "Posterior" in repr(br.Model("y ~ x", DATA, priors={name: text}).sample(20, 2, seed=1))
