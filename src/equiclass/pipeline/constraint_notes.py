"""The conflicts, ambiguities and limits of a run of PC or FCI, as messages."""

from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np

from equiclass.constants import MAX_CONDITIONING_SET_COUNT, MAX_DSEP_SUBSET_COUNT
from equiclass.graphs.graph import NamePair, sort_pair
from equiclass.jit import BoolVector, Int64Vector
from equiclass.messages import Message
from equiclass.pipeline import messages
from equiclass.search.adjacency import INFINITE_DEPTH, REQUIRED, AdjacencySearchState
from equiclass.search.ci_test_runner import IndependenceTester
from equiclass.search.fci import FciResult
from equiclass.search.pc import PcResult
from equiclass.search.triples import AMBIGUOUS_TRIPLE, COLLIDER, NONCOLLIDER

_MAX_EXAMPLE_COUNT = 5
"""The largest number of triples that a message holds."""


def explain_contradicted_edges(result: PcResult, names: tuple[str, ...]) -> dict[NamePair, Message]:
    """Return the directed edges that rest on an ambiguous or conflicting triple, with it."""
    if not result.unearned:
        return {}
    edges = result.dag.labelled_skeleton.get_name_pairs(np.array(list(result.unearned)))
    triple_indices = list(result.unearned.values())
    triples = result.colliders.triples.nodes[triple_indices].tolist()
    is_ambiguous = (result.colliders.verdicts[triple_indices] == AMBIGUOUS_TRIPLE).tolist()
    return {
        edge: messages.UnreliableTriple((names[a], names[b], names[c]), is_triple_ambiguous)
        for edge, (a, b, c), is_triple_ambiguous in zip(edges, triples, is_ambiguous)
    }


def find_withheld_pairs(state: AdjacencySearchState, edges: Int64Vector) -> BoolVector:
    """Return the mask of the pairs that no test separated, but that are not among `edges`."""
    is_withheld = state.log_p <= state.log_alpha
    is_withheld[edges] = False
    return is_withheld


def build_notes(
    tester: IndependenceTester,
    result: PcResult | FciResult,
    contradicted_edges: Collection[NamePair],
) -> tuple[Message, ...]:
    """Return all notes on `result`, whose `contradicted_edges` are oriented arbitrarily."""
    notes = list(_iter_triple_notes(result, tester.names))
    if isinstance(result, FciResult):
        notes += _iter_fci_notes(result, tester.names)
    if pairs := sorted(sort_pair(*edge) for edge in contradicted_edges):
        notes.append(messages.ArbitraryOrientations(tuple(pairs)))
    return (*notes, *_iter_limit_notes(tester, result.adjacencies, result.colliders.edges))


def _iter_triple_notes(result: PcResult | FciResult, names: tuple[str, ...]) -> Iterator[Message]:
    order = result.colliders.priority_order
    verdicts, is_overruled = result.colliders.verdicts[order], result.is_overruled[order]
    for message_type, mask in (
        (messages.OverruledColliders, is_overruled & (verdicts == COLLIDER)),
        (messages.OverruledNoncolliders, is_overruled & (verdicts == NONCOLLIDER)),
        (messages.AmbiguousTriples, verdicts == AMBIGUOUS_TRIPLE),
    ):
        if count := int(np.count_nonzero(mask)):
            triples = result.colliders.triples.nodes[order[mask][:_MAX_EXAMPLE_COUNT]].tolist()
            yield message_type(count, tuple((names[a], names[b], names[c]) for a, b, c in triples))


def _iter_fci_notes(result: FciResult, names: tuple[str, ...]) -> Iterator[Message]:
    if any(rule == "rule 5" for rule, _ in result.pag.justifications.values()):
        yield messages.SelectionMarks()
    if result.pag.rejected_edges:
        yield messages.RejectedRules(_to_name_pairs(sorted(result.pag.rejected_edges), names))
    if edges := result.adjacencies.endpoints[result.truncated_edges].tolist():
        yield messages.TruncatedPossibleDsep(_to_name_pairs(edges, names), MAX_DSEP_SUBSET_COUNT)


def _iter_limit_notes(
    tester: IndependenceTester, state: AdjacencySearchState, edges: Int64Vector
) -> Iterator[Message]:
    """Yield notes on where prior knowledge or a limit on conditioning sets overrode the tests."""
    names, max_depth = tester.names, tester.options.max_depth
    if tester.options.knowledge:
        is_unsupported = (state.constraints == REQUIRED) & (state.log_p > state.log_alpha)
        if pairs := state.endpoints[is_unsupported].tolist():
            yield messages.RequiredIndependentPairs(_to_name_pairs(pairs, names))
        pairs = state.endpoints[find_withheld_pairs(state, edges)].tolist()
        if pairs and not tester.executor.timed_out:
            yield messages.ForbiddenDependentPairs(_to_name_pairs(pairs, names))
    if hubs := tuple(names[v] for v in np.flatnonzero(state.truncation_depth < INFINITE_DEPTH)):
        yield messages.TruncatedNeighbourSets(hubs, MAX_CONDITIONING_SET_COUNT)
    max_degree = np.bincount(state.endpoints[edges].ravel()).max(initial=0)
    if max_depth is not None and max_degree > max_depth + 1:
        yield messages.DepthLimitReached(max_depth)


def _to_name_pairs(pairs: Iterable[Sequence[int]], names: tuple[str, ...]) -> tuple[NamePair, ...]:
    return tuple((names[a], names[b]) for a, b in pairs)
