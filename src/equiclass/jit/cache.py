"""The two stores of compiled kernels.

`equiclass compile` and the wheel's build hook write `PRECOMPILED_DIRECTORY`, which a run only
reads. A kernel that has no valid entry there goes through Numba's cache.
"""

import hashlib
import logging
import pickle
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
import numba
from llvmlite import binding as llvm
from numba.core.caching import FunctionCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.extending import is_jitted

from equiclass.jit.precompile import PRECOMPILED_DIRECTORY, start_precompilation
from equiclass.jit.structs import describe_type

_RUNTIME_MODULES = frozenset({"__init__", "blas", "deadline", "executor", "precompile"})
"""The modules of this package that have no influence on the generated code."""


@cache
def _log_once(message: str) -> None:
    """Log `message` at level INFO, at most once per process."""
    logging.getLogger("equiclass").info(message)


@cache
def _compute_file_digest(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


@cache
def _list_compiler_files() -> list[str]:
    paths = Path(__file__).parent.glob("*.py")
    return [str(path) for path in paths if path.stem not in _RUNTIME_MODULES]


def _collect_dependency_keys(function: Callable[..., Any]) -> list[str]:
    """Return the source digests and numeric constants that `function` is compiled from.

    They cover this package's files and, transitively, every jitted callee. Numba's own key does not
    detect a change to a callee in another file, such as after an upgrade.
    """
    keys = set(map(_compute_file_digest, _list_compiler_files()))
    visited, pending = {function}, [function]
    while pending:
        current = pending.pop()
        keys.add(_compute_file_digest(current.__code__.co_filename))
        for name in current.__code__.co_names:
            value: Any = current.__globals__.get(name)
            if isinstance(value, int | float):
                keys.add(f"{name}={value}")
            elif is_jitted(value) and value.py_func not in visited:
                visited.add(value.py_func)
                pending.append(value.py_func)
    return sorted(keys)


class Target(NamedTuple):
    """An LLVM target. `features` is a list such as "+avx2,-avx512f"."""

    triple: str
    cpu_name: str
    features: str

    def can_run(self, other: Target) -> bool:
        """Return whether this target has every instruction of code compiled for `other`."""
        required_features = {name for name in other.features.split(",") if name.startswith("+")}
        return (
            other.triple == self.triple
            and other.cpu_name in (self.cpu_name, "generic")
            and required_features.issubset(self.features.split(","))
        )


def _serialize_result(result: Any) -> bytes:
    """Return the compile `result` with the names of the symbols that it defines."""
    module = result.library._get_module_for_linking()
    values = *module.functions, *module.global_variables
    symbols = sorted(value.name for value in values if not value.is_declaration)
    payload: bytes = dumps((symbols, *result._reduce()))
    return payload


def _deserialize_result(payload: bytes, context: Any) -> Any:
    """Return the compile result in `payload`, with its machine code loaded.

    Its LLVM bitcode is parsed only when a new kernel links to it. Parsing it at once, as Numba
    does, would take most of the loading time.
    """
    symbols, (name, kind, (object_code, bitcode)), *fields = pickle.loads(payload)
    context.codegen()._engine._defined_symbols.update(symbols)
    library_state = name, kind, (object_code, llvm.parse_assembly("").as_bitcode())
    result = CompileResult._rebuild(context, library_state, *fields)
    result.library._get_module_for_linking = cache(partial(llvm.parse_bitcode, bitcode))
    return result


class KernelCache:
    """The stored code of one kernel, with the interface that Numba's dispatcher expects.

    An entry is a pickle of a key, a `Target` and a compile result. Compression at zlib level 0 adds
    a checksum, because corrupt machine code would load and crash.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._file_name = (
            f"{function.__module__}.{function.__name__}.{sys.implementation.cache_tag}.bin"
        )
        self._stored_entry: bytes | None = None

    @cached_property
    def _numba_cache(self) -> Any:
        """Numba's cache of the function; None if no cache directory is writable."""
        try:
            return FunctionCache(self._function)
        except RuntimeError:
            _log_once("Compiling without a cache: set NUMBA_CACHE_DIR to a writable directory.")
            return None

    def _compute_key(self, signature: Any) -> str:
        """Return a digest of everything but the target that determines the machine code."""
        inputs = (
            _collect_dependency_keys(self._function),
            list(map(describe_type, signature)),
            (numba.__version__, llvmlite.__version__, numba.config.BOUNDSCHECK),
        )
        return hashlib.sha256(repr(inputs).encode()).hexdigest()

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the stored compile result, or None if it is missing, outdated or corrupt.

        A cache miss also starts the scheduled precompilation processes.
        """
        # Numba's method first imports all of its lowering rules, which takes half a second and is
        # needed only for compilation. Cached code needs only the runtime.
        rtsys.initialize(context)
        host = Target(*context.codegen().magic_tuple())
        for read_entry in (
            (PRECOMPILED_DIRECTORY / self._file_name).read_bytes,
            lambda: self._read_cached_entry(signature, host),
        ):
            with suppress(Exception):  # a corrupt pickle can raise almost any exception type
                entry = read_entry()
                key, target, payload = pickle.loads(zlib.decompress(entry))
                if key == self._compute_key(signature) and host.can_run(Target(*target)):
                    result = _deserialize_result(payload, context)
                    self._stored_entry = entry
                    return result
        _log_once("Compiling the kernels that this run needs. Later runs load them from disk.")
        start_precompilation()
        return None

    def _read_cached_entry(self, signature: Any, host: Target) -> Any:
        """Return the entry in Numba's cache, or None. A corrupt index is cleared."""
        if self._numba_cache is None:
            return None
        try:
            return self._numba_cache._cache_file.load((self._compute_key(signature), tuple(host)))
        except Exception:
            self._numba_cache.flush()
            raise

    def save_overload(self, signature: Any, result: Any) -> None:
        """Write the compile `result` to Numba's cache, unless that is not writable."""
        if self._numba_cache is None or not self._numba_cache._impl.check_cachable(result):
            return
        key, target = self._compute_key(signature), result.codegen.magic_tuple()
        entry = zlib.compress(pickle.dumps((key, target, _serialize_result(result))), 0)
        with suppress(OSError):
            self._numba_cache._cache_file.save((key, target), entry)
            self._stored_entry = entry

    def export(self, output_directory: Path | None) -> None:
        """Copy the kernel's entry to `output_directory`, if that is not None.

        Raise `OSError` if the kernel could not be stored, so that it would be compiled again.
        """
        if self._stored_entry is None:
            raise OSError(f"no cache directory accepted {self._function.__name__}")
        if output_directory is not None:
            (output_directory / self._file_name).write_bytes(self._stored_entry)
