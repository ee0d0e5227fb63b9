"""Array type aliases that both mypy and Numba read. All arrays are C-contiguous.

A vector has one dimension, a matrix two, and a tensor three.
"""

from typing import Annotated, Any, get_args

import numpy as np
from numba import types
from numpy.typing import NDArray

BoolVector = Annotated[NDArray[np.bool_], types.bool_[::1]]
BoolMatrix = Annotated[NDArray[np.bool_], types.bool_[:, ::1]]
Int8Vector = Annotated[NDArray[np.int8], types.int8[::1]]
ReadOnlyInt8Vector = Annotated[NDArray[np.int8], types.Array(types.int8, 1, "C", readonly=True)]
Int8Matrix = Annotated[NDArray[np.int8], types.int8[:, ::1]]
Int32Vector = Annotated[NDArray[np.int32], types.int32[::1]]
Int32Matrix = Annotated[NDArray[np.int32], types.int32[:, ::1]]
Int64Vector = Annotated[NDArray[np.int64], types.int64[::1]]
Int64Matrix = Annotated[NDArray[np.int64], types.int64[:, ::1]]
UInt64Vector = Annotated[NDArray[np.uint64], types.uint64[::1]]
UInt64Matrix = Annotated[NDArray[np.uint64], types.uint64[:, ::1]]
Float64Vector = Annotated[NDArray[np.float64], types.float64[::1]]
Float64Matrix = Annotated[NDArray[np.float64], types.float64[:, ::1]]
ReadOnlyFloat64Vector = Annotated[
    NDArray[np.float64], types.Array(types.float64, 1, "C", readonly=True)
]
ReadOnlyFloat64Matrix = Annotated[
    NDArray[np.float64], types.Array(types.float64, 2, "C", readonly=True)
]
Float64Tensor = Annotated[NDArray[np.float64], types.float64[:, :, ::1]]

_SCALAR_TYPES = {int: types.int64, float: types.float64, bool: types.bool_}


def get_numba_type(annotation: Any) -> Any:
    """Return the Numba type of a scalar type, an array alias or a `Struct` subclass."""
    if annotation in _SCALAR_TYPES:
        return _SCALAR_TYPES[annotation]
    if isinstance(annotation, type):
        return annotation._numba_type_  # type: ignore[attr-defined]
    return get_args(annotation)[1]
