"""Checks of the graph against the data, using the data model's independence test."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from equiclass.diagnostics import messages
from equiclass.diagnostics.assumption_checks import (
    CHECK_ALPHA,
    Check,
    CheckContext,
    CheckDefinition,
    compute_critical_z,
    subsample_evenly,
)
from equiclass.diagnostics.latent_factors import find_factors
from equiclass.graphs.reachability import find_possible_descendants
from equiclass.jit.deadline import run_within_budget

INDEPENDENCE_CHECK = CheckDefinition("independences")
CONFOUNDING_CHECK = CheckDefinition("hidden causes")

_MIN_ROW_COUNT = 20
"""Minimum number of independent rows for the independence tests to run."""
_DEPENDENCE_LOG_P = math.log(1e-6)
"""Log p-value below which a pair counts as dependent."""
_INDEPENDENCE_LOG_P = math.log(0.1)
"""Log p-value above which a pair counts as independent."""
_MAX_PATTERN_COUNT = 400
"""Maximum number of subgraphs tested for path cancellation."""
_MAX_COINCIDENCE_PROBABILITY = 0.15
"""Coincidence probability below which a cancellation is evidence of confounding."""


class _Violation(NamedTuple):
    """A dependence between `node` and a non-parent `predecessor`, given the node's parents."""

    log_p: float
    node: int
    predecessor: int


def run_graph_checks(context: CheckContext) -> list[Check]:
    """Return the independence and confounding checks; none if `context.dag` is None."""
    if context.dag is None:
        return []
    definitions = (INDEPENDENCE_CHECK, CONFOUNDING_CHECK)
    if context.build_ci_test is None:
        return [check.report_untested(messages.NotTested("custom_model")) for check in definitions]
    iid_table = run_within_budget(lambda: context.iid_table)
    if iid_table is not None and iid_table.row_count < _MIN_ROW_COUNT:
        reason = messages.TooFewIndependentRows(iid_table.row_count, context.row_scope)
        checks = [definition.report_untested(reason) for definition in definitions]
        if conflicts := _list_group_conflicts(context):
            checks[1] = _report_confounding(conflicts)
        return checks
    return [
        INDEPENDENCE_CHECK.run(_check_independences, context),
        CONFOUNDING_CHECK.run(_check_confounding, context),
    ]


def _compute_test_budget(context: CheckContext) -> int:
    """Return a limit on the test count that keeps the checks a small part of a run."""
    if context.model in ("gaussian", "rank") and not context.table.levels:
        return 200_000
    row_budget = 10**8 if context.model == "categorical" else 10**6
    return max(row_budget // context.iid_table.row_count, 50)


def _describe_test(
    context: CheckContext, a: int, b: int, conditioning_set: list[int], log_p: float
) -> messages.ConditionalTest:
    names = context.table.names
    conditioning_names = tuple(names[node] for node in sorted(conditioning_set))
    return messages.ConditionalTest(names[a], names[b], conditioning_names, float(log_p))


def _test_markov_property(context: CheckContext) -> tuple[int, list[_Violation]]:
    """Return the test count and the rejections, by ascending p-value.

    By the ordered local Markov property of `context.dag`, each node is independent of its
    non-parent predecessors, conditional on its parents.
    """
    order = np.array(context.node_order)
    max_node_count = 2 * _compute_test_budget(context) // len(order)
    test_count, candidates = 0, []
    for order_index in subsample_evenly(range(len(order))[::-1], max_node_count):
        node = context.node_order[order_index]
        parents = context.parents[node]
        predecessors = np.setdiff1d(order[:order_index], parents, assume_unique=True)
        if len(predecessors):
            log_p = context.compute_log_p_values(node, parents, predecessors)  # type: ignore[arg-type]
            test_count += len(predecessors)
            candidates += [
                _Violation(log_p[index], node, int(predecessors[index]))
                for index in np.flatnonzero(log_p < math.log(CHECK_ALPHA / test_count))
            ]
    return test_count, sorted(
        candidate
        for candidate in candidates
        if candidate.log_p < math.log(CHECK_ALPHA / test_count)
    )


def _check_independences(context: CheckContext) -> Check:
    """Test the independences that `context.dag` implies, and grade any rejections."""
    test_count, rejected = _test_markov_property(context)
    if not test_count:
        return INDEPENDENCE_CHECK.report_untested(messages.NotTested("complete_graph"))
    if not rejected:
        return INDEPENDENCE_CHECK.report_passed(
            messages.IndependencesHold(test_count, context.row_scope)
        )
    # The overdispersion divides each squared z-score.
    critical_z = compute_critical_z(test_count) * math.sqrt(context.overdispersion or 1)
    log_p_threshold = math.log(2) + log_ndtr(-critical_z)
    severe = [
        violation
        for violation in rejected
        if _is_adjacency_forbidden(context, violation.node, violation.predecessor)
        or (
            violation.log_p < log_p_threshold
            and _affects_earned_edge(context, violation.node, violation.predecessor)
        )
    ]
    log_p, node, predecessor = (severe or rejected)[0]
    severity: Literal["severe", "within_overdispersion", "no_affected_arrow"] = "severe"
    if not severe:
        severity = "within_overdispersion" if log_p >= log_p_threshold else "no_affected_arrow"
    example = _describe_test(context, predecessor, node, context.parents[node], log_p)
    finding = messages.IndependencesRejected(
        len(rejected), test_count, context.row_scope, example, severity
    )
    if not severe:
        return INDEPENDENCE_CHECK.report_violation(finding, is_minor=True)
    variables = sorted({context.table.names[node] for _, *pair in severe for node in pair})
    return INDEPENDENCE_CHECK.report_violation(finding, "review_missing_edges", variables)


def _is_adjacency_forbidden(context: CheckContext, node: int, predecessor: int) -> bool:
    """Return whether prior knowledge excludes each edge between `node` and `predecessor`.

    It does if it forbids a direction, or requires a directed path that the edge would close into a
    cycle. A dependence then contradicts the knowledge. The overdispersion cannot account for it,
    because such dependences inflate that estimate.
    """
    names, knowledge = context.table.names, context.knowledge
    a, b = names[node], names[predecessor]
    return all(
        knowledge.get_violation_reason(cause, effect)
        or cause in find_possible_descendants(context.required_graph, [effect])
        for cause, effect in ((a, b), (b, a))
    )


def _affects_earned_edge(context: CheckContext, node: int, predecessor: int) -> bool:
    """Return whether an earned edge may rely on the non-adjacency of `node` and `predecessor`."""
    a, b = context.table.names[node], context.table.names[predecessor]
    assert context.dag is not None
    return any(
        context.dag.adjacent(neighbour, target)
        for source, target in ((a, b), (b, a))
        for edge in context.get_incident_earned_edges([source])
        for neighbour in set(edge) - {source}
    )


def _check_confounding(context: CheckContext) -> Check:
    """Check for latent factors, conflicting group evidence and path cancellation."""
    max_pattern_count = min(_compute_test_budget(context) // 2, _MAX_PATTERN_COUNT)
    cancellations = list(_iter_cancelling_edges(context, max_pattern_count))
    signs = [*_iter_latent_factors(context), *_list_group_conflicts(context)]
    signs += [
        cancellation
        for probability, cancellation in cancellations
        if probability < _MAX_COINCIDENCE_PROBABILITY
    ]
    if signs:
        return _report_confounding(signs)
    if cancellations:
        _, cancellation = cancellations[0]
        finding = messages.CoincidentalCancellation(cancellation)
        return CONFOUNDING_CHECK.report_violation(finding, is_minor=True)
    return CONFOUNDING_CHECK.report_passed(messages.NoConfoundingDetected())


def _report_confounding(signs: list[messages.ConfoundingSign]) -> Check:
    finding = messages.ConfoundingDetected(signs[0], len(signs))
    variables = sorted({name for sign in signs for name in sign.variables})
    return CONFOUNDING_CHECK.report_violation(finding, "allow_confounders", variables)


def _list_group_conflicts(context: CheckContext) -> list[messages.ConfoundingSign]:
    return [messages.ConflictingGroupEvidence(pair) for pair in sorted(context.conflicting_pairs)]


def _iter_cancelling_edges(
    context: CheckContext, max_pattern_count: int
) -> Iterator[tuple[float, messages.PathCancellation]]:
    """Yield (coincidence probability, finding) for each edge that cancels a path.

    A DAG can represent a -> b <-> c <- d only with b -> c and an edge a -> c that cancels the path
    a -> b -> c. The probability is that of any tested pattern cancelling as closely by coincidence.
    """
    parents, names = context.parents, context.table.names
    parent_sets = list(map(set, parents))

    def iter_parent_sets(b: int, c: int) -> Iterator[list[int]]:
        """Yield the parents of `b`, or if it has none, each child with no other parent.

        Only children that are parents of `c` qualify. The edge to such a child is reversible.
        """
        if parent_sets[b]:
            yield parents[b]
        else:
            yield from ([a] for a in parents[c] if parent_sets[a] == {b})

    patterns = (
        (grandparents, b, c)
        for c in context.node_order
        for b in parents[c]
        for grandparents in iter_parent_sets(b, c)
        if parent_sets[c].issuperset(grandparents)
        and any(b not in parent_sets[d] for d in parent_sets[c] - {b, *grandparents})
    )
    selected_patterns = list(islice(patterns, max_pattern_count))
    for grandparents, b, c in selected_patterns:
        other_parents = sorted(parent_sets[c] - {b, *grandparents})
        reduced_log_p = context.compute_log_p_values(c, other_parents, grandparents)
        if reduced_log_p.min() < _INDEPENDENCE_LOG_P:
            continue
        a = grandparents[0]
        full_log_p = context.compute_log_p_values(c, [v for v in parents[c] if v != a], [a])[0]
        if full_log_p < _DEPENDENCE_LOG_P:
            reduced_z, full_z = -ndtri_exp(np.array([reduced_log_p[0], full_log_p]) - math.log(2))
            pattern_probability = (max(reduced_z, 0.5) / full_z) ** len(grandparents)
            test = _describe_test(context, a, c, other_parents, reduced_log_p[0])
            cancellation = messages.PathCancellation((names[a], names[b], names[c]), test)
            yield len(selected_patterns) * pattern_probability, cancellation


def _iter_latent_factors(context: CheckContext) -> Iterator[messages.ConfoundingSign]:
    table = context.iid_table
    numeric_nodes = np.flatnonzero(table.level_counts <= 2)
    adjacency = np.zeros((len(table.names),) * 2, bool)
    for node, parents in enumerate(context.parents):
        adjacency[node, parents] = adjacency[parents, node] = True
    submatrix = np.ix_(numeric_nodes, numeric_nodes)
    clusters = find_factors(table.correlation[submatrix], table.row_count, adjacency[submatrix])
    for factor_count, columns in clusters:
        variables = tuple(table.names[node] for node in numeric_nodes[columns])
        yield messages.LatentFactors(variables, factor_count)
