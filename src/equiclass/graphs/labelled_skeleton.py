"""Node names and adjacencies, shared by graphs that differ only in their marks."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from equiclass.errors import build_unknown_name_error
from equiclass.graphs.skeleton import Skeleton, find_half_edge
from equiclass.input_types import to_name
from equiclass.jit import Int32Vector


class LabelledSkeleton:
    """A skeleton with node names. `nodes` is sorted, and node `i` is named `nodes[i]`."""

    def __init__(self, nodes: tuple[str, ...], skeleton: Skeleton) -> None:
        self.nodes = nodes
        self.skeleton = skeleton

    @cached_property
    def index_by_name(self) -> dict[str, int]:
        """The index of each node, by name."""
        return dict(zip(self.nodes, range(len(self.nodes))))

    def get_index(self, name: str) -> int:
        """Return the index of the node `name` or `to_name(name)`, or raise `InputError`."""
        try:
            return self.index_by_name[name]
        except KeyError:
            if to_name(name) in self.index_by_name:
                return self.index_by_name[to_name(name)]
            raise build_unknown_name_error(name, self.nodes) from None

    def get_indices(self, names: str | Iterable[str]) -> list[int]:
        """Return the indices of `names`, which is one name or an iterable of names."""
        is_tuple_label = isinstance(names, tuple) and to_name(names) in self.index_by_name
        if isinstance(names, str | int) or is_tuple_label:
            return [self.get_index(to_name(names))]
        return [self.get_index(name) for name in names]

    def get_names(self, indices: Iterable[int]) -> list[str]:
        """Return the names of the nodes at `indices`."""
        return [self.nodes[index] for index in indices]

    def find_half_edge(self, a: str, b: str) -> int:
        """Return the half-edge from `a` to `b`, or -1 if they are not adjacent."""
        return find_half_edge(self.skeleton, self.get_index(a), self.get_index(b))

    def get_half_edges(self, node: int) -> Int32Vector:
        """Return the half-edges whose source is the node with index `node`."""
        return np.arange(*self.skeleton.offsets[node : node + 2], dtype=np.int32)

    def get_name_pairs(self, half_edges: Int32Vector) -> list[tuple[str, str]]:
        """Return the source name and target name of each of `half_edges`."""
        get_name = self.nodes.__getitem__
        source, neighbour = self.skeleton.source[half_edges], self.skeleton.neighbour[half_edges]
        return list(zip(map(get_name, source.tolist()), map(get_name, neighbour.tolist())))

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, LabelledSkeleton)
            and self.nodes == other.nodes
            and np.array_equal(self.skeleton.offsets, other.skeleton.offsets)
            and np.array_equal(self.skeleton.neighbour, other.skeleton.neighbour)
        )

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.nodes, self.skeleton.neighbour.tobytes()))

    def __reduce__(self) -> tuple[type[LabelledSkeleton], tuple[tuple[str, ...], Skeleton]]:
        return LabelledSkeleton, (self.nodes, self.skeleton)  # string hashes differ by process
