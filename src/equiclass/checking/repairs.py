"""Single edits of a graph, ranked by the evidence that remains against the edited graph.

Every candidate is tested in full, so an edit that fixes one claim and breaks another gets no
credit. Most of its claims are unchanged, and their p-values come from the tester's cache.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress, islice
from typing import NamedTuple, get_args

import numpy as np

from equiclass.checking.dependence import apply_holm_correction
from equiclass.checking.hypothesis import ClaimBuilder, list_members
from equiclass.checking.implications import Claim
from equiclass.checking.records import GraphTest, Repair, RepairAction
from equiclass.checking.tester import ClaimTester
from equiclass.constants import MAX_EDITED_MEMBER_COUNT, MAX_REPAIRED_TEST_COUNT
from equiclass.equivalence.equivalence_class import EquivalenceClass
from equiclass.equivalence.knowledge import Knowledge
from equiclass.errors import InputError
from equiclass.graphs.graph import Graph, sort_pair
from equiclass.graphs.mag import compute_mag, compute_pag
from equiclass.jit import Float64Vector

MAX_REPAIR_COUNT = 10
"""The maximum number of repairs that fix a test, and also of removals."""


class _Edit(NamedTuple):
    action: RepairAction
    a: str
    b: str


@dataclass(frozen=True)
class RepairSearch:
    """The search for repairs of `graph`.

    `is_edge_allowed(a, b)` says whether `knowledge` and time allow the edge `a -> b`. `alpha` and
    `negligible` are the parameters of `check_graph`.
    """

    graph: Graph
    builder: ClaimBuilder
    tester: ClaimTester
    knowledge: Knowledge
    is_edge_allowed: Callable[[str, str], bool]
    alpha: float
    negligible: float

    def find_repairs(self, tests: Sequence[GraphTest], log_p: Float64Vector) -> list[Repair]:
        """Return the repairs that fix some of `tests`, best first, followed by the removals.

        `tests` are in ascending order of their log p-values `log_p`.
        """
        rejected = [test for test in tests if test.is_rejected]
        log_threshold = math.log(self.alpha / max(len(tests), 1))
        best: dict[_Edit, tuple[tuple[float, ...], Repair]] = {}
        members = list_members(self.graph, MAX_EDITED_MEMBER_COUNT, self.knowledge)
        for member in members if rejected else ():
            for edit in dict.fromkeys(self._iter_edits(member, rejected)):
                if (evaluation := self._evaluate_edit(member, edit, rejected)) is None:
                    continue
                repair, new_log_p = evaluation
                excess = _sum_excess_evidence(new_log_p, log_threshold)
                if repair.fixes and excess <= _sum_excess_evidence(log_p, log_threshold):
                    # Ties go to the simpler explanation, and then to the lower Fisher's C.
                    action_index = get_args(RepairAction).index(edit.action)
                    rank = round(excess, 6), action_index, round(-float(new_log_p.sum()), 6)
                    if edit not in best or rank < best[edit][0]:
                        best[edit] = rank, repair
        repair_by_graph: dict[Graph, Repair] = {}
        for _, repair in sorted(best.values(), key=lambda entry: entry[0]):
            repair_by_graph.setdefault(repair.graph, repair)
        repairs = list(repair_by_graph.values())[:MAX_REPAIR_COUNT]
        return repairs + self._find_removals(members[0], rejected)

    def _iter_edits(self, member: Graph, rejected: Sequence[GraphTest]) -> Iterator[_Edit]:
        """Yield the edits at the variables of the most significant of the `rejected` tests."""
        directed_edges = sorted(member.directed & self.graph.directed)
        for test in rejected[:MAX_REPAIRED_TEST_COUNT]:
            if test.kind == "direction":
                yield _Edit("reverse", test.x, test.y)
                continue
            is_experiment = test.kind == "experiment"
            for source in sorted(self.builder.targets[test.x]) if is_experiment else [test.x]:
                is_drawn = source in member.nodes and test.y in member.nodes  # a lag may not be
                if not (is_drawn and member.adjacent(source, test.y)):
                    yield _Edit("add", source, test.y)
                    yield _Edit("add", test.y, source)
                    yield _Edit("confound", *sort_pair(source, test.y))
            endpoints = {test.y} if is_experiment else {test.x, test.y}
            yield from (_Edit("reverse", a, b) for a, b in directed_edges if {a, b} & endpoints)

    def _is_edit_allowed(self, edit: _Edit) -> bool:
        action, a, b = edit
        if action == "confound":
            is_present = self.builder.lagged.isdisjoint((a, b))
            return is_present and self.knowledge.allows_confounding(a, b)
        if action == "remove":
            return (a, b) not in self.knowledge.required and (b, a) not in self.knowledge.required
        return self.is_edge_allowed(a, b) if action == "add" else self.is_edge_allowed(b, a)

    def _evaluate_edit(
        self, member: Graph, edit: _Edit, rejected: Sequence[GraphTest]
    ) -> tuple[Repair, Float64Vector] | None:
        """Return the repair and its log p-values; None if `edit` is forbidden or makes a cycle."""
        if not self._is_edit_allowed(edit):
            return None
        try:
            graph = self._restore_kind(_apply_edit(member, edit))
        except InputError:
            return None
        claims = self.builder.list_claims(graph)
        log_p = self.tester.compute_log_p_values(claims)
        is_rejected = apply_holm_correction(log_p) <= math.log(self.alpha)
        failures = {claim[:3] for claim in compress(claims, is_rejected.tolist())}
        fixes = tuple(test for test in rejected if (test.kind, test.x, test.y) not in failures)
        return Repair(*edit, graph, fixes, len(failures)), log_p

    def _restore_kind(self, edited: Graph) -> Graph:
        """Return the `edited` member as the same kind of graph as `graph`, with its roles."""
        kind = self.graph.kind if self.graph.kind in ("mag", "pag") else None
        if kind == "pag" or (self.graph.kind == "pdag" and edited.bidirected):
            kind, edited = "pag", compute_pag(edited)
        elif kind == "mag":
            edited = compute_mag(edited)
        elif self.graph.kind == "pdag":
            (member,) = list_members(self.graph, 1)
            given_arrows = self.graph.directed - EquivalenceClass.of(member).graph.directed
            required = Knowledge(required=given_arrows & edited.directed)
            equivalence_class = EquivalenceClass.of(edited, knowledge=required)
            with suppress(InputError):  # no member may satisfy the knowledge
                equivalence_class = equivalence_class.knowing(self.knowledge)
            edited = equivalence_class.graph
        return edited.with_annotations(kind, self.graph.roles)

    def _find_removals(self, member: Graph, rejected: Sequence[GraphTest]) -> list[Repair]:
        """Return the removals of the arrows whose dependence is shown to be negligible."""
        measured, candidates = frozenset(self.builder.measured), []
        for a, b in sorted(member.directed):
            parents = member.parents(b)
            if parents | {b} <= measured and self._is_negligible(a, b, parents - {a}):
                candidates.append(_Edit("remove", a, b))
        evaluations = (self._evaluate_edit(member, edit, rejected) for edit in candidates)
        removals = (repair for repair, _ in filter(None, evaluations))
        harmless = (repair for repair in removals if repair.rejected_count <= len(rejected))
        return list(islice(harmless, MAX_REPAIR_COUNT))

    def _is_negligible(self, a: str, b: str, given: frozenset[str]) -> bool:
        """Return whether the dependence is not significant, with an interval near zero."""
        claim = Claim("independence", *sort_pair(a, b), given)
        _, low, high = self.tester.measure_claim(claim, 1 - self.alpha).effect_size
        return -self.negligible < low <= 0 <= high < self.negligible


def _apply_edit(graph: Graph, edit: _Edit) -> Graph:
    """Return `graph` after `edit`; raise `InputError` if that has a directed cycle."""
    action, a, b = edit
    directed, bidirected = set(graph.directed), set(graph.bidirected)
    if action == "confound":
        bidirected.add((a, b))
    elif action == "add":
        directed.add((a, b))
    else:
        directed.remove((a, b))
        if action == "reverse":
            directed.add((b, a))
    return Graph({*graph.nodes, a, b}, directed, bidirected=bidirected)


def _sum_excess_evidence(log_p: Float64Vector, log_threshold: float) -> float:
    """Return the total amount by which the log p-values `log_p` fall below `log_threshold`."""
    return float(np.maximum(log_threshold - log_p, 0).sum())
