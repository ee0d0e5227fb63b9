"""Construction of the fit: a mark of the point estimate is earned if the posterior compels it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import cast

import msgspec

from equiclass.constants import MAX_TAIL_EDGE_COUNT
from equiclass.designs.summaries import LaggedLink, LagSummary
from equiclass.equivalence.knowledge import Knowledge
from equiclass.equivalence.mark_reasons import explain_marks
from equiclass.graphs.graph import Graph, NamePair, sort_pair
from equiclass.graphs.mag import from_adjacency_marks
from equiclass.graphs.pag import IndexPair
from equiclass.graphs.skeleton import CIRCLE, TAIL
from equiclass.graphs.unearned_marks import unorient_edges
from equiclass.jit.deadline import run_within_budget
from equiclass.jit.executor import TaskExecutor
from equiclass.lazy import Lazy, LazyEdgeMapping
from equiclass.messages import Message
from equiclass.pipeline import messages
from equiclass.pipeline.earned_graph import list_added_pairs, select_probable_edges
from equiclass.pipeline.fit import (
    BaseFit,
    DagFit,
    EdgeStatistics,
    Fit,
    PagFit,
    PriorSummary,
)
from equiclass.pipeline.point_estimates import DagEstimate, PagEstimate
from equiclass.pipeline.posterior import SampledPosterior, find_knowledge_conflict, sample_mags
from equiclass.pipeline.problem import StructureLearningProblem
from equiclass.posterior.dag_posterior import DagPosterior
from equiclass.scores.dag_scoring import build_parent_lists


def build_fit(
    problem: StructureLearningProblem,
    posterior: SampledPosterior,
    estimate: DagEstimate | PagEstimate,
) -> Fit:
    """Return the fit of the problem's variables, with the marks that are not earned."""
    options, design_fit = problem.options, posterior.design_fit
    names = problem.table.names
    reasons: Mapping[NamePair, Message]
    if isinstance(estimate, DagEstimate):
        graph, reasons = estimate.equivalence_class.graph, estimate.reasons
        unearned = estimate.contradicted_edges | find_unearned_edges(
            graph, options.knowledge, posterior.is_earned
        )
    else:
        graph = from_adjacency_marks(names, estimate.pag.read_marks(), "pag")
        certainties = _find_unearned_marks(problem, estimate)
        unearned = frozenset((names[a], names[b]) for a, b in certainties)
        reasons = LazyEdgeMapping(
            partial(
                explain_marks,
                estimate.pag,
                problem.names,
                options.knowledge,
                certainties,
                len(names),
            )
        )
    earned_graph = unorient_edges(graph, unearned)
    if options.certainty and not options.uses_tests:
        draws = estimate.posterior if isinstance(estimate, PagEstimate) else posterior.dags
        earned_graph = select_probable_edges(
            earned_graph, draws.restrict_nodes(len(names)), options
        )
    all_statistics = LazyEdgeMapping(estimate.compute_statistics)
    edge_statistics: Mapping[NamePair, EdgeStatistics] = LazyEdgeMapping(
        lambda: (
            _select_statistics(all_statistics, problem, posterior)
            | _compute_added_statistics(list_added_pairs(earned_graph, graph), problem, posterior)
        )
    )
    if options.score:  # an exception in the user's score must be raised by `discover`
        edge_statistics = dict(edge_statistics)
    collect_sets = estimate.collect_separating_sets
    base = BaseFit(
        method=options.resolved_method,
        model=design_fit.likelihood.name,
        graph=graph,
        earned_graph=earned_graph,
        unearned=unearned,
        edge_statistics=edge_statistics,
        reasons=reasons,
        assumptions=(*design_fit.assumptions, *_iter_assumptions(problem, estimate)),
        notes=_defer_value(problem, lambda: tuple(_iter_notes(problem, posterior, estimate))),
        prior=_defer_value(problem, partial(_summarize_prior, posterior)),
        groups=design_fit.groups,
        experiments=design_fit.experiments,
        time=_summarize_lags(problem, posterior, all_statistics),
        ci_test=estimate.ci_test,
        separating_sets=collect_sets and _defer_value(problem, collect_sets),
        lag_matrix=problem.lag_matrix,
        build_test=design_fit.likelihood.build_test,
    )
    if isinstance(estimate, PagEstimate):
        mags = estimate.posterior.restrict_nodes(len(names))
        return PagFit(**vars(base), best_mag=estimate.best_mag, posterior=mags)
    return DagFit(
        **vars(base),
        equivalence_class=estimate.equivalence_class,
        best_dag=estimate.best_dag,
        posterior=_defer_value(problem, partial(_get_finished_draws, posterior)),
        tail_certainties=LazyEdgeMapping(
            partial(_compute_tail_certainties, problem, posterior, earned_graph.directed)
        ),
        lag_covariance=problem.lag_matrix and problem.lag_matrix.lag_covariance,
    )


def _defer_value[Value](
    problem: StructureLearningProblem, compute_value: Callable[[], Value]
) -> Value:
    """Return the value, or at a `certainty` of 0 one that is computed only if it is read.

    A time limit and an exception in the user's callback concern the call of `discover` itself.
    """
    options = problem.options
    if options.certainty or options.time_limit or options.score or options.test:
        return compute_value()
    return cast(Value, Lazy(compute_value))  # a lazy field returns its value


def _get_finished_draws(posterior: SampledPosterior) -> DagPosterior | None:
    dags = posterior.dags
    return None if dags.is_unfinished else dags.restrict_nodes(len(posterior.problem.table.names))


def _summarize_prior(posterior: SampledPosterior) -> PriorSummary | None:
    prior, weight = posterior.model.prior, posterior.model.misspecification_weight
    return prior and PriorSummary(prior.overdispersion, prior.edge_penalty, weight)


def find_unearned_edges(
    graph: Graph, knowledge: Knowledge, is_earned: Callable[[str, str], bool]
) -> frozenset[NamePair]:
    """Return the directed edges that neither reach `certainty` nor follow from the knowledge."""
    return frozenset(
        (a, b)
        for a, b in graph.directed
        if not is_earned(a, b)
        and (knowledge.get_violation_reason(b, a) is None or b in knowledge.exogenous)
    )


def _find_unearned_marks(
    problem: StructureLearningProblem, estimate: PagEstimate
) -> dict[IndexPair, float]:
    """Return the certainty of each mark that neither reaches `certainty` nor is known."""
    names, options, certainties = problem.table.names, problem.options, {}
    for a, node_marks in enumerate(estimate.pag.read_marks()[: len(names)]):
        for b, mark in node_marks.items():
            if b >= len(names) or mark == CIRCLE:
                continue
            certainty = estimate.posterior.get_certainty(names[a], names[b], mark)
            is_known = mark == options.knowledge.get_known_mark(names[a], names[b])
            if certainty < options.certainty and not is_known:
                certainties[a, b] = certainty
    return certainties


def _select_statistics(
    statistics: Mapping[NamePair, EdgeStatistics],
    problem: StructureLearningProblem,
    posterior: SampledPosterior,
) -> dict[NamePair, EdgeStatistics]:
    """Return the statistics of the edges between variables, with the evidence of groups."""
    variables, group_edges = set(problem.table.names), posterior.design_fit.group_edges
    return {
        pair: msgspec.structs.replace(value, groups=group_edges.get(pair))
        for pair, value in statistics.items()
        if variables.issuperset(pair)
    }


def _compute_added_statistics(
    pairs: list[NamePair], problem: StructureLearningProblem, posterior: SampledPosterior
) -> dict[NamePair, EdgeStatistics]:
    """Return the strength of each pair if it joined the MAP DAG in its more probable direction."""
    names, statistics = problem.names, {}
    parents = build_parent_lists(posterior.map_dag, len(names)) if pairs else []
    for a, b in pairs:
        edge = max((a, b), (b, a), key=lambda edge: posterior.dags.get_edge_probability(*edge))
        tail, head = map(names.index, edge)
        family = list(dict.fromkeys([tail, *parents[head]]))
        strength = posterior.design_fit.likelihood.compute_strengths(head, family).item(0)
        statistics[sort_pair(a, b)] = EdgeStatistics(round(strength, 6))
    return statistics


def _summarize_lags(
    problem: StructureLearningProblem,
    posterior: SampledPosterior,
    statistics: Mapping[NamePair, EdgeStatistics],
) -> LagSummary | None:
    """Return the lag structure, with every lagged link of a draw or of the point estimate."""
    lag_matrix, names, series_count = problem.lag_matrix, problem.names, len(problem.table.names)
    if lag_matrix is None:
        return None
    if posterior.mags is None:
        dags = replace(posterior.dags, exogenous=frozenset())  # these depend on their own past
        pairs = dags.draws.directed_edges
        get_probability, get_certainty = dags.get_edge_probability, dags.get_certainty
    else:
        mags = posterior.mags.posterior
        pairs = mags.half_edges
        get_probability = mags.get_adjacency_probability
        get_certainty = mags.get_adjacency_certainty
    indices = {name: index for index, name in enumerate(names)}
    candidates = {(a, b) for a, b in pairs.tolist()}
    candidates |= {
        (max(i, j), min(i, j)) for i, j in (map(indices.__getitem__, p) for p in statistics)
    }
    links = []
    for a, b in candidates:
        if not a >= series_count > b:
            continue
        edge = statistics.get(sort_pair(names[a], names[b]))
        probability = round(get_probability(names[a], names[b]), 4)
        if edge or probability:
            is_certain = get_certainty(names[a], names[b]) >= problem.options.certainty
            links.append(
                LaggedLink(
                    cause=names[a % series_count],
                    effect=names[b],
                    lag=a // series_count,
                    is_in_point_estimate=edge is not None,
                    is_earned=edge is not None and is_certain,
                    probability=probability,
                    strength=edge.strength if edge else None,
                    margin=edge.margin if edge else None,
                )
            )
    assert problem.options.time is not None
    return LagSummary(
        problem.options.time,
        str(lag_matrix.step),
        lag_matrix.max_lag,
        lag_matrix.lagged_table.row_count,
        {str(term): list(names) for term, names in lag_matrix.removed_terms.items()},
        sorted(links, key=lambda link: (link.cause, link.effect, link.lag)),
    )


def _iter_assumptions(
    problem: StructureLearningProblem, estimate: DagEstimate | PagEstimate
) -> Iterator[Message]:
    has_time = problem.lag_matrix is not None
    yield messages.CausalStructure(isinstance(estimate, PagEstimate), has_time)
    yield messages.Faithfulness()
    if estimate.ci_test is not None:
        yield messages.SignificanceLevel(estimate.ci_test.name, estimate.ci_test.alpha)
    if problem.options.knowledge:
        yield messages.CorrectKnowledge()


def _iter_notes(
    problem: StructureLearningProblem,
    posterior: SampledPosterior,
    estimate: DagEstimate | PagEstimate,
) -> Iterator[Message]:
    if isinstance(estimate, PagEstimate):
        yield messages.PagLegend()
        if problem.lag_matrix is not None:
            yield messages.ConfoundedLags()
    yield from posterior.design_fit.notes
    yield from estimate.build_notes()
    if problem.reports_conflicts and (conflict := find_knowledge_conflict(problem, posterior)):
        yield conflict


def _compute_tail_certainties(
    problem: StructureLearningProblem, posterior: SampledPosterior, edges: frozenset[NamePair]
) -> dict[NamePair, float]:
    """Return the certainty of a tail on each of `edges` if hidden causes are allowed.

    The result is empty for a custom model, for a series, for a large graph and after a timeout.
    """
    options, search = problem.options, problem.search
    is_supported = not (options.score or options.test or problem.lag_matrix)
    is_affordable = len(posterior.map_dag) <= MAX_TAIL_EDGE_COUNT
    if not (edges and is_supported and is_affordable) or posterior.dags.is_unfinished:
        return {}
    with search.executor.time_budget.activate():
        search = replace(search, executor=TaskExecutor(search.executor.thread_count))
        problem = replace(problem, search=search)
        mags = run_within_budget(lambda: sample_mags(problem, posterior).posterior, "survives")
    if mags is None:
        return {}
    return {
        (a, b): 1.0
        if options.knowledge.get_known_mark(b, a) == TAIL
        else round(mags.get_certainty(b, a, TAIL), 4)
        for a, b in sorted(edges)
    }
