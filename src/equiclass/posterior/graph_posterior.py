"""The logic that the posteriors over DAGs and over MAGs share.

Both store one row per draw and one column per ordered pair of nodes. The draws of each chain are
contiguous, so the variance of the chain means gives the Monte Carlo standard error (MCSE).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from equiclass.errors import build_unknown_name_error, validate_parameter
from equiclass.graphs.graph import Graph, NamePair, sort_pair
from equiclass.jit import (
    BoolMatrix,
    BoolVector,
    Float64Matrix,
    Float64Vector,
    Int32Matrix,
    Int64Vector,
)


def compute_mcse(chain_means: Float64Matrix) -> Float64Vector:
    """Return the Monte Carlo standard error of the mean of `chain_means` over axis 0."""
    mcse: Float64Vector = chain_means.std(0, ddof=1) / np.sqrt(len(chain_means))
    return mcse


def compute_frequencies(mask: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Return the mean of `mask` over its draws, which are on the second last axis."""
    draw_count = mask.shape[-2]
    count_type = np.min_scalar_type(draw_count)  # a narrow sum is several times as fast
    frequencies: NDArray[np.float64] = mask.view(np.uint8).sum(-2, count_type) / draw_count
    return frequencies


def space_indices(index_count: int, length: int) -> Int64Vector:
    """Return `index_count` evenly spaced indices into a sequence of `length` elements."""
    return np.arange(index_count) * length // max(index_count, 1)


class GraphPosterior(ABC):
    """Posterior draws of graphs on the nodes `names`.

    `chain_count` is 0 for draws without Monte Carlo error, and 1 for a run that timed out.
    """

    names: tuple[str, ...]
    chain_count: int

    @property
    def is_unfinished(self) -> bool:
        """Whether sampling timed out, so that the only draw is the best graph found."""
        return self.chain_count == 1

    @property
    @abstractmethod
    def draw_count(self) -> int:
        """The number of draws over all chains."""

    @property
    @abstractmethod
    def _pairs(self) -> Int32Matrix:
        """The ordered pair of node indices of each column."""

    @abstractmethod
    def _select_columns(self, names: tuple[str, ...], column_mask: BoolVector) -> Self:
        """Return the posterior on `names` with only the columns in `column_mask`."""

    @abstractmethod
    def get_adjacency_probability(self, a: str, b: str) -> float:
        """Return the probability of an edge between `a` and `b`."""

    @property
    @abstractmethod
    def _column_probabilities(self) -> Float64Vector:
        """The probability that each column's edge is present."""

    def list_probable_pairs(self) -> list[NamePair]:
        """Return the sorted pairs whose adjacency probability exceeds 0.5, most probable first."""
        candidates = self._pairs[self._column_probabilities > 0.25].tolist()
        pairs = dict.fromkeys(sort_pair(self.names[a], self.names[b]) for a, b in candidates)
        probabilities = {pair: self.get_adjacency_probability(*pair) for pair in pairs}
        probable_pairs = (pair for pair in pairs if probabilities[pair] > 0.5)
        return sorted(probable_pairs, key=lambda pair: -round(probabilities[pair], 6))

    def restrict_nodes(self, node_count: int) -> Self:
        """Return the posterior restricted to the first `node_count` nodes."""
        if node_count == len(self.names):
            return self
        return self._select_columns(self.names[:node_count], (self._pairs < node_count).all(1))

    def select_columns(self, column_mask: BoolVector) -> Self:
        """Return the posterior with only the columns in `column_mask`."""
        return self if column_mask.all() else self._select_columns(self.names, column_mask)

    @cached_property
    def _column_indices(self) -> Mapping[NamePair, int]:
        names = self.names
        return {(names[a], names[b]): i for i, (a, b) in enumerate(self._pairs.tolist())}

    @cached_property
    def _name_set(self) -> frozenset[str]:
        return frozenset(self.names)

    def _find_column(self, a: str, b: str) -> int | None:
        """Return the column index of (a, b) or None; raise `InputError` for an unknown name."""
        pair = str(a), str(b)
        for name in pair:
            if name not in self._name_set:
                raise build_unknown_name_error(name, self.names)
        return self._column_indices.get(pair)

    def _get_pair_value(self, values: Float64Vector, a: str, b: str) -> float:
        """Return the element of `values` for the column of (a, b), or 0 if there is none."""
        column = self._find_column(a, b)
        return 0.0 if column is None else float(values[column])

    def _compute_chain_means(self, mask: BoolMatrix) -> Float64Matrix:
        """Return the frequency of each column of `mask` in each chain."""
        shape = self.chain_count, self.draw_count // self.chain_count, mask.shape[1]
        return compute_frequencies(mask.reshape(shape))

    def _compute_certainties(self, mask: BoolMatrix) -> Float64Vector:
        """Return the frequency of each column of `mask`, minus its MCSE.

        A single chain gives no estimate of the error, so its certainties are 0.
        """
        certainties: Float64Vector
        if self.chain_count == 0:
            certainties = compute_frequencies(mask)
        elif self.is_unfinished:
            certainties = np.zeros(mask.shape[1])
        else:
            chain_means = self._compute_chain_means(mask)
            certainties = np.maximum(chain_means.mean(0) - compute_mcse(chain_means), 0.0)
        return certainties

    def _resample_graphs(
        self, count: int, seed: int, build_graph: Callable[[int], Graph]
    ) -> list[Graph]:
        """Apply `build_graph` to `count` random draw indices, which repeat only if too few."""
        validate_parameter("count", count, count >= 0, "nonnegative")
        validate_parameter("seed", seed, seed >= 0, "nonnegative")
        permutation = np.random.default_rng(seed).permutation(self.draw_count)
        draw_indices = np.resize(permutation, count).tolist()
        graphs = {draw_index: build_graph(draw_index) for draw_index in set(draw_indices)}
        return [graphs[draw_index] for draw_index in draw_indices]
