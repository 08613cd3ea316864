"""Derived priors go with the meaning of the outcome: its categories, its event and its known errors."""

import numpy as np
import pandas as pd
import pytest

import bayesreg as br

LEVELS = ["home", "parttime", "fulltime"]


def study(seed, rows=300):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, rows))
    code, event, k = (
        np.digitize(x + rng.logistic(size=rows), [-1, 1]),
        rng.integers(0, 2, rows),
        rng.binomial(9, rng.beta(3, 4, rows)),
    )
    return pd.DataFrame(
        {
            "work": pd.Categorical.from_codes(code, LEVELS, ordered=True), "x": x, "z": z,
            "f": rng.choice(list("abc"), rows), "g": 100 * seed + np.arange(rows) % 10,
            "t": np.exp(0.3 * x) * rng.weibull(2, rows), "event": event, "status": event + 1, "c": 1 - event,
            "y": x + z + rng.normal(size=rows), "se": rng.uniform(0.5, 1, rows), "w": rng.integers(1, 4, rows),
            "k": k, "n": 9, "share": k / 9,
        }
    )  # fmt: skip


FIRST, LATER = study(1), study(2)


def derived(formula, family="gaussian", data=FIRST, **options):
    return br.Model(formula, data, family).glm().to_priors(**options)


def assert_in_force(model, priors):
    pd.testing.assert_frame_equal(model.priors.tidy().iloc[:, :2], priors.tidy().iloc[:, :2])


@pytest.mark.parametrize("absent", LEVELS)
@pytest.mark.parametrize("family", ["ordinal", "categorical"])
def test_a_category_that_later_data_lack_is_kept(family, absent, tmp_path):
    priors = derived("work ~ x", family).save(tmp_path / "priors.toml")
    later = LATER[LATER.work != absent][:6]
    model = br.Model("work ~ x", later.assign(work=later.work.cat.remove_unused_categories()), family, priors=priors)
    assert_in_force(model, br.Priors.load(priors))
    posterior = model.sample(seed=1)
    assert br.load(posterior.save(tmp_path / "fit")).tidy().equals(posterior.tidy())
    assert list(posterior.to_priors()) == list(model.priors)


@pytest.mark.parametrize("family", ["ordinal", "categorical"])
class TestCategories:
    def test_a_category_that_has_vanished_is_a_conflict(self, family):
        with pytest.warns(br.PriorWarning, match="conflict"):
            br.Model("work ~ x", LATER[LATER.work != "parttime"], family, priors=derived("work ~ x", family)).sample(
                seed=1
            )

    def test_priors_can_be_explored_without_an_outcome(self, family, tmp_path):
        prior = br.Model("work ~ x", LATER[["x"]], family, priors=derived("work ~ x", family)).sample_prior(seed=1)
        assert br.load(prior.save(tmp_path / "prior")).tidy().equals(prior.tidy())

    def test_a_new_category_is_refused(self, family):
        later = LATER.assign(work=LATER.work.cat.rename_categories({"fulltime": "retired"}))
        with pytest.raises(br.PriorError, match="also has 'retired'"):
            br.Model("work ~ x", later, family, priors=derived("work ~ x", family))

    @pytest.mark.parametrize("joint", [True, False])
    @pytest.mark.parametrize(("then", "now"), [("1", "x"), ("x", "x + z"), ("x", "x + (1 | g)"), ("x + z", "x")])
    def test_other_terms_are_refused(self, family, then, now, joint):
        with pytest.raises(br.PriorError, match="Derive the priors again"):
            br.Model(f"work ~ {now}", LATER, family, priors=derived(f"work ~ {then}", family, joint=joint))

    def test_an_absent_level_is_passed_on(self, family):
        priors = derived("work ~ x + f", family)
        passed = br.Model("work ~ x + f", LATER[LATER.f != "c"], family, priors=priors).sample(seed=1).to_priors()
        ratios = (passed.tidy().std_error / priors.tidy().std_error).filter(like="f[T.c]")
        assert len(ratios) == (1 if family == "ordinal" else 2)
        assert ratios.between(0.75, 1).all()

    def test_shared_rows_are_noticed(self, family):
        with pytest.warns(br.PriorWarning, match="count twice"):
            br.Model("work ~ x", FIRST, family, priors=derived("work ~ x", family))


def test_another_order_is_refused_where_order_has_meaning():
    later = LATER.assign(work=LATER.work.cat.reorder_categories(LEVELS[::-1]))
    with pytest.raises(br.PriorError, match="in the order 'home', 'parttime'"):
        br.Model("work ~ x", later, "ordinal", priors=derived("work ~ x", "ordinal"))
    priors = derived("work ~ x", "categorical")
    fits = [br.Model("work ~ x", data, "categorical", priors=priors).sample(seed=1) for data in (LATER, later)]
    assert fits[0].tidy().equals(fits[1].tidy())


@pytest.mark.parametrize(
    ("name", "covered"),
    [
        ("Intercept", ["parttime_Intercept", "fulltime_Intercept"]),
        ("centered_intercept", ["parttime_centered_intercept", "fulltime_centered_intercept"]),
        ("fulltime_centered_intercept", ["fulltime_centered_intercept"]),
        ("x", ["parttime_x", "fulltime_x"]),
        ("f[T.c]", ["parttime_f[T.c]", "fulltime_f[T.c]"]),
        ("f", [f"{category}_f[T.{level}]" for category in LEVELS[1:] for level in "bc"]),
        ("fulltime_f", ["fulltime_f[T.b]", "fulltime_f[T.c]"]),
        ("parttime_*", ["parttime_x", "parttime_f[T.b]", "parttime_f[T.c]"]),
        ("*", [f"{category}_{column}" for category in LEVELS[1:] for column in ("x", "f[T.b]", "f[T.c]")]),
        ("sd(g)", ["sd(parttime_Intercept|g)", "sd(fulltime_Intercept|g)"]),
        ("sd(Intercept|g)", ["sd(parttime_Intercept|g)", "sd(fulltime_Intercept|g)"]),
        ("fulltime_sd(g)", ["sd(fulltime_Intercept|g)"]),
    ],
)
def test_names_for_the_categories_predictors(name, covered):
    formula, entry = "work ~ x + f + (1 | g)" if "sd" in name else "work ~ x + f", {name: br.Normal(0, 7)}
    before = [br.Priors(), br.Model(formula, LATER, "categorical").priors]
    if "sd" not in name:
        before += [derived(formula, "categorical", joint=joint) for joint in (True, False)]
    for priors in before:
        in_force = br.Model(formula, LATER, "categorical", priors=priors | entry).priors
        assert [each for each, prior in dict(in_force).items() if prior == entry[name]] == covered


def test_the_more_specific_name_wins_among_categories():
    names = ["*", "parttime_*", "f", "f[T.c]", "fulltime_f[T.c]"]
    given = {name: br.Normal(0, sd) for sd, name in enumerate(names, start=1)}
    priors = br.Model("work ~ x + f", LATER, "categorical", priors=given).priors
    chosen = [priors[f"{category}_{column}"].sd for category in LEVELS[1:] for column in ("x", "f[T.b]", "f[T.c]")]
    assert chosen == [2, 3, 4, 1, 3, 5]


@pytest.mark.parametrize(
    ("family", "one", "other"),
    [
        ("weibull", "Surv(t, event)", "t | cens(c)"),
        ("weibull", "Surv(t, status)", "Surv(t, status == 2)"),
        ("weibull", "Surv(t, event)", "t"),
        ("weibull", "t | trunc(ub = 99)", "t | weights(w)"),
        ("binomial", "cbind(k, n - k)", "k | trials(n)"),
        ("beta_binomial", "cbind(k, n - k)", "k | trials(n) + weights(w)"),
    ],
)
def test_how_rows_were_observed_does_not_change_the_meaning(family, one, other):
    for then, now in ((one, other), (other, one)):
        priors = derived(f"{then} ~ x", family)
        assert_in_force(br.Model(f"{now} ~ x", LATER, family, priors=priors), priors)
        if "weights" not in then + now:
            with pytest.warns(br.PriorWarning, match="About 300 of these 300 rows"):
                br.Model(f"{now} ~ x", FIRST, family, priors=priors)


def test_trials_as_weights_keep_the_prior_of_phi():
    priors = derived("k | trials(n) ~ x", "beta_binomial")
    assert_in_force(br.Model("k ~ x", LATER.assign(k=LATER.share), "beta_binomial", priors=priors, weights="n"), priors)


def test_failures_are_not_taken_for_successes():
    priors = derived("cbind(k, lost) ~ x", "binomial", FIRST.assign(lost=9 - FIRST.k))
    with pytest.raises(br.PriorError, match="for the outcome"):
        br.Model("lost | trials(n) ~ x", LATER.assign(lost=9 - LATER.k), "binomial", priors=priors)


@pytest.mark.parametrize(
    ("one", "other"), [("y | se(se)", "y | se(se, sigma = TRUE)"), ("y", "y | se(se, sigma = TRUE)")]
)
def test_known_errors_change_the_meaning(one, other, tmp_path):
    for then, now in ((one, other), (other, one)):
        with pytest.raises(br.PriorError, match="taken for noise"):
            br.Model(f"{now} ~ x", LATER, priors=derived(f"{then} ~ x").save(tmp_path / "priors.toml"))


def test_the_event_stays_the_event(tmp_path):
    priors = br.Priors.load(derived("Surv(t, status) ~ x", "weibull").save(tmp_path / "priors.toml"))
    censored = LATER[LATER.status == 1]
    with pytest.raises(br.PriorError, match="status is 1 in every row"):
        br.Model("Surv(t, status) ~ x", censored, "weibull", priors=priors)
    with pytest.warns(br.DataWarning, match="Every row is censored"):
        assert_in_force(br.Model("Surv(t, status == 2) ~ x", censored, "weibull", priors=priors), priors)
    assert_in_force(br.Model("Surv(t, status) ~ x", LATER.assign(status=LATER.event), "weibull", priors=priors), priors)
    with pytest.raises(br.PriorError, match="status == 2 as the event, not status == 1"):
        br.Model("Surv(t, status == 1) ~ x", LATER, "weibull", priors=priors)
    with pytest.warns(br.PriorWarning, match="event was status == 2, and here it is c == 1"):
        br.Model("Surv(t, c) ~ x", LATER, "weibull", priors=priors)
    misread = derived("Surv(t, status) ~ x", "weibull", FIRST[FIRST.status == 1])
    with pytest.raises(br.PriorError, match="status == 1 as the event, not status == 2"):
        br.Model("Surv(t, status) ~ x", LATER, "weibull", priors=misread)


def repeated(data):
    return data.loc[data.index.repeat(data.w)]


def test_added_terms_are_converted_as_for_repeated_rows():
    tables = []
    for left, first, later in (("y | weights(w)", FIRST, LATER), ("y", repeated(FIRST), repeated(LATER))):
        with pytest.warns(br.PriorWarning, match="were converted"):
            model = br.Model(f"{left} ~ x + z", later, priors=derived(f"{left} ~ x", data=first))
        tables.append(model.priors.tidy().iloc[:, :4])
    pd.testing.assert_frame_equal(*tables)


@pytest.mark.parametrize("unit", [1, 0.01, 1e9])
def test_tables_with_the_same_cells_share_rows_only_if_their_counts_do(unit):
    first, later = (
        data.groupby(["work", "f", "event"], observed=True).size().mul(unit).reset_index(name="w")
        for data in (FIRST, LATER)
    )
    priors = derived("work | weights(w) ~ f + event", "ordinal", first)
    br.Model("work | weights(w) ~ f + event", later, "ordinal", priors=priors)
    with pytest.warns(br.PriorWarning, match="count twice"):
        br.Model("work | weights(w) ~ f + event", first, "ordinal", priors=priors)
    if unit == 1:
        with pytest.warns(br.PriorWarning, match="300 rows"):
            br.Model("work ~ f + event", FIRST, "ordinal", priors=priors)
