"""The fit of a discovery that its time limit interrupted: a graph without any statistics."""

from dataclasses import replace

from equiclass.designs.summaries import LagSummary
from equiclass.equivalence.equivalence_class import EquivalenceClass
from equiclass.graphs.graph import Graph, NamePair, sort_pair
from equiclass.graphs.unearned_marks import unorient_edges
from equiclass.jit import Int32Matrix
from equiclass.options import DiscoveryOptions
from equiclass.pipeline.fit import BaseFit, DagFit, EdgeStatistics, Fit, PagFit
from equiclass.pipeline.fit_builder import find_unearned_edges
from equiclass.pipeline.messages import CausalStructure, Faithfulness

UNSELECTED_MODEL_NAME = "not selected"


def build_unfinished_fit(
    names: tuple[str, ...], edges: Int32Matrix | None, options: DiscoveryOptions
) -> Fit:
    """Return the fit of the DAG `edges`, or of the required edges if no search has returned.

    Only the knowledge orients its edges. Edges from lagged nodes are omitted.
    """
    knowledge = options.knowledge
    knowledge.check_names(names)
    if edges is None:
        dag = Graph(names, knowledge.required)
    else:
        dag = Graph.from_indices(names, edges[(edges < len(names)).all(1)])
    if options.allows_hidden_causes:
        marked_edges = [
            (a, b, knowledge.get_known_mark(b, a), knowledge.get_known_mark(a, b))
            for a, b in dag.directed
        ]
        graph = Graph.from_marked_edges(names, marked_edges).with_annotations("pag", {})
        base = _build_base_fit(graph, graph, options)
        return PagFit(**vars(base), best_mag=None, posterior=None)
    equivalence_class = EquivalenceClass.of(dag, knowledge=knowledge)
    graph = equivalence_class.graph
    unearned = find_unearned_edges(graph, knowledge, lambda a, b: not options.certainty)
    base = _build_base_fit(graph, unorient_edges(graph, unearned), options)
    return DagFit(
        **vars(replace(base, unearned=unearned)),
        equivalence_class=equivalence_class,
        best_dag=dag,
        posterior=None,
        tail_certainties={},
        lag_covariance=None,
    )


def build_empty_statistics(*graphs: Graph) -> dict[NamePair, EdgeStatistics]:
    """Return a record without values for each edge of `graphs`."""
    return {sort_pair(a, b): EdgeStatistics(None) for graph in graphs for a, b, _ in graph.edges}


def _build_base_fit(graph: Graph, earned_graph: Graph, options: DiscoveryOptions) -> BaseFit:
    time_column = options.time
    return BaseFit(
        method=options.resolved_method,
        model=UNSELECTED_MODEL_NAME if options.model == "auto" else options.model,
        graph=graph,
        earned_graph=earned_graph,
        unearned=frozenset(),
        edge_statistics=build_empty_statistics(graph),
        reasons={},
        assumptions=(
            CausalStructure(options.allows_hidden_causes, time_column is not None),
            Faithfulness(),
        ),
        notes=(),
        prior=None,
        groups=None,
        experiments=None,
        time=None if time_column is None else LagSummary(time_column, "", 0, 0, {}, []),
        ci_test=None,
        separating_sets=None,
    )
