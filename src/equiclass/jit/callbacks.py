"""Calls through function pointers, so that a caller is compiled once for all its callees."""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from equiclass.jit.kernels import jit_callback
from equiclass.jit.structs import Struct

__all__ = ["Callback", "bind_kernel", "bind_python_function", "invoke_callback", "jit_callback"]

_PROTOTYPE = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p, ctypes.c_void_p)


class Callback(Struct):
    """A function pointer and the address of the model struct that is its first argument."""

    function_address: int
    model_address: int


def bind_kernel(function: Callable[[Any, Any], float], model: Struct) -> Callback:
    """Bind `model` as the first argument of the `@jit_callback` kernel `function`.

    The returned callback holds a reference to `model`, which keeps the address valid.
    """
    callback = Callback(function_address=_get_address(function), model_address=model.address)
    callback.retain_object(model)
    return callback


@cache
def _get_address(kernel: Any) -> int:
    compile_result = kernel.ensure_compiled()
    name = compile_result.fndesc.llvm_cfunc_wrapper_name
    return int(compile_result.library.get_pointer_to_function(name))


def bind_python_function(function: Callable[[int], float]) -> Callback:
    """Wrap a Python `function` of the query's address as a callback. It must not raise."""
    target = _PROTOTYPE(lambda _, query: function(query))
    callback = Callback(
        function_address=ctypes.cast(target, ctypes.c_void_p).value or 0, model_address=0
    )
    callback.retain_object(target)
    return callback


def _type_invoke(context: Any, callback: Any, query: Any) -> Any:
    """Return the signature and code generator of `invoke_callback`."""

    def generate_call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        """Emit the indirect call `function(model, query)`."""
        word_type = ir.IntType(64)
        function, model = (builder.load(builder.gep(args[0], [word_type(i)])) for i in range(2))
        prototype = ir.FunctionType(ir.DoubleType(), [word_type.as_pointer()] * 2)
        return builder.call(
            builder.inttoptr(function, prototype.as_pointer()),
            [builder.inttoptr(model, word_type.as_pointer()), args[1]],
        )

    return types.float64(callback, query), generate_call


invoke_callback: Callable[[Callback, Struct], float] = intrinsic(_type_invoke)
"""Evaluate a callback on a query struct. Callable from kernels only."""
