"""The Numba layer: typed kernels, state passed by reference, and callbacks.

- A `@jit_kernel` is called from Python or from other kernels. It is compiled once for its annotated
  types, is cached on disk, and releases the GIL.
- A `@jit_inner` function is called from kernels only, and compiles faster.
- A `Struct` is mutable state that is passed as one pointer.
- `@jit_callback`, `bind_kernel` and `invoke_callback` call a kernel through a function pointer.
  `bind_python_function` wraps a Python function in the same interface.

These decorators are the only way to compile, and apply to module-level functions only, so that
`equiclass compile` finds every kernel. The dispatchers (`kernels`), the shortened pipeline
(`compiler`) and the stores of machine code (`cache`) depend on Numba's private classes.

Kernels use explicit loops, because slice assignment, `np.linalg` and sets each add seconds of
compile time. A function that neither allocates nor returns an array has no reference counts, so it
compiles and runs faster. Kernels do not recurse, and do not use `parallel=True`, whose threading
layers fail after a fork or under concurrent use. Work is split into a fixed number of seeded tasks,
so the thread count never changes a result. Each public entry point limits BLAS to one thread, so
the code that it calls need not.
"""

from equiclass.jit.array_types import (
    BoolMatrix,
    BoolVector,
    Float64Matrix,
    Float64Tensor,
    Float64Vector,
    Int8Matrix,
    Int8Vector,
    Int32Matrix,
    Int32Vector,
    Int64Matrix,
    Int64Vector,
    ReadOnlyInt8Vector,
    UInt64Matrix,
    UInt64Vector,
)
from equiclass.jit.kernels import jit_inner, jit_kernel, jit_locked_kernel
from equiclass.jit.structs import Struct

__all__ = [
    "BoolMatrix",
    "BoolVector",
    "Float64Matrix",
    "Float64Tensor",
    "Float64Vector",
    "Int8Matrix",
    "Int8Vector",
    "Int32Matrix",
    "Int32Vector",
    "Int64Matrix",
    "Int64Vector",
    "ReadOnlyInt8Vector",
    "Struct",
    "UInt64Matrix",
    "UInt64Vector",
    "jit_inner",
    "jit_kernel",
    "jit_locked_kernel",
]
