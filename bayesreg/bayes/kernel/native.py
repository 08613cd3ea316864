"""Compile C functions with Numba, and keep their machine code on disk.

Loading needs neither PyMC nor a compile. Each function gets a JIT engine of its own, so symbols from
different compiles never meet. The cache is only ever a shortcut: what cannot be read is compiled again.
"""

import functools
import hashlib
import json
import os
import re
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from bayesreg.bayes.kernel import cache, sources
from bayesreg.errors import FitError
from bayesreg.progress import stage

_C_LIBRARY = {"malloc", "free", "pow"}
_FORK_WAIT_SECONDS = 60.0  # Well beyond a compile on a busy machine.


@dataclass(frozen=True)
class NativeFunction:
    """``engine`` owns the memory at ``address``. ``data_lines`` is how many numbers a density keeps for a row."""

    address: int
    data_lines: int
    engine: Any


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


@functools.cache
def _processor() -> tuple[str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    try:
        return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list the features of every processor.
        return llvm.get_host_cpu_name(), ""


def _target_machine() -> Any:
    name, features = _processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(cpu=name, features=features, opt=3, codemodel="jitdefault", jit=True)


@functools.cache
def environment_key() -> str:
    """Changes with anything that could change the code: a stale kernel would be a wrong posterior."""
    digest = hashlib.sha256(repr((llvm.get_process_triple(), _processor())).encode())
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


def native(name: str, build: Callable[[], tuple[Any, int]], code: Hashable = None) -> NativeFunction:
    """The function called ``name``, from memory, from disk, or from ``build``, which gives a cfunc and its lines.

    Given the files in the key, the name must say all that decides the function. ``code`` tells apart, in this
    process, functions of one name whose module was reloaded.
    """
    if (name, code) not in _loaded:
        with compiler_lock:
            if (name, code) not in _loaded:
                _loaded[name, code] = _load(_read_or_compile(name, build))
    return _loaded[name, code]


def _read_or_compile(name: str, build: Callable[[], tuple[Any, int]]) -> bytes:
    if (key := _trusted_key()) and (content := cache.read(key, name)):
        return content
    sources.check_not_half_upgraded()
    with stage("Compiling the sampler (once for this kind of model)"):
        content = _object_code(*build())
    compiled.append(name)
    # Asked again, because building imports modules.
    if (key := _trusted_key()) and sources.loaded_libraries_are_installed():
        cache.write(key, name, content)
    return content


def _object_code(cfunc: Any, data_lines: int) -> bytes:
    assembly = cfunc.inspect_llvm()
    called = set(re.findall(r'^declare [^@]*@"?([\w.]+)', assembly, re.MULTILINE))
    if foreign := {name for name in called if not name.startswith("llvm.")} - _C_LIBRARY:
        raise RuntimeError(f"A kernel must stand alone, but this one calls {sorted(foreign)}.")
    header = json.dumps({"symbol": cfunc.native_name, "data_lines": data_lines})
    return header.encode() + b"\n" + bytes(_target_machine().emit_object(llvm.parse_assembly(assembly)))


def _load(content: bytes) -> NativeFunction:
    first_line, _, code = content.partition(b"\n")
    header = json.loads(first_line)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return NativeFunction(engine.get_function_address(header["symbol"]), header["data_lines"], engine)
