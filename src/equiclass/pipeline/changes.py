"""Estimation of how each mechanism of a fit differs from that in the reference experiment."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

from equiclass.constants import (
    CHANGE_CONFIDENCE,
    MAX_CONTRASTED_MECHANISM_COUNT,
    MIN_BLOCKS_PER_REGIME,
    MIN_CLUSTER_UNIT_COUNT,
    MIN_REVERSAL_CHANGE_COUNT,
)
from equiclass.designs.interventions.contrasts import Contrast, ContrastSample, estimate_contrasts
from equiclass.designs.interventions.targets import select_reference_index
from equiclass.designs.summaries import MechanismChange
from equiclass.designs.time_series.regimes import Regimes
from equiclass.graphs.graph import NamePair
from equiclass.graphs.skeleton import ARROW
from equiclass.graphs.unearned_marks import unorient_edges
from equiclass.graphs.unrolled import format_lagged_name
from equiclass.jit import Float64Matrix, Int64Vector
from equiclass.options import DiscoveryOptions
from equiclass.pipeline.fit import DagFit, Fit
from equiclass.tables.column_types import are_numeric_levels
from equiclass.tables.table import Table


class _Terms(NamedTuple):
    """A column in its own units, or an indicator for each of its `categories`."""

    name: str
    categories: tuple[str | None, ...]
    values: Float64Matrix


type _LaggedName = tuple[str, int]


class _Mechanism(NamedTuple):
    """The contrasts of each category of `response`, and the number that could be estimated."""

    response: _Terms
    parent_keys: frozenset[_LaggedName]
    parents: list[_Terms]
    contrasts: list[tuple[str | None, Contrast]]
    test_count: int


def add_mechanism_changes(table: Table, fit: Fit, options: DiscoveryOptions) -> Fit:
    """Return `fit` with the changes in its summary of the experiments, if it has one."""
    if (summary := fit.experiments) is None:
        return fit
    regimes = fit.lag_matrix.regimes if fit.lag_matrix else None
    experiments = regimes.labels if regimes else table.experiments
    assert experiments is not None
    labels, reference = (
        experiments.labels,
        select_reference_index(experiments, options, fit.lag_matrix),
    )
    sample = _build_sample(table, experiments.codes.astype(np.int64), reference, regimes)
    is_exhaustive = len(table.names) * (len(labels) - 1) <= MAX_CONTRASTED_MECHANISM_COUNT
    compared_rows = {
        e: np.flatnonzero(sample.codes == e) for e in range(len(labels)) if e != reference
    }

    changed_names = {
        e: summary.targets[labels[e]] + summary.shifted[labels[e]] for e in compared_rows
    }

    def fit_mechanism(name: str, parent_keys: frozenset[_LaggedName]) -> _Mechanism:
        response = _encode_column(table, name, 0, regimes)
        sorted_keys = sorted(parent_keys, key=lambda key: (key[1] > 0, key))
        parents = [_encode_column(table, *key, regimes) for key in sorted_keys]
        is_discrete = name in table.levels
        term_count = sum(len(parent.values) for parent in parents) + (1 if is_discrete else 2)
        selected_rows = [
            rows for e, rows in compared_rows.items() if is_exhaustive or name in changed_names[e]
        ]
        contrasts = [
            (category, contrast)
            for category, contrast in _iter_contrasts(
                response, parents, sample, selected_rows, fit.model != "gaussian"
            )
            if not (is_discrete and contrast.kind == "noise")
        ]
        test_count = len(compared_rows) * len(response.values) * term_count
        return _Mechanism(response, parent_keys, parents, contrasts, test_count)

    mechanisms = {name: fit_mechanism(name, _find_parents(fit, name)) for name in table.names}
    unoriented_edges = _find_unoriented_edges(fit)
    test_count = sum(mechanism.test_count for mechanism in mechanisms.values())
    if isinstance(fit, DagFit) and is_exhaustive:
        _reverse_covered_edges(mechanisms, unoriented_edges, fit_mechanism, test_count)
    unoriented_names = {name for name, _ in unoriented_edges}
    changes = [
        _build_change(mechanism, *record, labels, test_count, name in unoriented_names)
        for name, mechanism in mechanisms.items()
        for record in mechanism.contrasts
    ]
    changes.sort(key=lambda c: (labels.index(c.experiment), c.variable, c.kind == "noise"))
    summary = msgspec.structs.replace(summary, reference=labels[reference], changes=changes)
    return replace(fit, experiments=summary)


def _reverse_covered_edges(
    mechanisms: dict[str, _Mechanism],
    edges: list[NamePair],
    fit_mechanism: Callable[[str, frozenset[_LaggedName]], _Mechanism],
    test_count: int,
) -> None:
    """Reverse those of `edges` in `mechanisms` whose reversal needs fewer changes.

    The wrong direction of an edge turns one change into changes at both endpoints. Only edges whose
    endpoints share their other parents are reversed, which keeps the Markov equivalence class.
    """
    max_z_squared = ndtri((1 - CHANGE_CONFIDENCE) / 2 / max(test_count, 1)) ** 2

    def count_changes(*pair: _Mechanism) -> float:
        """Count each significant contrast as 1, and each other as its fraction of significance."""
        contrasts = (contrast for mechanism in pair for _, contrast in mechanism.contrasts)
        return sum(min((c.estimate / c.standard_error) ** 2 / max_z_squared, 1) for c in contrasts)

    has_changed = True
    while has_changed:
        has_changed = False
        for cause, effect in edges:
            shared_keys = mechanisms[cause].parent_keys
            change_count = count_changes(mechanisms[cause], mechanisms[effect])
            if change_count < 1 or mechanisms[effect].parent_keys != shared_keys | {(cause, 0)}:
                continue
            pair = (
                fit_mechanism(cause, shared_keys | {(effect, 0)}),
                fit_mechanism(effect, shared_keys),
            )
            if count_changes(*pair) < change_count - MIN_REVERSAL_CHANGE_COUNT:
                mechanisms[cause], mechanisms[effect] = pair
                has_changed = True


def _build_sample(
    table: Table, codes: Int64Vector, reference: int, regimes: Regimes | None
) -> ContrastSample:
    """Return the rows with their clusters: groups, units, or blocks of a series."""
    if regimes is None:
        # Experiments that are assigned to whole groups are replicated only at that level.
        assigned_levels = [
            level
            for level in table.group_levels
            if len(np.unique(level.codes * (codes.max() + 1) + codes)) == len(level.labels)
        ]
        level = min(assigned_levels, key=lambda level: len(level.labels), default=table.groups)
        groups = None if level is None else level.codes.astype(np.int64)
        return ContrastSample(codes, reference, groups, groups)
    units = table.groups and table.groups.select_rows(regimes.row_indices[0])
    unit_codes = units.codes.astype(np.int64) if units and len(units.labels) > 1 else None
    cluster_codes = unit_codes
    if not units or len(units.labels) < MIN_CLUSTER_UNIT_COUNT:
        max_length = max(int(np.bincount(codes).min()) // MIN_BLOCKS_PER_REGIME, 1)
        cluster_codes = np.arange(len(codes)) // min(math.isqrt(len(codes)), max_length)
    return ContrastSample(
        codes, reference, cluster_codes, unit_codes, regimes.baseline.compute_residuals
    )


def _encode_column(table: Table, name: str, lag: int, regimes: Regimes | None) -> _Terms:
    """Return the terms of `name` at `lag`. Ordered levels that are numbers keep their values."""
    index, levels = table.get_column_index(name), table.levels.get(name, ())
    column = table.values[index]
    column = column if regimes is None else column[regimes.row_indices[lag]]
    categories: tuple[str | None, ...] = (None,)
    values = column[None]
    if name in table.ordinal and are_numeric_levels(levels):
        values = np.interp(values, np.arange(len(levels)), list(map(float, levels)))
    elif levels:
        categories = levels[1:]
        values = np.where(np.isnan(column), np.nan, np.c_[1 : len(levels)] == column)
    if regimes is not None and not lag and len(values) == 1:
        values = values + regimes.bias_correction[index] * np.nanstd(values)
    return _Terms(format_lagged_name(name, lag) if lag else name, categories, values)


def _find_parents(fit: Fit, name: str) -> frozenset[_LaggedName]:
    """Return the name and lag of each parent; in a PAG, of each neighbour that may be one."""
    if isinstance(fit, DagFit):
        parents = sorted(fit.best_dag.parents(name))
    else:
        skeleton, marks = fit.graph.labelled_skeleton, fit.graph.marks
        outgoing = skeleton.get_half_edges(skeleton.get_index(name))
        incoming = skeleton.skeleton.reverse_half_edge[outgoing]
        is_parent = (marks[incoming] == ARROW) & (marks[outgoing] != ARROW)
        parents = skeleton.get_names(skeleton.skeleton.neighbour[outgoing[is_parent]])
    links = (k for k in fit.lagged_links if k.effect == name and k.is_in_point_estimate)
    return frozenset([(parent, 0) for parent in parents] + [(k.cause, k.lag) for k in links])


def _find_unoriented_edges(fit: Fit) -> list[NamePair]:
    """Return both directions of each edge that has no earned arrowhead."""
    graph = unorient_edges(fit.graph, fit.unearned)
    reverse_marks = graph.marks[graph.labelled_skeleton.skeleton.reverse_half_edge]
    is_unoriented = (graph.marks != ARROW) & (reverse_marks != ARROW)
    skeleton = graph.labelled_skeleton.skeleton
    sources, targets = (
        graph.labelled_skeleton.get_names(nodes[is_unoriented])
        for nodes in (skeleton.source, skeleton.neighbour)
    )
    return sorted(zip(sources, targets))


def _iter_contrasts(
    response: _Terms,
    parents: list[_Terms],
    sample: ContrastSample,
    compared_rows: list[Int64Vector],
    is_nonlinear: bool,
) -> Iterator[tuple[str | None, Contrast]]:
    """Yield the contrasts of each category of `response`, for the experiments of `compared_rows`.

    Each experiment is fitted with the reference alone, unless all share a baseline.
    """
    terms = np.vstack([response.values[:0], *(parent.values for parent in parents)])
    reference_rows = np.flatnonzero(sample.codes == sample.reference)
    for category, values in zip(response.categories, response.values):
        if sample.remove_baseline is not None and compared_rows:
            contrasts = estimate_contrasts(values, terms, sample, is_nonlinear)
        else:
            contrasts = []
            for experiment_rows in compared_rows:
                rows = np.concatenate([reference_rows, experiment_rows])
                contrasts += estimate_contrasts(
                    values[rows], terms.take(rows, 1), sample.select_rows(rows), is_nonlinear
                )
        yield from ((category, contrast) for contrast in contrasts)


def _build_change(
    mechanism: _Mechanism,
    category: str | None,
    contrast: Contrast,
    labels: tuple[str, ...],
    test_count: int,
    has_unoriented_edge: bool,
) -> MechanismChange:
    """Return the record of `contrast`, with Bonferroni's correction for `test_count` tests."""
    response, parents = mechanism.response, mechanism.parents
    estimate, error, dof = contrast.estimate, contrast.standard_error, contrast.degrees_of_freedom
    margin = -stdtrit(dof, (1 - CHANGE_CONFIDENCE) / 2 / test_count) * error
    p_value = min(2 * stdtr(dof, -abs(estimate) / error) * test_count, 1.0)
    values = np.array([estimate, estimate - margin, estimate + margin])
    if contrast.kind == "noise":
        values = np.exp(np.minimum(values, math.log(np.finfo(np.float32).max)))
        error *= values[0]
    parent, parent_category = None, None
    if contrast.term_index is not None:
        term_labels = [(p.name, level) for p in parents for level in p.categories]
        parent, parent_category = term_labels[contrast.term_index]
    estimate, low, high = map(_round_digits, values)
    return MechanismChange(
        experiment=labels[contrast.experiment],
        variable=response.name,
        category=category,
        kind=contrast.kind,
        parent=parent,
        parent_category=parent_category,
        estimate=estimate,
        low=low,
        high=high,
        standard_error=_round_digits(error),
        p_value=float(f"{p_value:.3g}"),
        is_significant=bool(p_value < 1 - CHANGE_CONFIDENCE),
        reference_value=_round_digits(contrast.reference_value),
        parents=tuple(p.name for p in parents),
        has_unoriented_edge=has_unoriented_edge,
    )


def _round_digits(value: float) -> float:
    """Return `value` with 8 significant digits, which hides the effect of the order of rows."""
    return float(f"{value:.8g}")
