"""The G-square (likelihood-ratio) test of conditional independence in categorical data.

Each observed configuration of the conditioning set is a *stratum*, with a contingency table whose
rows are the node's levels and whose columns are the candidate's. Only the nonempty rows and columns
of a stratum count towards the degrees of freedom. With missing values, each test uses the rows in
which its own columns are observed (test-wise deletion).
"""

import numpy as np

from equiclass.ci_tests.p_values import compute_chi_square_log_p
from equiclass.jit import Float64Matrix, Int32Vector, Int64Vector, UInt64Matrix, jit_inner
from equiclass.jit.callbacks import bind_kernel, jit_callback
from equiclass.jit.numerics import count_set_bits
from equiclass.scores.contingency import (
    FIXED_POINT_SCALE,
    MAX_POPCOUNT_CELL_COUNT,
    CategoricalData,
    assign_cell_indices,
    pack_categorical_data,
    partition_row_bitsets,
)
from equiclass.scores.query import IndependenceTest, Query


def build_g_square_test(counts: CategoricalData) -> IndependenceTest:
    """Return the G-square test on the categorical data `counts`."""
    callback = bind_kernel(_evaluate_test, counts)
    return IndependenceTest(len(counts.level_counts), callback, "G-square")


def build_available_case_test(values: Float64Matrix, level_counts: Int32Vector) -> IndependenceTest:
    """Return the G-square test on `values`, of shape (columns, rows), with NaN if missing."""
    codes = np.nan_to_num(values + 1).astype(np.uint8, order="C")
    counts = pack_categorical_data(codes, level_counts + 1)
    callback = bind_kernel(_evaluate_available_cases, counts)
    return IndependenceTest(len(level_counts), callback, "G-square")


@jit_inner
def _compute_log_p(
    counts: CategoricalData, table: Int32Vector, stratum_indices: Int32Vector, width: int
) -> float:
    """Return the log p-value of a flattened `table` with `width` counts per row.

    `stratum_indices` holds the stratum of each table row. A stratum's rows must be contiguous.
    """
    n_log_n, column_sums = counts.n_log_n, np.zeros(width, np.int32)
    total = degrees_of_freedom = stratum_size = nonempty_row_count = 0
    for table_row in range(len(stratum_indices)):
        row_sum = 0
        for level in range(width):
            count = table[table_row * width + level]
            total += n_log_n[count]
            row_sum += count
            column_sums[level] += count
        total -= n_log_n[row_sum]
        stratum_size += row_sum
        nonempty_row_count += row_sum > 0
        is_last_of_stratum = (
            table_row + 1 == len(stratum_indices)
            or stratum_indices[table_row + 1] != stratum_indices[table_row]
        )
        if stratum_size and is_last_of_stratum:
            nonempty_column_count = 0
            for level in range(width):
                total -= n_log_n[column_sums[level]]
                nonempty_column_count += column_sums[level] > 0
                column_sums[level] = 0
            total += n_log_n[stratum_size]
            degrees_of_freedom += (nonempty_row_count - 1) * (nonempty_column_count - 1)
            stratum_size = nonempty_row_count = 0
    # Each term is rounded to fixed point, so a total within that error is treated as 0.
    statistic = 2 * total / FIXED_POINT_SCALE if total > len(table) else 0.0
    return compute_chi_square_log_p(statistic, degrees_of_freedom)


@jit_inner
def _count_table_row(
    counts: CategoricalData,
    row_bitsets: UInt64Matrix,
    table_row: int,
    column: int,
    table: Int32Vector,
) -> int:
    """Fill `table_row` for all levels of `column` except the first; return their total.

    Each pass over the bitsets counts two levels.
    """
    offset = counts.bitset_offsets[column]
    width = counts.level_counts[column]
    row_bitset = row_bitsets[table_row]
    total = 0
    for level in range(1, width, 2):
        first_bitset, first_count, second_count = counts.bitsets[offset + level], 0, 0
        if level + 1 < width:
            second_bitset = counts.bitsets[offset + level + 1]
            for word in range(len(row_bitset)):
                first_count += count_set_bits(row_bitset[word] & first_bitset[word])
                second_count += count_set_bits(row_bitset[word] & second_bitset[word])
            table[table_row * width + level + 1] = second_count
        else:
            for word in range(len(row_bitset)):
                first_count += count_set_bits(row_bitset[word] & first_bitset[word])
        table[table_row * width + level] = first_count
        total += first_count + second_count
    return total


@jit_inner
def _split_strata(
    counts: CategoricalData, query: Query, row_bitsets: UInt64Matrix, row_sums: Int64Vector
) -> int:
    """Split each stratum into one bitset per level of the node; return the stratum count."""
    stratum_count = partition_row_bitsets(
        counts, query.conditioning_set[: query.conditioning_count], row_bitsets, row_sums
    )
    offset, height = counts.bitset_offsets[query.node], counts.level_counts[query.node]
    for stratum in range(stratum_count - 1, -1, -1):  # descending, to read before overwriting
        stratum_bitset, remaining_count = row_bitsets[stratum], row_sums[stratum]
        for level in range(height - 1, -1, -1):
            subset = row_bitsets[stratum * height + level]
            level_bitset = counts.bitsets[offset + level]
            match_count = 0
            if level:
                for word in range(len(subset)):
                    intersection = stratum_bitset[word] & level_bitset[word]
                    subset[word] = intersection
                    match_count += count_set_bits(intersection)
            else:
                for word in range(len(subset)):
                    subset[word] = stratum_bitset[word] & level_bitset[word]
                match_count = remaining_count
            row_sums[stratum * height + level] = match_count
            remaining_count -= match_count
    return stratum_count


@jit_inner
def _test_by_popcount(
    counts: CategoricalData, query: Query, max_table_row_count: int, max_width: int
) -> None:
    row_bitsets = np.empty((max_table_row_count + 1, counts.bitsets.shape[1]), np.uint64)
    row_sums, height = np.empty(max_table_row_count + 1, np.int64), counts.level_counts[query.node]
    table_row_count = height * _split_strata(counts, query, row_bitsets, row_sums)
    stratum_indices = np.empty(table_row_count, np.int32)
    table = np.empty(table_row_count * max_width, np.int32)
    for table_row in range(table_row_count):
        stratum_indices[table_row] = table_row // height
    for i in range(query.candidate_count):
        column = query.candidates[i]
        width = counts.level_counts[column]
        for table_row in range(table_row_count):
            counted = _count_table_row(counts, row_bitsets, table_row, column, table)
            table[table_row * width] = row_sums[table_row] - counted
        query.results[i] = _compute_log_p(
            counts, table[: table_row_count * width], stratum_indices, width
        )


@jit_inner
def _assign_table_rows(
    counts: CategoricalData, query: Query, table_row_indices: Int32Vector
) -> Int32Vector:
    """Write each data row's table row to `table_row_indices`; return their strata.

    Empty table rows are dropped if there would be more table rows than data rows.
    """
    stratum_count = assign_cell_indices(
        counts, query.conditioning_set[: query.conditioning_count], table_row_indices
    )
    codes, height = counts.codes[query.node], counts.level_counts[query.node]
    for row in range(len(table_row_indices)):
        table_row_indices[row] = table_row_indices[row] * height + codes[row]
    stratum_indices = np.empty(min(stratum_count * height, len(table_row_indices)), np.int32)
    if stratum_count * height <= len(table_row_indices):
        for table_row in range(len(stratum_indices)):
            stratum_indices[table_row] = table_row // height
        return stratum_indices
    compact_indices, table_row_count = np.zeros(stratum_count * height, np.int32), 0
    for table_row in table_row_indices:
        compact_indices[table_row] = 1
    for table_row in range(len(compact_indices)):
        if compact_indices[table_row]:
            compact_indices[table_row] = table_row_count
            stratum_indices[table_row_count] = table_row // height
            table_row_count += 1
    for row in range(len(table_row_indices)):
        table_row_indices[row] = compact_indices[table_row_indices[row]]
    return stratum_indices[:table_row_count]


@jit_inner
def _test_by_row_scan(counts: CategoricalData, query: Query) -> None:
    table_row_indices = np.empty(counts.codes.shape[1], np.int32)
    stratum_indices = _assign_table_rows(counts, query, table_row_indices)
    for i in range(query.candidate_count):
        codes, width = counts.codes[query.candidates[i]], counts.level_counts[query.candidates[i]]
        table = np.zeros(len(stratum_indices) * width, np.int32)
        for row in range(len(table_row_indices)):
            table[np.uint32(table_row_indices[row] * width + codes[row])] += 1
        query.results[i] = _compute_log_p(counts, table, stratum_indices, width)


@jit_callback
def _evaluate_available_cases(counts: CategoricalData, query: Query) -> float:
    """Evaluate a test query on `counts`, in which level 0 of each column marks a missing value."""
    row_count = counts.codes.shape[1]
    table_row_indices, is_observed = np.empty(row_count, np.int32), np.empty(row_count, np.uint8)
    stratum_indices = _assign_table_rows(counts, query, table_row_indices)
    for row in range(row_count):
        is_observed[row] = counts.codes[query.node, row] > 0
    for column in query.conditioning_set[: query.conditioning_count]:
        for row in range(row_count):
            is_observed[row] &= counts.codes[column, row] > 0
    for i in range(query.candidate_count):
        codes, width = counts.codes[query.candidates[i]], counts.level_counts[query.candidates[i]]
        table = np.zeros(len(stratum_indices) * width, np.int32)
        for row in range(row_count):
            table[np.uint32(table_row_indices[row] * width + codes[row])] += is_observed[row]
        for table_row in range(len(stratum_indices)):
            table[table_row * width] = 0
        query.results[i] = _compute_log_p(counts, table, stratum_indices, width)
    return 0.0


@jit_callback
def _evaluate_test(counts: CategoricalData, query: Query) -> float:
    table_row_count, max_width = float(counts.level_counts[query.node]), 2
    for column in query.conditioning_set[: query.conditioning_count]:
        table_row_count *= counts.level_counts[column]
    for column in query.candidates[: query.candidate_count]:
        max_width = max(max_width, counts.level_counts[column])
    if table_row_count * (max_width - 1) <= MAX_POPCOUNT_CELL_COUNT:
        _test_by_popcount(counts, query, int(table_row_count), max_width)
    else:
        _test_by_row_scan(counts, query)
    return 0.0
