"""The posterior over DAGs, represented by draws, and the criterion for earned edges.

An edge is earned if the probability that it is present and compelled, minus its Monte Carlo
standard error, reaches the `certainty` threshold.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from equiclass.graphs.graph import Graph
from equiclass.jit import BoolMatrix, BoolVector, Float64Vector, Int32Matrix, Int64Vector
from equiclass.posterior.dag_draws import DagDraws
from equiclass.posterior.graph_posterior import GraphPosterior, compute_mcse

_MAX_CONVERGED_MCSE = 0.1
"""The largest Monte Carlo standard error of a converged adjacency probability."""
_MAX_UNCONVERGED_FRACTION = 0.05
"""The fraction of probable edges that may exceed it, as few chains estimate it noisily."""
_MIN_MONITORED_PROBABILITY = 0.25
"""The adjacency probability above which an edge counts as probable in `has_converged`."""


class RankedClass(NamedTuple):
    """An essential graph, its posterior probability, and one member DAG."""

    graph: Graph
    probability: float
    member: Graph


@dataclass(frozen=True, eq=False)
class DagPosterior(GraphPosterior):
    """Posterior draws of DAGs with their compelled edges.

    :meta private:

    Attributes
    ----------
    names, draws
        The node names and the sampled DAGs.
    is_compelled
        The edges that the evidence compels in each draw, with the shape of `draws.edge_mask`.
    edge_probabilities
        The probability of each row of `draws.directed_edges`.
    reoriented_draws
        The indices of the draws that assume misspecification.
    chain_count
        The number of chains, whose draws are contiguous, or 0 for exact independent draws.
    exogenous
        The nodes without causes. An edge between two of them denotes only a correlation,
        regardless of its orientation in a draw.
    """

    names: tuple[str, ...]
    draws: DagDraws
    is_compelled: BoolMatrix
    edge_probabilities: Float64Vector
    reoriented_draws: Int64Vector
    chain_count: int
    exogenous: frozenset[str]

    @property
    def draw_count(self) -> int:
        """The number of draws over all chains."""
        return len(self.is_compelled)

    @cached_property
    def model_draws(self) -> Int64Vector:
        """The indices of the draws that are not in `reoriented_draws`."""
        return np.setdiff1d(np.arange(self.draw_count), self.reoriented_draws, assume_unique=True)

    def get_edge_probability(self, a: str, b: str) -> float:
        """Return the probability that `a` is a direct cause of `b`."""
        probability = self._get_pair_value(self.edge_probabilities, a, b)
        return 0.0 if b in self.exogenous else probability

    def get_adjacency_probability(self, a: str, b: str) -> float:
        """Return the probability of an edge between `a` and `b` in either direction."""
        forward = self._get_pair_value(self.edge_probabilities, a, b)
        backward = self._get_pair_value(self.edge_probabilities, b, a)
        return min(forward + backward, 1.0)

    def get_certainty(self, a: str, b: str) -> float:
        """Return the probability that a -> b is compelled, minus its standard error."""
        return min(self._get_pair_value(self._certainties, a, b), self.get_edge_probability(a, b))

    def is_earned(self, a: str, b: str, certainty: float) -> bool:
        """Return whether a -> b reaches `certainty` and `b` is not exogenous."""
        return b not in self.exogenous and self.get_certainty(a, b) >= certainty

    @cached_property
    def has_converged(self) -> bool:
        """Whether the chains agree on the adjacency probabilities."""
        if self.chain_count < 2:
            return self.chain_count == 0
        edge_means = self._compute_chain_means(self.draws.edge_mask)
        adjacency_means = np.zeros_like(edge_means)
        np.add.at(adjacency_means.T, self._adjacency_indices, edge_means.T)
        errors = compute_mcse(adjacency_means)[adjacency_means.mean(0) > _MIN_MONITORED_PROBABILITY]
        unconverged_count = np.count_nonzero(errors > _MAX_CONVERGED_MCSE)
        return bool(unconverged_count <= _MAX_UNCONVERGED_FRACTION * len(errors))

    def resample_dags(
        self, sample_count: int, seed: int = 0, *, causes_only: bool = False
    ) -> list[Graph]:
        """Return `sample_count` random draws as DAGs, repeating only if there are too few.

        `causes_only` omits the edges into exogenous nodes.
        """
        is_omitted = np.array([causes_only and name in self.exogenous for name in self.names])

        def build_dag(draw_index: int) -> Graph:
            edges = self.draws.get_edges(draw_index)
            return Graph.from_indices(self.names, edges[~is_omitted[edges[:, 1]]])

        return self._resample_graphs(sample_count, seed, build_dag)

    def rank_classes(self, class_count: int) -> list[RankedClass]:
        """Return up to `class_count` classes in descending order of probability under the model.

        Classes drawn only once are too rare to rank and are omitted.
        """
        _, first_draws, frequencies = self._class_frequencies
        top_indices = np.lexsort((first_draws, -frequencies))[:class_count]
        classes = []
        for draw_index, frequency in zip(
            first_draws[top_indices].tolist(), frequencies[top_indices].tolist()
        ):
            if frequency > 1:
                directed_edges = self.draws.get_edges(draw_index)
                heads = self.is_compelled[draw_index, self.draws.edge_mask[draw_index]]
                marks = np.column_stack([np.zeros(len(heads)), heads]).astype(np.int8)
                graph = Graph.from_indices(self.names, directed_edges, marks)
                member = Graph.from_indices(self.names, directed_edges)
                classes.append(RankedClass(graph, frequency / len(self.model_draws), member))
        return classes

    def get_class_probability(self, graph: Graph) -> float:
        """Return the probability under the model of the class with the essential graph `graph`."""
        keys, _, frequencies = self._class_frequencies
        edge_mask, is_compelled = np.zeros((2, 1, len(self.edge_probabilities)), bool)
        for a, b, edge_type in graph.edges:
            column = self._column_indices.get((a, b))
            if column is None and edge_type != "directed":
                column = self._column_indices.get((b, a))
            if column is None:
                return 0.0
            edge_mask[0, column], is_compelled[0, column] = True, edge_type == "directed"
        (key,) = self._hash_classes(edge_mask, is_compelled)
        return float(frequencies[keys == key].sum() / len(self.model_draws))

    @cached_property
    def _class_frequencies(self) -> tuple[Int64Vector, Int64Vector, Int64Vector]:
        """The hash, first draw index and frequency of each class among `model_draws`."""
        keys = self._hash_classes(self.draws.edge_mask, self.is_compelled)[self.model_draws]
        keys, first_draws, frequencies = np.unique(keys, return_index=True, return_counts=True)
        return keys, self.model_draws[first_draws], frequencies

    def _hash_classes(self, edge_mask: BoolMatrix, is_compelled: BoolMatrix) -> Int64Vector:
        """Hash each draw's class as a sum of random keys of adjacencies and compelled edges."""
        keys = np.random.default_rng(0).integers(2**36, size=(2, len(self.edge_probabilities)))
        adjacency_keys, orientation_keys = keys.astype(float)
        hashes: Float64Vector = edge_mask @ adjacency_keys[self._adjacency_indices]
        hashes += is_compelled @ orientation_keys
        return hashes.astype(np.int64)

    @cached_property
    def _adjacency_indices(self) -> Int64Vector:
        """The adjacency index of each directed edge, which it shares with its reverse."""
        endpoints = np.sort(self.draws.directed_edges).astype(np.int64)
        keys: Int64Vector = endpoints[:, 0] * len(self.names) + endpoints[:, 1]
        return np.unique(keys, return_inverse=True)[1]

    @cached_property
    def _certainties(self) -> Float64Vector:
        return self._compute_certainties(self.is_compelled)

    @property
    def _column_probabilities(self) -> Float64Vector:
        return self.edge_probabilities

    @property
    def _pairs(self) -> Int32Matrix:
        return self.draws.directed_edges

    def _select_columns(self, names: tuple[str, ...], column_mask: BoolVector) -> Self:
        return replace(
            self,
            names=names,
            draws=self.draws.select_edges(column_mask),
            is_compelled=self.is_compelled.compress(column_mask, axis=1),
            edge_probabilities=self.edge_probabilities[column_mask],
        )
