"""Derived priors with a vague part."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import FAMILIES, assert_same_distribution, needs_reference, reference_data, simulated

import bayesreg as br
from bayesreg.cli import main

FORMULA = "y ~ x + g"
EARLIER, LATER = simulated(rows=400), simulated(rows=40, seed=1)
FIT = br.Model(FORMULA, EARLIER).ols()


def test_the_vague_part_has_the_same_centre_and_is_worth_one_row():
    informed, vague = FIT.to_priors(robust=0.2)["x"].components
    assert FIT.to_priors(robust=0.2)["x"].weights == pytest.approx((0.8, 0.2))
    assert_allclose([informed.arguments, vague.arguments], FIT.tidy().iloc[1, :2].to_numpy(float) * [[1, 1], [1, 20]])
    assert FIT.to_priors(2, robust=0.2)["x"].components[1].sd == pytest.approx(vague.sd)


def test_a_second_weight_replaces_the_first():
    assert FIT.to_priors(robust=0.2).robust(0.5).tidy().equals(FIT.to_priors(robust=0.5).tidy())
    assert_allclose(FIT.to_priors(robust=0.2).robust(0).tidy().iloc[:, :4], FIT.to_priors().tidy().iloc[:, :4])


def test_it_borrows_in_agreement_and_lets_go_in_conflict():
    agreeing = br.Model(FORMULA, LATER, priors=FIT.to_priors(robust=0.2)).sample(seed=1)
    assert agreeing.borrowing().posterior > 0.99
    assert "a weight of 80%; after these data it has over 99%" in " ".join(repr(agreeing).split())
    assert_same_distribution(agreeing, br.Model(FORMULA, LATER, priors=FIT.to_priors()).sample(seed=2))

    changed = LATER.assign(y=LATER.y + 1.5)
    with pytest.warns(br.PriorWarning, match=r"to_priors\(robust=0.2\)"):
        br.Model(FORMULA, changed, priors=FIT.to_priors()).sample(seed=1)
    posterior = br.Model(FORMULA, changed, priors=FIT.to_priors(robust=0.2)).sample(seed=1)
    alone = br.Model(FORMULA, changed).ols().tidy()
    assert posterior.borrowing().posterior < 0.01
    assert (abs(posterior.tidy().estimate - alone.estimate) < 0.5 * alone.std_error).all()
    figure = posterior.plot.update()
    assert "under 1%" in " ".join(figure.get_suptitle().split())
    assert {"prior: informed part", "prior: vague part"} <= {text.get_text() for text in figure.legends[0].texts}


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_borrows_from_its_like(family):
    priors = br.Model(FORMULA, simulated(family, rows=300), family).sample(seed=1).to_priors(robust=0.2)
    posterior = br.Model(FORMULA, simulated(family, rows=150, seed=1), family, priors=priors).sample(seed=1)
    assert posterior.borrowing().posterior > 0.5
    assert posterior.diagnose().ok


def test_group_terms_borrow_too():
    formula, later = "y ~ x + (1 | site)", simulated(group_sd=0.6, seed=1).eval("site = site + 100")
    priors = br.Model(formula, simulated(group_sd=0.6)).reml().to_priors(robust=0.2)
    assert br.Model(formula, later, priors=priors).sample(seed=1).borrowing().posterior > 0.5
    assert br.Model(formula, later.eval("y = y + 3 * x"), priors=priors).sample(seed=1).borrowing().posterior < 0.01


def test_margins_let_go_together_and_priors_set_by_hand_stay(tmp_path):
    priors = (FIT.to_priors(joint=False) | {"x": "laplace(0, 1)"}).robust(0.2)
    priors = br.Priors.load(priors.save(tmp_path / "p.toml"))
    assert priors["x"] == br.Laplace(0, 1)
    assert br.Model(FORMULA, LATER, priors=priors).sample(seed=1).borrowing().prior == pytest.approx(0.8)


def test_priors_written_by_hand_let_go_one_by_one():
    agreeing = br.Normal(FIT.tidy().estimate["g[T.b]"], 0.2)
    priors = br.Priors({"x": "normal(-1, 0.2)", "g[T.b]": agreeing, "sigma": "flat()"}).robust(0.1)
    assert repr(priors["x"]) == "0.9 * normal(-1, 0.2) + 0.1 * normal(-1, 2)"
    table = br.Model(FORMULA, EARLIER, priors=priors).sample(seed=1).borrowing()
    assert table.posterior["x"] < 0.01 < 0.9 < table.posterior["g[T.b]"]


def test_a_posterior_with_two_modes_passes_both_on():
    data = simulated(rows=25).assign(y=lambda frame: frame.y - frame.y.mean())
    priors = {"Intercept": "0.5 * normal(-0.2, 0.01) + 0.5 * normal(0.2, 0.01)"}
    derived = br.Model("y ~ 1", data, priors=priors).sample(seed=1).to_priors()
    later = br.Model("y ~ 1", LATER.assign(y=LATER.y - LATER.y.mean()), priors=derived).sample(seed=1)
    assert later.hypothesis("Intercept > 0").probability == pytest.approx(0.5, abs=0.1)
    assert np.mean(abs(later.draws().Intercept) < 0.1) < 0.001


@needs_reference
@pytest.mark.parametrize("seed", range(3))
def test_the_bikes_of_2011_help_in_2011_and_let_go_in_2012(seed):
    (_, old), (_, new) = reference_data("bikes").groupby("year")
    some = old.sample(30, random_state=seed)
    priors = br.Model("rides ~ temp", old.drop(some.index)).sample(seed=1).to_priors(robust=0.2)
    same = br.Model("rides ~ temp", some)
    assert (same.with_priors(priors).sample(seed=1).tidy().std_error < same.sample(seed=1).tidy().std_error / 2).all()
    found = br.Model("rides ~ temp", new.sample(30, random_state=seed), priors=priors).sample(seed=1).tidy()
    assert br.Model("rides ~ temp", new).ols().tidy().estimate.between(found.lower, found.upper)[:2].all()


@pytest.mark.parametrize("weight", [1, -0.1, True, "0.2", float("nan")])
def test_a_weight_that_is_no_chance_is_refused(weight):
    with pytest.raises(br.BayesregError, match="at least 0 and below 1"):
        FIT.to_priors(robust=weight)


def test_borrowing_needs_a_robust_prior():
    with pytest.raises(br.BayesregError, match=r"no borrowing.*robust=0.2"):
        br.Model(FORMULA, LATER, priors=FIT.to_priors()).sample(seed=1).borrowing()


def test_the_command_line_takes_a_weight(tmp_path):
    for name, data in {"old": EARLIER, "new": LATER}.items():
        data.to_csv(tmp_path / f"{name}.csv", index=False)
    files = [str(tmp_path / name) for name in ("new.csv", "old.csv", "page.html")]
    assert not main(["report", files[0], FORMULA, "--earlier", files[1], "--robust", "0.2", "-o", files[2]])
    assert "informed part" in (tmp_path / "page.html").read_text()


def test_a_study_summed_up_in_one_row_still_lets_go():
    formula, total = "y ~ offset(log(years))", {"y": [108], "years": [70]}
    priors = br.Model(formula, total, "poisson").glm().to_priors(robust=0.2)
    assert priors["Intercept"].components[1].sd == pytest.approx(1)
    posterior = br.Model(formula, {"y": [60], "years": [17]}, "poisson", priors=priors).sample(seed=1)
    assert posterior.tidy().estimate.iloc[0] == pytest.approx(np.log(60 / 17), abs=0.04)
    published = br.Model("y | se(e) ~ 1", {"y": [50], "e": [1]}).glm().to_priors(robust=0.2)
    assert published["Intercept"].components[1].sd == pytest.approx(10)
    with pytest.warns(br.PriorWarning, match="even though a mixture could let go"):
        br.Model("y | se(e) ~ 1", {"y": [500], "e": [3]}, priors=published).sample(seed=1)
