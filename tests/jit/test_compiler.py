import numpy as np
import pytest

from equiclass.jit import Float64Vector, jit_inner


@jit_inner
def copy_values(values: Float64Vector) -> Float64Vector:
    return values.copy()


def iterate_over_view(values: Float64Vector) -> float:
    total = 0.0
    for index, value in enumerate(values[1:]):
        total += index * value
    return total


def return_view(values: Float64Vector) -> Float64Vector:
    return values[1:]


def allocate_array(values: Float64Vector) -> int:
    return len(np.empty(len(values)))


def receive_array(values: Float64Vector) -> float:
    return copy_values(values)[0]


@pytest.mark.parametrize(
    "function", [iterate_over_view, return_view, allocate_array, receive_array]
)
def test_reference_counts_are_omitted_only_for_borrowed_arrays(function):
    context = jit_inner(function).ensure_compiled().target_context
    assert context.enable_nrt == (function is not iterate_over_view)
