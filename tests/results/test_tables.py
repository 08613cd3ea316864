"""The tables that verbs return print rounded and labelled, and are otherwise plain pandas."""

import pickle

import numpy as np
import pandas as pd
import pytest

import bayesreg as br

GALA = br.datasets.load("gala")
FIT = br.Model("Species ~ Area + Elevation", GALA).ols()


def words(shown):
    return [line.split() for line in repr(shown).splitlines()]


def test_a_table_prints_as_its_result_does_and_keeps_every_digit():
    table = FIT.tidy()
    assert repr(table) in repr(FIT)
    assert isinstance(table, pd.DataFrame)
    assert repr(table.estimate["Area"].item()) in table.to_csv()
    assert repr(table.round(2)) == repr(pd.DataFrame(table).round(2))


def test_predictions_show_their_inputs_without_taking_their_columns():
    new = pd.DataFrame({"Area": [2023.0, np.nan], "Elevation": [1.25, 7], "unused": 0}, index=["a", "b"])
    table = FIT.predict(new)
    assert new.join(table).shape == (2, 8)
    new["Area"] = 0.0
    header, first, second = words(table)
    assert (header[:3], first[:3], second[:4]) == (
        ["Area", "Elevation", "estimate"],
        ["a", "2023", "1.25"],
        ["b", "NaN", "7", "NaN"],
    )
    assert table.with_inputs().Elevation.tolist() == [1.25, 7]
    assert words(pickle.loads(pickle.dumps(table)).tail(1))[1] == second  # noqa: S301


def test_inputs_follow_categories_times_and_methods():
    wine = br.Model("rating ~ temp", br.datasets.load("wine"), "ordinal").glm()
    both = br.compare(first=wine, second=wine).predict({"temp": ["warm", "cold"]})
    assert both.with_inputs().temp.tolist() == (["warm"] * 5 + ["cold"] * 5) * 2
    lung = br.Model("Surv(time, status) ~ age", br.datasets.load("lung"), "weibull").glm()
    assert lung.survival([1, 9, 99], {"age": [50, 70]}).with_inputs().age.tolist() == [50] * 3 + [70] * 3
    assert FIT.predict().with_inputs().Area.tolist() == GALA.Area.tolist()


def test_a_table_changed_in_place_shows_no_stale_inputs():
    table = FIT.predict()
    table["note"], table["p_value"] = pd.Timestamp("2020-01-01"), "none"
    assert "Elevation" in repr(table)
    table.loc["one more"] = table.iloc[0]
    assert "Elevation" not in repr(table)


def test_an_input_may_have_a_result_columns_name_and_stays_text():
    data = {"y": [1.0, 2, 4, 3, 7], "lower": ["<b>", "<b>", "a", "a", "a"]}
    table = br.Model("y ~ lower", data).ols().predict()
    assert list(table.with_inputs())[:2] == ["`lower`", "estimate"]
    assert "&lt;b&gt;" in table._repr_html_()


def test_a_long_table_is_cut_and_says_so():
    table = FIT.predict({"Area": np.arange(1000), "Elevation": np.zeros(1000)})
    assert repr(table).endswith("The first 10 of 1,000 rows.")
    assert words(table.head(0)) == [list(table)]


def test_a_series_is_rounded_to_its_error():
    test = FIT.hypothesis("Elevation = 0")
    assert ["estimate", f"{test.estimate:.4f}"] in words(test)


def test_r_squared_says_that_it_counts_group_effects():
    fit = br.Model("Reaction ~ Days + (1 | Subject)", br.datasets.load("sleepstudy")).reml()
    for shown in (fit.r_squared(), fit.glance(), br.compare(reml=fit).r_squared()):
        assert "counts the group effects" in repr(shown)
    assert "group" not in repr(FIT.r_squared())


def test_a_comparison_stacks_hypotheses():
    resampled = br.Model("Species ~ Area + Elevation", GALA).bootstrap(200, seed=1)
    table = br.compare(ols=FIT, bootstrap=resampled).hypothesis("Elevation > 0").droplevel("hypothesis")
    assert table.p_value["ols"] == pytest.approx(FIT.tidy().p_value["Elevation"] / 2)
    assert table.probability["bootstrap"] == resampled.hypothesis("Elevation > 0").probability


def test_a_table_equals_a_plain_frame_on_either_side():
    pd.testing.assert_frame_equal(pd.DataFrame(FIT.tidy()), FIT.tidy())
    pd.testing.assert_frame_equal(FIT.tidy(), pd.DataFrame(FIT.tidy()))
