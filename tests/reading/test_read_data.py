import importlib.util

import numpy as np
import pandas as pd
import pytest
import rdata

import bayesreg as br

CLEAN = pd.DataFrame(
    {
        "größe": [1.5, 1234.25, -0.75, np.nan],
        "n": [1, 20, 3, 4],
        "place": ["Köln, DE", "None", "a b", "x"],
        "ok": [True, False, True, True],
    }
)
COMMAS = 'größe,n,place,ok\n1.5,1,"Köln, DE",TRUE\n1234.25,20,None,FALSE\n-0.75,3,a b,TRUE\n,4,x,TRUE\n'
SEMICOLONS = "größe;n;place;ok\n1,5;1;Köln, DE;TRUE\n1234,25;20;None;FALSE\n-0,75;3;a b;TRUE\nNA;4;x;TRUE\n"


def read(tmp_path, content, name="data.csv", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return br.read_data(tmp_path / name, **options)


@pytest.mark.parametrize(
    "content",
    [
        COMMAS,
        SEMICOLONS,
        SEMICOLONS.replace("1234,25", "1.234,25").replace("-", "−"),
        SEMICOLONS.replace(";", "\t"),
        COMMAS.replace("1234.25", '"1,234.25"'),
        "\ufeff" + COMMAS.replace("\n", "\r\n"),
        COMMAS.replace("\n", "\r").rstrip(),
        "sep=;\n" + SEMICOLONS,
        "Survey of 2020, all sites\n\n" + COMMAS,
        "Survey;;;\nExported;2020-01-01;;\n;;;\n" + SEMICOLONS,
        "\n\n" + COMMAS.replace("FALSE\n", "FALSE\n\n,,,\n  \n") + ",,,\n\n",
        SEMICOLONS.replace(";", " ;  ").replace("\n", " \n"),
        COMMAS.replace(",1,", ", 1, ").replace("TRUE", "true"),
        SEMICOLONS.replace("\n", ";;\n"),
        SEMICOLONS.replace("FALSE\n", "FALSE\ngröße;n;place;ok\n"),
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_result(content, tmp_path):
    pd.testing.assert_frame_equal(read(tmp_path, content, "DATA.CSV"), CLEAN)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_and_can_be_given(encoding, tmp_path):
    with pytest.raises(br.DataError, match="encoding="):
        read(tmp_path, COMMAS.encode(encoding))
    pd.testing.assert_frame_equal(read(tmp_path, COMMAS.encode(encoding), encoding=encoding), CLEAN)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("x;y\n1.234;1\n2.500;2\n", "'1.234' could have"),
        ('x,y\n"1,234",1\n"2,500",2\n', "'1,234' could have"),
        ("x,y\n1,2\n1,5,3\n4,5\n", "Line 3 has 3 cells"),
        ("x,y\n1,2\n3,4\nSource: us\n", "Line 4 has 1 cells"),
        ("name,y\na,1\nb,2\nTotal,3\n", "'Total'"),
        ("1,2\n3,4\n", "no header"),
        ("x,x\n1,2\n", "more than one column"),
        ('x,y\n1,"a\n2,b\n', "never closed"),
        ("x,y\n", "no rows"),
        ("", "empty"),
    ],
)
def test_an_ambiguous_or_broken_file_is_refused_with_the_cause(content, words, tmp_path):
    with pytest.raises(br.DataError, match=words):
        read(tmp_path, content)


def test_the_decimal_mark_can_be_given_or_follows_the_rest_of_the_file(tmp_path):
    assert list(read(tmp_path, "x;y\n1.234;1\n2.500;2\n", decimal=",").x) == [1234, 2500]
    assert list(read(tmp_path, "x;y\n1.234;1,5\n2.500;2\n").x) == [1234, 2500]
    assert list(read(tmp_path, "x;y\n1.234;1.5\n2.500;2\n").x) == [1.234, 2.5]
    assert list(read(tmp_path, "x\n1.234\n2.500\n").x) == [1.234, 2.5]


def test_rs_row_names_become_the_index(tmp_path):
    frame = read(tmp_path, '"","x","y"\n"a",1,2\n"b",3,4\n')
    assert (list(frame.index), list(frame.columns)) == (["a", "b"], ["x", "y"])


def test_excel_with_a_title_and_several_sheets(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        CLEAN.astype({"n": str}).to_excel(book, sheet_name="Data", startrow=2, startcol=1, index=False)
        book.sheets["Data"]["A1"] = "A title"
        CLEAN[:1].to_excel(book, sheet_name="Notes")
    pd.testing.assert_frame_equal(br.read_data(tmp_path / "book.xlsx", table="Data"), CLEAN)
    with pytest.raises(br.DataError, match="several sheets, 'Data', 'Notes'"):
        br.read_data(tmp_path / "book.xlsx")


def test_parquet_and_rs_files_give_the_same_fit(tmp_path):
    data = br.datasets.load("bikes").astype({"weather": pd.CategoricalDtype(["wet", "clear", "cloudy"])})
    data.to_parquet(tmp_path / "d.parquet")
    rdata.write_rds(tmp_path / "d.rds", data)
    rdata.write_rda(tmp_path / "d.RData", {"bikes": data, "note": "text"})
    expected = br.Model("rides ~ temp + weather", data).ols().tidy()
    for name in ("d.parquet", "d.rds", "d.RData"):
        pd.testing.assert_frame_equal(
            br.Model("rides ~ temp + weather", br.read_data(tmp_path / name)).ols().tidy(), expected
        )


@pytest.mark.parametrize(
    ("name", "words"), [("d.xlsx", "damaged"), ("d.parquet", "damaged"), ("d.rds", "damaged"), ("d.docx", "ending")]
)
def test_a_file_that_is_not_what_its_name_says_is_refused(name, words, tmp_path):
    with pytest.raises(br.DataError, match=words):
        read(tmp_path, COMMAS, name)


@pytest.mark.parametrize(("name", "package"), [("d.xlsx", "python-calamine"), ("d.rds", "rdata")])
def test_a_missing_extra_names_itself(name, package, tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    with pytest.raises(br.DataError, match=f"pip install {package}"):
        read(tmp_path, "", name)
