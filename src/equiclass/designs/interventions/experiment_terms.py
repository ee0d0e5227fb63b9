"""One basis expansion of all rows, summed by experiment.

Most blocks of experiments contain nearly all rows. Adding the sums of their experiments avoids one
expansion and one pass over the rows for each block.
"""

from functools import cached_property
from itertools import pairwise

import numpy as np

from equiclass.designs.block_scores import Block
from equiclass.designs.interventions.sufficient_statistics import MAX_MOMENT_COUNT
from equiclass.jit import Float64Matrix, Float64Vector
from equiclass.scores.basis_expansion import (
    BasisExpansion,
    RegressionTerms,
    sum_complete_rows,
)
from equiclass.tables.table import Table


class ExperimentTerms:
    """The nonlinear terms of a `table` with experiment labels and no missing values."""

    def __init__(self, table: Table) -> None:
        assert table.experiments is not None
        codes, self._thread_count = table.experiments.codes, table.threads
        sorted_values = table.values.take(np.argsort(codes, kind="stable"), axis=1)
        self._expansion = BasisExpansion(sorted_values, table.level_counts, True)
        self._row_counts = np.bincount(codes)
        self._row_offsets = np.append(0, self._row_counts.cumsum())

    @property
    def fits_in_memory(self) -> bool:
        """Whether the sums of all experiments have at most `MAX_MOMENT_COUNT` entries."""
        return len(self._row_counts) * self._expansion.term_count**2 <= MAX_MOMENT_COUNT

    @cached_property
    def _experiment_sums(self) -> list[tuple[Float64Vector, Float64Matrix]]:
        return [
            sum_complete_rows(self._expansion, self._thread_count, range(start, end))
            for start, end in pairwise(self._row_offsets.tolist())
        ]

    def build_terms(self, block: Block) -> RegressionTerms:
        """Return the terms of the rows of the experiments in `block`, without a sample."""
        expansion, row_count = self._expansion, int(self._row_counts[list(block)].sum())
        mean, covariance = np.zeros(expansion.term_count), np.zeros((expansion.term_count,) * 2)
        for e in block:
            sums, products = self._experiment_sums[e]
            mean += sums / row_count
            covariance += products
        covariance /= row_count
        covariance -= np.outer(mean, mean)
        is_in_block = np.isin(np.arange(len(self._row_counts)), block).repeat(self._row_counts)
        return expansion.build_terms(covariance, np.flatnonzero(is_in_block))[0]
