"""Contingency tables of categorical columns, reduced to the sum of n log n over cells.

Every categorical log-likelihood is a signed total of such sums, so they are cached by column set.
Fixed-point arithmetic makes a sum independent of the counting method. Small tables are counted by
popcount on bitsets with one bit per row and level, large ones by a scan over the rows.
"""

import math
from typing import Annotated

import numpy as np
from numba import types
from numpy.typing import NDArray

from equiclass.jit import (
    Float64Vector,
    Int32Vector,
    Int64Vector,
    Struct,
    UInt64Matrix,
    jit_inner,
    jit_kernel,
)
from equiclass.jit.numerics import count_set_bits, hash_splitmix64
from equiclass.scores.hash_cache import allocate_score_cache, get_cached_score, store_cached_score

LevelCodeMatrix = Annotated[NDArray[np.uint8], types.uint8[:, ::1]]

FIXED_POINT_SCALE = 2.0**24
"""Multiplier that converts n log n to a fixed-point integer."""
MAX_POPCOUNT_CELL_COUNT = 192
"""Product of cell count and counted levels above which a row scan beats popcount."""


class CategoricalData(Struct):
    """Categorical columns in the layouts used for counting.

    `codes` has shape (column_count, row_count), and `level_counts` one entry per column.
    `bitsets[bitset_offsets[v] + level]` marks the rows in which column `v` has that level.
    `n_log_n[n]` is n log n in fixed point, and `cache` stores sums by column set.
    """

    codes: LevelCodeMatrix
    level_counts: Int32Vector
    bitsets: UInt64Matrix
    bitset_offsets: Int32Vector
    n_log_n: Int64Vector
    cache: Int64Vector


def pack_categorical_data(codes: LevelCodeMatrix, level_counts: Int32Vector) -> CategoricalData:
    """Build the bitsets and lookup tables for `codes`, of shape (columns, rows)."""
    row_count = codes.shape[1]
    bitset_offsets = np.append(0, np.cumsum(level_counts)).astype(np.int32)
    padded_byte_count = 64 * math.ceil(row_count / 512)  # whole 512-bit vectors
    bitsets = np.zeros((bitset_offsets[-1], padded_byte_count), np.uint8)
    for column, start, end in zip(codes, bitset_offsets, bitset_offsets[1:]):
        for level in range(end - start):
            packed = np.packbits(column == level, bitorder="little")
            bitsets[start + level, : len(packed)] = packed
    n = np.arange(row_count + 1)
    return CategoricalData(
        codes=codes,
        level_counts=level_counts,
        bitsets=bitsets.view(np.uint64),
        bitset_offsets=bitset_offsets,
        n_log_n=np.rint(n * np.log(np.maximum(n, 1)) * FIXED_POINT_SCALE).astype(np.int64),
        cache=allocate_score_cache(len(codes)),
    )


@jit_inner
def partition_row_bitsets(
    counts: CategoricalData,
    base_columns: Int32Vector,
    cell_bitsets: UInt64Matrix,
    cell_sizes: Int64Vector,
) -> int:
    """Partition the rows by the values of `base_columns`; return the number of cells.

    Writes the row bitset of each nonempty cell to `cell_bitsets` and its row count to `cell_sizes`.
    """
    row_count, word_count = counts.codes.shape[1], cell_bitsets.shape[1]
    for word in range(word_count):
        cell_bitsets[0, word] = ~np.uint64(0)
    cell_sizes[0], cell_count = row_count, 1
    for column in base_columns:
        start, end = counts.bitset_offsets[column], counts.bitset_offsets[column + 1]
        for cell in range(cell_count):
            remainder, remaining_count = cell_bitsets[cell], cell_sizes[cell]
            for level in range(start + 1, end):
                subset = cell_bitsets[cell_count]
                level_bitset = counts.bitsets[level]
                match_count = 0
                for word in range(word_count):
                    intersection = remainder[word] & level_bitset[word]
                    subset[word] = intersection
                    match_count += count_set_bits(intersection)
                if match_count == remaining_count:
                    break
                if match_count:
                    for word in range(word_count):
                        remainder[word] ^= subset[word]
                    cell_sizes[cell_count] = match_count
                    remaining_count -= match_count
                    cell_count += 1
            cell_sizes[cell] = remaining_count
    return cell_count


@jit_inner
def _sum_by_popcount(
    counts: CategoricalData, cell_bitsets: UInt64Matrix, cell_sizes: Int64Vector, column: int
) -> int:
    """Return the fixed-point sum of n log n after splitting each cell by `column`."""
    total = 0
    for cell in range(len(cell_sizes)):
        cell_bitset, remaining_count = cell_bitsets[cell], cell_sizes[cell]
        for level in range(counts.bitset_offsets[column] + 1, counts.bitset_offsets[column + 1]):
            level_bitset, match_count = counts.bitsets[level], 0
            for word in range(len(cell_bitset)):
                match_count += count_set_bits(cell_bitset[word] & level_bitset[word])
            total += counts.n_log_n[match_count]
            remaining_count -= match_count
        total += counts.n_log_n[remaining_count]
    return total


@jit_inner
def assign_cell_indices(
    counts: CategoricalData, base_columns: Int32Vector, cell_indices: Int32Vector
) -> int:
    """Write each row's cell of `base_columns` to `cell_indices`; return an upper bound.

    The bound is exclusive and at most the row count, because sparse indices are compacted.
    """
    row_count, cell_bound = len(cell_indices), 1
    for row in range(row_count):
        cell_indices[row] = 0
    for column in base_columns:
        codes, level_count = counts.codes[column], counts.level_counts[column]
        for row in range(row_count):
            cell_indices[row] = cell_indices[row] * level_count + codes[row]
        cell_bound *= level_count
        if cell_bound > row_count:
            compact_indices = np.zeros(cell_bound, np.int32)
            cell_bound = 0
            for row in range(row_count):
                if compact_indices[cell_indices[row]] == 0:
                    cell_bound += 1
                    compact_indices[cell_indices[row]] = cell_bound
                cell_indices[row] = compact_indices[cell_indices[row]] - 1
    return cell_bound


@jit_inner
def _sum_by_row_scan(
    counts: CategoricalData, cell_indices: Int32Vector, cell_bound: int, column: int
) -> int:
    """Return the fixed-point sum of n log n over the table of `cell_indices` by `column`."""
    codes, level_count = counts.codes[column], counts.level_counts[column]
    table = np.zeros(cell_bound * level_count, np.int32)
    for row in range(len(cell_indices)):
        table[np.uint32(cell_indices[row] * level_count + codes[row])] += 1
    total, n_log_n = 0, counts.n_log_n
    for cell in range(len(table)):
        total += n_log_n[np.uint32(table[cell])]
    return total


@jit_kernel
def sum_n_log_n(
    counts: CategoricalData,
    base_columns: Int32Vector,
    added_columns: Int32Vector,
    sums: Float64Vector,
) -> None:
    """Write the sum of n log n for each of `added_columns` to `sums`.

    `sums[i]` is taken over the contingency table of `base_columns` and `added_columns[i]`.
    """
    base_key, max_cell_count = 0, 1.0
    for column in base_columns:
        base_key ^= hash_splitmix64(column)
        max_cell_count *= counts.level_counts[column]
    cell_bitsets = counts.bitsets[:0]
    cell_sizes = counts.n_log_n[:0]
    cell_indices = counts.level_counts[:0]
    cell_bound = 0
    for i, column in enumerate(added_columns):
        key = base_key ^ hash_splitmix64(column)
        sums[i] = get_cached_score(counts.cache, key)
        if not math.isnan(sums[i]):
            continue
        if max_cell_count * max(counts.level_counts[column] - 1, 1) <= MAX_POPCOUNT_CELL_COUNT:
            if len(cell_sizes) == 0:
                capacity = int(max_cell_count) + 1
                cell_bitsets = np.empty((capacity, counts.bitsets.shape[1]), np.uint64)
                cell_sizes = np.empty(capacity, np.int64)
                cell_count = partition_row_bitsets(counts, base_columns, cell_bitsets, cell_sizes)
                cell_sizes = cell_sizes[:cell_count]
            total = _sum_by_popcount(counts, cell_bitsets, cell_sizes, column)
        else:
            if cell_bound == 0:
                cell_indices = np.empty(counts.codes.shape[1], np.int32)
                cell_bound = assign_cell_indices(counts, base_columns, cell_indices)
            total = _sum_by_row_scan(counts, cell_indices, cell_bound, column)
        sums[i] = store_cached_score(counts.cache, key, total / FIXED_POINT_SCALE)
