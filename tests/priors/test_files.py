import tomllib

import pandas as pd
import pytest
from support import ROOT, simulated

import bayesreg as br

JOINT = 'format = 1\n[joint]\nterms = ["a", "b"]\nmean = [0, 0]\nsd = [1, 1]\ncorrelation = [[1, 0.5], [0.5, 1]]\n'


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
    assert (old["priors"], old["coding"]) == (new["priors"], new["coding"])
    [fit] = new["source"]["fits"]
    assert old["source"].items() <= (new["source"] | fit | {"rows": fit["count"]}).items()
    assert repr(br.Priors.load(new_path)) == repr(br.Priors.load(old_path))


def test_priors_written_by_hand_are_saved_as_format_1(tmp_path):
    assert br.Priors({"x": "normal(0, 1)"}).save(tmp_path / "p.toml").read_text().startswith("format = 1\n")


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
