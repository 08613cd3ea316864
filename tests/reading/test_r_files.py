"""Files that R wrote. r_files/make.R shows what went into each."""

from pathlib import Path

import pandas as pd
import pytest

import bayesreg as br

FILES = Path(__file__).parent / "r_files"
DOSES = pd.DataFrame({"x": [1.0, 2, 4, 8], "y": [3.0, 5, 6, 12]}, index=list("abcd"))
COLUMNS = {
    "number": [1.5, None, -2],
    "whole": [1, None, 3],
    "flag": [True, None, False],
    "rising": [1, 2, 3],
    "falling": [7, 6, 5],
    "id": [2**53 + 1, None, -5],
    "series": [4, 5, 6],
    "day": [pd.Timestamp("2021-03-04"), None, pd.Timestamp("9999-12-31")],
    "whole_day": [pd.Timestamp("2021-03-04"), None, pd.Timestamp("1969-12-31")],
    "tokyo": [pd.Timestamp("2021-03-04 01:30+09:00"), None, pd.Timestamp("1969-07-21 11:56+09:00")],
    "wait": [2, None, 0.5],
    "clock": [30, None, 3600],
    "dose": ["low", None, "high"],
    "asked": ["yes", "<NA>", "no"],
    "text": ["NA", None, "Zoë"],
    "latin": ["Köln", "a", "b"],
    "spelt": ["100000", None, "7"],
    "spelt_real": ["0.3", None, "1e+05"],
    "kept": [7, 8, 9],
    "scaled": [-1, 0, 1],
    "named": [1, 2, 3],
    "answer": [1, 2, 9],
    "spss": [1, None, None],
    "spss_whole": [1, None, None],
    "spss_text": ["a", None, "b"],
    "stata": [1, None, 3],
    "pair.hit": [1, 2, 3],
    "pair.miss": [4, 5, 6],
    "inner.u": [0.5, 1, 2],
    "lists": [[1, 2], [], ["a"]],
}


def test_each_kind_of_column_has_the_values_that_r_shows():
    frame = br.read_data(FILES / "columns.rds")
    assert {
        name: column.astype(object).where(column.notna(), None).tolist() for name, column in frame.items()
    } == COLUMNS
    assert frame.tokyo.dt.hour[1] == 1
    assert frame.dose.dtype == pd.CategoricalDtype(["low", "mid", "high"], ordered=True)
    assert br.Model("series ~ scaled + offset(inner.u)", frame).ols().tidy().estimate["scaled"] == pytest.approx(0.25)
    with pytest.raises(br.DataError, match="'lists' holds lists"):
        br.Model("series ~ lists", frame)


def test_fits_and_functions_beside_the_data_are_passed_over():
    pd.testing.assert_frame_equal(br.read_data(FILES / "workspace.RData"), DOSES)


def test_tibbles_data_tables_and_subsets_in_a_list():
    tibble, table, some, none = (
        br.read_data(FILES / "list.rds", table=name) for name in ("tibble", "table", "some", "none")
    )
    pd.testing.assert_frame_equal(tibble, DOSES.set_axis([1, 2, 3, 4]))
    pd.testing.assert_frame_equal(table, DOSES)
    assert some.x.to_dict() == {4: 8, 2: 6}
    assert none.shape == (0, 2)


@pytest.mark.parametrize(
    ("table", "words"),
    [("odd", "'when' has the R class 'POSIXlt'"), ("money", "'price' has the R class 'cents'"), ("repeated", "'x'")],
)
def test_a_column_whose_meaning_is_unknown_is_refused_by_name(table, words):
    with pytest.raises(br.DataError, match=words):
        br.read_data(FILES / "refused.rda", table=table)


def test_text_in_an_unmarked_encoding_is_refused_until_it_is_given():
    with pytest.raises(br.DataError, match="encoding="):
        br.read_data(FILES / "windows.rds")
    assert list(br.read_data(FILES / "windows.rds", encoding="cp1252").town) == ["Köln"]


@pytest.mark.parametrize(
    ("table", "in_r"),  # coef(lm(y ~ g, frame))
    [
        ("sum", [6.625, -5.125, -1.125, -0.625]),
        ("named", [6.625, -5.125, -1.125, -0.625]),
        ("helmert", [6.625, 2, 0.8333333, 2.291667]),
        ("poly", [6.625, 8.161648, 1.75, 2.347871]),
        ("third", [6, -4.5, -0.5, 7.5]),
        ("sas", [13.5, -12, -8, -7.5]),
    ],
)
def test_a_factors_own_contrasts_are_named_by_a_term_that_gives_rs_fit(table, in_r):
    with pytest.warns(br.DataWarning, match="'g' has contrasts") as caught:
        frame = br.read_data(FILES / "contrasts.rds", table=table)
    term = str(caught[0].message).partition("write ")[2].removesuffix(" in the formula.")
    assert list(br.Model(f"y ~ {term}", frame).ols().tidy().estimate.drop("sigma")) == pytest.approx(in_r, rel=1e-6)


def test_the_usual_contrasts_need_no_warning_and_custom_ones_have_no_term():
    br.read_data(FILES / "contrasts.rds", table="usual")
    with pytest.warns(br.DataWarning, match=r"model\.matrix"):
        br.read_data(FILES / "contrasts.rds", table="custom")
