"""Priors of ordered thresholds: their true margins, and deriving them from a fit."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import ERRORS

import bayesreg as br

THRESHOLDS = ["threshold[1|2]", "threshold[2|3]", "threshold[3|4]"]
FAR = 1e4


def ratings(rows=400, seed=0, center=FAR, shift=0.0, cuts=(-1, 0.2, 1.5)):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    y = 1 + np.digitize(0.8 * x + shift + rng.logistic(size=rows), cuts)
    return pd.DataFrame({"y": y, "x": x + center, "g": 1000 * seed + np.arange(rows) % 20})


def model(data, priors=None, formula="y ~ x"):
    return br.Model(formula, data, "ordinal", priors=priors)


def at_center(result, center=FAR):
    """Draws of the slope, and of the thresholds where the data are."""
    draws = result.draws()
    return np.column_stack([draws["x"], draws[THRESHOLDS].to_numpy() - center * draws[["x"]].to_numpy()])


def assert_describes(table, draws):
    """The table has the draws' mean, sd and central 95%."""
    count, sd = len(draws), draws.std(axis=0)
    assert np.all(np.abs(table.estimate - draws.mean(axis=0)) < ERRORS * sd / count**0.5)
    kurtosis = stats.kurtosis(draws, fisher=False)
    assert np.all(np.abs(table.std_error / sd - 1) < ERRORS * np.sqrt((kurtosis - 1) / 4 / count))
    for end, share in (("lower", 0.025), ("upper", 0.975)):
        assert np.all(np.abs((draws < table[end].to_numpy()).mean(axis=0) - share) < ERRORS * (0.025 / count) ** 0.5)


@pytest.fixture(scope="module")
def fit():
    return model(ratings()).glm()


def test_one_prior_for_all_gives_order_statistics():
    table = model(ratings(center=0), {"threshold": "normal(1, 2)"}).priors.tidy().loc[THRESHOLDS]
    largest_of_three = 1.5 / np.sqrt(np.pi)
    assert table.estimate.to_numpy() == pytest.approx(1 + 2 * largest_of_three * np.array([-1, 0, 1]), abs=1e-3)
    assert table.upper.iloc[-1] == pytest.approx(1 + 2 * special.ndtri(0.975 ** (1 / 3)), abs=1e-3)
    assert table.std_error.iloc[1] == pytest.approx(2 * np.sqrt(1 - np.sqrt(3) / np.pi), abs=1e-3)


@pytest.mark.parametrize("kind", ["normal({}, {})", "student_t(9, {}, {})"])
def test_priors_of_their_own_are_shown_and_drawn_as_rejection_would_give_them(kind):
    centers, scales, rng = [0.5, 0.0, 1.0], [1.0, 0.3, 2.0], np.random.default_rng(0)
    noise = rng.normal(size=(100_000, 3)) if kind.startswith("normal") else rng.standard_t(9, (100_000, 3))
    kept = (draws := centers + scales * noise)[np.all(np.diff(draws) > 0, axis=1)]
    made = model(ratings(center=0), dict(zip(THRESHOLDS, map(kind.format, centers, scales), strict=True)))
    table = made.priors.tidy().loc[THRESHOLDS]
    assert_describes(table, kept)
    assert_describes(table, made.sample_prior(seed=1).draws()[THRESHOLDS].to_numpy())


def test_priors_far_out_of_order_meet_in_the_middle():
    made = model(
        ratings(center=0), dict(zip(THRESHOLDS, ["normal(9, 0.3)", "normal(0, 0.3)", "normal(-6, 0.3)"], strict=True))
    )
    draws = made.sample_prior(seed=1).draws()[THRESHOLDS].to_numpy()
    assert np.all(np.diff(draws) > 0)
    # The ordering bears on the differences alone, which are independent of the mean.
    assert abs(draws.mean() - 1) < ERRORS * 0.3 / np.sqrt(draws.size)
    assert_describes(made.priors.tidy().loc[THRESHOLDS], draws)


@pytest.mark.parametrize("widen", [1, 5, 1000])
def test_a_derived_prior_keeps_each_estimate_and_shows_what_is_drawn(widen):
    fit = model(ratings(center=0)).glm()
    priors = fit.to_priors(widen)
    assert priors.tidy().estimate.to_numpy() == pytest.approx(fit.tidy().estimate.to_numpy())
    assert priors.tidy().std_error.to_numpy() == pytest.approx(
        widen * fit.tidy().std_error.to_numpy(), rel=0.2 if widen < 10 else 0.3
    )
    assert_describes(priors.tidy(), model(ratings(seed=1, center=0), priors).sample_prior(seed=1).draws().to_numpy())


@pytest.mark.parametrize("method", ["glm", "clusters", "bootstrap", "cluster_bootstrap", "sample"])
def test_far_from_zero_the_thresholds_stay_tied_to_the_slope(method):
    first, cluster = model(ratings()), "g" if "cluster" in method else None
    if method == "sample":
        result = first.sample(seed=1)
    else:
        result = first.bootstrap(200, seed=1, cluster=cluster) if "bootstrap" in method else first.glm(cluster=cluster)
    drawn = at_center(model(ratings(seed=1), result.to_priors()).sample_prior(seed=1))
    near = model(ratings(center=0)).glm().tidy()
    assert np.all(np.abs(drawn.mean(axis=0) - near.estimate) < 0.25 * near.std_error)
    assert np.all(np.abs(np.log(drawn.std(axis=0) / near.std_error)) < (ERRORS / np.sqrt(2 * 20) if cluster else 0.25))


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + (1 | g)"])
def test_two_steps_give_about_the_posterior_of_one(formula):
    first, second = ratings(), ratings(seed=1)
    priors = model(first, formula=formula).sample(seed=1).to_priors()
    stepwise = at_center(model(second, priors, formula).sample(seed=1))
    pooled = at_center(model(pd.concat([first, second]), formula=formula).sample(seed=1))
    assert np.all(np.abs(stepwise.mean(axis=0) - pooled.mean(axis=0)) < 0.2 * pooled.std(axis=0))
    assert stepwise.std(axis=0) == pytest.approx(pooled.std(axis=0), rel=0.1)


def test_nuts_draws_a_derived_prior_far_from_zero(fit):
    later = model(ratings(seed=1), fit.to_priors())
    exact, by_nuts = (at_center(later.sample_prior(sampler=sampler, seed=1)) for sampler in ("direct", "nutpie"))
    assert np.all(np.abs(exact.mean(axis=0) - by_nuts.mean(axis=0)) < ERRORS * exact.std(axis=0) / np.sqrt(1000))


def test_without_joint_the_thresholds_alone_stay_together(fit):
    priors = fit.to_priors(joint=False)
    assert list(priors.correlation()) == THRESHOLDS
    pd.testing.assert_frame_equal(priors.tidy().iloc[:, :2], fit.to_priors().tidy().iloc[:, :2])


def test_a_file_holds_the_gaps_and_reads_back(fit, tmp_path):
    path = fit.to_priors().save(tmp_path / "priors.toml")
    assert 'scales = ["identity", "identity", "log_gap", "log_gap"]' in path.read_text()
    pd.testing.assert_frame_equal(br.Priors.load(path).tidy().iloc[:, :4], fit.to_priors().tidy().iloc[:, :4])
    path.write_text(path.read_text().partition("[coding]")[0])
    pd.testing.assert_frame_equal(br.Priors.load(path).tidy().iloc[:, :4], fit.to_priors().tidy().iloc[:, :4])
    path.write_text(path.read_text().replace("log_gap", "identity"))
    with pytest.raises(br.PriorError, match="only on the log_gap scale"):
        model(ratings(seed=1), path)


@pytest.mark.parametrize("name", ["threshold", "centered_threshold"])
def test_one_name_replaces_them_all(fit, name):
    later = ratings(seed=1)
    for priors in (fit.to_priors(), model(later).priors, model(later, {"threshold": "normal(0, 9)"}).priors):
        in_force = model(later, priors | {name: "normal(0, 7)"}).priors
        assert [in_force[each.replace("threshold", name)] for each in THRESHOLDS] == [br.Normal(0, 7)] * 3
    with pytest.raises(br.PriorError, match="Replace them all"):
        fit.to_priors() | {"threshold[2|3]": "normal(0, 1)"}


def test_one_threshold_by_name_beats_the_name_for_all():
    priors = model(ratings(), {"threshold": "normal(0, 3)", "2|3": "normal(1, 1)"}).priors
    assert [priors[name] for name in THRESHOLDS] == [br.Normal(0, 3), br.Normal(1, 1), br.Normal(0, 3)]


def test_a_column_called_threshold_does_not_take_their_name():
    priors = model(ratings().rename(columns={"x": "threshold"}), {"threshold": "normal(0, 3)"}, "y ~ threshold").priors
    assert list(priors) == ["`threshold`", *THRESHOLDS]


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"threshold[1|2]": "normal(0, 1)"}, "go together"),
        ({"threshold": "constant(0)"}, "must rise"),
        ({"threshold": "exponential(1)"}, "any number"),
        ({"Intercept": "normal(0, 1)"}, "thresholds take that place"),
        ({"threshold": "normal(0, 1)", "centered_threshold": "normal(0, 1)"}, "keep one"),
        ({"threshold": "normal(0, 1)", "threshold[1|2]": "cauchy(0, 1)"}, "one kind"),
    ],
)
def test_impossible_priors_are_refused(priors, message):
    with pytest.raises(br.PriorError, match=message):
        model(ratings(), priors)


@pytest.mark.parametrize(("prefix", "center"), [("", 0), ("centered_", 50)])
def test_constants_are_passed_on(prefix, center):
    data, cuts = ratings(center=center), [-1, 0.2, 1.5]
    constants = {prefix + name: br.Constant(cut) for name, cut in zip(THRESHOLDS, cuts, strict=True)}
    priors = model(data, constants).sample(seed=1).to_priors()
    later = model(ratings(seed=1, center=center), priors).sample(seed=1)
    assert np.abs(at_center(later, data.x.mean() if center else 0)[:, 1:] - cuts).max() < 1e-3


def test_a_conflict_is_judged_by_the_ordered_margin():
    """The highest of three normal(0, 1) is seldom as low as -2.2, though one of them by itself often is."""
    data = ratings(3000, center=0, cuts=(-3.2, -2.7, -2.2))
    with pytest.warns(br.PriorWarning, match=r"threshold\[3\|4\]: the prior says 0.819 ± 0.74"):
        model(data, {"threshold": "normal(0, 1)"}).sample(seed=1)


def test_a_shift_is_found_though_each_margin_is_wide(fit):
    with pytest.warns(br.PriorWarning, match=r"means, for threshold\[1\|2\], the prior says -\d.*data alone -[23]"):
        model(ratings(seed=1, shift=1.5), fit.to_priors()).sample(seed=1)


def test_thirty_categories():
    cuts = special.logit(np.arange(1, 30) / 30)
    fit = model(ratings(600, center=0, cuts=cuts)).glm()
    assert fit.to_priors().tidy().std_error.to_numpy() == pytest.approx(fit.tidy().std_error.to_numpy(), rel=0.15)
    assert model(ratings(60, seed=1, center=0, cuts=cuts), fit.to_priors()).sample(seed=1).diagnose().ok
    overlapping = model(ratings(600, center=0, cuts=cuts), dict(fit.to_priors()))
    assert np.all(np.diff(overlapping.sample_prior(seed=1).draws().to_numpy()[:, 1:]) > 0)
