"""PC and FCI as point estimators, whose marks are then compared with the posterior."""

import math
from collections.abc import Container
from dataclasses import dataclass
from functools import partial
from graphlib import CycleError

import numpy as np

from equiclass.ci_tests.fisher_z import FISHER_Z_NAME
from equiclass.constants import MAX_DEFAULT_ALPHA
from equiclass.designs.design_fit import DesignFit
from equiclass.equivalence.equivalence_class import EquivalenceClass
from equiclass.graphs.fci_rules import AMBIGUOUS
from equiclass.graphs.graph import Graph, NamePair, sort_pair
from equiclass.graphs.pag import AdjacencyMarks
from equiclass.graphs.skeleton import ARROW, CIRCLE, TAIL
from equiclass.jit import Int32Matrix, Int64Vector
from equiclass.pipeline import constraint_notes
from equiclass.pipeline.fit import CiTestSummary, EdgeStatistics
from equiclass.pipeline.point_estimates import DagEstimate, PagEstimate, find_time_constraints
from equiclass.pipeline.posterior import SampledPosterior
from equiclass.pipeline.problem import StructureLearningProblem
from equiclass.pipeline.separating_sets import SeparatingSets
from equiclass.posterior.mag_posterior import MagPosterior
from equiclass.scores.constraints import FORBIDDEN
from equiclass.scores.dag_scoring import build_parent_lists, sort_topologically
from equiclass.scores.likelihood import Likelihood
from equiclass.search.adjacency import AdjacencySearchState
from equiclass.search.ci_test_runner import ConstraintSearchOptions, IndependenceTester
from equiclass.search.fci import FciResult, search_fci
from equiclass.search.pc import PcResult, search_pc


def compute_default_alpha(node_count: int) -> float:
    """Return a level at which at most one false edge is expected among independent columns."""
    return min(MAX_DEFAULT_ALPHA, 2 / max(node_count * (node_count - 1), 1))


@dataclass(frozen=True)
class ConstraintSearch:
    """A finished run of PC or FCI."""

    tester: IndependenceTester
    summary: CiTestSummary
    result: PcResult | FciResult

    def list_edges(self) -> Int32Matrix:
        """Return the edges of PC's DAG, or FCI's adjacencies in the order of the nodes."""
        if isinstance(self.result, PcResult):
            return self.result.dag.directed_edges
        return np.sort(self.result.adjacencies.endpoints[self.result.colliders.edges])

    def complete_design(
        self, design_fit: DesignFit, problem: StructureLearningProblem
    ) -> DesignFit:
        """Return `design_fit`; for a custom test, with an initial DAG from this result."""
        if not problem.options.test:
            return design_fit
        if isinstance(self.result, PcResult):
            return design_fit._replace(directed_edges=self.result.dag.directed_edges)
        edges = _build_covering_dag(self.result.pag.read_marks(), problem.search.node_order)
        return design_fit._replace(directed_edges=edges)


def run_constraint_search(
    problem: StructureLearningProblem, likelihood: Likelihood
) -> ConstraintSearch:
    """Run PC or FCI with the conditional independence test of `likelihood`."""
    options, names = problem.options, problem.names
    assert likelihood.build_test is not None
    test = likelihood.build_test()
    alpha = options.alpha or compute_default_alpha(len(names))
    rules = ConstraintSearchOptions(alpha, options.max_depth, options.colliders, options.knowledge)
    is_lag_allowed = None
    if problem.lag_matrix is not None:
        assert problem.search.edge_constraints is not None
        is_lag_allowed = problem.search.edge_constraints[: len(problem.table.names)] != FORBIDDEN
    tester = IndependenceTester(
        test, names, rules, problem.search.executor, test.name == FISHER_Z_NAME, is_lag_allowed
    )
    summary = CiTestSummary(test.name, alpha, options.colliders, options.max_depth)
    result = search_fci(tester) if options.allows_hidden_causes else search_pc(tester)
    return ConstraintSearch(tester, summary, result)


def estimate_by_tests(
    problem: StructureLearningProblem, search: ConstraintSearch, posterior: SampledPosterior
) -> DagEstimate | PagEstimate:
    """Return the class that the tests give, with the orientations that the design earns."""
    result, names, certainty = search.result, problem.names, problem.options.certainty
    design_fit = posterior.design_fit
    soft_edges = sorted(
        design_fit.soft_constraints, key=lambda edge: -design_fit.log_odds.get(edge, 0.0)
    )
    collect_sets = partial(
        _collect_separating_sets, names, result.adjacencies, result.colliders.edges
    )
    compute_statistics = partial(_compute_test_statistics, names, result, design_fit.likelihood)
    if isinstance(result, FciResult):
        notes = constraint_notes.build_notes(search.tester, result, ())
        assert posterior.mags is not None
        mags = posterior.mags.posterior
        arrows = [edge for edge in soft_edges if mags.get_certainty(*edge, ARROW) >= certainty]
        causal_edges = {
            (a, b)
            for a, b in design_fit.experiment_oriented_edges
            if mags.get_certainty(b, a, TAIL) >= certainty
        }
        _add_design_marks(result, arrows, causal_edges)
        is_oracle = problem.options.test and _is_oracle_result(result.adjacencies)
        return PagEstimate(
            pag=result.pag,
            posterior=_build_oracle_posterior(result) if is_oracle else mags,
            compute_statistics=compute_statistics,
            build_notes=lambda: notes,
            ci_test=search.summary,
            collect_separating_sets=collect_sets,
        )
    equivalence_class, best_dag = result.equivalence_class, result.dag
    if problem.lag_matrix is not None:
        edges, series_names = result.dag.directed_edges, problem.table.names
        best_dag = Graph.from_indices(series_names, edges[edges[:, 0] < len(series_names)])
        equivalence_class = EquivalenceClass.of(
            best_dag,
            knowledge=problem.options.knowledge,
            constraints=find_time_constraints(problem, edges),
        )
    reasons = constraint_notes.explain_contradicted_edges(result, names)
    for edge in soft_edges:
        if not posterior.is_earned(*edge):
            continue
        if edge in design_fit.experiment_oriented_edges:
            reasons.pop(edge, None)  # the arrow does not rest on the unreliable triple
        if sort_pair(*edge) in equivalence_class.graph.undirected:
            constraint = design_fit.soft_constraints[edge]
            equivalence_class = equivalence_class.apply_constraints({edge: constraint})
    if soft_edges and best_dag not in equivalence_class:
        best_dag = equivalence_class.extension()
    return DagEstimate(
        equivalence_class=equivalence_class,
        best_dag=best_dag,
        contradicted_edges=frozenset(reasons),
        reasons={sort_pair(*edge): reason for edge, reason in reasons.items()},
        compute_statistics=compute_statistics,
        build_notes=partial(constraint_notes.build_notes, search.tester, result, reasons),
        ci_test=search.summary,
        collect_separating_sets=collect_sets,
    )


def _add_design_marks(
    result: FciResult, edges: list[NamePair], causal_edges: Container[NamePair]
) -> None:
    """Add an arrowhead to each of `edges`, and a tail to `causal_edges`; then apply the rules."""
    if not edges:
        return
    names, marks = result.graph.nodes, result.pag.read_marks()
    for a, b in (map(names.index, edge) for edge in edges):
        if marks[a].get(b, TAIL) == TAIL:
            continue
        if (names[a], names[b]) in causal_edges and marks[b][a] == CIRCLE:
            result.pag.add_known_marks(a, b, TAIL, ARROW)
        elif marks[a][b] == CIRCLE:
            result.pag.add_known_marks(a, b, CIRCLE, ARROW)
    result.pag.apply_rules(lambda triples: np.full(len(triples), AMBIGUOUS, np.int8))


def _is_oracle_result(adjacencies: AdjacencySearchState) -> bool:
    """Return whether every recorded p-value is 0 or 1, which leaves no uncertainty."""
    log_p = np.concatenate([adjacencies.marginal_tests.log_p, adjacencies.log_p])
    return bool(((log_p == 0) | (log_p <= math.log(math.ulp(0)))).all())


def _build_oracle_posterior(result: FciResult) -> MagPosterior:
    """Return a posterior that is certain of the PAG. Its circles stay circles in the MAGs."""
    marks = result.pag.read_marks()
    pairs = [(a, b) for a, node_marks in enumerate(marks) for b in sorted(node_marks) if a < b]
    half_edges = [half_edge for a, b in pairs for half_edge in ((a, b), (b, a))]
    draws = np.array([[marks[a][b] for a, b in half_edges]], np.int8)
    endpoints = np.array(half_edges, np.int32).reshape(-1, 2)
    return MagPosterior(result.graph.nodes, endpoints, draws, draws, 0)


def _build_covering_dag(marks: AdjacencyMarks, preferred_order: Int64Vector) -> Int32Matrix:
    """Return a DAG that implies no independence beyond those of the PAG `marks`.

    A node's parents are its earlier neighbours, and the nodes that point at those that may be its
    spouses.
    """
    definite_parents = [
        [a for a in node_marks if node_marks[a] != ARROW == marks[a][b]]
        for b, node_marks in enumerate(marks)
    ]
    try:
        order = sort_topologically(definite_parents, preferred_order)
    except CycleError:  # from conflicting tests
        order = preferred_order.tolist()
    positions, edges = np.argsort(order), set()
    for b, node_marks in enumerate(marks):
        neighbours = [a for a in node_marks if positions[a] < positions[b]]
        spouses = [a for a in neighbours if node_marks[a] == ARROW]
        spouse_parents = [c for a in spouses for c in marks[a] if marks[c][a] == ARROW]
        edges |= {(a, b) for a in neighbours + spouse_parents if positions[a] < positions[b]}
    return np.array(sorted(edges), np.int32).reshape(-1, 2)


def _compute_test_statistics(
    names: tuple[str, ...], result: PcResult | FciResult, likelihood: Likelihood
) -> dict[NamePair, EdgeStatistics]:
    """Return each edge's largest p-value, the conditioning set of that test, and its strength.

    For PC the strength is given the other parents, as for a score; for FCI, given that set.
    """
    strengths = (
        _compute_parent_strengths(result.dag, likelihood) if isinstance(result, PcResult) else {}
    )
    state, edges, statistics = result.adjacencies, result.colliders.edges, {}
    for (a, b), p_value, padded_set, set_size in zip(
        state.endpoints[edges].tolist(),
        np.exp(state.log_p[edges]).tolist(),
        state.sepsets[edges].tolist(),
        state.sepset_sizes[edges].tolist(),
    ):
        conditioning_set = sorted(padded_set[:set_size])
        if (a, b) not in strengths:
            strengths[a, b] = likelihood.compute_strengths(b, [a, *conditioning_set]).item(0)
        statistics[sort_pair(names[a], names[b])] = EdgeStatistics(
            round(strengths[a, b], 6),
            p_value=float(f"{p_value:.3g}"),
            conditioning_set=[names[v] for v in conditioning_set],
        )
    return statistics


def _compute_parent_strengths(dag: Graph, likelihood: Likelihood) -> dict[tuple[int, int], float]:
    """Return the strength of each edge of `dag`, by its ascending pair of node indices."""
    return {
        (min(parent, node), max(parent, node)): strength
        for node, parents in enumerate(build_parent_lists(dag.directed_edges, len(dag.nodes)))
        if parents
        for parent, strength in zip(parents, likelihood.compute_strengths(node, parents).tolist())
    }


def _collect_separating_sets(
    names: tuple[str, ...], state: AdjacencySearchState, edges: Int64Vector
) -> SeparatingSets:
    log_p = state.marginal_tests.log_p.astype(np.float32)
    log_p[state.pair_indices] = state.log_p
    is_conditional = state.sepset_sizes > 0
    is_member = np.arange(state.sepsets.shape[1]) < state.sepset_sizes[:, None]
    return SeparatingSets(
        names,
        log_p,
        state.pair_indices[is_conditional],
        state.sepset_sizes[is_conditional],
        state.sepsets[is_member],
        state.pair_indices[constraint_notes.find_withheld_pairs(state, edges)],
    )
