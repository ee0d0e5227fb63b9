"""What an experiment adds to a result whose edges are not all earned.

The best class also has unearned arrows, so its essential graph can't be used. Directions are
instead propagated from the known arrows alone, in each of the graphs that fit.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from equiclass.graphs.graph import Graph, NamePair, sort_pair
from equiclass.result import Discovery
from equiclass.views.view_model import EdgeViewModel

OPEN_KINDS = ("reversible", "unearned")
"""The kinds of edge whose direction an experiment could earn."""
_DRAW_COUNT, _MAX_CANDIDATE_COUNT, _MAX_TARGET_COUNT = 40, 12, 5
"""The numbers of posterior draws, of targets that are evaluated, and of targets returned."""


class TargetGain(NamedTuple):
    """The number of open edges at `target`, and the mean number that its experiment orients."""

    target: str
    degree: int
    expected_count: float


def propagate_arrows(
    dag: Graph, known_arrows: Iterable[NamePair], new_arrows: Iterable[NamePair]
) -> dict[NamePair, tuple[NamePair, ...]]:
    """Return the further arrows of `dag` that `new_arrows` imply, each with its premises.

    One premise means Meek's rule 1 (no new v-structure), and two mean rule 2 (no cycle).
    """
    pending = sorted(new_arrows)
    known, implied = {*known_arrows, *pending} & dag.directed, {}
    while pending:
        a, b = pending.pop()
        candidates: dict[NamePair, tuple[NamePair, ...]] = {}
        for child in dag.children(b):
            if not dag.adjacent(a, child):
                candidates[b, child] = ((a, b),)
            elif (b, child) in known:
                candidates[a, child] = (a, b), (b, child)
        for parent in dag.parents(a) & dag.parents(b):
            if (parent, a) in known:
                candidates[parent, b] = (parent, a), (a, b)
        for arrow in sorted(candidates.keys() - known):
            known.add(arrow)
            implied[arrow] = candidates[arrow]
            pending.append(arrow)
    return implied


def rank_targets(result: Discovery, edges: Sequence[EdgeViewModel]) -> list[TargetGain]:
    """Return the targets whose experiment orients the most open `edges`, over the posterior."""
    open_pairs = {sort_pair(edge.a, edge.b) for edge in edges if edge.kind in OPEN_KINDS}
    if not open_pairs:
        return []
    known_arrows = {(edge.a, edge.b) for edge in edges if not edge.is_undirected}
    degrees = Counter(node for pair in sorted(open_pairs) for node in pair)
    dags = result.sample(_DRAW_COUNT) if result.fit.posterior else [result.best_dag]
    gains = []
    for target, degree in degrees.most_common(_MAX_CANDIDATE_COUNT):
        implied_count = 0
        for dag in dags:
            arrows = [(parent, target) for parent in dag.parents(target)]
            arrows += [(target, child) for child in dag.children(target)]
            implied = propagate_arrows(dag, known_arrows, set(arrows) - known_arrows)
            implied_count += sum(sort_pair(*arrow) in open_pairs for arrow in implied)
        gains.append(TargetGain(target, degree, degree + implied_count / len(dags)))
    return sorted(gains, key=lambda gain: -gain.expected_count)[:_MAX_TARGET_COUNT]
