"""The kernel cache: its key describes what was compiled, it survives a fork, and it prunes only its own files."""

import os
import shutil
import sys
import time
from importlib import import_module

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import ROOT, run_python

from bayesreg.bayes.kernel import cache, densities, sources
from bayesreg.bayes.kernel.description import describe
from bayesreg.bayes.kernel.target import Factor, LinearInput, Target, Whitening
from bayesreg.families import FAMILIES, make_family
from bayesreg.priors.distributions import Distribution
from bayesreg.priors.mixture import Mixture

# Compiles a function that returns a constant from each of a module imported at once and one imported late.
PROBE = """
import ctypes, os, sys
from pathlib import Path
sys.path.insert(0, sys.argv[1])
import bayesreg as br
from bayesreg.bayes.kernel import layout, native

def edit(module, old, new):
    file = Path(sys.argv[1], "bayesreg/bayes/kernel", module)
    file.write_text(file.read_text().replace(old, new))

def build():
    import numba
    from bayesreg.bayes.kernel import late
    value = layout.EARLY + late.LATE
    return numba.cfunc("int64()")(lambda: value), None

def probe(build=build):
    return ctypes.CFUNCTYPE(ctypes.c_int64)(native.native("probe", build).address)()
"""


@pytest.fixture
def run(tmp_path):
    """Runs code in a new process, on a copy of the package that it may edit."""
    kernel = shutil.copytree(ROOT / "bayesreg", tmp_path / "bayesreg") / "bayes/kernel"
    (kernel / "layout.py").write_text((kernel / "layout.py").read_text() + "EARLY = 1\n")
    (kernel / "late.py").write_text("LATE = 100\n")
    return lambda code: run_python(PROBE + code, tmp_path, BAYESREG_CACHE=str(tmp_path / "cache")).stdout.split()


def test_old_code_is_not_stored_under_an_edited_files_key(run):
    assert run("edit('layout.py', 'EARLY = 1', 'EARLY = 22'); print(probe())") == ["101"]
    assert run("print(probe())") == ["122"]
    assert run("print(probe(), len(native.compiled), 'numba' in sys.modules)") == ["122", "0", "False"]


def test_nor_is_code_that_was_imported_from_an_edit_since_undone(run):
    code = """
def undone():
    edit('late.py', '100', '3000')
    built = build()
    edit('late.py', '3000', '100')
    return built
print(probe(undone))
"""
    assert run(code) == ["3001"]
    assert run("print(probe())") == ["101"]


def test_halves_of_two_versions_are_not_compiled_together(run):
    code = """
edit('layout.py', 'EARLY = 1', 'EARLY = 22'), edit('late.py', '100', '3000')
try:
    probe()
except br.FitError as error:
    print(error)
"""
    assert "Restart" in run(code)


def test_nothing_is_stored_by_a_library_that_is_no_longer_the_installed_one(run):
    code = "import scipy; scipy.__version__ = '1.9'; print(probe(), len(list(Path(sys.argv[1]).rglob('*.kernel'))))"
    assert run(code) == ["101", "0"]


def test_the_key_holds_our_files_and_pymcs_densities():
    assert {"continuous.py", "poisson.py", "driver.py"} <= {file.name for file in sources.defining_files()}


def test_our_own_families_and_priors_are_told_apart_without_tracing():
    parts = [family.with_link(link.name) for family in FAMILIES.values() for link in family.links]
    parts += [kind for kind in Distribution.__subclasses__() if kind is not Mixture]  # It has no loop of its own.
    assert all(describe(part).ours for part in parts)
    assert len({tuple(describe(part).words) for part in parts}) == len(parts)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_name_stands_for_one_loop_and_the_key_holds_every_file_that_traced_it(name, monkeypatch):
    family, loops, files = make_family(name, None).with_categories("abc"), {}, set()

    def trace(name, build, code=None):
        before = sys.getprofile()
        sys.setprofile(lambda frame, *_: files.add(frame.f_code.co_filename))
        try:
            loop = build()
        finally:
            sys.setprofile(before)
        assert loops.setdefault(name, loop) == loop

    monkeypatch.setattr(densities, "native", trace)
    monkeypatch.setattr(densities, "_build", lambda source, shape: source)
    monkeypatch.setattr(densities, "prepare_for_pytensor", lambda: None)
    import_module("bayesreg.bayes.kernel.codegen")  # Importing is no part of the trace.
    if family.thresholds_replace_intercept:
        densities.between_thresholds(family.link)
    else:
        for varying in [[each.name] for each in family.parameters if each.role != "threshold"] or [[]]:
            densities.likelihood(family, varying, [])
    ours = {file for file in files if file.startswith(str(sources.PACKAGE))}
    assert ours
    assert ours <= set(map(str, sources.defining_files()))


def slope(family):
    """The compiled derivative for a count of 3 at eta = 0."""
    factor = Factor(densities.likelihood(family, [], []), [3], [LinearInput([0])])
    kernel = Target([factor], [-np.inf], [np.inf]).whitened(Whitening(np.zeros(1), np.eye(1)))
    return kernel.evaluate(np.zeros((1, 1)))[1].item()


def test_a_family_from_elsewhere_is_not_taken_for_ours_of_the_same_name(monkeypatch, tmp_path):
    poisson, power = make_family("poisson", None), 2.0
    assert_allclose(slope(poisson), 3 - 1)
    monkeypatch.setenv("BAYESREG_CACHE", str(tmp_path))

    class TemperedOutcome(poisson.distribution):
        def log_density(self, y):
            return power * super().log_density(y)

    class Tempered(type(poisson)):
        distribution = TemperedOutcome

    assert_allclose(slope(Tempered()), 2 * (3 - 1))
    power = 5.0
    assert_allclose(slope(Tempered()), 5 * (3 - 1))
    relinked = poisson.with_link("log")
    relinked.link = type("Link", (type(poisson.link),), {})()
    assert not describe(relinked).ours
    monkeypatch.setattr(poisson.distribution, "log_density", lambda *_: 0)
    assert not describe(poisson).ours


FORK = """
import signal, threading, time
from bayesreg import parallel
started = threading.Event()

def slow():
    from numba.core.compiler_lock import global_compiler_lock
    with global_compiler_lock, parallel._BLAS.lock:
        started.set()
        time.sleep(1)
    return build()

threading.Thread(target=native.native, args=("slow", slow)).start()
started.wait()
if not os.fork():
    signal.alarm(60)
    try:
        with parallel.single_threaded_blas():
            print(probe(), flush=True)
    except br.FitError:
        print("refused", flush=True)
    os._exit(0)
print(os.wait()[1], probe())
"""


@pytest.mark.parametrize(("patience", "child"), [(45, "101"), (0.01, "refused")])
def test_a_fork_during_a_compile_does_not_hang(run, patience, child):
    assert run(f"native._FORK_WAIT_SECONDS = {patience}\n{FORK}") == [child, "0", "101"]


def test_only_our_own_old_files_are_pruned(tmp_path, monkeypatch):
    monkeypatch.setenv("BAYESREG_CACHE", str(tmp_path))
    current, recent, old, shared, linked = (letter * cache.KEY_LENGTH for letter in "abcde")
    for key in (current, recent, old, shared, "mine"):
        cache.write(key, "prior-normal", b"code")
    (tmp_path / shared / "notes.txt").touch()
    (tmp_path / linked).symlink_to("mine")
    for key, days in {current: 400, recent: 20, old: 40, shared: 40, "mine": 400}.items():
        os.utime(tmp_path / key, (time.time() - days * 86_400,) * 2)
    assert cache.read(current, "prior-normal") == b"code"
    assert {path.name for path in tmp_path.iterdir()} == {current, recent, shared, linked, "mine"}
    assert [path.name for path in (tmp_path / shared).iterdir()] == ["notes.txt"]
    assert all((tmp_path / key / "prior-normal.kernel").exists() for key in (current, recent, "mine"))
    assert (tmp_path / current).stat().st_mtime > time.time() - 3600
