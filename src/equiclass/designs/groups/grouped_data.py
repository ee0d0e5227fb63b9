"""A table sorted by group, and the subsamples of it that tests and fits use."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from equiclass.constants import (
    MAX_MIXED_MODEL_GROUP_COUNT,
    MAX_MIXED_MODEL_ROW_COUNT,
    MAX_TESTED_GROUP_SIZE_RATIO,
    MIN_THINNED_GROUP_COUNT,
    MIN_TRUNCATED_GROUP_SIZE,
)
from equiclass.designs.groups.grouping import Grouping
from equiclass.designs.groups.variables import Variable
from equiclass.jit import (
    BoolVector,
    Float64Matrix,
    Int32Vector,
    Int64Vector,
    jit_kernel,
)
from equiclass.jit.numerics import hash_splitmix64
from equiclass.tables.column_statistics import standardise_columns
from equiclass.tables.marginals import compute_normal_scores


@dataclass(frozen=True)
class GroupedData:
    """The variables of a table, with rows sorted by group.

    Attributes
    ----------
    variables : sequence of Variable
        One per column.
    grouping : Grouping
        The row range of each group.
    is_group_level : ndarray of bool, shape (variable_count,)
        Whether each variable is constant within groups.
    """

    variables: Sequence[Variable]
    grouping: Grouping
    is_group_level: BoolVector

    @classmethod
    def from_variables(
        cls,
        variables: Sequence[Variable],
        codes: Int32Vector,
        is_group_level: BoolVector,
        seed: int,
    ) -> GroupedData:
        """Sort the rows of `variables` by their group `codes`, and pseudo-randomly within groups.

        The order depends on the values and on `seed`, not on the order of the input rows.
        """
        values, keys = np.array([v.values for v in variables]), np.empty(len(codes), np.int64)
        _fill_shuffle_keys(standardise_columns(values) * len(codes) ** 0.5, codes, seed, keys)
        order = np.argsort(keys)
        sorted_variables = [variable.select_rows(order) for variable in variables]
        return cls(sorted_variables, Grouping(np.bincount(codes)), is_group_level)

    def select_complete_cases(self, nodes: Sequence[int]) -> GroupedData:
        """Return the variables `nodes`, on the rows where none of them is missing."""
        variables, grouping = [self.variables[v] for v in nodes], self.grouping
        is_complete = ~np.any([variable.is_missing for variable in variables], 0)
        if not is_complete.all():
            sizes = grouping.sum_by_group(is_complete)
            variables = [v.select_rows(is_complete) for v in variables]
            grouping = Grouping(sizes[sizes > 0])
        return GroupedData(variables, grouping, self.is_group_level[list(nodes)])

    def select_groups(self, group_mask: BoolVector, max_group_size: int) -> GroupedData:
        """Return the first `max_group_size` rows of each group in `group_mask`."""
        sizes = np.where(group_mask, np.minimum(self.grouping.sizes, max_group_size), 0)
        if np.array_equal(sizes, self.grouping.sizes):
            return self
        grouping, row_indices = self.grouping.truncate_groups(sizes)
        variables = [v.get_cached_subset(grouping, row_indices) for v in self.variables]
        return GroupedData(variables, grouping, self.is_group_level)

    @property
    def row_count(self) -> int:
        """The number of rows."""
        return int(self.grouping.offsets[-1])

    @cached_property
    def rank_transformed(self) -> GroupedData:
        """The data with each continuous variable replaced by its normal scores."""
        values = np.array([variable.values for variable in self.variables])
        scores = compute_normal_scores(values, np.array([v.is_continuous for v in self.variables]))
        variables = [
            Variable(x, True) if v.is_continuous else v for x, v in zip(scores, self.variables)
        ]
        return replace(self, variables=variables)

    def thin_groups(self, target_row_count: int) -> GroupedData:
        """Return a systematic sample of groups with about `target_row_count` rows.

        The sample is larger if it would otherwise have fewer than `MIN_THINNED_GROUP_COUNT`
        groups.
        """
        max_step = len(self.grouping) // MIN_THINNED_GROUP_COUNT
        step = max(min(self.row_count // target_row_count, max_step), 1)
        return self.select_groups(np.arange(len(self.grouping)) % step == 0, self.row_count)

    def truncate_groups(self, max_group_size: int) -> GroupedData:
        """Return the first `max_group_size` rows of every group."""
        return self.select_groups(np.ones(len(self.grouping), bool), max_group_size)

    @cached_property
    def testing_sample(self) -> GroupedData:
        """The groups with at least 2 rows, truncated to a multiple of the upper quartile of sizes.

        Groups are the independent units. Without truncation, one very large group would determine
        the ranks and slopes of all.
        """
        sizes = self.grouping.sizes
        _, upper_quartile = self.grouping.size_quantiles
        max_group_size = int(MAX_TESTED_GROUP_SIZE_RATIO * upper_quartile)
        return self.select_groups(sizes > 1, max(max_group_size, MIN_TRUNCATED_GROUP_SIZE))

    @cached_property
    def fitting_sample(self) -> GroupedData:
        """The largest groups, truncated to bound the cost of a mixed-model fit."""
        sizes = self.grouping.sizes
        if (
            len(sizes) <= MAX_MIXED_MODEL_GROUP_COUNT
            and self.row_count <= MAX_MIXED_MODEL_ROW_COUNT
        ):
            return self
        step = -(-len(sizes) // MAX_MIXED_MODEL_GROUP_COUNT)
        group_indices = np.lexsort((np.arange(len(sizes)) % step, -sizes))[
            :MAX_MIXED_MODEL_GROUP_COUNT
        ]
        group_mask, ascending_sizes = np.zeros(len(sizes), bool), sizes[group_indices][::-1]
        group_mask[group_indices] = True
        # Max-min fair allocation: divide the rows that smaller groups leave among the others.
        remaining_rows = MAX_MIXED_MODEL_ROW_COUNT - ascending_sizes.cumsum() + ascending_sizes
        size_limit = int(np.max(remaining_rows // np.arange(len(ascending_sizes), 0, -1)))
        return self.select_groups(group_mask, max(size_limit, MIN_TRUNCATED_GROUP_SIZE))


@jit_kernel
def _fill_shuffle_keys(
    columns: Float64Matrix, group_codes: Int32Vector, seed: int, keys: Int64Vector
) -> None:
    """Fill `keys` to sort rows by group, then by a hash of their standardised values.

    Duplicate rows have equal hashes and would be adjacent, which a test on adjacent rows would
    detect as between-group variation. A second pass therefore adds each row's repeat count.
    """
    for row in range(len(keys)):
        keys[row] = hash_splitmix64(seed + group_codes[row])
    for column in columns:
        for row in range(len(keys)):
            keys[row] += hash_splitmix64(int(column[row] * 65536 + 0.37))  # the sum commutes
    repeat_counts = np.zeros(2 * len(keys) + 1, np.int32)
    slot_keys = np.zeros(len(repeat_counts), np.int64)
    for row in range(len(keys)):
        slot = (keys[row] & (2**62 - 1)) % len(repeat_counts)
        while repeat_counts[slot] and slot_keys[slot] != keys[row]:
            slot = (slot + 1) % len(repeat_counts)
        slot_keys[slot] = keys[row]
        repeat_counts[slot] += 1
        keys[row] = (np.int64(group_codes[row]) << 32) | (
            hash_splitmix64(keys[row] + repeat_counts[slot]) & (2**32 - 1)
        )
