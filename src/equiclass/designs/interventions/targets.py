"""Intervention targets, validated against the table and encoded as masks."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from equiclass.constants import MIN_BLOCK_ROW_COUNT
from equiclass.designs.block_scores import Block
from equiclass.designs.interventions import messages
from equiclass.designs.time_series.lag_matrix import LagMatrix
from equiclass.errors import InputError, build_unknown_name_error, format_list
from equiclass.jit import BoolMatrix, BoolVector, Int8Matrix, Int32Vector, Int64Vector
from equiclass.messages import Message
from equiclass.options import DiscoveryOptions
from equiclass.tables.table import RowLabels, Table

_CONTROL_LABELS = frozenset({"baseline", "control", "observational", "reference"})
"""The labels that make an experiment the reference if no control is declared."""


class InterventionDesign(NamedTuple):
    """The experiments of a table and their targets.

    Attributes
    ----------
    labels : tuple of str
        The label of each experiment.
    codes : ndarray of shape (row_count,)
        The experiment index of each row.
    row_counts : ndarray of shape (experiment_count,)
        The number of rows in each experiment.
    targets : dict
        The names of the targets, by label.
    target_mask : ndarray of shape (node_count, experiment_count)
        Nonzero where the experiment targets the variable.
    is_hard : bool
        Whether interventions remove the dependence of their targets on their parents.
    reference_index : int
        The largest declared control; failing that, the largest experiment without targets;
        failing that, the largest experiment. A label such as "control", and then the earliest
        period of a series, takes precedence over size.
    notes : tuple of Message
        Messages for the user about the declared targets.
    observed_mask : ndarray of shape (node_count, experiment_count)
        True where the variable has at least one value in the experiment.
    dose_mask : ndarray of shape (node_count,)
        True for the variables that are constant within each experiment.
    variable_count : int
        The number of nodes with a mechanism. Any later nodes are lags, which are only parents.
    """

    labels: tuple[str, ...]
    codes: Int32Vector
    row_counts: Int64Vector
    targets: dict[str, tuple[str, ...]]
    target_mask: Int8Matrix
    is_hard: bool
    reference_index: int
    notes: tuple[Message, ...]
    observed_mask: BoolMatrix
    dose_mask: BoolVector
    variable_count: int

    def build_blocks(self, change_mask: BoolVector | bool = False) -> list[tuple[Block, ...]]:
        """Return, for each variable, the sets of experiments that share its mechanism.

        `change_mask[v, e]` gives variable `v` a separate mechanism in experiment `e` although it is
        not a target.
        """
        target_mask, large_mask = self.target_mask > 0, self.row_counts >= MIN_BLOCK_ROW_COUNT
        separate_mask = large_mask & np.where(target_mask, not self.is_hard, change_mask)
        blocks = []
        for shared_row, separate_row in zip(~(target_mask | separate_mask), separate_mask):
            node_blocks = [np.flatnonzero(shared_row), *np.argwhere(separate_row)]
            blocks.append(tuple(tuple(block.tolist()) for block in node_blocks if len(block)))
        return blocks


def build_intervention_design(
    table: Table, options: DiscoveryOptions, lag_matrix: LagMatrix | None = None
) -> InterventionDesign:
    """Return the design for the experiment labels of `table` and `options.targets`.

    Raise `InputError` if the targets are inconsistent with the table or with `options`.
    """
    assert table.experiments is not None
    column, codes, labels = table.experiments
    declared_targets, row_counts = options.targets, np.bincount(codes)
    if declared_targets is None and (options.trust_targets or options.intervention == "hard"):
        option = "trust_targets=True" if options.trust_targets else 'intervention="hard"'
        raise InputError(
            f"`{option}` needs the targets: give them with `targets=`.", parameter="targets"
        )
    if 2 * len(labels) > table.row_count and not options.trust_targets:
        raise InputError(
            f"{column} has {len(labels):,} labels in {table.row_count:,} rows, too few in each to "
            "check for shifts. Choose another column, or give `targets=` with "
            "`trust_targets=True`.",
            parameter="experiment",
            value=column,
        )
    notes: list[Message] = []
    if declared_targets is not None:
        notes += _validate_target_labels(declared_targets, labels, column)
    declared_targets = {
        label: names for label, names in (declared_targets or {}).items() if label in labels
    }
    notes += _validate_target_names(declared_targets, table, options.trust_targets)
    variable_names = set(table.names)
    targets = {
        label: tuple(v for v in declared_targets.get(label, ()) if v in variable_names)
        for label in labels
    }
    target_mask = np.zeros((len(table.names), len(labels)), np.int8)
    for e, names in enumerate(targets.values()):
        target_mask[list(map(table.get_column_index, names)), e] = 1
    is_hard = options.intervention == "hard"
    if len(labels) == 1:
        notes.append(messages.SingleExperiment(column))
    always_targeted = [name for name, row in zip(table.names, target_mask) if row.all()]
    if is_hard and always_targeted:
        raise InputError(
            f"Every experiment sets {format_list(always_targeted)}, so no row shows the causes. "
            'Add rows without that intervention, or omit `intervention="hard"`.',
            parameter="intervention",
            value="hard",
        )
    reference_index = select_reference_index(table.experiments, options, lag_matrix)
    sorted_values = table.values.take(np.argsort(codes, kind="stable"), axis=1)
    row_offsets = row_counts.cumsum() - row_counts
    minima, maxima = (
        reducer.reduceat(sorted_values, row_offsets, axis=1) for reducer in (np.fmin, np.fmax)
    )
    observed_mask, dose_mask = ~np.isnan(minima), (minima < maxima).sum(1) == 0
    return InterventionDesign(
        labels,
        codes,
        row_counts,
        targets,
        target_mask,
        is_hard,
        reference_index,
        tuple(notes),
        observed_mask,
        dose_mask,
        len(table.names if lag_matrix is None else lag_matrix.series_table.names),
    )


def select_reference_index(
    experiments: RowLabels, options: DiscoveryOptions, lag_matrix: LagMatrix | None
) -> int:
    """Return the index of the experiment with which the others are compared."""
    labels, targets = experiments.labels, options.targets or {}
    row_counts = np.bincount(experiments.codes)
    first_label = lag_matrix.regimes.first_label if lag_matrix and lag_matrix.regimes else None
    return max(
        range(len(labels)),
        key=lambda e: (
            targets.get(labels[e]) == (),
            not targets.get(labels[e]),
            labels[e].casefold() in _CONTROL_LABELS,
            labels[e] == first_label,
            row_counts[e],
        ),
    )


def _validate_target_labels(
    declared_targets: Mapping[str, tuple[str, ...]], labels: tuple[str, ...], column: str
) -> list[Message]:
    """Return notes on unused or undeclared labels; raise `InputError` if both occur."""
    undeclared_labels = [label for label in labels if label not in declared_targets]
    unused_labels = sorted(declared_targets.keys() - labels)
    if unused_labels and undeclared_labels:
        raise _build_target_error(unused_labels[0], undeclared_labels, f"{column} label")
    if unused_labels:
        return [messages.UnusedTargetLabels(tuple(unused_labels))]
    if undeclared_labels:
        return [messages.UndeclaredTargetLabels(tuple(undeclared_labels))]
    return []


def _validate_target_names(
    declared_targets: Mapping[str, tuple[str, ...]], table: Table, trust_targets: bool
) -> list[Message]:
    """Return a note on targets that are excluded columns.

    Raise `InputError` for an unknown name, or for an excluded column if `trust_targets` is true.
    """
    excluded_targets = sorted(set().union(*declared_targets.values()).difference(table.names))
    for name in excluded_targets:
        if name not in table.excluded_columns and name not in table.unselected_names:
            raise _build_target_error(name, table.names, "variable")
    if excluded_targets and trust_targets:
        raise InputError(
            f"These targets are not among the variables: {format_list(excluded_targets)}. Their "
            "effects can only be estimated, so omit `trust_targets=True`, or include those "
            "columns.",
            parameter="trust_targets",
            value=True,
        )
    return [messages.ExcludedTargets(tuple(excluded_targets))] if excluded_targets else []


def _build_target_error(name: str, valid_names: Iterable[str], kind: str) -> InputError:
    error = build_unknown_name_error(name, valid_names, kind)
    return InputError(f"In the targets: {error}", parameter="targets", value=name)
