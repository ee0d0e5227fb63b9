"""The posterior over MAGs, represented by draws, and the certainty of each PAG mark."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from equiclass.graphs.graph import Graph
from equiclass.graphs.mag import compute_mag
from equiclass.graphs.pag_state import ABSENT
from equiclass.graphs.skeleton import ARROW, TAIL
from equiclass.jit import BoolVector, Float64Vector, Int8Matrix, Int32Matrix
from equiclass.posterior.graph_posterior import GraphPosterior, compute_frequencies


@dataclass(frozen=True, eq=False)
class MagPosterior(GraphPosterior):
    """Posterior draws of MAGs with their PAGs.

    :meta private:

    Attributes
    ----------
    names
        The node names.
    half_edges
        Each pair of node indices as a row (a, b), followed by the row (b, a).
    mags, pags
        The mark at the second node of each half-edge, of shape (draw_count, half_edge_count).
    chain_count
        The number of chains, whose draws are contiguous. 0 means no Monte Carlo error.
    """

    names: tuple[str, ...]
    half_edges: Int32Matrix
    mags: Int8Matrix
    pags: Int8Matrix
    chain_count: int

    @property
    def draw_count(self) -> int:
        """The number of draws over all chains."""
        return len(self.mags)

    def get_edge_probability(self, a: str, b: str) -> float:
        """Return the probability that `a` is adjacent to `b` and an ancestor of it."""
        return self.get_mark_probability(b, a, TAIL)

    def get_adjacency_probability(self, a: str, b: str) -> float:
        """Return the probability that `a` and `b` are adjacent."""
        return self._get_pair_value(self._column_probabilities, a, b)

    def get_adjacency_certainty(self, a: str, b: str) -> float:
        """Return the probability that `a` and `b` are adjacent, minus its standard error."""
        return self._get_pair_value(self._adjacency_certainties, a, b)

    def get_mark_probability(self, a: str, b: str, mark: int) -> float:
        """Return the fraction of MAGs with `mark` at `b`, whether or not their PAG has it."""
        half_edge = self._find_column(a, b)
        return 0.0 if half_edge is None else float(np.mean(self.mags[:, half_edge] == mark))

    def get_certainty(self, a: str, b: str, mark: int) -> float:
        """Return the probability that the PAG has `mark` at `b`, minus its standard error.

        The certainty of a tail is capped by that of the arrowhead at `a`.
        """
        if mark == ARROW:
            return self._get_pair_value(self._arrowhead_certainties, a, b)
        tail_certainty = self._get_pair_value(self._tail_certainties, a, b)
        return min(tail_certainty, self.get_certainty(b, a, ARROW))

    def resample_mags(self, sample_count: int, seed: int = 0) -> list[Graph]:
        """Return `sample_count` random draws as MAGs, repeating only if there are too few."""
        return self._resample_graphs(sample_count, seed, self._build_mag)

    def _build_mag(self, draw_index: int) -> Graph:
        marks = self.mags[draw_index].reshape(-1, 2)[:, ::-1]
        is_adjacent = marks[:, 0] != ABSENT
        pairs = self.half_edges[::2][is_adjacent]
        return compute_mag(Graph.from_indices(self.names, pairs, marks[is_adjacent]))

    @cached_property
    def _adjacency_certainties(self) -> Float64Vector:
        return self._compute_certainties(self.mags != ABSENT)

    @cached_property
    def _arrowhead_certainties(self) -> Float64Vector:
        return self._compute_certainties(self.pags == ARROW)

    @cached_property
    def _tail_certainties(self) -> Float64Vector:
        return self._compute_certainties(self.pags == TAIL)

    @cached_property
    def _column_probabilities(self) -> Float64Vector:
        return compute_frequencies(self.mags != ABSENT)

    @property
    def _pairs(self) -> Int32Matrix:
        return self.half_edges

    def _select_columns(self, names: tuple[str, ...], column_mask: BoolVector) -> Self:
        return replace(
            self,
            names=names,
            half_edges=self.half_edges[column_mask],
            mags=self.mags[:, column_mask],
            pags=self.pags[:, column_mask],
        )
