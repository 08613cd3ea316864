"""Row names, escapes and labels, in the forms that R and pandas write."""

import csv

import numpy as np
import pandas as pd
import pytest

import bayesreg as br


def read(tmp_path, content):
    (tmp_path / "d.txt").write_text(content)
    return br.read_data(tmp_path / "d.txt")


def write_table(names, rows, separator, quote):
    """As write.table(d, na = "", sep = separator, quote = quote) does; each row begins with its name."""

    def spelt(cell):
        if isinstance(cell, str) and quote:
            return '"' + cell.replace('"', '\\"') + '"'
        return "" if cell is None else str(cell)

    return "".join(separator.join(map(spelt, row)) + "\n" for row in [names, *rows])


@pytest.mark.parametrize("separator", " \t,;|")
@pytest.mark.parametrize("quote", [True, False])
@pytest.mark.parametrize("labels", [["1", "2", "3"], ["9", "4", "4.1"], ["oak", "ash", "elm"]])
@pytest.mark.parametrize("empty", [0, 1, 2])
def test_an_empty_column_never_shifts_the_others(separator, quote, labels, empty, tmp_path):
    names, rows = ["girth", "age"], [[8.5, 70], [10.25, 65], [11.5, 81]]
    names.insert(empty, "note")
    rows = [[label, *row[:empty], None, *row[empty:]] for label, row in zip(labels, rows, strict=True)]
    content = write_table(names, rows, separator, quote)
    try:
        frame = read(tmp_path, content)
    except br.DataError as error:
        frame = read(tmp_path, separator + content) if "begin the header" in str(error) else None
        if frame is None:
            return
    assert (list(frame.girth), list(frame.age), frame.note.count()) == ([8.5, 10.25, 11.5], [70, 65, 81], 0)


def test_quoted_row_numbers_settle_an_empty_last_column(tmp_path):
    assert read(tmp_path, '"x";"note"\n"1";5;\n"2";7;\n').x.to_dict() == {1: 5, 2: 7}


@pytest.mark.parametrize(
    "content",
    [
        "k,y\n1,5,\n1,7,\n",
        "k,y\n1.5,5,\n2.5,7,\n",
        '"k","y"\n1,5,\n2,7,\n',
        "k y\n1.5 5 \n2.5 7 \n",
        "id y\n1  5\n2  7\n",
    ],
)
def test_spare_separators_after_what_cannot_be_row_names_are_dropped(content, tmp_path):
    assert list(read(tmp_path, content).y) == [5, 7]


@pytest.mark.parametrize("separator", " \t,;")
@pytest.mark.parametrize(
    "label", ['12" record', 'a", b', 'ends"', '"starts', '"', 'a" "b', 'a";"b', 'two " and " marks']
)
def test_rs_escaped_quotation_marks(separator, label, tmp_path):
    rows = [["1", label, 2.5], ["2", "tape", 4], ["3", "a disc", 1]]
    frame = read(tmp_path, write_table(["kind", "y"], rows, separator, quote=True))
    assert frame.to_dict("list") == {"kind": [label, "tape", "a disc"], "y": [2.5, 4, 1]}


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC])
@pytest.mark.parametrize("index", [[1, 2, 3, 4], list("pqrs")])
@pytest.mark.parametrize(
    "columns",
    [
        {"y": [4.5, 6, 1, 3]},
        {"y": [np.nan, np.nan, np.nan, 3]},
        {"y": list("abba")},
        {"y": [4.5, 6, 1, 3], "rare": [np.nan, np.nan, np.nan, 1]},
    ],
)
def test_row_names_beside_one_full_column(columns, index, quoting, tmp_path):
    data = pd.DataFrame(columns, index=index)
    pd.testing.assert_frame_equal(read(tmp_path, data.to_csv(quoting=quoting)), data)


@pytest.mark.parametrize("labels", [["3.2", "3.20", "4.1"], ["1E2", "10E1", "2E1"], ["7", "7.0", "8"]])
@pytest.mark.parametrize("before", [0, 200])
def test_text_labels_that_would_be_one_number_stay_apart(labels, before, tmp_path):
    data = pd.DataFrame({"plot": ["5.5"] * before + labels, "y": 0.5})
    data.to_excel(tmp_path / "d.xlsx", index=False)
    pd.testing.assert_frame_equal(br.read_data(tmp_path / "d.xlsx"), data)
    pd.testing.assert_frame_equal(read(tmp_path, data.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC)), data)


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("labels", [[f"2.{k}" for k in range(1, 13)], ["1E2", "10E1", "3E4"]])
def test_a_numbering_or_codes_stay_apart_without_quotes_to_mark_them(labels, quoting, tmp_path):
    data = pd.DataFrame({"plot": labels, "y": 0.5})
    pd.testing.assert_frame_equal(read(tmp_path, data.to_csv(index=False, quoting=quoting)), data)


@pytest.mark.parametrize(
    "content", ["x,y\n2.5,1\n2.50,1\n", '"x","y"\n"2.5","1"\n"2.50","1"\n', 'x,y\n"2.50",1\n"2.50",1\n']
)
def test_a_measurement_stays_a_number(content, tmp_path):
    assert list(read(tmp_path, content).x) == [2.5, 2.5]
