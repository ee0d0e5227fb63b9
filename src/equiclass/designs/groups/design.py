"""The design for grouped rows: a two-level likelihood, and log odds on edge directions."""

from functools import partial
from itertools import compress

import msgspec
import numpy as np

from equiclass.constants import (
    DEFAULT_GROUP_ALPHA,
    MAX_GROUP_ODDS_ROUND_COUNT,
    MAX_GROUP_TEST_CELL_COUNT,
    MAX_ZERO_MEAN_SLOPE_STRENGTH,
    MIN_ORIENTING_GROUP_COUNT,
)
from equiclass.designs.design_fit import DesignFit, find_map_dag_with_odds
from equiclass.designs.groups import messages
from equiclass.designs.groups.heterogeneity import find_varying_aspects
from equiclass.designs.groups.hierarchy import Hierarchy, build_hierarchy
from equiclass.designs.groups.level_data import (
    LevelData,
    build_adjusted_level_data,
    build_level_data,
)
from equiclass.designs.groups.mixed_model import fit_mechanism
from equiclass.designs.groups.model_selection import select_grouped_model
from equiclass.designs.groups.verdicts import DirectionVerdict, EdgeFamily, GroupOrienter
from equiclass.designs.summaries import GroupEdgeSummary, GroupSummary
from equiclass.equivalence.constraints import OrientationConstraint
from equiclass.errors import InputError
from equiclass.graphs.graph import NamePair, sort_pair
from equiclass.jit import Int32Matrix
from equiclass.jit.executor import TaskExecutor
from equiclass.messages import Message
from equiclass.models.selection import reclassify_ordinal_columns
from equiclass.options import DiscoveryOptions
from equiclass.scores.dag_scoring import build_parent_lists, compute_edge_margins
from equiclass.scores.likelihood import DagSearch, Likelihood
from equiclass.scores.query import Score
from equiclass.tables.table import Table

_MAX_PLOTTED_EDGE_COUNT = 20
"""Number of edges, by decreasing log odds, whose records include points for plotting."""


def check_groups(table: Table) -> None:
    """Raise `InputError` if every row of `table` has a distinct label in a grouping column."""
    for level in table.group_levels:
        if len(level.labels) == table.row_count:
            raise InputError(
                f"Every row has its own {level.column}, so it does not form groups.",
                parameter="group",
                value=level.column,
            )


def add_homogeneous_groups_note(design_fit: DesignFit, table: Table) -> DesignFit:
    """Return `design_fit` with the summary and notes for a `table` whose groups do not differ."""
    first, *others = (GroupSummary(v.column, len(v.labels), {}) for v in table.group_levels)
    notes = [messages.HomogeneousGroups(level.column) for level in table.group_levels]
    summary = msgspec.structs.replace(first, other_levels=others or None)
    return design_fit._replace(groups=summary, notes=(*notes, *design_fit.notes))


def fit_grouped_design(
    table: Table, options: DiscoveryOptions, search: DagSearch, executor: TaskExecutor
) -> DesignFit:
    """Select and fit a multilevel model for a `table` whose groups differ.

    Mean differences between experiments are removed within and between groups.
    """
    hierarchy = build_hierarchy(table)
    table = reclassify_ordinal_columns(table, options.model, search)
    levels = build_level_data(table, hierarchy)
    executor.compile_kernels(fit_mechanism)
    likelihood, directed_edges, assumption = select_grouped_model(
        table, hierarchy, levels[-1].data, options.model, search, options.uses_tests
    )
    summaries, notes = _describe_levels(table.names, hierarchy, levels)
    finest = summaries[-1]
    if zero_mean_edges := _find_zero_mean_slopes(likelihood, table.names, directed_edges):
        notes.append(messages.ZeroMeanSlopes(finest.column, zero_mean_edges))
    if table.experiments is not None:
        levels = build_adjusted_level_data(table, hierarchy)
    assert table.groups is not None
    return DesignFit(
        likelihood,
        directed_edges,
        (assumption, messages.ExchangeableRows(finest.column, finest.group_count)),
        groups=_nest_summaries(summaries, table.groups.column),
        notes=tuple(notes),
        add_orientation_evidence=partial(
            _add_group_evidence, table.names, levels, summaries, options, search, executor
        ),
    )


def _describe_levels(
    names: tuple[str, ...], hierarchy: Hierarchy, levels: list[LevelData]
) -> tuple[list[GroupSummary], list[Message]]:
    """Return a summary of each level, and notes on its columns and its number of groups."""
    summaries = []
    notes: list[Message] = []
    for index, (column, data, _) in enumerate(levels):
        group_count = len(hierarchy.levels[index].labels)
        own_names = tuple(compress(names, hierarchy.own_levels == index))
        summaries.append(GroupSummary(column, group_count, {}, list(own_names)))
        if own_names and column in hierarchy.undeclared:
            notes.append(messages.UndeclaredLevel(group_count, own_names))
        elif own_names:
            notes.append(messages.GroupLevelColumns(column, group_count, own_names))
        usable_group_count = int(np.count_nonzero(data.grouping.sizes > 1))
        if usable_group_count < MIN_ORIENTING_GROUP_COUNT:
            reason = messages.TooFewGroups(usable_group_count, MIN_ORIENTING_GROUP_COUNT)
            notes.append(messages.NoOrientationByGroups(column, reason))
    return summaries, notes


def _nest_summaries(summaries: list[GroupSummary], column: str) -> GroupSummary:
    """Return the summary of the level `column`, with the others as its `other_levels`."""
    first, *others = sorted(summaries, key=lambda summary: summary.column != column)
    return msgspec.structs.replace(first, other_levels=others or None)


def _add_group_evidence(
    names: tuple[str, ...],
    levels: list[LevelData],
    summaries: list[GroupSummary],
    options: DiscoveryOptions,
    search: DagSearch,
    executor: TaskExecutor,
    design_fit: DesignFit,
    score: Score,
) -> DesignFit:
    """Return `design_fit` with log odds and verdicts for the edges of the best DAG.

    The log odds can change the best DAG under `score`, so both steps repeat until the edge
    families are unchanged, for at most `MAX_GROUP_ODDS_ROUND_COUNT` rounds.
    """
    orienter, directed_edges = GroupOrienter(names, levels, options), design_fit.directed_edges
    if design_fit.likelihood.name == "categorical":
        score = design_fit.likelihood.score  # not score equivalent: predicts directions better
    verdicts: list[DirectionVerdict] = []
    log_odds, families = dict(design_fit.log_odds), None
    for _ in range(MAX_GROUP_ODDS_ROUND_COUNT):
        previous_families, families = families, _build_edge_families(directed_edges, levels, search)
        if families == previous_families or executor.timed_out:
            break
        verdicts = orienter.compute_verdicts(families, executor)
        log_odds = dict(design_fit.log_odds)
        for verdict in verdicts:
            a, b = verdict.arrow
            net_log_odds = verdict.log_odds + log_odds.pop((a, b), 0.0) - log_odds.pop((b, a), 0.0)
            log_odds[(a, b) if net_log_odds > 0 else (b, a)] = abs(net_log_odds)
        directed_edges = find_map_dag_with_odds(score, log_odds, names, directed_edges, search)
    edge_directions = {
        sort_pair(names[a], names[b]): [names[a], names[b]] for a, b in directed_edges.tolist()
    }
    verdict_by_edge = {
        edge: v for v in verdicts if (edge := sort_pair(*v.arrow)) in edge_directions
    }
    ranked_edges = sorted(verdict_by_edge, key=lambda edge: -verdict_by_edge[edge].log_odds)
    plotted_edges = ranked_edges[:_MAX_PLOTTED_EDGE_COUNT]
    alpha = options.alpha or DEFAULT_GROUP_ALPHA
    summaries = [
        msgspec.structs.replace(
            summary,
            varying=_find_varying_mechanisms(names, level, directed_edges, alpha, executor),
            correlation_scale=round(scale, 2),
        )
        for summary, level, scale in zip(summaries, levels, orienter.correlation_scales)
    ]
    assert design_fit.groups is not None
    return design_fit._replace(
        directed_edges=directed_edges,
        assumptions=(
            *design_fit.assumptions,
            messages.IndependentMechanisms(max(orienter.correlation_scales)),
        ),
        log_odds=log_odds,
        soft_constraints={
            v.arrow: _build_constraint(v) for v in verdict_by_edge.values() if v.log_odds > 0
        }
        | dict(design_fit.soft_constraints),
        group_edges={
            edge: _summarize_verdict(v, edge_directions[edge], edge in plotted_edges)
            for edge, v in verdict_by_edge.items()
        },
        reasons={edge: v.reason for edge, v in verdict_by_edge.items() if v.verdict != "oriented"},
        conflicts=frozenset(edge for edge, v in verdict_by_edge.items() if v.verdict == "conflict"),
        groups=_nest_summaries(summaries, design_fit.groups.column),
        notes=design_fit.notes + _build_notes(summaries, verdict_by_edge),
    )


def _build_edge_families(
    directed_edges: Int32Matrix, levels: list[LevelData], search: DagSearch
) -> list[EdgeFamily]:
    """Return the endpoints and covariates of each edge that some level can test.

    The covariates are the other parents of the child, and every group-level variable adjacent to
    both endpoints, since it may be an observed confounder.
    """
    node_count, position = len(search.node_order), np.argsort(search.node_order).tolist()
    parents = build_parent_lists(directed_edges, node_count)
    adjacency = np.zeros((node_count, node_count), bool)
    adjacency[directed_edges, directed_edges[:, ::-1]] = True
    is_testable = np.array([level.is_testable for level in levels])
    is_group_level, families = ~is_testable.all(0), []
    for a, b in directed_edges[is_testable[:, directed_edges].all(2).any(0)].tolist():
        shared_neighbours = np.flatnonzero(adjacency[a] & adjacency[b] & is_group_level).tolist()
        node_sets = (a, b), {*parents[b], *shared_neighbours} - {a}
        families.append(
            tuple(v for node_set in node_sets for v in sorted(node_set, key=position.__getitem__))
        )
    return sorted(families, key=lambda family: [position[v] for v in family])


def _build_constraint(verdict: DirectionVerdict) -> OrientationConstraint:
    if verdict.verdict == "oriented":
        return OrientationConstraint("groups", verdict.reason)
    return OrientationConstraint("groups", messages.SupportingOdds(verdict.log_odds))


def _summarize_verdict(
    verdict: DirectionVerdict, best_guess: list[str], include_points: bool
) -> GroupEdgeSummary:
    shares = {column: round(value, 3) for column, value in verdict.level_log_odds.items()}
    return GroupEdgeSummary(
        verdict=verdict.verdict,
        best_guess=best_guess,
        log_odds=round(verdict.log_odds, 3),
        robustness=verdict.robustness,
        reason=str(verdict.reason),
        tests=verdict.build_test_records(include_points),
        level_log_odds=shares if len(shares) > 1 else None,
    )


def _find_varying_mechanisms(
    names: tuple[str, ...],
    level: LevelData,
    directed_edges: Int32Matrix,
    alpha: float,
    executor: TaskExecutor,
) -> dict[str, list[str]]:
    """Return the aspects that vary between groups, by name of testable variable.

    `alpha` is Bonferroni-corrected for the variables and the 3 aspects.
    """
    parents, sample = build_parent_lists(directed_edges, len(names)), level.data.fitting_sample
    node_alpha = alpha / 3 / len(names)

    def find_node_aspects(node: int) -> list[str]:
        family = sample.select_complete_cases([node, *parents[node]])
        thinned_family = family.thin_groups(MAX_GROUP_TEST_CELL_COUNT // len(names))
        if thinned_family is not family:
            aspects = find_varying_aspects(thinned_family, node_alpha)
            if len(aspects) == 2 + bool(parents[node]):  # more groups can't add an aspect
                return aspects
        return find_varying_aspects(family, node_alpha)

    nodes = np.flatnonzero(level.is_testable).tolist()
    aspect_lists = executor.map_tasks(
        find_node_aspects, nodes, lambda: "testing which mechanisms vary"
    )
    return {names[node]: aspects for node, aspects in zip(nodes, aspect_lists) if aspects}


def _find_zero_mean_slopes(
    likelihood: Likelihood, names: tuple[str, ...], directed_edges: Int32Matrix
) -> tuple[NamePair, ...]:
    """Return the weak edges whose score margin far exceeds that of a fixed slope."""
    parents, pairs = build_parent_lists(directed_edges, len(names)), []
    for node, margins in enumerate(compute_edge_margins(likelihood.score, parents)):
        if not parents[node]:
            continue
        strengths = likelihood.compute_strengths(node, parents[node])
        for parent, strength, margin in zip(parents[node], strengths, margins):
            is_weak = abs(strength) < MAX_ZERO_MEAN_SLOPE_STRENGTH
            if is_weak and margin > 2 * likelihood.effective_sample_size * strength**2:
                pairs.append(sort_pair(names[parent], names[node]))
    return tuple(sorted(pairs))


def _build_notes(
    summaries: list[GroupSummary], verdicts: dict[NamePair, DirectionVerdict]
) -> tuple[Message, ...]:
    notes: list[Message] = []
    for summary in summaries:
        parameters = tuple((name, tuple(aspects)) for name, aspects in summary.varying.items())
        notes.append(messages.VaryingMechanisms(summary.column, parameters))
    if conflicts := sorted(pair for pair, v in verdicts.items() if v.verdict == "conflict"):
        notes.append(messages.ConflictingPairs(tuple(conflicts)))
    return tuple(notes)
