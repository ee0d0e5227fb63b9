"""Half-sampling without replacement for stability replicates.

The bootstrap duplicates rows, which a score or test counts as additional evidence, so it finds
edges in pure noise. A half-sample is a valid sample from the population, and its variance about the
full sample equals that of the full sample about the population.
"""

import numpy as np

from equiclass.diagnostics.messages import SubsamplingScheme
from equiclass.errors import InputError
from equiclass.tables.prepare import MIN_ROW_COUNT
from equiclass.tables.sorting import compute_canonical_row_order
from equiclass.tables.table import Table

MIN_GROUP_COUNT = 4
"""Minimum number of groups for half-sampling."""


class HalfSampler:
    """Sampler of half of the rows, or of the groups, stratified by experiment."""

    def __init__(self, table: Table) -> None:
        self._table, self._row_order = table, compute_canonical_row_order(table)
        row_count = len(self._row_order)
        strata = np.zeros(row_count, np.int32)
        if table.experiments is not None:
            strata = table.experiments.codes[self._row_order]
        self._unit_indices = np.arange(row_count)
        if table.groups is not None:
            codes = table.groups.codes[self._row_order]
            _, first_row_indices, self._unit_indices = np.unique(
                codes, return_index=True, return_inverse=True
            )
            strata = strata[first_row_indices]
        self._unit_count = len(strata)
        self._strata = [np.flatnonzero(strata == stratum) for stratum in np.unique(strata)]
        self.scheme = SubsamplingScheme(
            "rows" if table.groups is None else "groups", is_stratified=len(self._strata) > 1
        )
        min_unit_count = 2 * MIN_ROW_COUNT if table.groups is None else MIN_GROUP_COUNT
        if self._unit_count < min_unit_count:
            raise InputError(
                f"Stability needs at least {min_unit_count} {self.scheme.unit}; "
                f"got {self._unit_count}."
            )

    def draw_subsample(self, seed: int, replicate_index: int) -> Table:
        """Return the half-sample determined by `seed` and `replicate_index`.

        Its rows are shuffled, because sorted rows would trigger the tests for serial dependence.
        """
        rng = np.random.default_rng([seed, replicate_index])
        is_selected = np.zeros(self._unit_count, bool)
        for unit_indices in self._strata:
            half_count = (len(unit_indices) + 1) // 2
            is_selected[rng.choice(unit_indices, half_count, replace=False)] = True
        row_indices = self._row_order[is_selected[self._unit_indices]]
        return self._table.select_rows(rng.permutation(row_indices))
