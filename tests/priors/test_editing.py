"""Derived priors that are changed by hand, in code or in their file."""

import numpy as np
import pytest

import bayesreg as br

BIKES = br.datasets.load("bikes")
EARLIER, LATER = BIKES[::2], BIKES[1::2]


@pytest.mark.parametrize("joint", [True, False])
@pytest.mark.parametrize(
    ("wildcard", "slopes"), [("*", ["temp", "I(temp > 20)"]), ("sigma_*", ["sigma_temp"])], ids=["mean", "sigma"]
)
def test_a_wildcard_replaces_one_formulas_derived_slopes(wildcard, slopes, joint):
    formula = "rides ~ temp + I(temp > 20); sigma ~ temp"
    derived = br.Model(formula, EARLIER).glm().to_priors(joint=joint)
    priors = br.Model(formula, LATER, priors=derived | {wildcard: "normal(0, 7)"}).priors
    for name in derived:
        expected = (0, 7) if name.startswith(tuple(slopes)) else derived[name].arguments
        assert priors[name].arguments == pytest.approx(expected)


def test_a_wildcard_spares_a_slope_that_was_set_by_hand():
    derived = br.Model("rides ~ temp", EARLIER).ols().to_priors() | {"temp": "normal(1, 2)"} | {"*": "constant(0)"}
    assert br.Model("rides ~ temp", LATER, priors=derived).priors["temp"] == br.Normal(1, 2)


@pytest.mark.parametrize("forward", [True, False])
def test_a_constant_is_carried_to_and_from_a_lone_intercept(forward):
    sides = [("rides ~ temp", "sigma", 880), ("rides ~ temp; sigma ~ 1", "sigma_Intercept", np.log(880))]
    (before, old, value), (after, new, expected) = sides if forward else sides[::-1]
    derived = br.Model(before, EARLIER, priors={old: br.Constant(value)}).sample(seed=1).to_priors()
    assert br.Model(after, LATER, priors=derived).priors[new].value == pytest.approx(expected)


def test_priors_mix_with_dicts():
    given = br.Priors({"x": "normal(0, 1)"})
    assert dict({"x": "flat()", "z": "flat()"} | given) == {"x": br.Normal(0, 1), "z": br.Flat()}
    with pytest.raises(br.PriorError, match="go on the left"):
        {"temp": "flat()"} | br.Model("rides ~ temp", EARLIER).ols().to_priors()


@pytest.mark.parametrize(
    ("term", "words"),
    [
        ("centered_intercept", "Restate it for 'Intercept'"),
        ("sigma_centered_intercept", "Restate it for 'sigma_Intercept'"),
        ("weather", r"Write out .*weather\[T\."),
        ("sigma_*", "Write out .*sigma_temp"),
    ],
)
def test_a_joint_prior_says_why_it_cannot_hold_a_name(term, words, tmp_path):
    (tmp_path / "p.toml").write_text(
        f'format = 2\n[joint]\nterms = ["{term}"]\nscales = ["identity"]\n'
        '[[joint.components]]\nkind = "normal"\nmean = [0]\nsd = [1]\ncorrelation = [[1]]\n'
    )
    with pytest.raises(br.PriorError, match=words):
        br.Model("rides ~ weather; sigma ~ temp", BIKES, priors=tmp_path / "p.toml")


def test_a_format_1_file_tells_the_width_of_each_matrix(tmp_path):
    widths = {"cor(a,b|g)": 3, "cor(a,c|g)": 3, "cor(b,c|g)": 3, "cor(d,e|g)": 2}
    terms = {f"sd({effect}|g)": "sd(g)" for effect in "abcde"} | dict.fromkeys(widths, "cor(g)")
    lines = ["format = 1", "[priors]", *(f'"{name}" = "lkj(1)"' for name in widths), "[coding]", "offsets = []"]
    lines += ['outcome = "y"', 'family = "gaussian"', 'link = "identity"', 'weights = ""', 'event = ""']
    lines += ["levels = {}", "learnt = {}", "[coding.terms]", *(f'"{name}" = "{term}"' for name, term in terms.items())]
    (tmp_path / "p.toml").write_text("\n".join(lines))
    variances = br.Priors.load(tmp_path / "p.toml").tidy().std_error ** 2
    assert variances.to_dict() == pytest.approx({name: 1 / (width + 1) for name, width in widths.items()})
