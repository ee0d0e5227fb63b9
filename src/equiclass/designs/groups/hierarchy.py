"""The levels of a grouped table, nested or crossed, and the level of each column.

Random effects at different levels are independent, so each level has its own *stratum* of
variation, as in an analysis of variance (Nelder 1965). A column that is constant within the groups
of a level varies only in that level's stratum, and in the strata of the levels that contain it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np
import scipy

from equiclass.constants import (
    GROUP_HETEROGENEITY_ALPHA,
    GROUP_LEVEL_RATIO,
    MIN_INTERACTION_CELL_SIZE,
    MIN_NESTED_FRACTION,
)
from equiclass.designs.design_fit import compute_anova_p_value
from equiclass.designs.groups.grouping import Grouping
from equiclass.designs.groups.undeclared_levels import find_undeclared_levels
from equiclass.jit import (
    BoolMatrix,
    BoolVector,
    Float64Matrix,
    Float64Vector,
    Int32Vector,
    Int64Vector,
)
from equiclass.tables.marginals import compute_rank_quantiles
from equiclass.tables.table import RowLabels, Table, combine_labels, is_nested

_MAX_BACKFITTING_ITERATION_COUNT = 30
_BACKFITTING_TOLERANCE = 1e-8
"""The relative decrease of the sums of squares below which backfitting stops."""


@dataclass(frozen=True)
class Hierarchy:
    """The levels of a table, by increasing group count.

    Attributes
    ----------
    levels : tuple of RowLabels
        Each level's group labels. The last level is the finest.
    is_constant : ndarray of bool, shape (level_count, column_count)
        Whether each column is constant within all or nearly all groups of each level.
    undeclared : frozenset of str
        The names of the levels that were found from repeated values.
    """

    levels: tuple[RowLabels, ...]
    is_constant: BoolMatrix
    undeclared: frozenset[str] = frozenset()

    @classmethod
    def from_levels(
        cls, table: Table, levels: Sequence[RowLabels], undeclared: Sequence[RowLabels] = ()
    ) -> Hierarchy:
        """Return the hierarchy of `levels` and `undeclared`, keeping one of equal partitions."""
        distinct_levels: list[RowLabels] = []
        for level in (*levels, *undeclared):
            if not any(_is_same_partition(level, other) for other in distinct_levels):
                distinct_levels.append(level)
        distinct_levels.sort(key=lambda level: len(level.labels))
        is_constant = [_find_constant_columns(table.values, v.codes) for v in distinct_levels]
        undeclared_names = frozenset(level.column for level in undeclared)
        return cls(tuple(distinct_levels), np.array(is_constant), undeclared_names)

    @cached_property
    def is_nested(self) -> BoolMatrix:
        """Whether each row's level is nested in each column's level, or is that level."""
        is_nested = np.eye(len(self.levels), dtype=bool)
        for outer, inner in combinations(range(len(self.levels)), 2):
            parent_codes = self.find_parent_codes(inner, outer)[self.levels[inner].codes]
            nested_fraction = np.mean(parent_codes == self.levels[outer].codes)
            is_nested[inner, outer] = nested_fraction >= MIN_NESTED_FRACTION
        return is_nested

    @cached_property
    def is_group_level(self) -> BoolVector:
        """Whether each column is constant within the groups of any level."""
        return np.asarray(self.is_constant.any(0))

    @cached_property
    def own_levels(self) -> Int32Vector:
        """The index of the coarsest level at which each column is constant, or -1."""
        return np.where(self.is_group_level, self.is_constant.argmax(0), -1).astype(np.int32)

    @cached_property
    def is_in_stratum(self) -> BoolMatrix:
        """Whether each column varies in each stratum; shape (level_count, column_count)."""
        return np.where(self.is_group_level, self.is_nested[self.own_levels].T, True)

    @cached_property
    def stratum_dofs(self) -> list[int]:
        """Each level's group count, less the degrees of freedom of the levels that contain it."""
        dofs: list[int] = []
        for index, level in enumerate(self.levels):
            outer_dof = sum(dofs[outer] for outer in self.get_outer_levels(index))
            dofs.append(max(len(level.labels) - 1 - outer_dof, 0))
        return dofs

    def select_rows(self, row_indices: Int64Vector) -> Hierarchy:
        """Return the hierarchy of the rows in `row_indices`, a permutation."""
        return replace(self, levels=tuple(level.select_rows(row_indices) for level in self.levels))

    def get_outer_levels(self, index: int) -> list[int]:
        """Return the levels that contain level `index`, the coarsest first."""
        return np.flatnonzero(self.is_nested[index, :index]).tolist()

    def get_inner_levels(self, index: int) -> list[int]:
        """Return the levels that are nested in level `index`, the coarsest first."""
        return np.flatnonzero(self.is_nested[:, index]).tolist()[1:]

    def find_parent_codes(self, inner: int, outer: int) -> Int32Vector:
        """Return, for each group of level `inner`, the group of `outer` with most of its rows."""
        inner_codes, outer_codes = self.levels[inner].codes, self.levels[outer].codes
        counts = scipy.sparse.csr_array((np.ones(len(inner_codes)), (inner_codes, outer_codes)))
        return np.asarray(counts.argmax(axis=1), np.int32)

    def remove_other_effects(
        self, values: Float64Matrix, column_indices: Int32Vector
    ) -> list[Float64Matrix]:
        """Return, for each level, `values` less the effects of the levels not nested in it.

        `values` has one row per term, and `column_indices` has each term's column. A term with
        index -1 varies in every stratum.
        """
        if len(self.levels) == 1:
            return [values]
        has_effect = self.is_in_stratum[:, column_indices] | (column_indices < 0)
        effects = fit_level_effects(values, [level.codes for level in self.levels], has_effect)
        adjusted = [values.copy() for _ in self.levels]
        for other, index in np.argwhere(~self.is_nested):
            adjusted[index] -= effects[other][:, self.levels[other].codes]
        return adjusted


def build_hierarchy(table: Table) -> Hierarchy:
    """Return the declared levels of `table`, and the further levels that its values reveal."""
    hierarchy = Hierarchy.from_levels(table, table.group_levels)
    if cells := _find_interaction_level(table, hierarchy):
        hierarchy = Hierarchy.from_levels(table, (*hierarchy.levels, cells))
    undeclared = find_undeclared_levels(table, hierarchy.levels[-1], ~hierarchy.is_group_level)
    return Hierarchy.from_levels(table, hierarchy.levels, undeclared) if undeclared else hierarchy


def fit_level_effects(
    values: Float64Matrix, level_codes: Sequence[Int32Vector], has_effect: BoolMatrix
) -> list[Float64Matrix]:
    """Return each level's additive effects on the rows of `values`, fitted by backfitting.

    Variation that two levels share goes to the earlier one. `has_effect[level, term]` flags the
    effects to fit, and NaN are ignored. Each result has shape (term_count, group_count).
    """
    is_observed, residuals = ~np.isnan(values), np.nan_to_num(values)
    row_indices = np.arange(values.shape[1])
    indicators = [scipy.sparse.csr_array((np.ones(len(c)), (row_indices, c))) for c in level_codes]
    weights = [
        mask[:, None] / np.maximum(is_observed @ matrix, 1)
        for mask, matrix in zip(has_effect, indicators)
    ]
    effects, squares = [np.zeros(w.shape) for w in weights], np.square(residuals).sum(1)
    for _ in range(_MAX_BACKFITTING_ITERATION_COUNT):
        for codes, matrix, weight, effect in zip(level_codes, indicators, weights, effects):
            step = (residuals @ matrix) * weight
            effect += step
            residuals -= step[:, codes] * is_observed
        previous_squares, squares = squares, np.square(residuals).sum(1)
        if (previous_squares - squares <= _BACKFITTING_TOLERANCE * previous_squares).all():
            break
    return effects


def _find_interaction_level(table: Table, hierarchy: Hierarchy) -> RowLabels | None:
    """Return the cells of crossed levels, if they differ by more than the levels' effects.

    That also finds a nested level whose labels repeat, such as rooms 1 to 4 in every school.
    """
    if hierarchy.is_nested[-1].all():
        return None
    cells = combine_labels(hierarchy.levels[::-1])
    if table.row_count < MIN_INTERACTION_CELL_SIZE * len(cells.labels):
        return None
    level_codes = [level.codes for level in hierarchy.levels]
    residuals = np.array([compute_rank_quantiles(column) for column in table.values])
    effects = fit_level_effects(residuals, level_codes, hierarchy.is_in_stratum)
    for codes, effect in zip(level_codes, effects):
        residuals -= effect[:, codes]
    is_observed = ~np.isnan(table.values)
    for v in np.flatnonzero(~hierarchy.is_group_level):
        rows = is_observed[v]
        p_value = compute_anova_p_value(residuals[v, rows], cells.codes[rows])
        if p_value < GROUP_HETEROGENEITY_ALPHA / len(table.names):
            return cells
    return None


def _is_same_partition(first: RowLabels, second: RowLabels) -> bool:
    return len(first.labels) == len(second.labels) and is_nested(first.codes, second.codes)


def _find_constant_columns(values: Float64Matrix, codes: Int32Vector) -> list[bool]:
    order, grouping = np.argsort(codes, kind="stable"), Grouping(np.bincount(codes))
    return [_is_constant_within_groups(column[order], grouping) for column in values]


def _is_constant_within_groups(values: Float64Vector, grouping: Grouping) -> bool:
    """Return whether `values` are constant within all or nearly all groups.

    A rare event is also constant within most groups, but always at the same value. So the groups
    at the modal value are not counted.
    """
    low, high = (reducer.reduceat(values, grouping.offsets[:-1]) for reducer in (np.fmin, np.fmax))
    is_varying, is_constant = low < high, (low == high) & (grouping.sizes > 1)
    if not is_varying.any():
        return True
    if grouping.sizes[is_constant].sum() <= GROUP_LEVEL_RATIO * grouping.sizes[is_varying].sum():
        return False
    _, value_counts = np.unique(low[is_constant], return_counts=True)
    return bool(value_counts.sum() - value_counts.max() > GROUP_LEVEL_RATIO * is_varying.sum())
