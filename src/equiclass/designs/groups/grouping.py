"""Reductions over rows sorted by group, and per-group cross-product matrices."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from equiclass.errors import TooLargeError
from equiclass.jit import (
    Float64Matrix,
    Float64Vector,
    Int32Vector,
    Int64Vector,
    Struct,
    jit_inner,
    jit_kernel,
)

MAX_PRODUCT_COUNT = 300_000_000
"""Maximum number of entries in a `GroupScatter`: 2.4 GB of float64."""


class Grouping:
    """A partition of rows into contiguous groups.

    Group `g` has `sizes[g]` rows, with indices `offsets[g]:offsets[g + 1]`.
    """

    def __init__(self, sizes: Int64Vector) -> None:
        self.sizes = sizes
        self.offsets = np.append(0, sizes.cumsum())
        self._subset_cache: dict[bytes, tuple[Grouping, Int64Vector]] = {}

    def __len__(self) -> int:
        return len(self.sizes)

    def truncate_groups(self, sizes: Int64Vector) -> tuple[Grouping, Int64Vector]:
        """Return the grouping and the indices of the first `sizes[g]` rows of each group `g`.

        Empty groups are dropped. Equal `sizes` give the same grouping, which can key a cache.
        """
        if (key := sizes.tobytes()) not in self._subset_cache:
            subset = Grouping(sizes[sizes > 0])
            shifts = self.offsets[:-1][sizes > 0] - subset.offsets[:-1]
            row_indices = np.arange(subset.offsets[-1]) + subset.repeat_by_group(shifts)
            self._subset_cache[key] = subset, row_indices
        return self._subset_cache[key]

    @cached_property
    def row_pairs(self) -> tuple[Grouping, Int64Vector]:
        """Disjoint pairs of adjacent rows: their grouping, and the first row of each.

        Only the groups with at least two pairs are included.
        """
        has_pairs = self.sizes >= 4
        pairs = Grouping(self.sizes[has_pairs] // 2)
        shifts = self.offsets[:-1][has_pairs] - 2 * pairs.offsets[:-1]
        return pairs, 2 * np.arange(pairs.offsets[-1]) + pairs.repeat_by_group(shifts)

    @cached_property
    def size_quantiles(self) -> tuple[float, float]:
        """The first decile and the third quartile of the sizes above 1; zeros if there are none."""
        sizes = self.sizes[self.sizes > 1]
        decile, quartile = np.quantile(sizes, (0.1, 0.75)) if len(sizes) else (0.0, 0.0)
        return decile, quartile

    def sum_by_group(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return each group's sum of `values` along the last axis."""
        return np.add.reduceat(values, self.offsets[:-1], axis=-1)

    def sum_pair_products(self, values: Float64Vector) -> Float64Vector:
        """Return each group's sum of the products of `values` over ordered pairs of its rows."""
        squared_sums: Float64Vector = self.sum_by_group(values) ** 2
        squared_sums -= self.sum_by_group(values * values)
        return squared_sums

    def repeat_by_group(self, group_values: NDArray[Any]) -> NDArray[Any]:
        """Repeat each group's value once per row, along the last axis of `group_values`."""
        return group_values.repeat(self.sizes, axis=-1)

    def average_by_group(self, values: Float64Matrix) -> Float64Matrix:
        """Return each group's mean of `values` along the last axis."""
        means: Float64Matrix = self.sum_by_group(values) / self.sizes
        return means

    def centre_by_group(self, values: Float64Matrix) -> Float64Matrix:
        """Return `values` minus their group means."""
        centred: Float64Matrix = values - self.repeat_by_group(self.average_by_group(values))
        return centred

    def compute_precision_weights(self, variance_of_means: float) -> Float64Vector:
        """Return the precisions of the group means, scaled to a mean of 1.

        `variance_of_means` is the variance of the group means, in units of the within-group
        variance.
        """
        sampling_variances = 1 / self.sizes
        excess_variance = variance_of_means - sampling_variances.mean()
        precisions = 1 / (max(excess_variance, np.median(sampling_variances)) + sampling_variances)
        return precisions / precisions.mean()


class GroupScatter(Struct):
    """The packed lower triangle of each group's cross-product matrix.

    `products[get_packed_index(a, b), g]` is the sum of column `a` times column `b` in group `g`.
    Column 0 is the intercept. Groups are the last axis, so that every operation is a SIMD loop.
    """

    products: Float64Matrix


@jit_inner
def get_packed_index(a: int, b: int) -> int:
    """Return the index of entry (`a`, `b`) of a symmetric matrix in packed storage."""
    return max(a, b) * (max(a, b) + 1) // 2 + min(a, b)


def build_scatter(
    columns: Sequence[Float64Vector] | Float64Matrix, grouping: Grouping
) -> GroupScatter:
    """Return the per-group cross products of an intercept followed by `columns`.

    Raises `TooLargeError` if they have more than `MAX_PRODUCT_COUNT` entries.
    """
    pair_count = (len(columns) + 1) * (len(columns) + 2) // 2
    if pair_count * len(grouping) > MAX_PRODUCT_COUNT:
        raise TooLargeError(
            f"{len(columns):,} columns in {len(grouping):,} groups need more than the limit of "
            f"{MAX_PRODUCT_COUNT:,} per-group sums. Use fewer columns or a sample of the groups."
        )
    scatter = GroupScatter(products=np.empty((pair_count, len(grouping))))
    values = np.vstack([np.ones(grouping.offsets[-1]), *columns])
    _sum_products(values, grouping.offsets.astype(np.int32), scatter.products)
    return scatter


@jit_kernel
def _sum_products(values: Float64Matrix, offsets: Int32Vector, products: Float64Matrix) -> None:
    group_count = len(offsets) - 1
    for chunk_start in range(0, group_count, 64):  # a chunk of groups fits in the CPU cache
        for a in range(len(values)):
            for b in range(0, a + 1, 2):  # two at a time, which share the loads and the loop
                c = min(b + 1, a)
                left, first, second = values[a], values[b], values[c]
                first_sums = products[get_packed_index(a, b)]
                second_sums = products[get_packed_index(a, c)]
                for group in range(chunk_start, min(chunk_start + 64, group_count)):
                    first_total = second_total = 0.0
                    for row in range(np.uint32(offsets[group]), np.uint32(offsets[group + 1])):
                        first_total += left[row] * first[row]
                        second_total += left[row] * second[row]
                    first_sums[group], second_sums[group] = first_total, second_total
