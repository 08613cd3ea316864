import hashlib
import io
import json
import shutil
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest
from support import ROOT, simulated, unwarned

import bayesreg as br

DATA = simulated(rows=40).assign(salary=123456.789)


@pytest.fixture
def saved(tmp_path):
    return br.Model("y ~ x", DATA).ols().save(tmp_path / "fit.bayesreg")


def rewritten(path, change, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in change(members).items():
            archive.writestr(name, content)


def edited(old, new):
    def change(members):
        assert old in members["bayesreg.json"]
        return members | {"bayesreg.json": members["bayesreg.json"].replace(old, new, 1)}

    return change


def resealed(change):
    """As someone would who has read how the checksum is made."""

    def seal(members):
        members = change(members)
        return members | {"bayesreg.sha256": hashlib.sha256(members["bayesreg.json"]).hexdigest()}

    return seal


def released(name, tmp_path):
    return shutil.copy(ROOT / f"tests/data/format-1/changed/{name}.bayesreg", tmp_path)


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


def manifest_changed(change):
    def rewrite(members):
        manifest = json.loads(members["bayesreg.json"])
        change(manifest["result"])
        return members | {"bayesreg.json": json.dumps(manifest).encode()}

    return resealed(rewrite)


def test_draws_are_stored_by_block_with_their_labels(tmp_path):
    prior = br.Model("y ~ x + (x | g); sigma ~ z", DATA, priors={"x": "constant(2)"}).sample_prior(7, 2, seed=1)
    with zipfile.ZipFile(prior.save(tmp_path / "prior")) as archive:
        result = json.loads(archive.read("bayesreg.json"))["result"]
        of_effects = np.load(io.BytesIO(archive.read(result["draws"]["Intercept + x|g"]["values"]["$member"])))
    of_sigma = np.array(result["draws"]["sigma_coefficients"]["values"])  # Few enough to stand in the manifest.
    assert of_effects.shape == (2, 7, 3, 2)
    assert {name: block["labels"] for name, block in result["draws"].items()} == {
        "coefficients": [["Intercept", "x"]],
        "sigma_coefficients": [["sigma_Intercept", "sigma_z"]],
        "sd(Intercept + x|g)": [["sd(Intercept|g)", "sd(x|g)"]],
        "cor(Intercept + x|g)": [["cor(Intercept,x|g)"]],
        "Intercept + x|g": [["a", "b", "c"], ["Intercept", "x"]],
    }
    assert np.array_equal(of_sigma[..., 1].ravel(), prior.draws().sigma_z)
    assert result["defaults"] == [name for name in prior.draws() if name != "x"]


def test_labels_say_what_numbers_are_and_not_their_order(tmp_path):
    prior = br.Model("y ~ x + z", DATA).sample_prior(5, seed=1)
    swapped = manifest_changed(lambda result: result["draws"]["coefficients"].update(labels=[["Intercept", "z", "x"]]))
    rewritten(path := prior.save(tmp_path / "prior"), swapped)
    assert np.array_equal(br.load(path).draws()[["z", "x"]], prior.draws()[["x", "z"]])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda result: result["model"].update(formula="y ~ exp(x) + (1 | g)"), r"has 'x' and lacks 'exp\(x\)'"),
        (lambda result: result["model"].update(formula="y ~ x"), r"blocks are not .* has 'Intercept\|g'"),
        (lambda result: result["draws"]["Intercept|g"].update(labels=[list("abd"), ["Intercept"]]), "lacks 'c'"),
        (lambda result: result["draws"]["coefficients"].update(labels=[["x"]]), "does not match its labels"),
        (lambda result: result.update(defaults=["w"]), "has no 'w'"),
        (lambda result: result.update(kind="forecast"), "upgrade"),
    ],
)
def test_a_file_whose_labels_are_not_its_models_is_refused(change, words, tmp_path):
    path = br.Model("y ~ x + (1 | g)", DATA).sample_prior(5, seed=1).save(tmp_path / "prior")
    rewritten(path, manifest_changed(change))
    with pytest.raises(br.BayesregError, match=words):
        br.load(path)


def test_several_formulas_fixed_parameters_and_joint_priors_come_back(tmp_path):
    formula = ["y ~ x", "sigma ~ . - salary - site - g - x"]
    earlier = br.Model(formula, simulated(seed=4).assign(salary=1.0))
    model = br.Model(formula, DATA, priors=earlier.glm().to_priors(2) | {"x": "constant(0.5)"})
    with unwarned():
        results = model.glm(), model.bootstrap(50, seed=1), model.sample_prior(50, seed=1), model.sample(100, seed=1)
    for result in results:
        loaded = br.load(result.save(tmp_path / "result"))
        assert repr(loaded) == repr(result)
        pd.testing.assert_frame_equal(loaded.predict(kind="prediction"), result.predict(kind="prediction"))
    # The file holds correlations, so their root comes back to within rounding.
    before, after = (each.priors.tidy().drop(columns="prior") for each in (result, loaded))
    pd.testing.assert_frame_equal(after, before, rtol=1e-14, atol=1e-15)


def test_modes_and_unbounded_estimates_come_back_by_name(tmp_path):
    with unwarned():
        posterior = br.teaching.pathology("two modes").model.sample(50, seed=1)
        separated = br.Model("y ~ x", {"x": [0, 0, 1, 1], "y": [0, 1, 1, 1]}, "binomial").glm()
    assert len(posterior._record.modes) > 1
    assert br.load(posterior.save(tmp_path / "result"))._record == posterior._record
    assert repr(br.load(separated.save(tmp_path / "result"))) == repr(separated)
    assert json.loads(zipfile.ZipFile(tmp_path / "result").read("bayesreg.json"))["result"]["fit"]["unbounded"] == ["x"]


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
        (edited(b'"format": 2', b'"format": 3'), "upgrade"),
        (edited(b'"format": 2', b'"format": 0'), "no format 0"),
        (edited(b'"format": 2', b'"format": 1'), "edited"),
        (edited(b"y ~ x", b"y ~ exp(x)"), "changed after it was saved"),
        (resealed(edited(b"y ~ x", b"y ~ exec(x)")), "not a function"),
        (lambda members: members | {"0.npy": members["1.npy"], "1.npy": members["0.npy"]}, "0.npy was changed"),
        (lambda members: members | {"99.npy": members["0.npy"]}, "does not mention"),
    ],
)
def test_a_foreign_newer_or_tampered_file_is_refused(saved, change, words):
    rewritten(saved, change)
    with pytest.raises(br.BayesregError, match=words):
        br.load(saved)


def test_an_edit_anywhere_in_the_manifest_is_refused(saved):
    whole, manifest = saved.read_bytes(), zipfile.ZipFile(saved).read("bayesreg.json")
    for place in range(0, len(manifest), 3):
        saved.write_bytes(whole)
        rewritten(saved, edited(manifest, manifest[:place] + bytes([manifest[place] ^ 1]) + manifest[place + 1 :]))
        with pytest.raises(br.BayesregError, match="Cannot load"):
            br.load(saved)


@pytest.mark.parametrize("version", [1, 2])
def test_a_file_that_lacks_any_member_is_refused(version, tmp_path):
    path = tmp_path / "default-priors.bayesreg"
    posterior = br.load(released("default-priors", tmp_path))
    whole = (path if version == 1 else posterior.save(path)).read_bytes()
    for lost in zipfile.ZipFile(path).namelist():
        path.write_bytes(whole)
        rewritten(path, lambda members, lost=lost: {name: each for name, each in members.items() if name != lost})
        with pytest.raises(br.BayesregError, match=f"lacks its member {lost}|not a saved"):
            br.load(path)


@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        ("default-priors", b'"tune": 100\n', b'"tune": 10\n', "settings"),
        ("default-priors", b'"chains": 2', b'"chains": 4', "settings"),
        ("default-priors", b'"5.npy"', b'"8.npy"', "out of place"),
        ("clustered-ols", b"y ~ x", b"x ~ y", "outcome 'y'"),
        ("clustered-ols", b"y ~ x", b"y ~ 1", "column 'x'"),
        ("clustered-ols", b"   48,", b"   1000000000,", "row labels"),
        ("clustered-wild", b'"df": 46', b'"df": 460', "degrees of freedom"),
        ("clustered-wild", b'"resamples": 40', b'"resamples": 30', "resamples"),
    ],
)
def test_a_format_1_file_whose_parts_disagree_is_refused(name, old, new, words, tmp_path):
    rewritten(path := released(name, tmp_path), edited(old, new))
    with pytest.raises(br.BayesregError, match=words):
        br.load(path)


def test_a_file_that_was_zipped_again_still_opens(saved):
    expected = br.load(saved).tidy()
    rewritten(saved, dict, zipfile.ZIP_DEFLATED)
    pd.testing.assert_frame_equal(br.load(saved).tidy(), expected)


def huge_array(members):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**9,)})
    return members | {"0.npy": header.getvalue()}


def huge_table(members):
    table = pd.DataFrame({"row": np.zeros(3_000_000, dtype=np.int8)}).to_parquet(compression=None)
    return edited(b"0.npy", b"0.parquet")(members) | {"0.parquet": table}


@pytest.mark.parametrize(
    ("change", "compression", "words"),
    [
        (huge_array, zipfile.ZIP_STORED, "size that it declares"),
        (huge_table, zipfile.ZIP_STORED, "far larger"),
        (lambda members: members | {"0.npy": bytes(20_000_000)}, zipfile.ZIP_DEFLATED, "far larger"),
        (dict, zipfile.ZIP_BZIP2, "repacked"),
    ],
)
def test_a_small_file_cannot_claim_much_memory(change, compression, words, tmp_path):
    rewritten(path := released("clustered-ols", tmp_path), change, compression)
    tracemalloc.start()
    try:
        with pytest.raises(br.BayesregError, match=words):
            br.load(path)
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


def test_a_pickle_is_never_loaded(tmp_path):
    saved = released("clustered-ols", tmp_path)  # Format 1 has no checksum to stop it sooner.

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
