"""Numeric primitives for kernels: bit counts, exponential, logarithm, hashing, random numbers."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from equiclass.jit.kernels import jit_inner
from equiclass.jit.structs import Struct


def _type_popcount(context: Any, word: Any) -> Any:
    """Return the signature and code generator of the LLVM `ctpop` intrinsic."""
    return types.int64(types.uint64), lambda _, builder, __, args: builder.ctpop(args[0])


count_set_bits: Callable[[np.uint64], int] = intrinsic(_type_popcount)
"""Return the number of 1 bits in a 64-bit word. Callable from kernels only."""


@jit_inner
def find_lowest_bit(mask: int) -> int:
    """Return the index of the lowest 1 bit of a nonzero `mask`."""
    return count_set_bits(np.uint64(~mask & (mask - 1)))


@jit_inner
def compute_fast_exp(value: float) -> float:
    """Return exp(`value`) to 14 digits, with `value` clipped to [-100, 100].

    Unlike a call to the C library, this can be inlined and vectorised.
    """
    x = value if value > -100 else -100.0
    x = x if x < 100 else 100.0
    exponent = np.int32(x * 1.4426950408889634 + 256.5) - np.int32(256)
    r = x - np.int32(exponent) * 0.6931471805599453
    r2 = r * r
    low_order_terms = 1 + r + r2 * (1 / 2 + r * (1 / 6) + r2 * (1 / 24 + r * (1 / 120)))
    high_order_terms = 1 / 40320 + r * (1 / 362880) + r2 * (1 / 3628800 + r * (1 / 39916800))
    series = low_order_terms + r2 * r2 * r2 * (1 / 720 + r * (1 / 5040) + r2 * high_order_terms)
    return float(series * np.int64((exponent + 1023) << 52).view(np.float64))


@jit_inner
def compute_fast_log(value: float) -> float:
    """Return the natural logarithm of a positive, finite `value`, to 15 digits.

    The logarithm of the mantissa is a truncated artanh series. It has no branch or library call, so
    loops that call it can be vectorised.
    """
    bits = np.float64(value).view(np.int64)
    exponent = (bits - 0x3FE6A09E667F3BCD) >> 52  # the mantissa is in [sqrt(1/2), sqrt(2))
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    z = (mantissa - 1) / (mantissa + 1)
    w = z * z
    high_order_terms = 1 / 11 + w * (1 / 13 + w * (1 / 15 + w * (1 / 17 + w * (1 / 19))))
    series = 1 + w * (1 / 3 + w * (1 / 5 + w * (1 / 7 + w * (1 / 9 + w * high_order_terms))))
    return float(2 * z * series + exponent * 0.6931471805599453)


@jit_inner
def is_log_below(value: float, bound: float) -> bool:
    """Return whether log(`value`) < `bound` for `value` > 0, which is fastest if it is not.

    The bits of a float are a linear interpolation of its logarithm, and hence a lower bound.
    """
    lower_bound = (np.float64(value).view(np.int64) - (1023 << 52)) * (0.6931471805599453 / 2**52)
    return bool(lower_bound < bound and compute_fast_log(value) < bound)


@jit_inner
def hash_splitmix64(value: int) -> int:
    """Return the 64-bit output of the SplitMix64 generator at step `value + 1`."""
    z = np.uint64(value + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(z ^ (z >> np.uint64(31)))  # type: ignore[return-value]


class RandomStream(Struct):
    """A counter-based random number stream; `counter` is its whole state.

    Each task owns one stream, so results do not depend on which thread runs the task.
    """

    counter: int


def create_random_stream(seed: int, task_index: int = 0) -> RandomStream:
    """Create the random stream determined by `seed` and `task_index`."""
    return RandomStream(counter=_derive_counter(seed, task_index))


@lru_cache
def _derive_counter(seed: int, task_index: int) -> int:
    (state,) = np.random.SeedSequence([seed, task_index]).generate_state(1, np.uint64)
    return int(state) >> 2


@jit_inner
def draw_uniform(rng: RandomStream) -> float:
    """Draw a float uniformly from [0, 1), with 53 random bits."""
    rng.counter += 1
    return (hash_splitmix64(rng.counter) & (2**53 - 1)) / 2.0**53


@jit_inner
def draw_integer(rng: RandomStream, upper_bound: int) -> int:
    """Draw an integer uniformly from [0, `upper_bound`), which must be below 2 ** 31."""
    rng.counter += 1
    return (hash_splitmix64(rng.counter) >> 21 & 2**32 - 1) * upper_bound >> 32
