"""Compiling and loading: what tells kernels apart, what happens where none can be had, and the bounds checks."""

import os
import signal
import subprocess
import sys

import pytest
from support import run_python

from bayesreg.bayes.kernel import cache, densities, native
from bayesreg.bayes.kernel.native import KernelUnavailable

PRIOR = """
from bayesreg.bayes.kernel import densities, native
from bayesreg.priors.distributions import Normal
try:
    print(densities.prior(Normal).shape.data)
except native.KernelUnavailable as error:
    print(error)
"""


def test_without_numbas_compiler_only_cached_code_is_used(tmp_path):
    assert "NUMBA_DISABLE_JIT" in run_python(PRIOR, NUMBA_DISABLE_JIT="1", BAYESREG_CACHE=str(tmp_path)).stdout
    run_python(PRIOR)  # Fills the usual cache.
    assert run_python(PRIOR, NUMBA_DISABLE_JIT="1").stdout.split() == ["2"]


def test_bayesreg_is_imported_without_llvm():
    printed = run_python(f"import sys; sys.modules['llvmlite.binding'] = None\n{PRIOR}").stdout
    assert printed.startswith("The kernel could not be compiled (ModuleNotFoundError")


def test_one_name_with_other_counts_is_another_kernel(monkeypatch, tmp_path):
    monkeypatch.setenv("BAYESREG_CACHE", str(tmp_path))
    for counts in [(1, 0, 1), (2, 0, 0), (1, 1, 0)]:
        density = densities._compiled("sum", None, lambda etas, data, shared: sum(etas + data + shared), *counts)
        assert density.shape[:3] == counts


def test_an_operation_with_no_form_is_named():
    import pytensor.tensor as pt

    def log_density(etas, data, shared):
        return pt.i0(etas[0])

    with pytest.raises(KernelUnavailable, match="operation I[01]"):
        densities._compiled("bessel", log_density, log_density, 1, 0, 0)


@pytest.mark.parametrize(
    ("function", "cause"), [(lambda k: k.missing, r"compiled \(TypingError"), (lambda k: len([0] * k), "stand alone")]
)
def test_numbas_failures_are_one_error(function, cause):
    import numba

    with pytest.raises(KernelUnavailable, match=cause):
        native.native("failure", lambda: (numba.cfunc("int64(int64)")(function), None))


def test_machine_code_that_does_not_load(monkeypatch, tmp_path):
    import numba

    monkeypatch.setenv("BAYESREG_CACHE", str(tmp_path))
    content = native._object_code(numba.cfunc("int64()")(lambda: 1), None)
    cache.write(native.environment_key(), "renamed", content.replace(b'"symbol": "', b'"symbol": "other', 1))
    with pytest.raises(KernelUnavailable, match="lacks the function"):
        native.native("renamed", None)

    def forbidden():
        raise PermissionError("cannot allocate executable memory")

    monkeypatch.setattr("llvmlite.binding.check_jit_execution", forbidden)
    with pytest.raises(KernelUnavailable, match=r"loaded \(PermissionError: cannot allocate executable memory\)"):
        native.native("renamed", None)


# One scalar more than there is room for, in memory that is there: nothing else would notice.
OVERRUN = """
import resource
import numpy as np
from bayesreg.bayes.kernel import layout, native, pointers, tables

def add_up(calls):
    call = calls[0]
    pointers.add_multiple(call.shared_gradient[:8], 1.0, call.shared, call.rows)
    return 0.0

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
function = native.native("overrun", lambda: (pointers.record_function(add_up, layout.RowsCall), None))
for count in (8, 9):
    gradient = np.zeros(20)
    tables.call_from_python(function.address, layout.RowsCall(0, count, 0, [], [], np.ones(20), gradient))
    print(gradient.sum(), flush=True)
"""


def test_checked_bounds_catch_an_overrun_and_have_a_cache_to_themselves(tmp_path):
    assert run_python(OVERRUN, BAYESREG_CACHE=str(tmp_path), BAYESREG_CHECK_BOUNDS="").stdout.split() == ["8.0", "9.0"]
    environment = os.environ | {"BAYESREG_CACHE": str(tmp_path), "BAYESREG_CHECK_BOUNDS": "1"}
    done = subprocess.run([sys.executable, "-c", OVERRUN], capture_output=True, text=True, env=environment, check=False)
    assert (done.returncode, done.stdout.split()) == (-signal.SIGABRT, ["8.0"])
    assert "Out of bounds: [8:9] of 8 items, in add_multiple" in done.stderr
