"""Compact storage of posterior DAG draws."""

from typing import NamedTuple

import numpy as np

from equiclass.jit import BoolMatrix, BoolVector, Int32Matrix


class DagDraws(NamedTuple):
    """A set of DAGs over a shared list of directed edges.

    `directed_edges` has (parent, child) rows. `edge_mask` has shape (draw_count, edge_count), and
    row `i` marks the edges of DAG `i`.
    """

    directed_edges: Int32Matrix
    edge_mask: BoolMatrix

    @classmethod
    def from_edge_mask(cls, directed_edges: Int32Matrix, edge_mask: BoolMatrix) -> DagDraws:
        """Create the draws, omitting the edges that occur in no DAG."""
        return cls(directed_edges.astype(np.int32), edge_mask).select_edges(edge_mask.any(0))

    def get_edges(self, draw_index: int) -> Int32Matrix:
        """Return the (parent, child) rows of the DAG at `draw_index`."""
        edges: Int32Matrix = self.directed_edges[self.edge_mask[draw_index]]
        return edges

    def select_edges(self, is_selected: BoolVector) -> DagDraws:
        """Return the draws with only the rows of `directed_edges` marked in `is_selected`."""
        return DagDraws(
            self.directed_edges[is_selected], self.edge_mask.compress(is_selected, axis=1)
        )
