"""A design with empty cells gives what can be estimated, and names what cannot."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import unwarned

import bayesreg as br

R = json.loads(Path(__file__).with_name("adjusted_tests.json").read_text())["empty_cell"]
QUINE = br.datasets.load("quine")
CELLS = pd.MultiIndex.from_product([["F0", "F1", "F2", "F3"], ["AL", "SL"]], names=["Age", "Lrn"]).to_frame(index=False)
RIGHT_SIDES = ["Age * Lrn", "relevel(Age, ref = 'F3') * Lrn", "C(Age, contr.sum) * C(Lrn, contr.sum)", "0 + Age:Lrn"]


def fitted(right, family="gaussian", verb="glm", **options):
    with pytest.warns(br.DataWarning, match="No row has .*F3 with .*SL"):
        return getattr(br.Model(f"Days ~ {right}", QUINE, family), verb)(**options)


@pytest.mark.parametrize("right", RIGHT_SIDES)
@pytest.mark.parametrize("family", ["gaussian", "poisson", "negative_binomial"])
def test_filled_cells_get_their_means_and_the_empty_one_nothing(right, family):
    expected = [*QUINE.groupby(["Age", "Lrn"]).Days.mean(), np.nan]
    fit = fitted(right, family)
    assert_allclose(fit.predict(CELLS).estimate, expected, rtol=1e-5)
    for kind in ("mean", "prediction", "link"):
        assert fit.predict(CELLS, kind)[["estimate", "lower", "upper"]].isna().sum().tolist() == [1, 1, 1]
    assert fit.glance().df_residual == len(QUINE) - 7


def test_a_coefficient_is_named_for_what_it_estimates():
    means = QUINE.groupby(["Age", "Lrn"]).Days.mean()
    fit = fitted(RIGHT_SIDES[1])
    name = "Lrn[T.SL] + relevel(Age, ref = 'F3')[T.F2]:Lrn[T.SL]"
    assert fit.tidy().estimate[name] == pytest.approx(means["F2", "SL"] - means["F2", "AL"])
    with pytest.raises(br.BayesregError, match="no term"):
        fit.hypothesis("Lrn[T.SL] = 0")
    assert "cannot be estimated" in str(fit)


@pytest.mark.parametrize("right", RIGHT_SIDES[:3])
def test_anova_tests_what_the_cells_show(right):
    fit = fitted(f"{right} + Eth")
    second = br.anova(fit, type=2)[:-1]
    assert_allclose(second.statistic, R["2"]["statistic"])
    assert second.df.tolist() == R["2"]["df"]
    with pytest.warns(br.DataWarning, match="no test for .*Lrn.* has no rows"):
        third = br.anova(fit, type=3)[:-1]
    assert_allclose(third.statistic, np.array(R["3"]["statistic"], dtype=float), atol=1e-3)
    assert third.df.tolist() == [2, 0, 1, 2]
    assert br.anova(fit).df.tolist() == [3, 1, 1, 2, 138]


def test_a_bootstrap_and_saved_results_leave_the_cell_empty(tmp_path):
    for result in (
        fitted(RIGHT_SIDES[1]),
        fitted(RIGHT_SIDES[1], verb="bootstrap", resamples=200, method="residual", seed=1),
    ):
        predicted = result.predict(CELLS)
        assert predicted.lower.isna().tolist() == [False] * 7 + [True]
        loaded = br.load(result.save(tmp_path / "fit.bayesreg"))
        pd.testing.assert_frame_equal(loaded.predict(CELLS), predicted)
        assert str(loaded) == str(result)


def test_other_aliases_are_still_refused():
    with pytest.raises(br.FitError, match="cannot tell the coefficients apart"):
        br.Model("Days ~ Age * Lrn + copy", QUINE.assign(copy=QUINE.Lrn == "SL")).ols()


@pytest.mark.parametrize("seed", range(10))
def test_random_gaps_agree_with_a_pseudo_inverse(seed):
    rng = np.random.default_rng(seed)
    grid = pd.MultiIndex.from_product([list("abc"), list("pqrs"), list("uv")], names=list("ABD")).to_frame(index=False)
    gaps = (grid.A + grid.B).isin(rng.choice(["ap", "bq", "cr", "as", "cp"], 2, replace=False))
    data = grid[~gaps].loc[lambda rows: rows.index.repeat(rng.integers(2, 5, len(rows)))]
    data = data.assign(x=rng.normal(50, 1, len(data)), y=rng.normal(size=len(data)))

    def columns(rows):
        cells = pd.Categorical(rows.A + rows.B, (grid.A + grid.B).unique())
        return np.column_stack([pd.get_dummies(cells), rows.D == "v", rows.x]).astype(float)

    new = grid.assign(x=51.0)
    with unwarned():
        predicted = br.Model("y ~ A * B + D + x", data).ols().predict(new).estimate
    assert_allclose(predicted, np.where(gaps, np.nan, columns(new) @ np.linalg.pinv(columns(data)) @ data.y))


@pytest.mark.parametrize("right", RIGHT_SIDES)
def test_means_are_those_of_emmeans(right):
    fit = fitted(f"{right} + Eth")
    cells = fit.means(["Age", "Lrn"]).tidy().sort_index()
    assert_allclose(cells[["estimate", "std_error"]].T, np.array([R["means"], R["errors"]], dtype=float))
    assert fit.means("Age").tidy().estimate.isna().to_dict() == {"F0": False, "F1": False, "F2": False, "F3": True}
    assert fit.means("Lrn").tidy().estimate.isna().to_dict() == {"AL": False, "SL": True}
    gaps = fit.means("Lrn", by="Age").contrasts("pairwise", adjust="holm").tidy()
    assert gaps.p_value.notna().sum() == gaps.lower.notna().sum() == 3
    effect = np.diff(fit.predict({"Age": ["F0"] * 2, "Lrn": ["AL"] * 2, "Eth": ["A", "N"]}).estimate).item()
    assert fit.means("Eth", over="data").contrasts("pairwise").tidy().estimate.item() == pytest.approx(effect)
    assert fit.marginal_effects("Eth").estimate.item() == pytest.approx(effect)
    assert fit.marginal_effects("Lrn").estimate.isna().all()


@pytest.mark.parametrize(("family", "verb"), [("gaussian", "reml"), ("poisson", "glm"), ("gaussian", "bootstrap")])
def test_with_group_terms(family, verb, tmp_path):
    result = fitted("Age * Lrn + (1 | Eth:Sex)", family, verb, **{"resamples": 50} if verb == "bootstrap" else {})
    for each in (result, br.load(result.save(tmp_path / "fit.bayesreg"))):
        assert each.predict(CELLS, groups=False).upper.isna().tolist() == [False] * 7 + [True]
        assert each.means("Age").tidy().upper.isna().tolist() == [False] * 3 + [True]
        assert each.means("Age").contrasts("reference").tidy().upper.isna().tolist() == [False, False, True]


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_plots_and_the_report_pass_over_the_cell(family, tmp_path):
    fit = fitted(RIGHT_SIDES[1], family)
    for figure in (fit.plot.fit("Age", by="Lrn"), fit.plot.forest(), fit.means("Age").plot.forest()):
        assert figure.axes
    assert fit.means("Age").plot.halfeye().axes
    assert "cannot be estimated" in fit.report(tmp_path / "page.html").read_text()
    with pytest.raises(br.FitError, match="No row has"):
        fit.to_priors()
