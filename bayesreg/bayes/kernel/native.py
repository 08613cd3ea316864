"""Compile C functions with Numba, and keep their machine code on disk.

Loading needs neither PyMC nor a compile. Each function gets a JIT engine of its own, so symbols from
different compiles never meet. The cache is only ever a shortcut: what cannot be read is compiled again.
"""

import contextlib
import functools
import hashlib
import json
import os
import re
import threading
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from importlib import import_module, metadata
from pathlib import Path
from typing import Any, NamedTuple

from bayesreg.bayes.kernel import cache, sources
from bayesreg.errors import BayesregError, FitError
from bayesreg.progress import stage

_C_LIBRARY = {"malloc", "free", "pow", "dprintf", "abort"}  # The last two report an index out of bounds.
_FORK_WAIT_SECONDS = 60.0  # Well beyond a compile on a busy machine.
# These change the code that Numba makes. One run under NUMBA_OPT=0 must not leave slow kernels for good.
_NUMBA_SETTINGS = ("OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "CPU_NAME", "CPU_FEATURES", "ENABLE_AVX", "DEBUGINFO")


class KernelUnavailable(FitError):
    """The kernel cannot be compiled or loaded here. The message is one sentence that gives the cause."""


@contextlib.contextmanager
def unavailable_on_failure(step: str) -> Iterator[None]:
    """Numba, LLVM and PyTensor raise errors of many classes, and each means the same to a caller."""
    try:
        yield
    except BayesregError:
        raise
    except Exception as error:
        detail = str(error).strip().partition("\n")[0].rstrip(".")
        raise KernelUnavailable(f"The kernel could not be {step} ({type(error).__name__}: {detail}).") from error


class RowShape(NamedTuple):
    """How many of each a row loop takes. ``data_lines`` also counts the rows' counts, and what the loop prepares."""

    predictors: int
    data: int
    shared: int
    data_lines: int


@dataclass(frozen=True)
class NativeFunction:
    """``engine`` owns the memory at ``address``. Only a density has a ``shape``."""

    address: int
    shape: RowShape | None
    engine: Any


Build = Callable[[], tuple[Any, RowShape | None]]


class _CompilerLock:
    """One compile at a time, and no fork in the middle of one.

    A compile holds Numba's, LLVM's and Python's import locks. A child would inherit them without the thread that
    releases them, so a fork waits its turn. If it waits in vain, the child refuses to compile rather than hang.
    """

    def __init__(self) -> None:
        self.lock, self.broken, self.forking = threading.RLock(), False, threading.local()

    def __enter__(self) -> None:
        if self.broken:
            raise FitError(
                "This process was forked while another thread was compiling the sampler, so it cannot compile. "
                "Start workers with multiprocessing.get_context('spawn'), or sample once before forking."
            )
        self.lock.acquire()

    def __exit__(self, *_: object) -> None:
        self.lock.release()

    def before_fork(self) -> None:
        self.forking.holds_lock = False  # In case Ctrl-C ends the wait.
        self.forking.holds_lock = self.lock.acquire(timeout=_FORK_WAIT_SECONDS)

    def after_fork(self) -> None:
        if self.forking.holds_lock:
            self.lock.release()

    def after_fork_in_child(self) -> None:
        self.broken |= not self.forking.holds_lock
        self.after_fork()


_loaded: dict[Hashable, NativeFunction] = {}
compiled: list[str] = []  # What this process had to compile.
compiler_lock = _CompilerLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=compiler_lock.before_fork,
        after_in_parent=compiler_lock.after_fork,
        after_in_child=compiler_lock.after_fork_in_child,
    )


def _llvm() -> Any:
    """Imported late, so that bayesreg works where LLVM does not."""
    import llvmlite.binding

    return llvmlite.binding


@functools.cache
def _processor() -> tuple[str, str]:
    llvm = _llvm()
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    try:
        return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list the features of every processor.
        return llvm.get_host_cpu_name(), ""


def _target_machine() -> Any:
    name, features = _processor()
    target = _llvm().Target.from_triple(_llvm().get_process_triple())
    return target.create_target_machine(cpu=name, features=features, opt=3, codemodel="jitdefault", jit=True)


@functools.cache
def environment_key() -> str:
    """Changes with anything that could change the code: a stale kernel would be a wrong posterior."""
    digest = hashlib.sha256(repr((_llvm().get_process_triple(), _processor(), sources.CHECK_BOUNDS)).encode())
    digest.update(repr([os.environ.get(f"NUMBA_{setting}") for setting in _NUMBA_SETTINGS]).encode())
    digest.update(repr([metadata.version(library) for library in sources.LIBRARIES]).encode())
    for file in filter(Path.is_file, sources.defining_files()):
        digest.update(file.read_bytes())
    return digest.hexdigest()[: cache.KEY_LENGTH]


def _trusted_key() -> str | None:
    """None once the disk no longer describes the code in this process, which then neither reads nor writes entries."""
    try:
        key = environment_key()
    except (OSError, ImportError):  # An upgrade is under way, or a library does not record its version.
        return None
    return key if sources.files_are_unchanged() else None


def native(name: str, build: Build, code: Hashable = None) -> NativeFunction:
    """The function called ``name``, from memory, from disk, or from ``build``, which gives a cfunc and its shape.

    Given the files in the key, the name must say all that decides the function. ``code`` tells apart, in this
    process, functions of one name whose module was reloaded. Raises ``KernelUnavailable`` if it cannot be had.
    """
    if (name, code) not in _loaded:
        with compiler_lock, unavailable_on_failure("loaded"):
            if (name, code) not in _loaded:
                _loaded[name, code] = _load(_read_or_compile(name, build))
    return _loaded[name, code]


def fixed_function(module: str, name: str) -> NativeFunction:
    """One of the functions that no model changes. Its module imports Numba, so only if it must be compiled."""
    return native(name, lambda: getattr(import_module(f"{__package__}.{module}"), f"compile_{name}")())


def _read_or_compile(name: str, build: Build) -> bytes:
    if (key := _trusted_key()) and (content := cache.read(key, name)):
        return content
    sources.check_not_half_upgraded()
    with stage("Compiling the sampler (once for this kind of model)"), unavailable_on_failure("compiled"):
        _check_numba_compiles()
        content = _object_code(*build())
    compiled.append(name)
    # Asked again, because building imports modules.
    if (key := _trusted_key()) and sources.loaded_libraries_are_installed():
        cache.write(key, name, content)
    return content


def _check_numba_compiles() -> None:
    import numba

    if numba.config.DISABLE_JIT:
        raise KernelUnavailable(
            "The kernel could not be compiled, because NUMBA_DISABLE_JIT turns Numba's compiler off."
        )


def _object_code(cfunc: Any, shape: RowShape | None) -> bytes:
    assembly = cfunc.inspect_llvm()
    called = set(re.findall(r'^declare [^@]*@"?([\w.]+)', assembly, re.MULTILINE))
    if foreign := {name for name in called if not name.startswith("llvm.")} - _C_LIBRARY:
        raise KernelUnavailable(f"A kernel must stand alone, but this one calls {', '.join(sorted(foreign))}.")
    header = json.dumps({"symbol": cfunc.native_name, "shape": shape})
    return header.encode() + b"\n" + bytes(_target_machine().emit_object(_llvm().parse_assembly(assembly)))


def _load(content: bytes) -> NativeFunction:
    first_line, _, code = content.partition(b"\n")
    header, llvm = json.loads(first_line), _llvm()
    llvm.check_jit_execution()  # Where the system forbids executable memory, LLVM would end the process.
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    if not (address := engine.get_function_address(header["symbol"])):
        raise KernelUnavailable("The kernel could not be loaded: its machine code lacks the function.")
    return NativeFunction(address, RowShape(*header["shape"]) if header["shape"] else None, engine)
