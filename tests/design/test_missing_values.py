"""A row is dropped only if a term is missing in it, as in R 4.2."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import bayesreg as br
from bayesreg.analysis.new_rows import read_new_rows
from bayesreg.analysis.quantities import Quantity
from bayesreg.storage.migration import migrate_model
from bayesreg.storage.spec import pack_spec, unpack_spec

pytestmark = pytest.mark.filterwarnings("ignore:Dropped")

ROW = np.arange(60)
SKIPPED = ROW % 3 == 0
HOURS, AGE = 5.0 + ROW * 11 % 37, 20 + ROW * 7 % 41
SURVEY = pd.DataFrame(
    {
        "y": np.sin(ROW) + AGE / 20 + np.where(SKIPPED, 0, HOURS / 15),
        "age": AGE,
        "works": pd.Series(np.where(SKIPPED, "no", "yes")).mask(ROW % 29 == 4),
        "hours": pd.Series(HOURS).mask(SKIPPED | (ROW % 20 == 1)),
        "sector": pd.Series(np.array(["farm", "mill", "shop", "bank"])[ROW * 5 % 7 % 4]).mask(
            SKIPPED | (ROW % 25 == 2)
        ),
        "union": pd.Series(ROW * 3 % 5 < 2, dtype="boolean").mask(SKIPPED | (ROW % 14 == 5)),
    }
)
WORKED = 'ifelse(works == "yes", hours, 0)'
# nobs(m) and sigma(m) of m = lm(y ~ ..., SURVEY)
FROM_R = [
    ('ifelse(works == "yes", hours, 0)', 56, 0.99648304),
    ('ifelse(no = log(hours), test = works == "no", yes = 0)', 56, 1.00479973),
    ('I(works == "yes" & hours > 20)', 57, 1.15590852),
    ('I(works == "no" | union)', 55, 1.43343181),
    ("I(union & hours > 20 | age > 50)", 38, 0.96563072),
    ('I(sector %in% c("farm", "mill"))', 60, 1.38412575),
    ("I(!hours %in% 5:20)", 60, 1.46888200),
    ("is.na(hours) + ifelse(is.na(hours), 0, hours)", 60, 1.00142349),
    ("ifelse(is.na(hours), mean(hours, na.rm = TRUE), hours)", 60, 1.36280262),
    ('ifelse(works == "yes", sector, "none")', 56, 1.16564027),
    ('ifelse(works == "yes", ifelse(union, hours, 1), 0)', 55, 1.33983959),
    ('ifelse(works == "yes", hours, 0) + log(hours)', 37, 0.82133447),
    ('age + offset(ifelse(works == "yes", hours, 0))', 56, 13.22596190),
    ("ifelse(age > mean(age), hours, 0)", 50, 1.32695050),
    ("ifelse(is.na(hours), 0, scale(hours))", 60, 1.36280262),
    ("is.na(sector):age", 60, 1.10597404),
]


@pytest.mark.parametrize(("right", "rows", "sigma"), FROM_R)
def test_rows_are_rs_in_fitting_predicting_saving_and_partitions(right, rows, sigma, tmp_path):
    fit = br.Model(f"y ~ {right}", SURVEY).ols()
    assert len(fit.design_matrix()) == rows
    assert fit.tidy().estimate["sigma"] == pytest.approx(sigma, abs=1e-7)
    predicted = fit.predict(SURVEY)
    pd.testing.assert_frame_equal(predicted.dropna(), fit.predict(), check_index_type=False)
    for row in range(6):  # Alone, and as plain values, a row's missing cell has no type.
        alone = {name: [None if pd.isna(cell) else cell] for name, cell in SURVEY.iloc[row].items()}
        assert fit.predict(alone).estimate.item() == pytest.approx(predicted.estimate[row], nan_ok=True)
    fit.save(tmp_path / "fit.bayesreg")
    pd.testing.assert_frame_equal(br.load(tmp_path / "fit.bayesreg").predict(SURVEY), predicted)
    reduced = br.Model(f"y ~ {right}", dd.from_pandas(SURVEY.sort_values("hours", ignore_index=True), 4)).ols()
    pd.testing.assert_frame_equal(reduced.tidy(), fit.tidy())


def test_the_warning_counts_only_the_values_that_cost_a_row():
    with pytest.warns(br.DataWarning, match="Dropped 4 of 60 rows for missing values: 2 in 'works', 2 in 'hours'"):
        br.Model(f"y ~ {WORKED}", SURVEY)
    with warnings.catch_warnings(action="error"):
        br.Model("y ~ is.na(hours)", SURVEY)


@pytest.mark.parametrize("seed", range(10))
def test_conditions_follow_three_valued_logic(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({name: pd.array(rng.choice([True, False, None], 200), "boolean") for name in "abcd"})
    first, second, third = rng.choice(["&", "|"], 3)
    join = {"&": lambda left, right: left & right, "|": lambda left, right: left | right}
    expected = join[second](join[first](data.a, ~data.b), join[third](data.c, data.d)).dropna()
    fit = br.Model(f"y ~ I((a {first} !b) {second} (c {third} d))", data.assign(y=rng.normal(size=200))).ols()
    assert fit.design_matrix().iloc[:, 1].to_dict() == expected.astype(float).to_dict()


def test_the_outcome_and_group_terms_keep_their_rows_too():
    assert len(br.Model(f"{WORKED} ~ age", SURVEY).ols().design_matrix()) == 56
    assert "56 used" in str(br.Model(f"y ~ (0 + {WORKED} | site)", SURVEY.assign(site=ROW // 10)))


def test_a_scored_factor_may_be_missing_in_every_new_row():
    data = SURVEY.assign(sector=pd.Categorical(SURVEY.sector, ordered=True))
    fit = br.Model('y ~ ifelse(works == "yes", as.numeric(sector), 0)', data).ols()
    predicted = fit.predict({"works": ["no"], "sector": [None]})
    assert predicted.estimate.item() == pytest.approx(fit.tidy().estimate["Intercept"])


def test_effects_average_over_all_rows_or_name_what_they_lack():
    fit = br.Model(f"y ~ {WORKED} + age", SURVEY).ols()
    by_hour = fit.tidy().estimate.iloc[1] * (fit.design_matrix().iloc[:, 1] > 0).mean()
    assert fit.marginal_effects("hours").estimate.item() == pytest.approx(by_hour)
    assert fit.marginal_effects("hours", values=[10, 30]).estimate.item() == pytest.approx(20 * by_hour)
    with pytest.raises(br.DataError, match="needs 'hours' where it is missing: 19 rows"):
        fit.marginal_effects("works")
    with pytest.raises(br.DataError, match="'hours' is missing in 19 rows"):
        br.Model(f"y ~ {WORKED}", SURVEY).ols(cluster="hours")


def test_a_logical_with_gaps_is_still_contrasted():
    fit = br.Model('y ~ I(works == "yes" & union)', SURVEY.dropna(subset="works")).ols()
    working = (SURVEY.works[fit.design_matrix().index] == "yes").mean()
    assert fit.marginal_effects("union").estimate.item() == pytest.approx(fit.tidy().estimate.iloc[1] * working)


def test_a_value_that_is_there_must_still_be_finite():
    with pytest.raises(br.DataError, match="infinite or undefined"):
        br.Model('y ~ ifelse(works == "yes", log(hours - 20), 0)', SURVEY)


def test_a_result_of_the_first_release_still_needs_every_column():
    saved = pack_spec(br.Model(f"y ~ {WORKED}", SURVEY[~SKIPPED].assign(works=["yes", "no"] * 20))._spec)
    spec = unpack_spec(migrate_model(saved, 1))
    rows = read_new_rows(Quantity(spec, "mean", spec.family), SURVEY)
    assert len(rows.table) == len(SURVEY.dropna(subset=["works", "hours"]))


@pytest.mark.parametrize("right", [WORKED, 'ifelse(works == "yes", sector, "none")', 'I(works == "yes" & union)'])
def test_residuals_are_checked_beside_columns_with_gaps(right):
    assert "curvature" in str(br.Model(f"y ~ age + {right}", SURVEY).ols().check_residuals())
