"""The data on which each level of a hierarchy is tested for the direction of edges.

The tests need independent groups of exchangeable units. So the effects of outer and crossed levels
are removed, and the rows of each group of an inner level are averaged into one unit.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from equiclass.constants import MIN_UNITS_PER_GROUP
from equiclass.designs.groups.grouped_data import GroupedData
from equiclass.designs.groups.hierarchy import Hierarchy
from equiclass.designs.groups.variables import Variable, encode_frequent_categories
from equiclass.jit import BoolVector, Float64Matrix, Float64Vector, Int32Vector
from equiclass.tables.table import Table, combine_codes


class LevelData(NamedTuple):
    """The units of the level named `column`.

    `is_testable` flags the variables that vary both within and between its groups.
    """

    column: str
    data: GroupedData
    is_testable: BoolVector


def build_level_data(table: Table, hierarchy: Hierarchy, seed: int = 0) -> list[LevelData]:
    """Return the data of each level of `hierarchy`, in its order."""
    nominal_names = table.levels.keys() - table.ordinal
    variables = [
        Variable(x, name not in nominal_names) for name, x in zip(table.names, table.values)
    ]
    if len(hierarchy.levels) == 1:
        (level,), is_constant = hierarchy.levels, hierarchy.is_group_level
        data = GroupedData.from_variables(variables, level.codes, is_constant, seed)
        return [LevelData(level.column, data, ~is_constant)]
    blocks = [
        v.values[None] if v.is_continuous else encode_frequent_categories(v.values)
        for v in variables
    ]
    column_indices = np.arange(len(blocks), dtype=np.int32).repeat(list(map(len, blocks)))
    raw_terms, levels = np.vstack(blocks), []
    for index, terms in enumerate(hierarchy.remove_other_effects(raw_terms, column_indices)):
        is_constant = hierarchy.is_constant[index]
        terms, row_mask = _decorrelate_groups(terms, hierarchy, index)
        # A column of another level has nothing left, and is kept as an inert covariate.
        terms = np.where(hierarchy.is_in_stratum[index, column_indices, None], terms, raw_terms)
        unit_codes = combine_codes([_get_unit_codes(hierarchy, index)[row_mask]])
        unit_terms = _average_by_code(terms[:, row_mask], unit_codes)
        # A term that is balanced in every unit has only rounding errors left.
        is_varying = _compute_ranges(unit_terms) > 1e-9 * _compute_ranges(raw_terms)
        unit_terms[~is_varying] *= 0.0
        first_rows = np.flatnonzero(row_mask)[np.unique(unit_codes, return_index=True)[1]]
        units = [
            _build_unit_variable(unit_terms[column_indices == v], variable.is_continuous)
            for v, variable in enumerate(variables)
        ]
        group_codes = combine_codes([hierarchy.levels[index].codes[first_rows]])
        data = GroupedData.from_variables(units, group_codes, is_constant, seed)
        is_testable = hierarchy.is_in_stratum[index] & ~is_constant
        is_testable &= np.bincount(column_indices, is_varying) > 0
        if not hierarchy.stratum_dofs[index]:
            is_testable = np.zeros_like(is_testable)
        levels.append(LevelData(hierarchy.levels[index].column, data, is_testable))
    return levels


def build_adjusted_level_data(table: Table, hierarchy: Hierarchy) -> list[LevelData]:
    """Return the data of each level, with each experiment's mean subtracted.

    A shift that many groups share is not independent evidence from each. It is not subtracted from
    a categorical variable, which is therefore not testable.
    """
    assert table.experiments is not None
    codes, values = table.experiments.codes, table.values.copy()
    nominal_names = table.levels.keys() - table.ordinal
    is_adjustable = np.array([name not in nominal_names for name in table.names])
    is_adjustable &= ~hierarchy.is_constant[0]
    values[is_adjustable] -= _average_by_code(values[is_adjustable], codes)[:, codes]
    is_adjustable &= np.nanstd(values, axis=1) > 1e-9 * np.nanstd(table.values, axis=1)
    return [
        level._replace(is_testable=level.is_testable & is_adjustable)
        for level in build_level_data(replace(table, values=values), hierarchy)
    ]


def _compute_ranges(terms: Float64Matrix) -> Float64Vector:
    ranges: Float64Vector = np.fmax.reduce(terms, 1) - np.fmin.reduce(terms, 1)
    return ranges


def _build_unit_variable(terms: Float64Matrix, is_continuous: bool) -> Variable:
    return Variable(terms[0], is_continuous, None if is_continuous else terms)


def _get_unit_codes(hierarchy: Hierarchy, index: int) -> Int32Vector:
    """Return each row's unit at level `index`: its group at the next inner level, or itself."""
    level = hierarchy.levels[index]
    for inner in hierarchy.get_inner_levels(index):
        if len(hierarchy.levels[inner].labels) >= MIN_UNITS_PER_GROUP * len(level.labels):
            return combine_codes([level.codes, hierarchy.levels[inner].codes])
    return np.arange(len(level.codes), dtype=np.int32)


def _decorrelate_groups(
    terms: Float64Matrix, hierarchy: Hierarchy, index: int
) -> tuple[Float64Matrix, BoolVector]:
    """Return `terms` with uncorrelated group means at level `index`, and the rows to keep.

    Means that are centred within their parent sum to zero. A Householder reflection turns them
    into one fewer uncorrelated means, and drops the smallest group of each parent.
    """
    codes, outer_levels = hierarchy.levels[index].codes, hierarchy.get_outer_levels(index)
    if not outer_levels or not hierarchy.stratum_dofs[index]:
        return terms, np.ones(len(codes), bool)
    parent_codes = combine_codes([hierarchy.find_parent_codes(index, outer_levels[-1])])
    sizes, means = np.bincount(codes), np.nan_to_num(_average_by_code(terms, codes))
    order = np.lexsort((sizes, parent_codes))
    pivots = order[np.unique(parent_codes[order], return_index=True)[1]]
    weights: Float64Vector = np.sqrt(sizes[pivots] / np.bincount(parent_codes, sizes))
    offsets = means[:, pivots] * weights / (1 + weights)
    return terms - offsets[:, parent_codes[codes]], ~np.isin(codes, pivots)


def _average_by_code(terms: Float64Matrix, codes: Int32Vector) -> Float64Matrix:
    """Return the mean of each row of `terms` by `codes`; NaN if no value is observed."""
    means = np.full((len(terms), codes.max() + 1), np.nan)
    for term, term_means in zip(terms, means):
        counts = np.bincount(codes, ~np.isnan(term))
        np.divide(np.bincount(codes, np.nan_to_num(term)), counts, term_means, where=counts > 0)
    return means
