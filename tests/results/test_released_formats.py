"""What users saved with a released version opens whole. The files were written once, and are never regenerated."""

import json

import numpy as np
import pandas as pd
import pytest
from support import ROOT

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
