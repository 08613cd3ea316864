"""CR2 errors and their degrees of freedom, against R's clubSandwich and against their definitions."""

import json

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import ROOT

import bayesreg as br

# club_sandwich.R, beside this file, has the calls.
CLUB = json.loads((ROOT / "tests/classical/club_sandwich.json").read_text())
SITES = pd.DataFrame(CLUB["data"])


@pytest.mark.parametrize("case", CLUB["cases"], ids=lambda case: " ".join(case["model"]))
def test_errors_degrees_of_freedom_and_tests_match_club_sandwich(case):
    formula, family, link, weights = [*case["model"], None][:4]
    fit = br.Model(formula, SITES, family, link, weights=weights).glm(cluster="site")
    table, tolerance = fit.tidy().loc[case["terms"]], 1e-8 if family == "gaussian" else 1e-5
    assert_allclose(table.std_error, case["std_error"], rtol=tolerance)
    assert_allclose(table.df, case["df"], rtol=tolerance)
    for statement, name in ((case["terms"], "joint"), ("x = z", "x = z")):
        test = fit.hypothesis(statement)
        assert_allclose([test.statistic, test.df_residual, test.p_value], case[name], rtol=tolerance)
