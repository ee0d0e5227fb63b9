"""Structure recovery: discovery on data simulated from the lab's DAG and evidence."""

from typing import Any, NamedTuple

import numpy as np

from equiclass.api import discover
from equiclass.equivalence.equivalence_class import EquivalenceClass
from equiclass.errors import InputError, TooLargeError
from equiclass.graphs.graph import Graph
from equiclass.lab.state import ROW_COUNT_OPTIONS, LabState
from equiclass.result import Discovery
from equiclass.simulate import simulate, simulate_groups
from equiclass.simulate.experiments import CONTROL_LABEL, EXPERIMENT_COLUMN, simulate_experiments
from equiclass.simulate.groups import GROUP_COLUMN

MAX_SIMULATED_CELLS, TIME_LIMIT_SECONDS = 500_000, 5.0
"""The limits on the simulated table's size and on the search time, per request."""
_ROWS_PER_GROUP = 10
"""The group size of simulated grouped data."""


class RecoveryResult(NamedTuple):
    """The outcome of one simulation.

    `oracle_class` is the class that a perfect oracle would identify, `result` is what `discover`
    returned, and `design_text` describes the simulated data.
    """

    oracle_class: EquivalenceClass
    result: Discovery
    design_text: str


def run_recovery(state: LabState) -> RecoveryResult:
    """Simulate data from `state` and run `discover` on them.

    Raise `InputError` if `state` has both targets and varying nodes, or if discovery excludes a
    variable. Raise `TooLargeError` if the data would exceed `MAX_SIMULATED_CELLS`.
    """
    dag, row_count = state.dag, state.row_count
    if state.targets and state.varying_nodes:
        raise InputError("Data are simulated with experiments or with groups. Choose one of them.")
    max_row_count = MAX_SIMULATED_CELLS // ((1 + len(state.experiments)) * len(dag.nodes))
    if row_count > max_row_count:
        raise TooLargeError(
            f"The lab simulates up to {MAX_SIMULATED_CELLS:,} cells. Choose fewer rows."
        )
    data, options, design_text = _simulate_data(
        state, max(option for option in ROW_COUNT_OPTIONS if option <= max_row_count)
    )
    result = discover(data, columns=dag.nodes, time_limit=TIME_LIMIT_SECONDS, threads=1, **options)
    if result.graph.nodes != dag.nodes:
        raise InputError(" ".join(result.notes))
    return RecoveryResult(
        EquivalenceClass.of(dag, state.experiments, state.varying_nodes), result, design_text
    )


def _simulate_data(
    state: LabState, max_row_count: int
) -> tuple[dict[str, Any], dict[str, Any], str]:
    """Return simulated data, the options for `discover`, and a description of the design.

    It simulates `max_row_count` rows per condition and retains the first `state.row_count`, so that
    a larger sample extends a smaller one from the same model.
    """
    row_count, seed = state.row_count, state.seed
    # Alias the variables by index, because a name could equal the simulator's label column.
    aliases = {node: f"X{index}" for index, node in enumerate(state.dag.nodes)}
    dag = Graph(aliases.values(), [(aliases[a], aliases[b]) for a, b in state.dag.directed])
    options: dict[str, Any] = {}
    if state.targets:
        targets_by_label = {f"do({', '.join(targets)})": targets for targets in state.experiments}
        aliased_targets = {
            label: [aliases[v] for v in targets] for label, targets in targets_by_label.items()
        }
        data = simulate_experiments(dag, aliased_targets, max_row_count, seed=seed).data
        options["targets"] = {CONTROL_LABEL: [], **targets_by_label}
        role = EXPERIMENT_COLUMN
        design_text = f"{row_count:,} observed rows, and as many for each experiment"
    elif state.varying_nodes:
        varying = [aliases[node] for node in state.varying_nodes]
        group_count = max_row_count // _ROWS_PER_GROUP
        data = simulate_groups(dag, group_count, _ROWS_PER_GROUP, varying, seed).data
        role = GROUP_COLUMN
        design_text = f"{row_count // _ROWS_PER_GROUP:,} groups of {_ROWS_PER_GROUP} rows"
    else:
        data = simulate(dag, max_row_count, seed=seed).data
        role, design_text = "", f"{row_count:,} observed rows"
    if role:
        label = role
        while label in aliases:
            label += "_"
        options[role], aliases[label] = label, role
    row_mask = np.arange(len(data["X0"])) % max_row_count < row_count
    return {name: data[column][row_mask] for name, column in aliases.items()}, options, design_text
