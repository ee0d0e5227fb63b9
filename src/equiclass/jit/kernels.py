"""Decorators that compile a function once, on first use, for its annotated types."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol, get_type_hints

from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from equiclass.jit.array_types import get_numba_type
from equiclass.jit.cache import KernelCache
from equiclass.jit.compiler import InnerCompiler, KernelCompiler
from equiclass.jit.deadline import pause_clock


def _get_argument_types(function: Callable[..., Any]) -> tuple[Any, ...]:
    hints = get_type_hints(function, include_extras=True)
    return tuple(get_numba_type(hint) for name, hint in hints.items() if name != "return")


class _AnnotatedDispatcher(CPUDispatcher):  # type: ignore[misc]
    """A dispatcher that converts arguments to the annotated types.

    Numba's default dispatcher would compile another specialisation instead.
    """

    def ensure_compiled(self) -> Any:
        """Compile the function if necessary, and return Numba's compile result."""
        if self._can_compile:
            with global_compiler_lock, pause_clock():
                if self._can_compile:
                    self._compile_annotated_signature()
        return self._compile_result

    def _compile_annotated_signature(self) -> None:
        self.compile(_get_argument_types(self.py_func))
        (self._compile_result,) = self.overloads.values()
        self.disable_compile()

    def _compile_for_args(self, *args: Any) -> Any:
        self.ensure_compiled()
        return self

    def get_call_template(self, args: Any, keywords: Any) -> Any:
        """Compile the annotated signature before Numba types a call from another kernel."""
        self.ensure_compiled()
        return super().get_call_template(args, keywords)


class _KernelDispatcher(_AnnotatedDispatcher):
    """A dispatcher whose machine code is cached on disk."""

    Pipeline = KernelCompiler
    is_cached_on_disk = True

    def _compile_annotated_signature(self) -> None:
        self._cache = KernelCache(self.py_func)
        super()._compile_annotated_signature()

    def export(self, output_directory: Path | None) -> None:
        """Compile the kernel if necessary, and store it; see `KernelCache.export`."""
        self.ensure_compiled()
        self._cache.export(output_directory)


class _InnerDispatcher(_AnnotatedDispatcher):
    """A dispatcher whose function is only linked into its callers.

    By default Numba would optimise it and generate machine code, and repeat both for each
    transitive caller.
    """

    Pipeline = InnerCompiler

    def add_overload(self, result: Any) -> None:
        """Register the compile `result` for calls from kernels, with no Python entry point."""
        self.targetctx.insert_user_function(result.entry_point, result.fndesc, [result.library])
        self.overloads[tuple(result.signature.args)] = result


class _Decorator(Protocol):
    """A decorator that preserves the type of the decorated function."""

    def __call__[Function: Callable[..., Any]](self, function: Function, /) -> Function: ...


def _create_decorator(dispatcher_class: Any, **options: bool) -> _Decorator:
    """Create a decorator that applies `dispatcher_class` with the Numba target `options`."""
    common_options = {
        "nopython": True,
        "error_model": "numpy",
        "no_cfunc_wrapper": True,
        # Sums may be reassociated for SIMD, but NaN and infinity keep their IEEE semantics.
        "fastmath": {"contract", "reassoc", "nsz"},
    }
    return lambda function: dispatcher_class(
        function, targetoptions=common_options | options, pipeline_class=dispatcher_class.Pipeline
    )


jit_kernel = _create_decorator(_KernelDispatcher, nogil=True)
"""Compile a function called from Python or kernels. It is cached on disk and releases the GIL."""

jit_locked_kernel = _create_decorator(_KernelDispatcher)
"""Compile a kernel that holds the GIL, so that threads can share its workspace."""

jit_inner = _create_decorator(_InnerDispatcher, no_cpython_wrapper=True)
"""Compile a function called from kernels only, which takes less compile time than a kernel."""

jit_callback = _create_decorator(_KernelDispatcher, no_cfunc_wrapper=False)
"""Compile a kernel `(model, query) -> float` on two structs, called by pointer; see `callbacks`."""
