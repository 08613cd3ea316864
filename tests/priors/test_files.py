import tomllib

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import ROOT, simulated

import bayesreg as br

JOINT = 'format = 1\n[joint]\nterms = ["a", "b"]\nmean = [0, 0]\nsd = [1, 1]\ncorrelation = [[1, 0.5], [0.5, 1]]\n'
NORMAL = '[[joint.components]]\nkind = "normal"\nmean = [1, 0.5]\nsd = [2, 0.1]\ncorrelation = [[1, 0.5], [0.5, 1]]\n'
SCALED = f'format = 2\n[joint]\nterms = ["x", "sigma"]\nscales = ["identity", "log"]\n{NORMAL}'


def test_a_joint_prior_written_by_hand_is_on_the_scales_that_it_states(tmp_path):
    path = tmp_path / "priors.toml"
    for scale, kind in {"log": br.LogNormal, "logit": br.LogitNormal, "fisher_z": br.FisherZ}.items():
        path.write_text(SCALED.replace('"log"', f'"{scale}"'))
        for priors in (br.Priors.load(path), br.Priors.load(br.Priors.load(path).save(tmp_path / "again.toml"))):
            assert_allclose(priors["sigma"].arguments, [0.5, 0.1])
            assert type(priors["sigma"]) is kind
    for text in (SCALED.replace('"log"', '"identity"'), JOINT.replace('"a", "b"', '"x", "sigma"')):
        path.write_text(text)
        with pytest.raises(br.PriorError, match=r"'sigma' on the identity scale.*only on the log scale"):
            br.Model("y ~ x", simulated(), priors=path)


def test_a_file_written_by_hand_is_read(tmp_path):
    path = tmp_path / "priors.toml"
    path.write_bytes(
        '\ufeffformat = 1\r\n[priors]\r\nPetal.Width = "Normal( 0,1e2 )"  # cm\r\n"I(größe^2)" = "flat()"\r\n'.encode()
    )
    priors = br.Priors.load(path)
    assert {name: priors[name] for name in priors} == {"Petal.Width": br.Normal(0, 100), "I(größe^2)": br.Flat()}


def test_derived_priors_survive_a_file_that_holds_no_data(tmp_path):
    data = simulated().assign(site=lambda d: "secret " + d.site.astype(str))
    priors = br.Model("y ~ center(x) + g + (x | site)", data).sample(seed=1).to_priors(2)
    text = priors.save(tmp_path / "p.toml").read_text()
    assert list(tomllib.loads(text)) == ["format", "priors", "joint", "coding", "source"]
    assert "secret" not in text
    assert not any(f"{value:.6f}" in text for value in data.y)
    loaded = br.Priors.load(tmp_path / "p.toml")
    pd.testing.assert_frame_equal(loaded.tidy().iloc[:, :4], priors.tidy().iloc[:, :4], rtol=1e-12)
    pd.testing.assert_frame_equal(loaded.correlation(), priors.correlation(), rtol=1e-12)


def test_a_format_1_file_keeps_all_that_it_held_when_it_is_written_as_format_2(tmp_path):
    old_path = ROOT / "tests/data/format-1/priors.toml"
    new_path = br.Priors.load(old_path).save(tmp_path / "p.toml")
    old, new = (tomllib.loads(path.read_text(encoding="utf-8")) for path in (old_path, new_path))
    assert (old["format"], new["format"]) == (1, 2)
    assert old["priors"] == new["priors"]
    [normal], meanings = new["joint"]["components"], new["coding"]["parameters"]
    assert (new["joint"]["terms"], set(new["joint"]["scales"])) == (old["joint"]["terms"], {"identity"})
    for key in ("mean", "sd", "correlation"):
        assert_allclose(normal[key], old["joint"][key], rtol=1e-12, atol=1e-15)
    for key in ("outcome", "family", "link", "weights", "event", "learnt"):
        assert new["coding"][key] == old["coding"][key]
    assert meanings.pop("sigma") == {"role": "family", "describes": "sigma", "scale": "log"}
    assert {name: each.get("term", name) for name, each in meanings.items()} == old["coding"]["terms"]
    assert {name: each["levels"] for name, each in meanings.items() if "levels" in each} == old["coding"]["levels"]
    [fit] = new["source"]["fits"]
    assert old["source"].items() <= (new["source"] | fit | {"rows": fit["count"]}).items()
    assert repr(br.Priors.load(new_path)) == repr(br.Priors.load(old_path))


def test_only_what_the_first_release_reads_is_saved_as_format_1(tmp_path):
    def saved_format(priors):
        return tomllib.loads(br.Priors(priors).save(tmp_path / "p.toml").read_text())["format"]

    assert saved_format({"x": "normal(0, 1)"}) == 1
    (tmp_path / "joint.toml").write_text(SCALED)
    for priors in (tmp_path / "joint.toml", {"x": "constant(1)"}, {"x": "logit_normal(0, 1)"}, {"r": "fisher_z(0, 1)"}):
        assert saved_format(priors) == 2


def test_any_name_survives_a_file(tmp_path):
    levels = ["a", "b, c,", ' "d" ', "e]", "[\n f,\n]", "g\u2028h"]
    priors = br.Model("y ~ g", simulated(rows=60).assign(g=levels * 10)).ols().to_priors()
    assert list(br.Priors.load(priors.save(tmp_path / "p.toml"))) == list(priors)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "format = 1"),
        ("format = 3\n[priors]", "upgrade"),
        ("format = 1\n[priors]\nx = normal(0, 1)", "not valid TOML.*line 3"),
        ('format = 1\nx = "normal(0, 1)"', r"under the line \[priors\]"),
        ('format = 1\n[priors]\nx = "normal(0, -1)"', "'x' is invalid.*positive"),
        ("format = 1\npriors = 3", "wrong kind"),
        (JOINT.replace("0.5", "2"), "positive definite"),
        (JOINT.replace("[0.5, 1]", "[0.1, 1]"), "symmetric"),
        (JOINT.replace("[0, 0]", "[0]"), "mean must hold 2"),
        (JOINT.replace("[1, 1]", "[1, -1]"), "positive"),
        ('format = 1\n[priors]\nx = "é"'.encode("cp1252"), "UTF-8"),
        (SCALED + NORMAL, "add up to 1"),
        (SCALED + "weight = 0.8", "add up to 1"),
        (SCALED + "skew = [1, 1]", "'skew'.*upgrade bayesreg"),
        (SCALED.replace('"normal"', '"student_t"'), "'student_t'.*upgrade bayesreg"),
        (SCALED.replace('"log"', '"ordered"'), "'ordered' as a scale.*upgrade bayesreg"),
        (SCALED.replace(', "log"', ""), "an entry for each"),
        ('format = 2\n[priors]\nx = "horseshoe(5)"', "'horseshoe'.*upgrade bayesreg"),
        ('format = 2\n[priors]\nx = [{weight = 1, prior = "normal(0, 1)"}]', "'x'.*upgrade bayesreg"),
        (None, "No such file"),
    ],
)
def test_a_broken_file_is_refused_with_the_cause(content, words, tmp_path):
    path = tmp_path / "priors.toml"
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(br.PriorError, match=f"priors.toml.*{words}"):
        br.Priors.load(path)


@pytest.mark.parametrize("path", sorted((ROOT / "priors").glob("*.toml")), ids=lambda path: path.name)
def test_the_example_files_are_read(path):
    assert len(br.Priors.load(path)) >= 2
