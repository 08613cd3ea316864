"""Paths that are not ordinary files, given to everything that reads or writes one."""

import os
import stat

import pytest
from support import simulated

import bayesreg as br
from bayesreg.cli import main

FIT = br.Model("y ~ x", simulated(rows=12)).ols()
PATHS = {
    "pipe": "is a pipe",
    "link-to-pipe": "is a pipe",
    "missing/../pipe": "is a pipe|No such file",
    "terminal": "is a device",
    "folder": "folder|directory",
    "new/": "folder|No such file",
    "loop": "symbolic links",
    "loop/inside": "symbolic links",
    "data.csv/inside": "Not a directory",
    "n" * 300: "too long",
    "new/" + "n" * 300: "too long|No such file",
    "deep/" * 1000 + "file": "too long",
    "": "must be text",
    "zero\0byte": "must be text",
    "half\ud800": "must be text",
}


@pytest.fixture(autouse=True)
def _nothing_is_changed(tmp_path, monkeypatch):
    def listed():
        return {path: (path.lstat().st_ino, stat.S_IFMT(path.lstat().st_mode)) for path in tmp_path.rglob("*")}

    monkeypatch.chdir(tmp_path)
    terminal = os.openpty()
    os.symlink(os.ttyname(terminal[1]), "terminal")
    os.mkfifo("pipe")
    os.mkdir("folder")
    os.symlink("pipe", "link-to-pipe")
    os.symlink("loop", "loop")
    simulated(rows=12).to_csv("data.csv", index=False)
    before = listed()
    yield
    assert listed() == before
    for end in terminal:
        os.close(end)


def short(path):
    return ascii(path[:20])


@pytest.mark.parametrize("path", PATHS, ids=short)
def test_every_reader_and_writer_refuses(path):
    for use in (br.load, br.read_data, br.Priors.load, FIT.save, FIT.to_priors().save):
        with pytest.raises(br.BayesregError, match=PATHS[path]):
            use(path)


def test_a_report_refuses():
    with pytest.raises(br.BayesregError, match="is a pipe"):
        FIT.report("pipe")


@pytest.mark.parametrize("path", PATHS, ids=short)
def test_the_command_line_refuses_before_it_fits(path, capsys, monkeypatch):
    monkeypatch.setattr(br.Model, "sample", None)
    for option in ("--earlier", "--priors") if path.startswith("new/n") else ("--earlier", "--priors", "-o"):
        assert main(["report", "data.csv", "y ~ x", option, path]) == 1
        assert len(capsys.readouterr().err.splitlines()) == 1
    assert main(["report", path, "y ~ x"]) == 1


def test_a_link_is_followed_and_kept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("links")
    (folder / "link").symlink_to("results/fit.bayesreg")
    FIT.save(folder / "link")
    assert (folder / "link").is_symlink()
    assert br.load(folder / "results/fit.bayesreg").tidy().equals(FIT.tidy())


def test_a_read_only_file_is_not_replaced(monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # Root may write to anything.
    with pytest.raises(br.BayesregError, match="read-only"):
        FIT.save("data.csv")
