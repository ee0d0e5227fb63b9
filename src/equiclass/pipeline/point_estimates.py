"""Point estimates, and how the score-based methods obtain theirs from the posterior.

A point estimate is one equivalence class: of DAGs, or with hidden causes of MAGs. It still has the
marks that are not earned.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

from equiclass.equivalence.constraints import OrientationConstraint
from equiclass.equivalence.equivalence_class import EquivalenceClass
from equiclass.graphs.graph import Graph, NamePair, sort_pair
from equiclass.graphs.mag import from_adjacency_marks, get_parent_lists
from equiclass.graphs.pag import AdjacencyMarks, PagBuilder
from equiclass.graphs.skeleton import ARROW
from equiclass.jit import Int32Matrix
from equiclass.messages import Message
from equiclass.pipeline.class_selection import select_probable_member, select_sampled_member
from equiclass.pipeline.fit import CiTestSummary, EdgeStatistics
from equiclass.pipeline.messages import UnsharedLaggedCause
from equiclass.pipeline.posterior import SampledPosterior
from equiclass.pipeline.problem import StructureLearningProblem
from equiclass.pipeline.separating_sets import SeparatingSets
from equiclass.posterior.mag_posterior import MagPosterior
from equiclass.scores.dag_scoring import build_parent_lists, compute_edge_margins
from equiclass.scores.likelihood import Likelihood


@dataclass(frozen=True, kw_only=True)
class _Estimate:
    """`compute_statistics` covers the edges between all nodes, lagged ones included."""

    compute_statistics: Callable[[], dict[NamePair, EdgeStatistics]]
    build_notes: Callable[[], tuple[Message, ...]] = tuple
    ci_test: CiTestSummary | None = None
    collect_separating_sets: Callable[[], SeparatingSets] | None = None


@dataclass(frozen=True, kw_only=True)
class DagEstimate(_Estimate):
    """A class of DAGs and one member.

    `contradicted_edges` can't be earned, whatever their probability. `reasons` explains the edges
    that are left undirected for a cause that the class doesn't know.
    """

    equivalence_class: EquivalenceClass
    best_dag: Graph
    contradicted_edges: frozenset[NamePair]
    reasons: Mapping[NamePair, Message] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class PagEstimate(_Estimate):
    """A PAG, the posterior that decides which marks it earns, and a member if one is known."""

    pag: PagBuilder
    posterior: MagPosterior
    best_mag: Graph | None = None


def estimate_by_score(
    problem: StructureLearningProblem, posterior: SampledPosterior
) -> DagEstimate | PagEstimate:
    """Return the class of the maximum a posteriori DAG or MAG."""
    if (mags := posterior.mags) is None:
        return _estimate_dag_class(problem, posterior)
    return PagEstimate(
        pag=mags.pag,
        posterior=mags.posterior,
        best_mag=from_adjacency_marks(problem.table.names, mags.mag, "mag"),
        compute_statistics=partial(
            _compute_mag_statistics, posterior.design_fit.likelihood, problem.names, mags.mag
        ),
    )


def _estimate_dag_class(
    problem: StructureLearningProblem, posterior: SampledPosterior
) -> DagEstimate:
    options, design_fit = problem.options, posterior.design_fit
    names, edges = problem.table.names, posterior.map_dag
    is_comparable = design_fit.likelihood.is_score_equivalent and not options.score
    if is_comparable and problem.lag_matrix is None:
        edges = select_probable_member(
            edges, posterior.score, names, problem.search, options.knowledge
        )
        if design_fit.likelihood.bic.is_expensive:
            map_dag = Graph.from_indices(names, edges)
            edges = select_sampled_member(map_dag, posterior.dags, options.knowledge).directed_edges
    best_dag = Graph.from_indices(names, edges[edges[:, 0] < len(names)])
    constraints = {
        edge: constraint
        for edge, constraint in design_fit.soft_constraints.items()
        if posterior.is_earned(*edge)
    }
    constraints |= design_fit.orientation_constraints
    if problem.lag_matrix is not None:
        constraints |= find_time_constraints(problem, edges)
    equivalence_class = EquivalenceClass.of(
        best_dag,
        knowledge=options.knowledge,
        constraints={edge: constraints[edge] for edge in constraints if edge in best_dag.directed},
    )
    graph, constrained_edges = equivalence_class.graph, equivalence_class.orientation_constraints
    conflicts = design_fit.conflicts - {sort_pair(*edge) for edge in constrained_edges}
    unoriented_pairs = graph.undirected | conflicts
    return DagEstimate(
        equivalence_class=equivalence_class,
        best_dag=best_dag,
        contradicted_edges=frozenset(e for e in graph.directed if sort_pair(*e) in conflicts),
        reasons={pair: why for pair, why in design_fit.reasons.items() if pair in unoriented_pairs},
        compute_statistics=partial(
            _compute_dag_statistics, design_fit.likelihood, problem.names, edges
        ),
    )


def find_time_constraints(
    problem: StructureLearningProblem, edges: Int32Matrix
) -> dict[NamePair, OrientationConstraint]:
    """Orient each edge with a lagged cause of only one endpoint, which acts as an experiment."""
    names, series_count = problem.names, len(problem.table.names)
    parents, constraints = build_parent_lists(edges, len(names)), {}
    for tail, head in edges[edges[:, 0] < series_count].tolist():
        if causes := [v for v in {*parents[tail]} ^ {*parents[head]} if v >= series_count]:
            cause = min(causes)
            endpoint = tail if cause in parents[tail] else head
            message = UnsharedLaggedCause(names[cause], names[endpoint])
            constraints[names[tail], names[head]] = OrientationConstraint("time", message)
    return constraints


def _compute_dag_statistics(
    likelihood: Likelihood, names: tuple[str, ...], edges: Int32Matrix
) -> dict[NamePair, EdgeStatistics]:
    """Return each edge's strength given the child's other parents, and its score margin."""
    parents, statistics = build_parent_lists(edges, len(names)), {}
    for node, margins in enumerate(compute_edge_margins(likelihood.score, parents)):
        if not parents[node]:
            continue
        strengths = likelihood.compute_strengths(node, parents[node])
        for parent, strength, margin in zip(parents[node], strengths.tolist(), margins.tolist()):
            pair = sort_pair(names[parent], names[node])
            statistics[pair] = EdgeStatistics(round(strength, 6), round(margin, 3))
    return statistics


def _compute_mag_statistics(
    likelihood: Likelihood, names: tuple[str, ...], mag: AdjacencyMarks
) -> dict[NamePair, EdgeStatistics]:
    """Return each edge's strength given the other parents; for <->, those of both endpoints."""
    parents = get_parent_lists(mag)
    strengths: dict[tuple[int, int], float] = {}
    for b, family in enumerate(parents):
        if family:
            family_strengths = likelihood.compute_strengths(b, family).tolist()
            strengths |= {(a, b): strength for a, strength in zip(family, family_strengths)}
        for a in mag[b]:
            if a < b and mag[a][b] == ARROW == mag[b][a]:
                regressors = [a, *sorted({*family, *parents[a]})]
                strengths[a, b] = likelihood.compute_strengths(b, regressors).item(0)
    return {
        sort_pair(names[a], names[b]): EdgeStatistics(round(strength, 6))
        for (a, b), strength in strengths.items()
    }
