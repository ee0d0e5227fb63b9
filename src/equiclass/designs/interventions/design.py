"""The interventional design, with trusted targets or with estimated mechanism changes.

With `trust_targets`, an experiment changes its declared targets and nothing else, and the score is
that of GIES (Hauser and Bühlmann 2012). Otherwise `ShiftSearch` estimates the changes, including
those of variables that are not targets.
"""

from dataclasses import replace
from itertools import compress
from typing import NamedTuple, cast

import numpy as np

from equiclass.choices import Model
from equiclass.constants import DRIFT_LOG_ODDS_PENALTY, MIN_EXPERIMENT_CONSTRAINT_LOG_ODDS
from equiclass.designs.design_fit import DesignFit, fit_iid_design, has_group_heterogeneity
from equiclass.designs.interventions import messages
from equiclass.designs.interventions.drift import estimate_group_drift
from equiclass.designs.interventions.likelihoods import BlockModels
from equiclass.designs.interventions.shift_search import ShiftSearch, ShiftSearchResult
from equiclass.designs.interventions.targets import InterventionDesign, build_intervention_design
from equiclass.designs.summaries import ExperimentSummary
from equiclass.designs.time_series.design import fit_time_series_design
from equiclass.designs.time_series.lag_matrix import LagMatrix
from equiclass.designs.time_series.messages import StationaryMechanisms
from equiclass.equivalence.constraints import OrientationConstraint, find_orientation_constraints
from equiclass.equivalence.knowledge import Knowledge
from equiclass.graphs.graph import Graph, NamePair
from equiclass.jit import BoolVector, Int32Matrix
from equiclass.jit.executor import TaskExecutor
from equiclass.messages import Message
from equiclass.options import DiscoveryOptions
from equiclass.scores.dag_scoring import build_parent_lists, compute_reversal_margin
from equiclass.scores.likelihood import DagSearch, Likelihood
from equiclass.tables.table import Table


class _InterventionFit(NamedTuple):
    """A DAG with the orientation evidence of the experiments.

    `orientation_evidence` maps a directed edge to its constraint and log odds. `target_mask` and
    `shifted_mask` have shape (node_count, experiment_count), and mark the targets and the
    off-target changes.
    """

    likelihood: Likelihood
    directed_edges: Int32Matrix
    orientation_evidence: dict[NamePair, tuple[OrientationConstraint, float]]
    target_mask: BoolVector
    shifted_mask: BoolVector
    assumption: Message
    notes: tuple[Message, ...] = ()


def fit_intervention_design(
    table: Table,
    options: DiscoveryOptions,
    search: DagSearch,
    executor: TaskExecutor,
    base_fit: DesignFit | None,
    lag_matrix: LagMatrix | None = None,
) -> DesignFit:
    """Fit the interventional design to `table`, which must have experiment labels.

    `base_fit` is the fit of the other design, if any: that of `lag_matrix`, or else that of
    heterogeneous groups, which supplies the skeleton for the experiments to orient. If no
    variable differs between experiments and the targets are not trusted, the result is the
    observational fit with a note.
    """
    assert table.experiments is not None
    design = build_intervention_design(table, options, lag_matrix)
    declared_mask = design.target_mask > 0

    def summarize_changes(target_mask: BoolVector, shifted_mask: BoolVector) -> ExperimentSummary:
        assert table.experiments is not None
        return ExperimentSummary(
            column=table.experiments.column,
            row_counts=dict(zip(design.labels, design.row_counts.tolist())),
            targets=_group_names_by_label(target_mask, table, design),
            shifted=_group_names_by_label(shifted_mask, table, design),
            are_targets_estimated=options.targets is None,
        )

    if not (options.trust_targets or has_group_heterogeneity(table.experiments, table)):
        notes = design.notes
        if len(design.labels) > 1:
            notes += (messages.HomogeneousExperiments(),)
        observational_fit = base_fit or fit_iid_design(table, options.model, search)
        return observational_fit._replace(
            experiments=summarize_changes(declared_mask, np.zeros_like(declared_mask)),
            notes=observational_fit.notes + notes,
        )
    models = BlockModels(table, design, options, search, lag_matrix)
    shift_search = ShiftSearch(table.names, design, models, search, executor)
    if options.trust_targets:
        intervention_fit = _fit_trusted_targets(table, design, models, search)
    else:
        if base_fit is None or lag_matrix is not None:
            search_result = shift_search.find_dag()
        else:
            min_drift = estimate_group_drift(table, design.reference_index)
            search_result = shift_search.orient_edges(
                base_fit.likelihood, base_fit.directed_edges, min_drift
            )
        intervention_fit = _summarize_shift_search(
            table, design, search_result, options.targets is None
        )
    design_fit = base_fit or DesignFit(
        intervention_fit.likelihood,
        intervention_fit.directed_edges,
        (models.assumption, messages.SharedGraphAssumption()),
    )
    assumptions = design_fit.assumptions
    if design.is_hard:
        assumptions += (messages.HardInterventionAssumption(),)
    evidence = intervention_fit.orientation_evidence.items()
    return design_fit._replace(
        likelihood=intervention_fit.likelihood,
        directed_edges=intervention_fit.directed_edges,
        assumptions=(*assumptions, intervention_fit.assumption),
        log_odds={edge: log_odds for edge, (_, log_odds) in evidence if log_odds > 0},
        orientation_constraints={
            edge: constraint
            for edge, (constraint, log_odds) in evidence
            if log_odds > MIN_EXPERIMENT_CONSTRAINT_LOG_ODDS or options.trust_targets
        },
        soft_constraints={
            edge: constraint for edge, (constraint, log_odds) in evidence if log_odds > 0
        },
        experiments=summarize_changes(intervention_fit.target_mask, intervention_fit.shifted_mask),
        notes=design_fit.notes + design.notes + intervention_fit.notes,
    )


def fit_regime_design(
    lag_matrix: LagMatrix,
    names: tuple[str, ...],
    options: DiscoveryOptions,
    search: DagSearch,
    executor: TaskExecutor,
) -> DesignFit:
    """Fit the interventional design to a series with experiments. `names` are those of the nodes.

    The data model is selected on the rows centred within each regime, since shifts would make the
    noise appear non-Gaussian.
    """
    table, series_table = lag_matrix.lagged_table, lag_matrix.series_table
    assert table.experiments is not None
    codes, values = table.experiments.codes, table.values.copy()
    for v in np.flatnonzero(table.level_counts == 0):
        observed_counts = np.maximum(np.bincount(codes, ~np.isnan(values[v])), 1)
        values[v] -= (np.bincount(codes, np.nan_to_num(values[v])) / observed_counts)[codes]
    centred_matrix = lag_matrix._replace(lagged_table=replace(table, values=values))
    series_fit = fit_time_series_design(centred_matrix, options.model, search)
    node_names = dict(zip(table.names, names))
    node_table = replace(
        table,
        names=names,
        levels={node_names[name]: levels for name, levels in table.levels.items()},
        ordinal=frozenset(node_names[name] for name in table.ordinal),
        groups=None,
        excluded_columns=series_table.excluded_columns,
        unselected_names=series_table.unselected_names,
    )
    options = replace(options, model=cast(Model, series_fit.likelihood.name))
    assumptions = tuple(
        messages.RegimeMechanisms(lag_matrix.max_lag)
        if isinstance(assumption, StationaryMechanisms)
        else assumption
        for assumption in series_fit.assumptions
    )
    series_fit = series_fit._replace(assumptions=assumptions)
    return fit_intervention_design(
        node_table, options, search, executor, series_fit, centred_matrix
    )


def _fit_trusted_targets(
    table: Table, design: InterventionDesign, models: BlockModels, search: DagSearch
) -> _InterventionFit:
    """Fit the GIES score, which assumes that only the declared targets change."""
    blocks = design.build_blocks()
    likelihood = models.build_summed_likelihood(blocks, is_stratified=False)
    directed_edges = search.find_map_dag(likelihood.score)
    constraints = find_orientation_constraints(
        Graph.from_indices(table.names, directed_edges), design.targets, (), Knowledge()
    )
    parents = build_parent_lists(directed_edges, len(blocks))
    index_by_name = {v: i for i, v in enumerate(table.names)}
    # Without a control, both endpoints can have the same blocks, which gives no evidence.
    orientation_evidence = {
        (a, b): (
            constraint,
            compute_reversal_margin(likelihood.score, parents, index_by_name[a], index_by_name[b]),
        )
        for (a, b), constraint in constraints.items()
        if index_by_name[a] < design.variable_count
        and set(blocks[index_by_name[a]]) != set(blocks[index_by_name[b]])
    }
    target_mask = design.target_mask > 0
    return _InterventionFit(
        likelihood,
        directed_edges,
        orientation_evidence,
        target_mask,
        np.zeros_like(target_mask),
        messages.TrustedTargetsAssumption(),
    )


def _summarize_shift_search(
    table: Table,
    design: InterventionDesign,
    search_result: ShiftSearchResult,
    are_targets_estimated: bool,
) -> _InterventionFit:
    """Convert `search_result` to targets, shifts, orientation evidence and notes."""
    likelihood, directed_edges, unadjusted_changes, adjusted_changes, drift = search_result
    names, declared_mask = table.names, design.target_mask > 0
    testable_mask = design.observed_mask & ~design.dose_mask[:, None]
    off_target_mask = (adjusted_changes.states > 0) & ~declared_mask & testable_mask
    target_mask = off_target_mask if are_targets_estimated else declared_mask
    shifted_mask = (
        ((unadjusted_changes.states > 0) | off_target_mask) & ~target_mask & testable_mask
    )
    has_drift = any(drift)
    notes: list[Message] = []
    if has_drift:
        notes.append(
            messages.MechanismDrift(drift.intercept_variance**0.5, drift.slope_variance**0.5)
        )
    if changed := _list_nonempty_labels(off_target_mask, table, design):
        notes.append(messages.EstimatedChanges(changed, are_targets_estimated, has_drift))
    unchanged_mask = (adjusted_changes.states == 0) & declared_mask
    if unchanged := _list_nonempty_labels(unchanged_mask, table, design):
        notes.append(messages.UnchangedTargets(unchanged, has_drift))
    if design.dose_mask.any():
        notes.append(messages.DoseVariables(tuple(compress(names, design.dose_mask))))
    drift_penalty = DRIFT_LOG_ODDS_PENALTY if has_drift else 0.0
    orientation_evidence = {
        edge: (constraint, log_odds - drift_penalty)
        for edge, (constraint, log_odds) in adjusted_changes.compute_orientation_evidence().items()
    }
    return _InterventionFit(
        likelihood,
        directed_edges,
        orientation_evidence,
        target_mask,
        shifted_mask,
        messages.NoCancellationAssumption(),
        tuple(notes),
    )


def _group_names_by_label(
    mask: BoolVector, table: Table, design: InterventionDesign
) -> dict[str, list[str]]:
    """Map each experiment's label to the variables that its column of `mask` selects."""
    return {
        label: [table.names[v] for v in np.flatnonzero(column)]
        for label, column in zip(design.labels, mask.T)
    }


def _list_nonempty_labels(
    mask: BoolVector, table: Table, design: InterventionDesign
) -> messages.VariablesByLabel:
    """Return the items of `_group_names_by_label` that have a variable."""
    names_by_label = _group_names_by_label(mask, table, design)
    return tuple((label, tuple(names)) for label, names in names_by_label.items() if names)
