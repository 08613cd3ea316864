"""What users saved with a released version opens whole. The files were written once, and are never regenerated."""

import json

import numpy as np
import pandas as pd
import pytest
from support import ROOT, unwarned

import bayesreg as br

FIXTURES = ROOT / "tests/data/format-1"
CHANGED = json.loads((FIXTURES / "changed/expected.json").read_text())


def test_format_1_files_open_whole():
    comparison, expected = br.load(FIXTURES / "results.bayesreg"), json.loads((FIXTURES / "expected.json").read_text())
    np.testing.assert_allclose(comparison.tidy().iloc[:, :4], expected["tidy"], rtol=1e-9)
    np.testing.assert_allclose(
        comparison.predict(expected["new"], "prediction").iloc[:, :4], expected["predict"], rtol=1e-6
    )
    priors = br.Priors.load(FIXTURES / "priors.toml")
    np.testing.assert_allclose(priors.tidy().iloc[:, :4], expected["priors"], rtol=1e-9)
    with pytest.warns(br.PriorWarning, match="count twice"):
        br.Model("rides ~ center(temp) + weather", br.datasets.load("bikes")[::2], priors=priors)


@pytest.mark.parametrize("name", CHANGED)
def test_a_result_keeps_the_meaning_that_it_was_saved_with(name, tmp_path):
    expected, new = CHANGED[name], pd.read_parquet(FIXTURES / "changed/new-rows.parquet")
    loaded = br.load(FIXTURES / f"changed/{name}.bayesreg")
    for result in (loaded, br.load(loaded.save(tmp_path / "again.bayesreg"))):
        assert list(result.tidy().index) == expected["terms"]
        np.testing.assert_allclose(result.tidy().iloc[:, :4], expected["tidy"], rtol=1e-9)
        np.testing.assert_allclose(result.predict().iloc[:12, :4], expected["fitted"], rtol=1e-6)
        np.testing.assert_allclose(result.predict(new, "prediction").iloc[:, :4], expected["new"], rtol=1e-6)


def later_rows():
    rng = np.random.default_rng(2)
    flag, level = np.resize([True, False], 60), np.resize(list("abc"), 60)
    x, y = rng.normal(size=(2, 60))
    return pd.DataFrame({"x": x, "y": y, "flag": flag, "f": level, "g": np.arange(60) // 6 + 100})


def test_old_priors_apply_where_the_formula_means_the_same():
    priors = br.Priors.load(FIXTURES / "changed/logical-main-effects.toml")
    in_force = br.Model("y ~ flag * x", later_rows(), priors=priors).priors.tidy()
    np.testing.assert_allclose(in_force.loc["flag:x"].iloc[:2].astype(float), [0.8594037015912489, 0.41718625714818264])


@pytest.mark.parametrize(
    ("name", "formula", "count", "words"),
    [("slope-by-logical", "y ~ x:flag", 3, "'x:flag'"), ("double-bar-factor", "y ~ f + (f || g)", 11, r"sd\(f\[")],
)
def test_old_priors_load_whole_and_are_refused_where_it_does_not(name, formula, count, words):
    from_file = br.Priors.load(FIXTURES / f"changed/{name}.toml")
    assert len(from_file.tidy()) == count
    result = br.load(FIXTURES / f"changed/{name}.bayesreg")
    with unwarned(br.ConvergenceWarning):  # The saved chains are short.
        derived = result.to_priors(), result.to_priors(joint=False)
    for priors in (from_file, *derived):
        with pytest.raises(br.PriorError, match=words):
            br.Model(formula, later_rows(), priors=priors)
