"""However a column is stored, it keeps its levels and its digits, or is refused by name."""

import datetime
from contextlib import suppress
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import bayesreg as br

SIZES = ["small", "medium", "large"]
ROW = np.arange(24)
PLAIN = {"y": np.sin(ROW) + ROW % 3, "x": np.cos(ROW)}
DATA = pd.DataFrame(PLAIN).assign(
    size=pd.Categorical.from_codes((ROW + 1) % 3, SIZES, ordered=True),
    fate=pd.Categorical.from_codes((ROW % 4 == 0).astype(int), ["lived", "died"]),
)
ENUMS = pl.DataFrame(PLAIN).with_columns(
    pl.Series(name, DATA[name].tolist(), pl.Enum(DATA[name].cat.categories.tolist())) for name in ("size", "fate")
)
ARROW = pa.Table.from_pandas(DATA)
BACKED = ARROW.to_pandas(types_mapper=pd.ArrowDtype)
CONTAINERS = {
    "backed by Arrow": BACKED,
    "in chunks": pd.concat([BACKED[:5], BACKED[5:]]),
    "table": ARROW,
    "Arrow arrays": dict(zip(ARROW.column_names, ARROW.columns, strict=True)),
    "Polars": ENUMS,
    "Polars Series": ENUMS.to_dict(),
    "Polars through Arrow": ENUMS.to_pandas(use_pyarrow_extension_array=True),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    ("formula", "family"), [("y ~ C(size, contr.poly)", "gaussian"), ("fate ~ as.numeric(size) + x", "binomial")]
)
def test_declared_levels_keep_their_order(container, formula, family):
    expected, fit = (br.Model(formula, data, family).glm() for data in (DATA, CONTAINERS[container]))
    pd.testing.assert_frame_equal(fit.tidy(), expected.tidy())
    np.testing.assert_allclose(fit.predict(CONTAINERS[container]).estimate, expected.predict().estimate)


def test_partitions_keep_the_order_of_an_arrow_dictionary():
    fit = br.Model("y ~ size", dd.from_pandas(BACKED, 3)).ols()
    pd.testing.assert_frame_equal(fit.tidy(), br.Model("y ~ size", DATA).ols().tidy())


def test_a_polars_categorical_declares_no_order():
    fit = br.Model("y ~ size", ENUMS.with_columns(pl.col("size").cast(pl.String).cast(pl.Categorical))).ols()
    assert list(fit.tidy().index[1:3]) == ["size[T.medium]", "size[T.small]"]


def test_a_dictionary_may_repeat_a_value_or_hold_a_missing_one():
    cells = pa.DictionaryArray.from_arrays(pa.array(ROW % 4, pa.uint8()), ["z", None, "a", "z"])
    with pytest.warns(br.DataWarning, match="Dropped 6 of 24"):
        assert br.Model("y ~ g", pa.table({**PLAIN, "g": cells})).ols().tidy().index[1] == "g[T.a]"


IDS = 70_000_001 + ROW // 2


@pytest.mark.parametrize(
    "ids",
    [
        *(
            pd.Series(IDS.astype("float32")).astype(kind)
            for kind in ("float32", "Float32", "float[pyarrow]", "category")
        ),
        pl.Series(IDS).cast(pl.Float32),
        (IDS - 69_995_000).astype("float16"),
        pd.Categorical(IDS + 2.0**60),
    ],
)
def test_short_floats_that_lost_digits_are_refused_as_labels(ids):
    data = {**PLAIN, "id": ids}
    for formula in ("y ~ (1 | id)", "y ~ factor(id)", "y ~ (1 | factor(as.integer(id)))"):
        with pytest.raises(br.DataError, match=r"id.* may have merged"):
            br.Model(formula, data)
    with pytest.raises(br.DataError, match=r"id.* may have merged"):
        br.Model("y ~ x", data).ols(cluster="id")


@pytest.mark.parametrize("asked", [70_000_000, 70_000_008])
def test_short_floats_are_refused_in_new_rows(asked):
    new = {"id": np.float32([asked])}
    data = {**PLAIN, "id": IDS}
    for fit in (
        br.Model("y ~ factor(id)", data).ols(),
        br.Model("y ~ id", {**PLAIN, "id": pd.Categorical(IDS)}).ols(),
        br.Model("y ~ (1 | id)", data).sample_prior(10, seed=1),
    ):
        with pytest.raises(br.DataError, match="may have merged"):
            fit.predict(new)


def test_short_floats_are_fine_when_small_or_round_or_used_as_numbers():
    data = {**PLAIN, "id": np.float32(2**24 - 20 + ROW // 2), "dose": np.float32([1e8, 2.5e9, 1e12] * 8)}
    br.Model("y ~ factor(dose) + log(people)", data | {"people": np.float32(IDS * (ROW + 1))}).ols(cluster="id")


@pytest.mark.parametrize("start", [0, 2**60, 2**100, 2**127 - 5])
def test_128_bit_integers_keep_every_digit(start):
    ids = pl.Series([None, *(start + int(row % 3) for row in ROW[1:])], dtype=pl.Int128)
    with pytest.warns(br.DataWarning, match="Dropped 1 of 24"):
        fit = br.Model("y ~ factor(id)", pl.DataFrame({**PLAIN, "id": ids})).ols()
    assert list(fit.tidy().index[1:3]) == [f"factor(id)[T.{start + 1}]", f"factor(id)[T.{start + 2}]"]


def unusual_columns():
    numbers = pl.Series(ROW % 3)
    for kind in (pl.Int128, pl.Decimal(20, 2), pl.Date, pl.Time, pl.Duration, pl.Datetime("ms", "UTC"), pl.Binary):
        yield numbers.cast(kind)
    yield (numbers + 2**30).cast(pl.Date)
    yield (numbers + 2**60).cast(pl.Datetime("ms"))
    yield pl.Series([[1]] * 24, dtype=pl.List(pl.Int128))
    yield pl.Series([{"a": 1}] * 24, dtype=pl.Struct({"a": pl.Int128}))
    for cell in (object(), None, [1, 2], {"a": "b"}, b"\xff"):
        yield pl.Series([cell] * 24)
    yield pa.array(["a", "b"] * 12, pa.string_view())
    yield pa.array([b"a", b"\xff"] * 12, pa.binary_view())
    yield pa.array([[("a", 1)]] * 24, pa.map_(pa.string(), pa.int8()))
    yield pa.array([Decimal(1), Decimal(2)] * 12, pa.decimal256(50))
    yield pa.array([datetime.time(1), datetime.time(2)] * 12)
    yield pa.array([(1, 2, 3)] * 24, pa.month_day_nano_interval())
    yield pa.array(ROW, pa.time64("ns"))
    yield pa.RunEndEncodedArray.from_arrays([12, 24], [1.0, 2.0])
    yield pa.UnionArray.from_sparse(pa.array([0] * 24, pa.int8()), [pa.array(ROW)])


@pytest.mark.filterwarnings("ignore::bayesreg.DataWarning")
@pytest.mark.parametrize("column", list(unusual_columns()), ids=lambda c: str(getattr(c, "type", None) or c.dtype))
def test_no_type_raises_a_raw_error_and_an_unused_one_is_harmless(column, tmp_path):
    columns = {**PLAIN, "odd": column}
    if isinstance(column, pl.Series):
        frames = [columns, pl.DataFrame(columns)]
    else:
        frames = [columns, pa.table(columns), pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype)]
    for data in frames:
        fit = br.Model("y ~ x", data).ols()
        assert len(fit.predict(data)) == 24
        for formula in ("y ~ odd", "y ~ factor(odd)", "odd ~ x"):
            with suppress(br.BayesregError):
                br.Model(formula, data)
