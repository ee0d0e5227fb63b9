"""Identification in a graph assumed true: a DAG, a class of DAGs, a MAG or a PAG."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from equiclass.effects.identification.adjustment_cases import (
    AdjustmentCase,
    CaseEnumerator,
    build_adjustment_case,
    resolve_node_pair,
)
from equiclass.effects.identification.ancestral import build_ancestral_case
from equiclass.effects.identification.back_door import BackDoorCriterion, NodeSet
from equiclass.effects.identification.indirect import (
    IndirectEstimand,
    find_front_door,
    find_instruments,
)
from equiclass.effects.identification.strategy import IdentificationStrategy, NotIdentifiedError
from equiclass.equivalence.equivalence_class import EquivalenceClass
from equiclass.errors import InputError, format_list
from equiclass.formats.completion import read_completed_graph
from equiclass.formats.output import PathLike
from equiclass.graphs.graph import Graph, NamePair
from equiclass.graphs.reachability import find_possible_descendants


class AssumedGraph:
    """A causal graph that is assumed true.

    `latent` holds the nodes that cannot be adjusted for, and `selected` the nodes on which the rows
    were selected. `unearned` holds the directed edges that a discovery did not earn.
    """

    def __init__(
        self,
        source: Graph | EquivalenceClass | PathLike,
        unearned: frozenset[NamePair] = frozenset(),
    ) -> None:
        self._class = source if isinstance(source, EquivalenceClass) else None
        self.graph = (
            source.graph if isinstance(source, EquivalenceClass) else read_completed_graph(source)
        )
        self.unearned, self.kind, roles = unearned, self.graph.kind, self.graph.roles
        self.latent = roles.get("latent", frozenset())
        self.selected = roles.get("selected", frozenset())
        if self.kind == "admg" and self.graph.undirected:
            raise InputError(
                "graph must be a class of DAGs, a DAG with <-> for unmeasured confounders, a MAG "
                "or a PAG; got a graph with both undirected and bidirected edges",
                parameter="graph",
                value=source,
            )

    @property
    def is_ancestral(self) -> bool:
        """Whether the graph is a MAG or a PAG."""
        return self.kind in ("mag", "pag")

    @cached_property
    def case_enumerator(self) -> CaseEnumerator | None:
        """The `CaseEnumerator` of a PDAG, or None for other kinds of graph."""
        return (
            CaseEnumerator(self._class or EquivalenceClass(self.graph))
            if self.kind == "pdag"
            else None
        )

    def list_cases(self, cause: str, outcome: str) -> list[AdjustmentCase]:
        """Return the adjustment cases for `cause` and `outcome`, by descending weight."""
        x, y = resolve_node_pair(self.graph, cause, outcome)
        if self.is_ancestral:
            return [build_ancestral_case(self.graph, cause, outcome)]
        if self.case_enumerator:
            return self.case_enumerator.list_cases(cause, outcome)
        case = build_adjustment_case(self.graph, x, y)
        return [case._replace(optimal=None) if self.kind == "admg" else case]

    def may_affect(self, x: str, y: str) -> bool:
        """Return whether `y` is a possible descendant of `x`."""
        return y in find_possible_descendants(self.graph, [x])

    def select_member(self, case: AdjustmentCase) -> Graph:
        """Return one member graph of `case`; a set that is valid in it is valid in all."""
        return EquivalenceClass(case.graph).extension() if self.case_enumerator else case.graph

    def validate_conditioning(
        self, criterion: BackDoorCriterion, included: NodeSet, forbidden: NodeSet = frozenset()
    ) -> None:
        """Raise `NotIdentifiedError` if a selected or `included` node is forbidden."""
        forbidden |= criterion.forbidden | criterion.outcomes
        if invalid_nodes := sorted(self.selected & forbidden):
            raise NotIdentifiedError(
                f"the rows were selected by {format_list(invalid_nodes)}, which is on a causal "
                "path or descends from one"
            )
        if invalid_nodes := sorted(included & forbidden):
            raise NotIdentifiedError(
                f"{format_list(invalid_nodes)} is on a causal path or descends from one"
            )

    def find_indirect_estimands(
        self, cause: str, outcome: str, included: NodeSet, excluded: NodeSet
    ) -> tuple[IndirectEstimand | None, list[IndirectEstimand]]:
        """Return the front-door estimand and the instrumental-variable estimands.

        Both require a DAG, which may have bidirected edges. Other graphs give `(None, [])`.
        """
        if self.kind not in ("dag", "admg"):
            return None, []
        arguments = self.graph, cause, outcome, included | self.selected, excluded | self.latent
        return find_front_door(*arguments), find_instruments(*arguments)

    def iter_strategies(
        self, case: AdjustmentCase, cause: str, outcome: str, included: NodeSet, unmeasured: NodeSet
    ) -> Iterator[IdentificationStrategy]:
        """Yield the strategies for `case`, conditional on `included`, in order of preference.

        The optimal set precedes up to three minimal sets. Front-door and instrumental-variable
        strategies are yielded only if no set is valid. Raise `NotIdentifiedError` if there is no
        strategy.
        """
        excluded, conditioned = unmeasured | self.latent | case.forbidden, included | self.selected
        is_optimal_usable = case.optimal is not None and excluded.isdisjoint(case.optimal)
        optimal_strategy = IdentificationStrategy(
            tuple(n for n in case.optimal or () if n not in conditioned), case.mediators, True
        )
        if is_optimal_usable and not conditioned:
            yield optimal_strategy
        criterion = BackDoorCriterion(self.select_member(case), [cause], [outcome])
        self.validate_conditioning(criterion, included, case.forbidden)
        if (
            is_optimal_usable
            and conditioned
            and criterion.is_valid_set(conditioned.union(optimal_strategy.covariates))
        ):
            yield optimal_strategy
        minimal_sets = [
            tuple(sorted(candidate))
            for candidate in islice(criterion.iter_minimal_sets(conditioned, excluded), 10)
        ]
        minimal_sets.sort(key=lambda candidate: (len(candidate), candidate))
        for covariates in minimal_sets[:3]:
            yield IdentificationStrategy(covariates, case.mediators)
        if minimal_sets:
            return
        front_door, instruments = self.find_indirect_estimands(cause, outcome, included, unmeasured)
        if front_door:
            yield IdentificationStrategy(
                front_door.given, case.mediators, front_door=front_door.variables
            )
        for candidate in instruments:
            yield IdentificationStrategy(
                candidate.given, case.mediators, instruments=candidate.variables
            )
        if not front_door and not instruments:
            reason = "no set of measured variables blocks the non-causal paths"
            if self.kind in ("dag", "admg"):
                reason += ", and there is no instrument or front door"
            raise NotIdentifiedError(reason)
