import contextlib
import importlib.util

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import rdata
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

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
        SEMICOLONS.replace("E\n", "E;\n"),
        COMMAS.replace("FALSE\n", "FALSE,,\n# checked\n"),
        COMMAS.replace(',"', ', "'),
        SEMICOLONS.replace("NA", "#DIV/0!"),
        "Survey, of 2020, all sites\n" + COMMAS,
        'größe   n  place       ok\n  1.5   1  "Köln, DE"  TRUE\n1234.25 20 None FALSE \n'
        '-0.75 3 "a b" TRUE\nNA 4 x TRUE',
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
        ("x,y\n1,2\n3,4\nSource: us\n", "Line 4 has 1 cell "),
        ("name,y\na,1\nb,2\nTotal,3\n", "'Total'"),
        ("1,2\n3,4\n", "no header"),
        ("x,x\n1,2\n", "more than one column"),
        ('x,y\n1,"a\n2,b\n', "never closed"),
        ("a,u,2\nb,v,11\nc,u,14\n", "no header"),
        ("a,,c\nu,v,1\nw,x,2\nu,v,3\n", "no header"),
        ("x,column 3,\n1,2,3\n4,5,\n6,7,\n", "more than one column"),
        ("x,y\n1,5,3\n2,5,4\n", "header has 2 names and its rows have 3"),
        ("name,y\nLee, Ann,3\nRay, Bob,4\n", "header has 2 names"),
        ("name y\nAnn Lee 3\nBob Ray 4\n", "header has 2 names"),
        ("x;y\n1.234;1,5\n2.500;2\n", "'1.234' could have"),
        ("x\ttags\n1.234\t1,2\n2.500\t3,4\n", "'1.234' could have"),
        ('x,tags\n"1,200","1,2"\n"2,500","3,4"\n', "'1,200' could have"),
        ('n,tags\n1,"1,2"\n2,3\n', "'1,2' could be a number with a decimal comma, or a list"),
        ("x;tags\n1.5;1,2\n2.5;3\n", "or a list"),
        ('k,size,y\n1,"big,2\n2,small,3\n3,"mid",4\n', "line 2 is never closed"),
        ('k,name\n1,Al\n2,"Big" Jim\n', "line 3 is never closed"),
        ('k,site,y\n1,Oslo,2\n2,",3\n3,",4\n4,Rome,5\n', "'site'.* several rows"),
        ('site\ty\nOslo\t2\n"\t3\nRome\t1\n"\t4\n', "'site'.* several rows"),
        ('y;pipe\n1;"wide\n2;narrow\n3;5"\n4;none\n', "'pipe'.* several rows"),
        ('a,b,y\nu,v,1\n",",2\nu,v,3\n', "Line 3 has 2 cells"),
        ("x,y\n", "no rows"),
        ("", "empty"),
    ],
)
def test_an_ambiguous_or_broken_file_is_refused_with_the_cause(content, words, tmp_path):
    with pytest.raises(br.DataError, match=words):
        read(tmp_path, content)


def test_the_decimal_mark_can_be_given_or_follows_the_rest_of_the_file(tmp_path):
    assert list(read(tmp_path, "x;y\n1.234;1\n2.500;2\n", decimal=",").x) == [1234, 2500]
    assert list(read(tmp_path, "x;y\n1,234;1,5\n2,500;2\n").x) == [1.234, 2.5]
    assert list(read(tmp_path, 'x,y\n"1,234",1.5\n"2,500",2\n').x) == [1234, 2500]
    assert list(read(tmp_path, "x;y\n1.234;1.5\n2.500;2\n").x) == [1.234, 2.5]
    assert list(read(tmp_path, "x\n1.234\n2.500\n").x) == [1.234, 2.5]
    assert list(read(tmp_path, 'x,y\n"1,5",1\n"2,5",2\n', decimal=",").x) == [1.5, 2.5]


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("other", ["2,7", "-0,05", "1,250", "1.250,5", "1,250.5", "3.5", "a,b", "8"])
def test_no_other_column_rescales_plain_numbers(separator, other, tmp_path):
    try:
        frame = read(tmp_path, f'mass{separator}other\n4.125{separator}"{other}"\n17.000{separator}"{other}"\n')
    except br.DataError as error:
        frame = read(tmp_path, (tmp_path / "data.csv").read_text(), decimal="." if "decimal=" in str(error) else "?")
    assert list(frame.mass) == [4.125, 17]


def test_lists_of_numbers_stay_text(tmp_path):
    assert list(read(tmp_path, 'mass,ticked\n4.5,"2,7"\n1.25,3\n').ticked) == ["2,7", "3"]


@pytest.mark.parametrize("before", [0, 3_000])  # The first cells of a column must not decide for the rest.
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["006", "6", "010"], ["006", "6", "010"]),
        (["0x1F", "7"], ["0x1F", "7"]),
        (["9007199254740993", "9007199254740992"], [2**53 + 1, 2**53]),
        (["9007199254740993", "NA", "+5"], [2**53 + 1, None, 5]),
        (["89014103211118510720", "89014103211118510721"], ["89014103211118510720", "89014103211118510721"]),
        (["0", "-3", "", " 4 "], [0, -3, None, 4]),
        (["0.5", "007.5", "1e3", "-Inf", "."], [0.5, 7.5, 1000, -np.inf, None]),
        (["none", "2"], ["none", "2"]),
        (["2020-01-31", "10:30"], ["2020-01-31", "10:30"]),
    ],
)
def test_identifiers_and_codes_keep_every_digit(cells, expected, before, tmp_path):
    column = read(tmp_path, "id,y\n" + "".join(f"{cell},1\n" for cell in ["1"] * before + cells)).id
    assert [None if pd.isna(value) else value for value in column[before:].tolist()] == expected


def test_long_identifiers_beside_a_missing_one_in_parquet(tmp_path):
    parquet.write_table(pa.table({"id": [2**53 + 1, None], "n": [1, None]}), tmp_path / "d.parquet")
    frame = br.read_data(tmp_path / "d.parquet")
    assert (frame.id.tolist()[0], frame.n.dtype) == (2**53 + 1, float)


def test_quotation_marks_that_are_meant_are_kept(tmp_path):
    frame = read(tmp_path, 'k,"a\nnote"\n1,"1 High St\nLeeds, UK"\n2,5" pipe\n3,"say ""hi"""\n4,"C:\\"\n')
    assert list(frame["a note"]) == ["1 High St\nLeeds, UK", '5" pipe', 'say "hi"', "C:\\"]


def test_words_between_spaces_may_be_one_column_or_several(tmp_path):
    words = "wool kind\nfine red\nraw blue\n"
    with pytest.raises(br.DataError, match="one column, or several"):
        read(tmp_path, words)
    assert list(read(tmp_path, "sep= \n" + words)) == ["wool", "kind"]
    assert list(read(tmp_path, "sep=,\n" + words)) == ["wool kind"]
    assert list(read(tmp_path, "body mass\n1.5\n2\n")["body mass"]) == [1.5, 2]


def test_years_can_name_columns(tmp_path):
    assert list(read(tmp_path, "land,2019,2020\nPeru,1.5,2\nChad,3,4.5\n")) == ["land", "2019", "2020"]


@pytest.mark.parametrize("row_names", [True, False])
@pytest.mark.parametrize("quote", ['"', ""])
@pytest.mark.parametrize(("separator", "mark"), [*((each, ".") for each in " \t,;|:"), *((e, ",") for e in " \t;")])
def test_what_rs_write_table_writes(separator, mark, quote, row_names, tmp_path):
    lines = ["'arm' 'site' 'dose' 'y'", "'1' 'a' 'p' NA 2.25", "'2' 'b' 'q' 0.5 11", "'3' 'a' 'p' -1.5 14"]
    lines[1:] = [line if row_names else line[4:] for line in lines[1:]]
    frame = read(tmp_path, "\n".join(lines).translate(str.maketrans({"'": quote, " ": separator, ".": mark})), "d.txt")
    expected = {"arm": list("aba"), "site": list("pqp"), "dose": [np.nan, 0.5, -1.5], "y": [2.25, 11, 14]}
    pd.testing.assert_frame_equal(frame, pd.DataFrame(expected, index=[1, 2, 3] if row_names else None))


def test_write_table_with_named_rows_text_alone_and_quotes_inside(tmp_path):
    frame = read(tmp_path, '"a" "b"\n"Fiat 128" "say \\"hi\\"" "u  v"\n"Volvo" "x\\y" "w"\n', "d.dat")
    assert frame.to_dict("index") == {"Fiat 128": {"a": 'say "hi"', "b": "u  v"}, "Volvo": {"a": "x\\y", "b": "w"}}
    assert read(tmp_path, '"y"\n"1" 5\n"2" 7\n', "d.txt").y.to_dict() == {1: 5, 2: 7}


@settings(max_examples=150)
@given(
    separator=st.sampled_from(",;\t|"),
    notes=st.lists(st.sampled_from(["a", "b c", '"', '""', '"a', 'a"', '"a"', '"a" b', ' "']), min_size=2, max_size=6),
    place=st.integers(0, 2),
)
def test_no_stray_quotation_mark_loses_a_row(separator, notes, place, tmp_path_factory):
    rows = [["k", "y"], *([str(k), f"{k}.5"] for k in range(len(notes)))]
    lines = [[*row[:place], note, *row[place:]] for row, note in zip(rows, ["note", *notes], strict=True)]
    with contextlib.suppress(br.DataError):
        frame = read(tmp_path_factory.getbasetemp(), "\n".join(map(separator.join, lines)))
        assert list(frame.k) == list(range(len(notes)))


def test_a_file_of_many_blocks_is_read_as_pandas_reads_it(tmp_path):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(60_000, 8)).round(4)).add_prefix("x")
    data = data.assign(k=rng.integers(0, 9, len(data)), note=rng.choice(["a, b", 'c "d"', "e\nf"], len(data)))
    data.to_csv(tmp_path / "d.csv", index=False)
    pd.testing.assert_frame_equal(br.read_data(tmp_path / "d.csv"), pd.read_csv(tmp_path / "d.csv"))


def test_a_workbooks_numbers_do_not_settle_its_text_cells(tmp_path):
    def sheet(cells, **options):
        pd.DataFrame({"x": cells, "y": [0.5, 1.125, 2]}).to_excel(tmp_path / "d.xlsx", index=False)
        frame = br.read_data(tmp_path / "d.xlsx", **options)
        assert list(frame.y) == [0.5, 1.125, 2]
        return list(frame.x)

    for text in ("1,250", "1.250"):
        with pytest.raises(br.DataError, match=f"'x', '{text}' could have"):
            sheet([1.125, text, 2])
    assert sheet([1.125, "1,250", 2], decimal=",") == [1.125, 1.25, 2]
    assert sheet([1.125, "1,250", 2], decimal=".") == [1.125, 1250, 2]
    assert sheet([1.125, "-1,5", 2]) == [1.125, -1.5, 2]
    assert sheet([7, "006", 2]) == ["7", "006", "2"]
    assert sheet([1e20, 3e19, 2]) == [1e20, 3e19, 2]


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
