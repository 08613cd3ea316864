import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from support import assert_rate, simulated

import bayesreg as br

DATA = simulated(rows=80).assign(w=np.linspace(1, 4, 80))
FIT = br.Model("y ~ x * z + g", DATA).ols()


def test_longley_matches_statsmodels_to_nine_digits():
    data = sm.datasets.longley.load_pandas().data
    ours, theirs = (
        br.Model("TOTEMP ~ .", data).ols().tidy()[:-1],
        sm.OLS(data.TOTEMP, sm.add_constant(data.iloc[:, 1:])).fit(),
    )
    assert_allclose(ours.estimate, theirs.params, rtol=1e-9)
    assert_allclose(ours.std_error, theirs.bse, rtol=1e-9)


def test_the_matrices_let_a_student_redo_the_fit():
    fit = br.Model("y ~ x + g", DATA, weights="w").ols()
    x, w, sigma = fit.design_matrix().to_numpy(), np.diag(DATA.w), fit.glance().sigma
    inverse = np.linalg.inv(x.T @ w @ x)
    assert_allclose(fit.covariance(), sigma**2 * inverse, atol=1e-14)
    assert_allclose(fit.hat_matrix(), x @ inverse @ x.T @ w, atol=1e-14)
    sums = fit.sums_of_squares()
    assert sums.sum_sq.total == pytest.approx(DATA.w @ (DATA.y - np.average(DATA.y, weights=DATA.w)) ** 2)
    assert sums.mean_sq.residual == pytest.approx(sigma**2)
    assert sums.mean_sq.model / sums.mean_sq.residual == pytest.approx(fit.glance().f_statistic)


def test_sigmas_interval_is_the_chi_squared_one():
    row, df = FIT.tidy(0.9).loc["sigma"], FIT.glance().df_residual
    assert_allclose([row.lower, row.upper], row.estimate * np.sqrt(df / stats.chi2.ppf([0.95, 0.05], df)))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("x = 0.5", "x = 0.5"),
        ("2*x - z/2 == 1 - z : x", "2*x - 0.5*z + x:z = 1"),
        ("gb = gc", "g[T.b] = g[T.c]"),
        ("g", "g[T.b] = 0, g[T.c] = 0"),
        ("x = 1; -(z + (Intercept)) = 2", "x = 1, z + Intercept = -2"),
    ],
)
@pytest.mark.parametrize("cov", ["classical", "HC3"])
def test_linear_hypotheses_match_statsmodels(ours, theirs, cov):
    expected = smf.ols("y ~ x * z + g", DATA).fit(cov_type="nonrobust" if cov == "classical" else cov).f_test(theirs)
    found = br.Model("y ~ x * z + g", DATA).ols(cov).hypothesis(ours)
    assert_allclose([found.statistic, found.p_value], [expected.fvalue, expected.pvalue], rtol=1e-8)


def test_an_inequality_is_a_one_sided_t_test():
    row = FIT.tidy().loc["x"]
    t = (row.estimate - 0.3) / row.std_error
    assert FIT.hypothesis("x > 0.3").statistic == pytest.approx(t)
    assert FIT.hypothesis("x > 0.3").p_value == pytest.approx(stats.t.sf(t, 74))
    assert FIT.hypothesis("0.3 >= x").p_value == pytest.approx(stats.t.cdf(t, 74))


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("X = 0", "Did you mean 'x'"),
        ("x ~ z = 0", "no term"),
        ("x = x", "names no term"),
        ("x > 0, z > 0", "one at a time"),
        ("sigma = -1", "lies between 0 and inf"),
        ("x = ", "Cannot read"),
        (3, "is text"),
    ],
)
def test_a_bad_hypothesis_is_refused(statement, words):
    with pytest.raises(br.BayesregError, match=words):
        FIT.hypothesis(statement)


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (br.Model("y ~ x", DATA[1:]).ols(), "same rows"),
        (br.Model("I(2 * y) ~ x", DATA).ols(), "same outcome"),
        (br.Model("y ~ x", DATA, weights="w").ols(), "weights"),
        (br.Model("y ~ w", DATA).ols(), "not nested"),
        (br.Model("y ~ x + offset(w)", DATA).ols(), "not nested"),
        (br.Model("y ~ g + z * x", DATA).ols(), "same model"),
        (br.Model("y ~ x", DATA).ols("HC1"), "classical errors"),
        (br.Model("y ~ x", DATA), "got"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_anova_refuses_what_it_cannot_compare(other, words):
    with pytest.raises(br.BayesregError, match=words):
        br.anova(FIT, other)


@pytest.mark.study
def test_r_squared_limits_cover_the_populations():
    rng, hits = np.random.default_rng(0), 0
    for _ in range(600):
        x, z, e = rng.normal(size=(3, 15))
        found = br.Model("y ~ x + z", {"x": x, "z": z, "y": 2 * x + e}).ols().r_squared(0.8)
        hits += found.lower < 0.8 < found.upper
    assert_rate(hits, 600, 0.8)


def test_a_perfect_fit_warns_and_too_few_rows_refuse():
    with pytest.warns(br.DataWarning, match="perfect"):
        br.Model("y ~ x", {"x": [1, 2, 3], "y": [2, 4, 6]}).ols()
    with pytest.raises(br.FitError, match="nothing is left"):
        br.Model("y ~ x", {"x": [1, 2], "y": [2, 5]}).ols()


def test_robust_errors_refuse_what_they_cannot_do():
    model = br.Model("y ~ v", DATA.assign(v=["once", *"a" * 79], one=1, holes=[np.nan, *range(79)]))
    for call, words in [
        (lambda: model.ols("HC3"), "passes exactly through 1 row"),
        (lambda: model.ols("hc1"), "one of"),
        (lambda: model.ols(cluster="one"), "same cluster"),
        (lambda: model.ols(cluster="holes"), "missing in 1 row"),
        (lambda: model.ols(cluster="Site"), "Did you mean 'site'"),
    ]:
        with pytest.raises(br.BayesregError, match=words):
            call()
