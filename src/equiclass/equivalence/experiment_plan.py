"""Selection of single-variable experiments that reduce an equivalence class.

An intervention on one variable reveals which of its neighbours are its parents, so the outcomes of
the experiment are its possible parent sets. Each undirected edge is the only difference between
some two members. A set of such experiments therefore identifies every member if and only if its
targets are a vertex cover of the undirected edges.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction

from gmpy2 import mpz

from equiclass.equivalence.shares import ShareCalculator, to_fraction
from equiclass.equivalence.size_format import to_printable_int
from equiclass.errors import TooLargeError
from equiclass.graphs.graph import Graph

_PARENT_SET_BUDGET = 200_000
"""The number of parent set families to enumerate, divided equally among the candidate targets."""
_MIN_FAMILY_BUDGET = 500
"""The number of parent set families that each target may have, however many targets there are."""
_SAMPLED_MEMBER_COUNT = 100
"""The number of members sampled for a target that has too many parent sets to enumerate."""
_VERTEX_COVER_BUDGET = 10_000
"""The maximum number of branch-and-bound steps in the search for a minimum vertex cover."""

AdjacencySets = dict[str, set[str]]


@dataclass(frozen=True)
class ExperimentCandidate:
    """An intervention on one variable, with the class size that remains after it.

    Attributes
    ----------
    target : str
        The variable that is set.
    worst : int
        The maximum remaining class size.
    expected : fractions.Fraction
        The remaining class size, averaged over the members.
    exact : bool
        False if `target` has too many parent sets to enumerate, so that `worst` and `expected` are
        estimated from sampled members.
    """

    target: str
    worst: int
    expected: Fraction
    exact: bool


@dataclass(frozen=True)
class ExperimentPlan:
    """A ranking of single-variable experiments, and a set of them that identifies the DAG.

    Attributes
    ----------
    ranking : tuple of ExperimentCandidate
        The candidates, in increasing order of `worst` and then of `expected`.
    sufficient : tuple of str
        The targets of separate experiments that together identify the DAG, whichever member is
        true.
    smallest : bool
        Whether `sufficient` is proven to have minimum size. False if the search exhausted its
        budget.
    """

    ranking: tuple[ExperimentCandidate, ...]
    sufficient: tuple[str, ...]
    smallest: bool

    def __str__(self) -> str:
        return (
            f"ExperimentPlan(ranking={self.ranking!r}, sufficient={self.sufficient!r}, "
            f"smallest={self.smallest})"
        )

    def __repr__(self) -> str:
        return f"<ExperimentPlan: {len(self.sufficient):,} of {len(self.ranking):,} targets needed>"


def plan_experiments(
    graph: Graph,
    share_calculator: ShareCalculator,
    class_size: int,
    sample_members: Callable[[int], Sequence[Graph]],
) -> ExperimentPlan:
    """Return the experiment plan for the class with the essential graph `graph`.

    `sample_members(count)` draws uniform members, for targets with too many parent sets to
    enumerate.
    """
    adjacency: AdjacencySets = defaultdict(set)
    for a, b in graph.undirected:
        adjacency[a].add(b)
        adjacency[b].add(a)
    members: list[Graph] = []
    ranking = []
    for target in sorted(adjacency):
        node, is_exact = graph.labelled_skeleton.get_index(target), True
        family_budget = max(_PARENT_SET_BUDGET // len(adjacency), _MIN_FAMILY_BUDGET)
        try:
            families = share_calculator.list_parent_set_families(node, family_budget)
            max_share = max(family.share for family in families)
            mean_share = sum(family.parent_set_count * family.share**2 for family in families)
        except TooLargeError:
            is_exact = False
            members = members or list(sample_members(_SAMPLED_MEMBER_COUNT))
            shares = []
            for dag in members:
                parents = dag.labelled_skeleton.get_indices(dag.parents(target) & adjacency[target])
                shares.append(share_calculator.compute_parent_set_share(node, frozenset(parents)))
            max_share, mean_share = max(shares), sum(shares) / len(shares)
        max_size = to_printable_int(int(max_share * mpz(class_size)))
        mean_size = to_fraction(mean_share * mpz(class_size))
        ranking.append(ExperimentCandidate(target, max_size, mean_size, is_exact))
    ranking.sort(key=lambda candidate: (candidate.worst, candidate.expected))
    cover, is_minimum = _find_minimum_vertex_cover(adjacency)
    return ExperimentPlan(tuple(ranking), tuple(sorted(cover)), is_minimum)


def _find_minimum_vertex_cover(adjacency: AdjacencySets) -> tuple[set[str], bool]:
    """Return a vertex cover by branch and bound, and whether it is proven minimum.

    Removing simplicial nodes solves a chordal graph, so only prior knowledge causes branching.
    """
    best_cover, pending = set(adjacency), [(adjacency, set[str]())]
    for _ in range(_VERTEX_COVER_BUDGET):
        subgraph, cover = pending.pop()
        _remove_simplicial_nodes(subgraph, cover)
        if not subgraph:
            best_cover = min(best_cover, cover, key=len)
        elif len(cover) + 1 < len(best_cover):
            max_degree_node = max(sorted(subgraph), key=lambda node: len(subgraph[node]))
            for selected_nodes in (subgraph[max_degree_node], {max_degree_node}):
                reduced_graph = {
                    node: subgraph[node] - selected_nodes
                    for node in subgraph.keys() - selected_nodes
                }
                pending.append((reduced_graph, cover | selected_nodes))
        if not pending:
            break
    return best_cover, not pending


def _remove_simplicial_nodes(subgraph: AdjacencySets, cover: set[str]) -> None:
    """Remove simplicial nodes from `subgraph` and move their neighbours to `cover`, in place.

    A node is simplicial if its neighbours form a clique. Some minimum cover contains all of them.
    """
    pending = sorted(subgraph, key=lambda node: (len(subgraph[node]), node), reverse=True)
    while pending:
        node = pending.pop()
        neighbours = subgraph.get(node)
        if neighbours is None or any(
            len(neighbours & subgraph[neighbour]) < len(neighbours) - 1 for neighbour in neighbours
        ):
            continue
        cover |= neighbours
        for cover_node in sorted(neighbours):
            for neighbour in sorted(subgraph.pop(cover_node)):
                subgraph[neighbour].discard(cover_node)
                pending.append(neighbour)
        del subgraph[node]
