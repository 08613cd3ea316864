import numpy as np
import pandas as pd
import pytest
from support import simulated

import bayesreg as br

DATA = simulated(rows=60).assign(k=np.resize([1, 2, 3], 60), w=np.linspace(1, 4, 60))


def matrix(formula, data=DATA):
    return br.Model(formula, data).ols().design_matrix()


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(k^2)", lambda d: d.k**2),
        ("I(k**2)", lambda d: d.k**2),
        ("I(-k^2)", lambda d: -(d.k**2)),
        ("I(2*k^2+1)", lambda d: 2 * d.k**2 + 1),
        ("I(2^k^2)", lambda d: 2.0 ** (d.k**2)),
        ("I(k^-1)", lambda d: 1 / d.k),
        ("I(k^40)", lambda d: d.k.astype(float) ** 40),
        ("I(k %% 2 + k %/% 2 * 3)", lambda d: d.k % 2 + d.k // 2 * 3),
        ("np.log(w)", lambda d: np.log(d.w)),
        ("log(w, base = 10)", lambda d: np.log10(d.w)),
        ("center(x)", lambda d: d.x - d.x.mean()),
        ("scale(x)", lambda d: (d.x - d.x.mean()) / d.x.std()),
        ("I((x - mean(x)) / sd(x))", lambda d: (d.x - d.x.mean()) / d.x.std()),
        ("pmax(x - 0.5, 0)", lambda d: np.maximum(d.x - 0.5, 0)),
        ("ifelse(x > 0, log(x), 0)", lambda d: np.log(d.x.where(d.x > 0, 1))),
        ("I(x > 0 & g != 'a')", lambda d: (d.x > 0) & (d.g != "a")),
        ("I(g %in% c('a', 'c'))", lambda d: d.g != "b"),
        ("sin(2 * pi * w)", lambda d: np.sin(2 * np.pi * d.w)),
    ],
)
def test_inside_a_call_arithmetic_is_rs(term, expected):
    np.testing.assert_allclose(matrix(f"y ~ {term}").iloc[:, 1], expected(DATA), rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize(
    ("right", "names"),
    [
        ("x*z", "Intercept x z x:z"),
        ("z:x + w", "Intercept w z:x"),
        ("(x + z + w)^2", "Intercept x z w x:z x:w z:w"),
        ("(x + z + w)^2 - x:z", "Intercept x z w x:w z:w"),
        ("g", "Intercept g[T.b] g[T.c]"),
        ("0 + g", "g[a] g[b] g[c]"),
        ("(g - 1)", "g[a] g[b] g[c]"),
        ("-1 + x", "x"),
        ("g/x", "Intercept g[T.b] g[T.c] g[a]:x g[b]:x g[c]:x"),
        ("factor(k)", "Intercept factor(k)[T.2] factor(k)[T.3]"),
        ("factor(k,levels=c(3,1,2))", "Intercept factor(k,levels=c(3,1,2))[T.1] factor(k,levels=c(3,1,2))[T.2]"),
        ("C(g,Treatment('c'))", "Intercept C(g,Treatment('c'))[T.a] C(g,Treatment('c'))[T.b]"),
        ("relevel(factor(k),'2')", "Intercept relevel(factor(k),'2')[T.1] relevel(factor(k),'2')[T.3]"),
        ("C(g,Sum)", "Intercept C(g,Sum)[S.a] C(g,Sum)[S.b]"),
        (". - site - k - g", "Intercept x z w"),
        ("poly(x,2)", "Intercept poly(x,2)[1] poly(x,2)[2]"),
        ("x + x", "Intercept x"),
    ],
)
def test_terms_are_named_as_written_in_rs_order(right, names):
    assert list(matrix(f"y ~ {right}").columns) == names.split()


@pytest.mark.parametrize(
    "name", ["Petal.Width", "body mass", "größe", "C", "class", "log", "sigma", "Intercept", "T", "a:b", "2x"]
)
def test_any_column_name_works_and_collides_with_nothing(name):
    quoted = f"`{name}`" if " " in name or ":" in name else name
    data = DATA.rename(columns={"w": name})
    table = br.Model(f"y ~ {quoted} + log({quoted}) + C(g)", data).ols().tidy()
    np.testing.assert_allclose(table, br.Model("y ~ w + log(w) + C(g)", DATA).ols().tidy())
    assert table.index.is_unique
    assert table.index[1] == (f"`{name}`" if name in ("sigma", "Intercept", "a:b") else name)


def test_a_column_called_sigma_takes_its_own_prior_and_hypothesis():
    model = br.Model(
        "y ~ sigma", DATA.rename(columns={"x": "sigma"}), priors={"`sigma`": "normal(0, 3)", "sigma": "gamma(2, 2)"}
    )
    assert model.priors["`sigma`"] == br.Normal(0, 3)
    assert model.priors["sigma"] == br.Gamma(2, 2)
    assert model.ols().hypothesis("`sigma` = 0").p_value == pytest.approx(model.ols().tidy().p_value.iloc[1])


@pytest.mark.parametrize(
    ("formula", "words", "underlined"),
    [
        ("y ~ x^2", r"I\(x\^2\)", "x^2"),
        ("y ~ z + x**2", r"I\(x\*\*2\)", "x**2"),
        ("y ~ x/100", r"I\(x/100\)", "x/100"),
        ("y ~ I(x - x.mean())", r"center\(x\)", "x.mean()"),
        ("y ~ x + Site", "Did you mean 'site'", "Site"),
        ("Y ~ x", "Did you mean 'y'", "Y"),
        ("y ~ lgo(w)", "Did you mean 'log'", "lgo(w)"),
        ("y ~ x + y", "outcome cannot", "y"),
        ("y ~ x z", "backticks", "z"),
        ("y ~ x - offset(z)", "added on its own", "offset(z)"),
        ("y ~ poly(k, 3)", "distinct values", "poly(k, 3)"),
        ("y ~ relevel(g, 'q')", "not a level", "relevel(g, 'q')"),
        ("y ~ I(g == 'B')", "Did you mean 'b'", "g == 'B'"),
        ("y ~ poly(x, dgree = 2)", "takes x, degree, raw", "poly(x, dgree = 2)"),
        ("y ~ x | g", "brackets", "x | g"),
        ("y ~ 0", "no coefficients", "0"),
        ("y + x", "needs an outcome", "y + x"),
    ],
)
def test_an_error_names_the_cause_and_underlines_it(formula, words, underlined):
    with pytest.raises(br.FormulaError, match=words) as caught:
        br.Model(formula, DATA)
    *_, line, marks = str(caught.value).splitlines()
    assert line[marks.index("^") : len(marks)] == underlined


@pytest.mark.parametrize(
    "call",
    [
        "__import__('os').mkdir({path!r})",
        "open({path!r}, 'w')",
        "I(eval('1'))",
        "np.save({path!r}, x)",
        "{{open({path!r}, 'w')}}",
    ],
)
def test_a_formula_runs_nothing_unlisted(call, tmp_path):
    with pytest.raises(br.FormulaError):
        br.Model("y ~ x + " + call.format(path=str(tmp_path / "made")), DATA)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "term",
    [
        "center(x)",
        "scale(x)",
        "poly(x, 3)",
        "bs(x, 5)",
        "ns(x, 3)",
        "I(x / max(x) - median(z))",
        "C(g, Sum)",
        "relevel(g, 3)",
        "factor(k)",
    ],
)
def test_a_rows_prediction_does_not_depend_on_the_rows_beside_it(term):
    fit = br.Model(f"y ~ {term}", DATA).ols()
    pd.testing.assert_frame_equal(fit.predict(DATA[:1]), fit.predict(DATA)[:1])
    pd.testing.assert_frame_equal(fit.predict(DATA), fit.predict())


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ " + "x + " * 20_000 + "x", "limit is 50,000"),
        ("y ~ " + "(" * 200 + "x" + ")" * 200, "nests more than 50"),
        ("y ~ I(" + "x * " * 200 + "x)", "nests more than 50"),
        ("y ~ (" + " + ".join(f"I(x + {k})" for k in range(40)) + ")^9", "too many terms"),
        ("y ~ " + " * ".join(f"I(x + {k})" for k in range(30)), "too many terms"),
        ("y ~ factor(x):factor(z):factor(w)", "limit is 5,000"),
        ("y ~ poly(x, 1e9)", "from 1 to 500"),
    ],
    ids=lambda value: value[:20],
)
def test_input_past_a_limit_is_refused(formula, words):
    with pytest.raises(br.FormulaError, match=words):
        br.Model(formula, DATA)


def test_a_thousand_predictors_are_within_the_limits():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(1100, 1001))).add_prefix("v")
    assert len(br.Model("v0 ~ " + " + ".join(data.columns[1:]), data).ols().tidy()) == 1002
