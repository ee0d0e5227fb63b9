"""Multiple imputation of categorical columns under a Bayesian network, by stochastic EM.

Each sweep estimates the conditional probability tables from the completed rows, and redraws every
missing value given its Markov blanket (Celeux and Diebolt 1985). The likelihood is that of the
observed values, so the estimates are consistent if values are missing at random (MAR).
"""

import math

import numpy as np

from equiclass.constants import IMPUTED_ROW_COUNT, MAX_IMPUTATION_COUNT
from equiclass.jit import Float64Matrix, Float64Vector, Int32Vector, Int64Vector
from equiclass.scores.contingency import CategoricalData, pack_categorical_data
from equiclass.scores.dag_scoring import ParentLists
from equiclass.tables.sorting import argsort_rows

MAX_IMPUTATION_CELL_COUNT = 2**20
"""Memory limit on the cells of a conditional probability table; further parents are ignored."""


class CategoricalImputer:
    """Stacked copies of a table, each with its own draws of the missing values.

    `values` has shape (column_count, row_count), with NaN for missing values. The draws depend on
    the order of the columns only through `node_order`, and not on the order of the rows. The first
    draws are from the marginal distributions.
    """

    def __init__(
        self, values: Float64Matrix, level_counts: Int32Vector, node_order: Int64Vector
    ) -> None:
        self._copy_count = min(max(IMPUTED_ROW_COUNT // values.shape[1], 1), MAX_IMPUTATION_COUNT)
        values = values[:, argsort_rows(values[node_order])]
        self._codes = np.tile(np.nan_to_num(values).astype(np.uint8), self._copy_count).copy("C")
        self._missing_rows = [
            np.flatnonzero(np.tile(np.isnan(x), self._copy_count)) for x in values
        ]
        self._level_counts, self._node_order = level_counts, node_order.tolist()
        self._rng = np.random.default_rng(0)
        for node in self._node_order:
            rows, observed = self._missing_rows[node], values[node, ~np.isnan(values[node])]
            if len(observed):
                self._codes[node, rows] = self._rng.choice(observed, len(rows))

    def pack_counts(self) -> CategoricalData:
        """Return a snapshot of the completed rows of all copies."""
        return pack_categorical_data(self._codes.copy(), self._level_counts)

    def run_sweeps(self, parents: ParentLists, sweep_count: int) -> None:
        """Run `sweep_count` iterations of stochastic EM under the DAG `parents`."""
        families = [self._compute_strides(node, parents[node]) for node in self._node_order]
        cell_indices = [
            np.array([*strides.values()]) @ self._codes[[*strides]] for strides in families
        ]
        memberships: dict[int, list[int]] = {node: [] for node in self._node_order}
        for index, strides in enumerate(families):
            for member in strides:
                memberships[member].append(index)
        for _ in range(sweep_count):
            log_tables = list(map(self._estimate_log_table, families, cell_indices, strict=True))
            for node, indices in memberships.items():
                terms = [(log_tables[i], cell_indices[i], families[i][node]) for i in indices]
                self._redraw_column(node, terms)

    def _compute_strides(self, node: int, parents: list[int]) -> dict[int, int]:
        """Return each family member's stride in the flattened table, with `node` first."""
        strides, cell_count = {}, 1
        for member in (node, *sorted(parents, key=self._node_order.index)):
            if cell_count * int(self._level_counts[member]) <= MAX_IMPUTATION_CELL_COUNT:
                strides[member] = cell_count
                cell_count *= int(self._level_counts[member])
        return strides

    def _estimate_log_table(
        self, strides: dict[int, int], cell_indices: Int64Vector
    ) -> Float64Vector:
        """Return a family's log conditional probabilities, with one pseudo-row per distribution."""
        shape = self._level_counts[[*strides]].tolist()
        counts = np.bincount(cell_indices, minlength=math.prod(shape)).reshape(-1, shape[0])
        smoothed = counts / self._copy_count + 1 / shape[0]
        log_table: Float64Vector = np.log(smoothed / smoothed.sum(1, keepdims=True)).ravel()
        return log_table

    def _redraw_column(
        self, node: int, terms: list[tuple[Float64Vector, Int64Vector, int]]
    ) -> None:
        """Redraw the missing values of `node`, and update the cell indices in `terms`.

        `terms` holds (log table, cell indices, stride of `node`) for each family with `node`.
        """
        rows = self._missing_rows[node]
        previous_codes = self._codes[node, rows].astype(np.int64)
        offsets = np.arange(self._level_counts[node])[:, None] - previous_codes
        log_weights = np.zeros(offsets.shape)
        for log_table, cell_indices, stride in terms:
            log_weights += log_table[cell_indices[rows] + stride * offsets]
        cumulative = np.exp(log_weights - log_weights.max(0)).cumsum(0)
        codes = (cumulative < self._rng.random(len(rows)) * cumulative[-1]).sum(0)
        self._codes[node, rows] = codes
        for _, cell_indices, stride in terms:
            cell_indices[rows] += stride * (codes - previous_codes)
