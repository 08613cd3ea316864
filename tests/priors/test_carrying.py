"""Priors from one fit in a model with other terms, or of the same groups."""

import hashlib
import tomllib

import numpy as np
import pandas as pd
import pytest
import tomli_w
from numpy.testing import assert_allclose
from support import ERRORS, FAMILIES, ROOT, assert_rate, simulated, unwarned

import bayesreg as br


def patients(rows, seed, curve=0.0):
    """y = 10 + 2 dose + 0.5 age + curve * dose², where older patients get larger doses."""
    rng = np.random.default_rng(seed)
    age, arm = rng.normal(60, 8, rows), rng.choice(["a", "b"], rows)
    dose = age / 10 + rng.normal(size=rows)
    y = 10 + 2 * dose + 0.5 * age + curve * dose**2 + rng.normal(size=rows)
    return pd.DataFrame({"y": y, "dose": dose, "age": age, "arm": arm, "w": rng.uniform(1, 2, rows)})


EARLIER, LATER = patients(3000, 1), patients(150, 2)


def carried(before, after, earlier=EARLIER, later=LATER, **options):
    priors = br.Model(before, earlier).ols().to_priors(**options)
    with pytest.warns(br.PriorWarning, match="lacked.*converted.*default prior is used for 'sigma'"):
        return br.Model(after, later, priors=priors)


def covariance(priors):
    correlation = priors.correlation()
    sds = priors.tidy().std_error[correlation.index]
    return correlation * np.outer(sds, sds)


def test_an_intercept_becomes_the_height_at_the_added_columns_mean():
    first, priors = br.Model("y ~ 1", EARLIER).ols().tidy().loc["Intercept"], carried("y ~ 1", "y ~ age").priors
    row, slope = np.array([1, LATER.age.mean()]), np.polyfit(LATER.age, LATER.y, 1)[0]
    assert row @ priors.tidy().estimate[["Intercept", "age"]] == pytest.approx(first.estimate)
    mean_age_variance = LATER.age.var(ddof=0) / len(LATER)
    assert row @ covariance(priors) @ row == pytest.approx(first.std_error**2 + slope**2 * mean_age_variance)
    defaults = br.Model("y ~ age", LATER).priors
    assert priors["sigma"] == defaults["sigma"]
    assert priors.tidy().std_error["age"] == pytest.approx(defaults.tidy().std_error["age"])


@pytest.mark.parametrize(
    ("before", "after", "added"),
    [
        ("y ~ 1", "y ~ age", "age"),
        ("y ~ dose", "y ~ age + dose", "age"),
        ("y ~ 0 + arm", "y ~ 0 + arm + age", "age"),
        ("y ~ dose + age", "y ~ dose + age + I(dose^2)", "I(dose^2)"),
        ("y ~ arm + dose + age", "y ~ arm * dose + age", "arm[T.b]:dose"),
        ("y ~ I(dose + 1e8)", "y ~ I(dose + 1e8) + age", "age"),
    ],
)
@pytest.mark.parametrize("joint", [True, False])
def test_carried_priors_say_nothing_of_an_added_term(before, after, added, joint):
    model = carried(before, after, joint=joint)
    found, alone = model.sample(seed=1).tidy().loc[added], model.ols().tidy().loc[added]
    assert abs(found.estimate - alone.estimate) < ERRORS * alone.std_error / np.sqrt(found.ess_bulk)
    assert found.std_error == pytest.approx(alone.std_error, rel=0.01 + ERRORS / np.sqrt(2 * found.ess_tail))


def test_an_irrelevant_added_term_costs_the_others_none_of_their_precision():
    pooled = br.Model("y ~ dose + age", pd.concat([EARLIER, LATER])).ols().tidy().loc[["dose", "age"]]
    found = carried("y ~ dose + age", "y ~ dose + age + w").sample(seed=1).tidy().loc[["dose", "age"]]
    assert (found.std_error < br.Model("y ~ dose + age", LATER).ols().tidy().std_error[found.index] / 2).all()
    assert (abs(found.estimate - pooled.estimate) < ERRORS * found.std_error).all()


@pytest.mark.parametrize(
    ("before", "after", "curve", "earlier_rows"),
    [
        ("y ~ dose", "y ~ dose + age", 0.0, 3000),
        ("y ~ dose", "y ~ dose + age", 0.0, 200),
        ("y ~ dose + age", "y ~ dose + age + I(dose^2)", 1.0, 200),
    ],
)
@pytest.mark.study
def test_carried_priors_hold_the_truth_as_often_as_they_claim(before, after, curve, earlier_rows):
    """Given the added term's true coefficient, the prior's central 80% for the slope of dose holds 2."""
    added, truth = ("I(dose^2)", curve) if curve else ("age", 0.5)
    held, count = 0, 150
    for seed in range(count):
        priors = br.Model(before, patients(earlier_rows, [seed, 0], curve)).ols().to_priors()
        with unwarned():
            later = br.Model(after, patients(400, [seed, 1], curve), priors=priors | {added: br.Normal(truth, 1e-9)})
        prior = later.priors["dose"]
        held += abs(prior.mu - 2) < 1.2816 * prior.sd
    assert_rate(held, count, 0.8)


def test_priors_are_carried_once_and_afresh_for_other_data(tmp_path):
    model = carried("y ~ dose", "y ~ dose + age")
    posterior = model.sample(seed=1)
    expected = model.priors.tidy().iloc[:, :4]
    for priors in (model.with_priors(model.priors).priors, br.load(posterior.save(tmp_path / "p.bayesreg")).priors):
        assert_allclose(priors.tidy().iloc[:, :4], expected, rtol=1e-9)
    with pytest.warns(br.PriorWarning, match="converted"):
        in_months = model.with_data(LATER.eval("age = 12 * age")).priors
    assert in_months["age"].sd == pytest.approx(model.priors["age"].sd / 12)
    assert in_months["dose"].sd == pytest.approx(model.priors["dose"].sd)


def test_priors_written_by_hand_stay_as_written(tmp_path):
    priors = br.Model("y ~ dose", EARLIER).ols().to_priors(joint=False)
    written = {"dose": br.Normal(2, 0.1), "sigma": br.Exponential(1)}
    with pytest.warns(br.PriorWarning, match="converted"):
        model = br.Model("y ~ dose + age", LATER, priors=(priors | written).save(tmp_path / "p.toml"))
    assert {name: model.priors[name] for name in written} == written
    br.Model("y ~ dose + age + (1 | arm)", LATER, priors=priors | written | {"Intercept": "normal(0, 50)"})


def test_sigma_is_not_carried_between_models_with_and_without_weights():
    priors = br.Model("y ~ dose", EARLIER.eval("w = 100 * w"), weights="w").ols().to_priors()
    with pytest.warns(br.PriorWarning, match="had weights.*'sigma'"):
        model = br.Model("y ~ dose", LATER, priors=priors)
    assert model.priors["sigma"] == br.Model("y ~ dose", LATER).priors["sigma"]
    assert model.priors["dose"] == priors["dose"]


@pytest.mark.parametrize(
    ("before", "after", "later", "changes", "words"),
    [
        ("y ~ dose", "y ~ dose + I(dose^2)", LATER.eval("dose = dose + 3"), {}, "'dose' has another mean or spread"),
        ("y ~ dose", "y ~ dose + I(dose^2)", LATER.eval("dose = 3 * dose - 12"), {}, "another mean or spread"),
        ("y ~ dose", "y ~ dose + age", LATER.assign(dose=6.0), {}, "cannot tell its coefficients apart"),
        ("y ~ 1", "y ~ age", LATER[:3], {}, "too few"),
        ("y ~ 0 + dose", "y ~ dose", LATER, {}, "had no intercept"),
        ("y ~ dose", "y ~ dose + age", LATER, {"age": "laplace(0, 1)"}, "only if its own prior is normal"),
        ("y ~ dose", "y ~ dose + (1 | arm)", LATER, {}, r"lacked the group term 'Intercept \| arm'"),
        ("y ~ dose * age", "y ~ dose + age", LATER, {}, "'dose:age' matches no parameter.*term is dropped"),
    ],
)
def test_what_cannot_be_carried_is_refused(before, after, later, changes, words):
    with pytest.raises(br.PriorError, match=words):
        br.Model(after, later, priors=br.Model(before, EARLIER).ols().to_priors() | changes)


@pytest.mark.parametrize("family", [family for family in FAMILIES if family != "gaussian"])
@pytest.mark.parametrize("added", ["z", "I(x^2)", "(1 | site)"])
def test_other_families_refuse_added_terms(family, added):
    priors = br.Model("y ~ x", simulated(family, rows=400), family).glm().to_priors()
    with pytest.raises(br.PriorError, match="lacked.*Derive the priors again"):
        br.Model(f"y ~ x + {added}", simulated(family, seed=1), family, priors=priors)


def sites(first, count=12, seed=0, family="gaussian"):
    data = simulated(family, rows=6 * count, seed=seed)
    return data.assign(site=[f"Site {first + row % count}" for row in range(len(data))])


GROUPED = "y ~ x + (1 | site)"


@pytest.fixture(scope="module")
def site_priors():
    with unwarned(br.ConvergenceWarning):
        return br.Model(GROUPED, sites(0)).sample(seed=1).to_priors()


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ x + z + (1 | site)", "lacked 'z'"),
        ("y ~ x + (x | site)", r"lacked the group term 'x \| site'"),
        ("y ~ x + (1 | site) + (1 | g)", r"lacked the group term 'Intercept \| g'"),
        ("y ~ x", "matches no parameter.*term is dropped"),
    ],
)
def test_a_grouped_model_keeps_its_terms(formula, words, site_priors):
    with pytest.raises(br.PriorError, match=words):
        br.Model(formula, sites(100, seed=1), priors=site_priors)


@pytest.mark.parametrize(
    "later", [sites(0, seed=1), sites(6, seed=1), sites(0, seed=1).assign(site=lambda d: d.site.str.upper() + " ")]
)
def test_the_same_groups_again_are_refused_unless_they_are_said_to_be_others(later, site_priors, tmp_path):
    with pytest.raises(br.PriorError, match=r"groups of 'site'.*count twice.*together.*for_new_groups\('site'\)"):
        br.Model(GROUPED, later, priors=site_priors.save(tmp_path / "p.toml"))
    for others in (site_priors.for_new_groups(), site_priors.for_new_groups("site").save(tmp_path / "p.toml")):
        assert_allclose(br.Model(GROUPED, later, priors=others).priors.tidy().upper, site_priors.tidy().upper)


def test_a_label_has_the_hash_that_saved_files_hold(tmp_path):
    data = sites(0, 4).assign(site=np.resize(["006", "Zoe\u0308 ", "c", "d"], 24))
    priors = br.Model(GROUPED, data).sample_prior(seed=1).to_priors()
    br.Model(GROUPED, data, priors=priors)  # Draws from a prior have seen no group.
    with unwarned(br.ConvergenceWarning):
        path = br.Model(GROUPED, data).sample(50, 1, seed=1).to_priors().save(tmp_path / "p.toml")
    hashes = [hashlib.blake2b(label.encode(), digest_size=6).hexdigest() for label in ("6", "zo\u00eb", "c", "d")]
    assert tomllib.loads(path.read_text())["source"]["groups"] == {"site": " ".join(sorted(hashes))}


def test_a_few_shared_groups_among_many_are_only_warned_of(site_priors):
    with pytest.warns(br.PriorWarning, match=r"1 of these 60 groups of 'site' \('Site 11'\)"):
        br.Model(GROUPED, sites(11, 60, seed=1), priors=site_priors)


def test_groups_from_far_back_in_a_chain_are_refused(site_priors):
    with unwarned(br.ConvergenceWarning):
        priors = br.Model(GROUPED, sites(6, seed=1), priors=site_priors.for_new_groups()).sample(seed=1).to_priors()
    with pytest.raises(br.PriorError, match="6 of these 6 groups"):
        br.Model(GROUPED, sites(0, 6, seed=2), priors=priors)
    br.Model(GROUPED, sites(18, seed=2), priors=priors)


def test_each_grouping_is_declared_new_on_its_own():
    formula = "y ~ x + (1 | site) + (1 | g)"
    with unwarned(br.ConvergenceWarning):
        priors = br.Model(formula, sites(0, family="poisson"), "poisson").sample(250, seed=1).to_priors()
    with pytest.raises(br.PriorError, match="3 groups of 'g'"):
        br.Model(formula, sites(0, seed=1, family="poisson"), "poisson", priors=priors.for_new_groups("site"))
    with pytest.raises(br.PriorError, match="Did you mean 'site'"):
        priors.for_new_groups("Site")
    with pytest.raises(br.PriorError, match="with group terms"):
        br.Priors({"x": "normal(0, 1)"}).for_new_groups()


def as_format_1(priors, path):
    document = tomllib.loads(priors.save(path).read_text())
    source, [fit] = document["source"], document["source"]["fits"]
    document["source"] = {key: (source | fit)[key] for key in ("formula", "method", "widen", "columns", "fingerprint")}
    document["source"]["rows"] = fit["count"]
    normal, meanings = document["joint"]["components"][0], document["coding"].pop("parameters")
    count = document["joint"]["scales"].count("identity")
    terms = document["joint"]["terms"]
    document["priors"] |= {name: repr(priors[name]) for name in terms[count:]}
    document["joint"] = {"terms": terms[:count]} | {key: normal[key][:count] for key in ("mean", "sd")}
    document["joint"]["correlation"] = [row[:count] for row in normal["correlation"][:count]]
    old_terms = {name: meaning.get("term", name) for name, meaning in meanings.items() if meaning["role"] != "family"}
    document["coding"] |= {"offsets": [], "levels": {}, "terms": old_terms}
    path.write_text(tomli_w.dumps(document | {"format": 1}))
    return br.Priors.load(path)


def test_a_format_1_file_does_not_vouch_for_what_it_did_not_record(site_priors, tmp_path):
    priors = as_format_1(site_priors, tmp_path / "p.toml")
    with pytest.warns(br.PriorWarning, match="do not record which groups of 'site'"):
        br.Model(GROUPED, sites(0, seed=1), priors=priors)
    br.Model(GROUPED, sites(0, seed=1), priors=priors.for_new_groups("site"))
    priors = as_format_1(br.Model("y ~ dose", EARLIER).ols().to_priors(), tmp_path / "p.toml")
    with pytest.raises(br.PriorError, match="do not record what its predictors were like"):
        br.Model("y ~ dose + age", LATER, priors=priors)


@pytest.mark.parametrize("joint", [True, False])
def test_a_slopes_prior_does_not_spread_over_the_levels_of_a_factor(joint):
    priors = br.Model("y ~ site", simulated()).ols().to_priors(joint=joint)
    with pytest.raises(br.PriorError, match=r"'site'.* one (column|coefficient)"):
        br.Model("y ~ site", simulated(seed=1).astype({"site": "category"}), priors=priors)


def test_format_1_priors_for_a_formula_that_has_changed_its_meaning():
    folder, data = ROOT / "tests/data/format-1/changed", simulated().eval("flag = z > 0")
    assert br.Model("y ~ flag * x", data, priors=folder / "logical-main-effects.toml").priors.correlation().shape == (
        4,
        4,
    )
    with pytest.raises(br.PriorError, match=r"'x:flag' matches no parameter.*astype\(int\)"):
        br.Model("y ~ x:flag", data, priors=folder / "slope-by-logical.toml")
    assert "default" not in repr(
        br.Model("y ~ x:flag", data.astype({"flag": int}), priors=folder / "slope-by-logical.toml")
    )
    priors = br.Priors.load(folder / "double-bar-factor.toml").for_new_groups()
    with pytest.raises(br.PriorError, match="coded another way"):
        br.Model("y ~ f + (f || g)", data.assign(f=data.g, g=data.site), priors=priors)


def test_correlations_may_come_and_go():
    for before, after in (("|", "||"), ("||", "|")):
        with unwarned(br.ConvergenceWarning):
            priors = br.Model(f"y ~ x + (x {before} site)", sites(0)).sample(100, 1, seed=1).to_priors()
        later = br.Model(f"y ~ x + (x {after} site)", sites(100, seed=1), priors=priors).priors
        assert later["sd(x|site)"] == priors["sd(x|site)"]
