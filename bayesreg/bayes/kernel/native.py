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
from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
from platformdirs import user_cache_path

from bayesreg.errors import BayesregError
from bayesreg.files import write_atomically
from bayesreg.progress import stage

_LIBRARIES = ("pymc", "pytensor", "numba", "llvmlite", "numpy", "scipy")
_DEFINING_SOURCES = ("bayes/kernel/*.py", "families/*.py", "priors/distributions.py")
_C_LIBRARY = {"malloc", "free", "pow"}


@dataclass(frozen=True)
class NativeFunction:
    """``engine`` owns the memory at ``address``. ``data_lines`` is how many numbers a density keeps for a row."""

    address: int
    data_lines: int
    engine: Any


_loaded: dict[str, NativeFunction] = {}
_lock = threading.RLock()
compiled: list[str] = []  # What this process had to compile.


def cache_folder() -> Path:
    return Path(os.environ.get("BAYESREG_CACHE") or user_cache_path("bayesreg"))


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
    digest.update(repr([metadata.version(library) for library in _LIBRARIES]).encode())
    package = Path(__file__).parents[2]
    for source in sorted(file for pattern in _DEFINING_SOURCES for file in package.glob(pattern)):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:24]


def native(name: str, build: Callable[[], tuple[Any, int]]) -> NativeFunction:
    """The function called ``name``, from memory, from disk, or from ``build``, which gives a cfunc and its lines."""
    with _lock:
        if name not in _loaded:
            path = cache_folder() / environment_key() / f"{name}.kernel"
            content = _read(path)
            if content is None:
                with stage("Compiling the sampler (once for this kind of model)"):
                    content = _object_code(*build())
                compiled.append(name)
                with contextlib.suppress(BayesregError):
                    write_atomically(path, _checksum(path, content) + content)
            _loaded[name] = _load(content)
        return _loaded[name]


def _checksum(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(f"{path.parent.name}/{path.name}".encode() + content).digest()


def _read(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    return stored[32:] if stored[:32] == _checksum(path, stored[32:]) else None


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
