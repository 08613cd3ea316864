"""Labels stay what they are, however they are stored; and look-alikes are never merged or split in silence."""

from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import bayesreg as br

UNIT = np.repeat(np.arange(4), 3)
Y = 10.0 * UNIT + np.tile([-1, 0, 1], 4)
FIRST = 2**60 + 1
IDS = [FIRST + int(unit) for unit in UNIT]
STORAGES = {
    "int64": lambda ids, y: pd.DataFrame({"id": pd.array(ids, "Int64"), "y": y}).dropna().astype({"id": "int64"}),
    "uint64": lambda ids, y: pd.DataFrame({"id": pd.array(ids, "UInt64"), "y": y}),
    "arrow column": lambda ids, y: pd.DataFrame({"id": pd.array(ids, "int64[pyarrow]"), "y": y}),
    "categorical": lambda ids, y: pd.DataFrame({"id": pd.Categorical(pd.array(ids, "Int64")), "y": y}),
    "decimal": lambda ids, y: {"id": [each and Decimal(each) for each in ids], "y": y},
    "list": lambda ids, y: {"id": ids, "y": y},
    "polars": lambda ids, y: pl.DataFrame({"id": ids, "y": y}),
    "arrow table": lambda ids, y: pa.table({"id": ids, "y": y}),
}


def grouped(data, formula="y ~ (1 | g)"):
    """Prior draws place groups as a posterior does, with nothing to compile."""
    return br.Model(formula, data).sample_prior(20, 1, seed=1)


@pytest.mark.filterwarnings("ignore:Dropped 1 of 13")
@pytest.mark.parametrize("storage", STORAGES)
def test_long_integers_stay_apart_beside_a_missing_one(storage, tmp_path):
    data = STORAGES[storage]([*IDS, None], [*Y, 0.0])
    fit = br.load(br.Model("y ~ 0 + factor(id)", data).ols().save(tmp_path / "fit"))
    assert list(fit.tidy().index[:4]) == [f"factor(id)[{FIRST + k}]" for k in range(4)]
    np.testing.assert_allclose(fit.predict(data).estimate[:12], 10 * UNIT, atol=1e-9)
    draws = br.load(grouped(data, "y ~ (1 | id)").save(tmp_path / "draws"))
    assert list(draws.predict({"id": [FIRST + 3, FIRST + 4]}).extrapolates) == [False, True]


@pytest.mark.parametrize("first", [-(2**62), 2**63 + 5, 10**25])
def test_long_integers_of_any_size_as_clusters_and_in_comparisons(first, tmp_path):
    data = {"id": [first + int(unit) for unit in UNIT], "unit": UNIT, "y": Y}
    model = br.Model("y ~ 1", data)
    pd.testing.assert_frame_equal(model.ols("HC1", cluster="id").tidy(), model.ols("HC1", cluster="unit").tidy())
    for term in (f"I(id == {first + 3})", f"I(id > {first + 2})", f"I(id %in% c({first + 3}))"):
        fit = br.load(br.Model(f"y ~ {term}", data).ols().save(tmp_path / "fit"))
        assert fit.tidy().estimate.iloc[1] == pytest.approx(20)
    assert len(br.Model("y ~ factor(id %% 2)", data).ols().tidy()) == 3


def test_long_integers_in_partitions():
    data = pd.DataFrame({"id": IDS, "y": Y})
    fit = br.Model("y ~ 0 + factor(id)", dd.from_pandas(data, npartitions=3)).ols()
    np.testing.assert_allclose(fit.tidy().estimate[:4], [0, 10, 20, 30], atol=1e-9)


def test_long_integers_are_still_numbers():
    fit = br.Model("y ~ t", {"t": UNIT * 10**17, "y": Y}).ols()
    assert fit.marginal_effects("t").estimate.item() == pytest.approx(1e-16, rel=1e-9, abs=0)


def test_floats_that_have_lost_digits_are_no_labels():
    data = {"id": np.array([FIRST + 5000 * unit + 700 for unit in UNIT], dtype=float), "y": Y}
    for call in (
        lambda: br.Model("y ~ factor(id)", data),
        lambda: br.Model("y ~ (1 | id)", data),
        lambda: br.Model("y ~ 1", data).ols(cluster="id"),
        lambda: grouped({"g": 10**18 + UNIT, "y": Y}).predict({"g": [float(10**18 + 2)]}),
    ):
        with pytest.raises(br.DataError, match="keep only 15 digits"):
            call()
    assert len(br.Model("y ~ factor(atoms)", {"atoms": 10.0 ** (16 + UNIT), "y": Y}).ols().tidy()) == 5


@pytest.mark.parametrize(("fitted", "asked"), [("float32", "float64"), ("float64", "float32"), ("Float32", "float64")])
def test_float32_levels_are_the_numbers_that_were_typed(fitted, asked):
    doses = pd.Series([0.05, 0.3, 1 / 3, 12.7])
    data, new = {"g": doses.astype(fitted).array[UNIT], "y": Y}, {"g": doses.astype(asked)}
    fit = br.Model("y ~ factor(g)", data).ols()
    assert "factor(g)[T.12.7]" in fit.tidy().index
    np.testing.assert_allclose(fit.predict(new).estimate, [0, 10, 20, 30], atol=1e-9)
    assert not grouped(data).predict(new).extrapolates.any()
    for term, rows in {"g == 0.3": UNIT == 1, "g > 0.3": UNIT > 1, "g %in% c(0.3, 12.7)": UNIT % 2}.items():
        np.testing.assert_array_equal(br.Model(f"y ~ I({term})", data).ols().design_matrix().iloc[:, 1], rows)


LOOK_ALIKES = [
    ("Leeds", "LEEDS"),
    ("Leeds", "\u00a0Leeds\t"),
    ("Leeds", "Leeds."),
    ("Leeds", "Le\u200beds"),
    ("New York", "New  York"),
    ("M\u00e1laga", "Ma\u0301laga"),
    ("B12", "\uff22\uff11\uff12"),
    ("O'Neil", "O\u2019Neil"),
    ("0042", "42"),
    ("42", "42.0"),
]


@pytest.mark.parametrize(("known", "typed"), LOOK_ALIKES)
def test_one_rule_for_look_alikes(known, typed):
    clean = {"g": np.array(["p", "q", "r", known])[UNIT], "y": Y}
    mixed = {"g": [*clean["g"][:-1].tolist(), typed], "y": Y}
    declared = clean | {"g": pd.Categorical(clean["g"])}
    for call in (
        lambda: br.Model("y ~ g", mixed),
        lambda: br.Model("y ~ (1 | g)", mixed),
        lambda: br.Model("y ~ I(g == 'p')", mixed),
        lambda: br.Model("y ~ 1", mixed).ols(cluster="g"),
        lambda: br.Model("y ~ g", clean).ols().predict({"g": [typed]}),
        lambda: br.Model(f'y ~ I(g == "{known}")', clean).ols().predict({"g": [typed]}),
        lambda: grouped(clean).predict({"g": [typed]}),
        lambda: grouped(declared | {"h": UNIT % 2}, "y ~ (1 | h:g)").predict({"h": [1], "g": pd.Categorical([typed])}),
    ):
        with pytest.raises(br.DataError) as caught:
            call()
        assert repr(known) in str(caught.value)
        assert repr(typed) in str(caught.value)


def test_a_number_is_not_a_new_group_beside_its_padded_text():
    with pytest.raises(br.DataError, match="'42', '0042'"):
        grouped({"g": np.array(["0007", "0011", "0020", "0042"])[UNIT], "y": Y}).predict({"g": [42]})


@pytest.mark.parametrize("labels", [["A+", "A-", "A", "AB+"], ["1E2", "10E1", "x", "y"], ["Zoe", "Zo\u00eb", "Z", "o"]])
def test_labels_that_are_merely_close_are_distinct(labels):
    assert not grouped({"g": np.array(labels)[UNIT], "y": Y}).predict({"g": labels}).extrapolates.any()


@pytest.mark.parametrize("labels", [["AA", "Aa", "aa", "B"], ["1.1", "1.10", "1.2", "2.1"]])
def test_look_alikes_that_are_declared_stay_distinct(labels, tmp_path):
    text = {"g": np.array(labels)[UNIT], "y": Y}
    declared = text | {"g": pd.Categorical(text["g"])}
    for formula, data in (("y ~ g", declared), ("y ~ factor(g)", text)):
        with pytest.warns(br.DataWarning, match="kept as distinct"):
            fit = br.Model(formula, data).ols()
        fit = br.load(fit.save(tmp_path / "fit"))
        np.testing.assert_allclose(fit.predict({"g": labels}).estimate, [0, 10, 20, 30], atol=1e-9)
    with pytest.warns(br.DataWarning, match="kept as distinct"):
        assert not grouped(text, "y ~ (1 | factor(g))").predict({"g": labels}).extrapolates.any()
    with pytest.warns(br.DataWarning, match="kept as distinct"):
        assert "4 clusters" in repr(br.Model("y ~ 1", declared).ols("HC1", cluster="g"))
    fit = br.Model(f"y ~ I(g == '{labels[0]}')", declared).ols()
    np.testing.assert_allclose(fit.predict({"g": labels}).estimate, [0, 20, 20, 20], atol=1e-9)


def test_a_respelt_level_does_not_lose_its_prior():
    earlier = {"g": np.array(["p", "q", "r", "Leeds"])[UNIT], "y": Y}
    later = {"g": np.array(["p", "q", "r", "leeds"])[UNIT], "y": Y + 0.5}
    with pytest.raises(br.DataError, match="'leeds', 'Leeds'"):
        br.Model("y ~ g", later, priors=br.Model("y ~ g", earlier).ols().to_priors())


def test_a_new_group_extrapolates_only_where_its_effect_counts():
    draws, new = grouped({"g": UNIT, "y": Y}), {"g": [2, 9, None]}
    assert list(draws.predict(new).extrapolates) == [False, True, False]
    assert not draws.predict(new, groups=False).extrapolates.any()
