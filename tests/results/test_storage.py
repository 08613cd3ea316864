import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from support import simulated, unwarned

import bayesreg as br

DATA = simulated(rows=40).assign(salary=123456.789)


@pytest.fixture
def saved(tmp_path):
    return br.Model("y ~ x", DATA).ols().save(tmp_path / "fit.bayesreg")


def rewritten(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in change(members).items():
            archive.writestr(name, content)


def test_a_file_holds_what_was_used_and_no_more(tmp_path):
    holes = DATA.assign(x=DATA.x.where(DATA.index != 3), g=pd.Categorical(DATA.g, list("cab")), flag=DATA.z > 0)
    with unwarned():
        result = br.Model("y ~ . - salary - z - site", holes).bootstrap(300, seed=1, cluster="site")
    path = result.save(tmp_path / "result.bayesreg")
    assert np.float64(123456.789).tobytes() not in path.read_bytes()
    assert DATA.z.to_numpy()[:1].tobytes() not in path.read_bytes()
    assert json.loads(zipfile.ZipFile(path).read("bayesreg.json"))["versions"]["numpy"] == np.__version__
    loaded = br.load(path)
    pd.testing.assert_frame_equal(loaded.tidy(interval="bca"), result.tidy(interval="bca"), check_exact=True)
    assert loaded.seed == 1
    assert "39 used, 1 dropped" in br.load(loaded.save(path)).report(tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    "index",
    [pd.Index([f"r{k}" for k in range(40)], name="x"), pd.date_range("2020", periods=40, tz="UTC"), pd.Index([1] * 40),
     pd.MultiIndex.from_product([["a", "b"], range(20)], names=["side", None])],
)  # fmt: skip
def test_any_index_comes_back(index, tmp_path):
    fit = br.Model("y ~ x", DATA.set_axis(index)).ols()
    pd.testing.assert_frame_equal(br.load(fit.save(tmp_path / "fit")).predict(), fit.predict(), check_freq=False)


def test_comparisons_and_permutation_tests_come_back(tmp_path):
    model = br.Model("y ~ x + g", DATA, priors=br.Model("y ~ x + g", simulated(seed=4)).ols().to_priors(3))
    for result in (br.compare(ols=model.ols(), posterior=model.sample(seed=1)), model.permutation_test("x", 99)):
        assert repr(br.load(result.save(tmp_path / "result"))) == repr(result)
    loaded = br.load(model.sample(seed=1).save(tmp_path / "result"))
    pd.testing.assert_frame_equal(loaded.priors.tidy().iloc[:, :4], model.priors.tidy().iloc[:, :4])


def test_every_truncation_and_flipped_byte_gives_a_clear_error_or_the_same_result(saved):
    content, expected = saved.read_bytes(), br.load(saved).tidy()
    for place in range(0, len(content), 37):
        saved.write_bytes(content[:place])
        with pytest.raises(br.BayesregError, match="Cannot load"):
            br.load(saved)
        saved.write_bytes(content[:place] + bytes([content[place] ^ 16]) + content[place + 1 :])
        try:
            pd.testing.assert_frame_equal(br.load(saved).tidy(), expected)
        except br.BayesregError:
            continue


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda members: {"other.txt": b""}, "not a saved bayesreg result"),
        (
            lambda members: (
                members | {"bayesreg.json": members["bayesreg.json"].replace(b'"format": 2', b'"format": 3', 1)}
            ),
            "upgrade",
        ),
        (
            lambda members: members | {"bayesreg.json": members["bayesreg.json"].replace(b"y ~ x", b"y ~ exec(x)")},
            "not a function",
        ),
    ],
)
def test_a_foreign_newer_or_tampered_file_is_refused(saved, change, words):
    rewritten(saved, change)
    with pytest.raises(br.BayesregError, match=words):
        br.load(saved)


def test_a_pickle_is_never_loaded(saved, tmp_path):
    class Marker:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    np.save(tmp_path / "objects.npy", np.array([Marker()]), allow_pickle=True)
    rewritten(saved, lambda members: members | {"0.npy": (tmp_path / "objects.npy").read_bytes()})
    with pytest.raises(br.BayesregError, match="damaged"):
        br.load(saved)
    assert not (tmp_path / "ran").exists()


def test_a_failed_write_leaves_the_old_file(saved, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(br.BayesregError, match="No space left"):
        br.Model("y ~ z", DATA).ols().save(saved)
    assert list(saved.parent.iterdir()) == [saved]
    assert saved.read_bytes() == before
