"""The assumptions of a graph that its tests cannot reject, from its equivalence class."""

from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from itertools import combinations

from equiclass.checking.hypothesis import ClaimBuilder, list_members
from equiclass.checking.implications import Claim
from equiclass.checking.records import Untested
from equiclass.equivalence.ancestral import AncestralClass
from equiclass.equivalence.equivalence_class import EquivalenceClass
from equiclass.equivalence.knowledge import Knowledge
from equiclass.errors import InputError, TooLargeError
from equiclass.graphs.graph import Graph, NamePair, sort_pair


def find_untested(
    graph: Graph,
    builder: ClaimBuilder,
    claims: Collection[Claim],
    group_arrows: Collection[NamePair],
    knowledge: Knowledge,
) -> Untested:
    """Return what the `claims` of `graph` leave open. The groups support `group_arrows`."""
    (member,) = list_members(graph, 1, knowledge)
    measured = frozenset(builder.measured)
    tested_pairs = {sort_pair(c.x, c.y) for c in claims if c.kind != "experiment"}
    inseparable_pairs = tuple(
        (a, b)
        for a, b in combinations(sorted(measured.intersection(graph.nodes)), 2)
        if (a, b) not in tested_pairs and not graph.adjacent(a, b) and not {a, b} <= builder.lagged
    )
    arrows = [(a, b) for a, b in sorted(graph.directed) if {a, b} <= measured - builder.lagged]
    if builder.selected:
        return Untested(tuple(arrows), (), inseparable_pairs, None, True, None, None, None)
    if graph.kind in ("dag", "pdag") and measured.issuperset(graph.nodes):
        fixed_arrows = [*group_arrows, *(e for e in member.directed if e[0] in builder.lagged)]
        interventions = [set(graph.nodes).intersection(t) for t in builder.targets.values()]
        tested_class = EquivalenceClass.of(
            member, interventions, knowledge=Knowledge(required=fixed_arrows)
        )
        return _describe_dag_class(tested_class, arrows, inseparable_pairs, knowledge)
    ancestral_class = AncestralClass.of(member, set(graph.nodes) - measured)
    pag, size = ancestral_class.graph, None
    assumed = tuple(edge for edge in arrows if edge not in pag.directed | set(group_arrows))
    known = tuple((a, b) for a, b in assumed if (a, b) in knowledge.required)
    if not (builder.lagged or builder.targets or group_arrows):  # the count ignores these
        with suppress(TooLargeError):
            size = ancestral_class.size
    open_edges = sorted(pag.get_edges("nondirected") | pag.get_edges("partially_directed"))
    circle_counts = Counter(a for a, _ in open_edges if a not in builder.lagged)
    circle_counts.update(b for _, b in sorted(pag.get_edges("nondirected")))
    target = max(sorted(circle_counts), key=circle_counts.__getitem__, default=None)
    return Untested(assumed, known, inseparable_pairs, size, True, pag, target, None)


def _describe_dag_class(
    tested_class: EquivalenceClass,
    arrows: list[NamePair],
    inseparable_pairs: tuple[NamePair, ...],
    knowledge: Knowledge,
) -> Untested:
    """Return the record for the `arrows` of a graph whose tests identify `tested_class`."""
    assumed = tuple(edge for edge in arrows if edge not in tested_class.graph.directed)
    remaining_class, size, plan = tested_class, None, None
    with suppress(InputError):  # no member of a class may satisfy the knowledge
        remaining_class = tested_class.knowing(knowledge)
    known = tuple(edge for edge in assumed if edge in remaining_class.graph.directed)
    with suppress(TooLargeError):
        size = remaining_class.size
        plan = remaining_class.plan() if size > 1 else None
    target = None if plan is None else plan.ranking[0].target
    return Untested(
        assumed, known, inseparable_pairs, size, False, remaining_class.graph, target, plan
    )
