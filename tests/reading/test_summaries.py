import numpy as np
import pandas as pd
import pytest

import bayesreg as br

rng = np.random.default_rng(0)
SHOPS = pd.DataFrame(
    {"shop": np.repeat(["East", "North", "West"], 8), "staff": rng.integers(3, 40, 24), "sales": rng.gamma(4, 90, 24)}
).round(2)
ROWS, NUMBERS, BLANK = SHOPS.to_numpy().tolist(), SHOPS[["staff", "sales"]], [None] * 3


@pytest.fixture(params=["d.csv", "d.xlsx"])
def read(request, tmp_path):
    def through_a_file(rows, columns=SHOPS.columns):
        path, frame = tmp_path / request.param, pd.DataFrame(rows, columns=columns)
        (frame.to_csv if path.suffix == ".csv" else frame.to_excel)(path, index=False)
        return br.read_data(path)

    return through_a_file


def subtotals(label, statistic):
    rows = []
    for shop, part in SHOPS.groupby("shop"):
        rows += [*part.to_numpy().tolist(), [label.format(shop), *part[NUMBERS.columns].agg(statistic)]]
    return rows


@pytest.mark.parametrize(
    ("rows", "number"),
    [
        ([*ROWS, ["Total", *NUMBERS.sum()], ["Source: our tills", None, None]], 25),
        ([*ROWS, ["Mean", *NUMBERS.mean().round(1)], ["SD", *NUMBERS.std().round(1)]], 25),
        ([*ROWS, ["N", 24, 24], ["Mean", *NUMBERS.mean()]], 26),
        ([*ROWS, ["Min", *NUMBERS.min()], ["Max", *NUMBERS.max()]], 25),
        ([*ROWS, ["Std. dev.", *NUMBERS.std()]], 25),
        ([*ROWS, ["Total (all shops)", None, NUMBERS.sales.sum()]], 25),
        ([*ROWS, ["Total", *(1.1 * NUMBERS.sum())]], 25),
        ([*ROWS, ["Gesamt", *NUMBERS.sum()]], 25),
        ([*ROWS, BLANK, [None, *NUMBERS.sum()]], 25),
        ([*ROWS, BLANK, [None, *NUMBERS.mean()], [None, *NUMBERS.std()]], 25),
        ([*ROWS, [None, *NUMBERS.sum()], [None, *NUMBERS.mean()]], 25),
        ([["Total", *NUMBERS.sum()], *ROWS], 1),
        ([["All shops", *NUMBERS.sum()], *ROWS], 1),
        (subtotals("{} Total", "sum"), 9),
        (subtotals("{} Average", "mean"), 9),
        (subtotals("{} Count", "count"), 9),
        (subtotals("Subtotal", "sum"), 9),
        ([*subtotals("{} Total", "sum"), ["Grand Total", *NUMBERS.sum()]], "(9|28)"),
    ],
)
def test_a_summary_row_is_refused_by_its_number(rows, number, read):
    with pytest.raises(br.DataError, match=f"Row {number} .*summary"):
        read(rows)


def test_sums_below_numbers_alone_or_beside_row_names(read):
    with pytest.raises(br.DataError, match="Row 25 "):
        read([*NUMBERS.to_numpy(), NUMBERS.sum().to_numpy()], NUMBERS.columns)
    with pytest.raises(br.DataError, match="'Mean'"):
        read([*ROWS, ["Mean", *NUMBERS.mean()]], ["", "staff", "sales"])


@pytest.mark.parametrize("label", ["Total", "Mean", "Total Wine", "Max", "N", "SD"])
@pytest.mark.parametrize("places", [[0], [11], [23], range(2, 24, 3), range(16, 24)])
def test_an_ordinary_label_is_data(label, places, read):
    rows = [[label, *row[1:]] if place in places else row for place, row in enumerate(ROWS)]
    assert read(rows).to_numpy().tolist() == rows


def test_a_level_that_sums_the_others_is_read_with_a_warning(read):
    with pytest.warns(br.DataWarning, match="'Total', such as row 9 "):
        assert len(read(subtotals("Total", "sum"))) == 27
