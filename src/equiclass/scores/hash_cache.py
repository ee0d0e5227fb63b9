"""Hash keys for families, and a lossy, lock-free score cache shared between threads."""

import numpy as np

from equiclass.jit import Int32Vector, Int64Vector, jit_inner
from equiclass.jit.numerics import hash_splitmix64
from equiclass.scores.query import Query


def allocate_score_cache(node_count: int) -> Int64Vector:
    """Return an empty direct-mapped cache sized for `node_count` variables."""
    return np.zeros(2 << min(22, (2048 * node_count).bit_length()), np.int64)


@jit_inner
def toggle_parent(query: Query, candidate: int, parents: Int32Vector) -> Int32Vector:
    """Return the sorted conditioning set of `query` with `candidate` added or removed.

    The result is a view of the buffer `parents`. A `candidate` of -1 leaves the set unchanged.
    """
    parent_count, skip_insertion = 0, candidate < 0
    for i in range(query.conditioning_count + 1):
        node = query.conditioning_set[i] if i < query.conditioning_count else candidate
        if node == candidate and (skip_insertion or i < query.conditioning_count):
            skip_insertion = True
            continue
        index = parent_count
        while index and parents[index - 1] > node:
            parents[index] = parents[index - 1]
            index -= 1
        parents[index] = node
        parent_count += 1
    return parents[:parent_count]


@jit_inner
def hash_family(node: int, parents: Int32Vector) -> int:
    """Return a hash of `node` and `parents` that does not depend on the parents' order."""
    key = hash_splitmix64(~node - 1)
    for parent in parents:
        key ^= hash_splitmix64(parent)
    return key


@jit_inner
def get_cached_score(score_cache: Int64Vector, key: int) -> float:
    """Return the value cached under `key`, or NaN on a miss.

    A slot holds the value and its XOR with the key, so a torn write reads as a miss.
    """
    slot = 2 * (key & (len(score_cache) // 2 - 1))
    bits = score_cache[slot]
    return float(np.int64(bits).view(np.float64)) if score_cache[slot + 1] ^ bits == key else np.nan


@jit_inner
def store_cached_score(score_cache: Int64Vector, key: int, value: float) -> float:
    """Store `value` under `key`, overwriting the slot, and return `value`."""
    slot, bits = 2 * (key & (len(score_cache) // 2 - 1)), np.float64(value).view(np.int64)
    score_cache[slot], score_cache[slot + 1] = bits, key ^ bits
    return value
