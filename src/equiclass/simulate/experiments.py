"""Simulation of observational and interventional rows from a DAG."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, get_args

import numpy as np
from numpy.random import Generator

from equiclass.choices import Intervention
from equiclass.errors import validate_choice, validate_parameter
from equiclass.graphs.graph import Graph
from equiclass.simulate.independent import (
    LEVEL_COUNT,
    Column,
    ColumnKind,
    build_simulation,
    create_generator,
    iter_families,
    sample_conditional_probabilities,
    sample_levels,
    sample_weight,
    validate_integer,
    validate_node_names,
    validate_table_size,
)

EXPERIMENT_COLUMN, CONTROL_LABEL = "experiment", "control"
"""The name of the column of experiment labels, and the label of the observational rows."""


class ExperimentSimulation(NamedTuple):
    """Simulated experiments, with their ground truth.

    Attributes
    ----------
    data : dict of str to ndarray
        The columns. `data["experiment"]` has each row's experiment label.
    dag : Graph
        The true DAG.
    targets : dict of str to tuple of str
        The targets of each experiment. The label "control" has none.
    shifted : dict of str to tuple of str
        The variables that each experiment shifted off target.
    """

    data: dict[str, Column]
    dag: Graph
    targets: dict[str, tuple[str, ...]]
    shifted: dict[str, tuple[str, ...]]

    def __repr__(self) -> str:
        return f"<ExperimentSimulation: {len(self.data):,} columns, {len(self.targets):,} labels>"


def simulate_experiments(
    dag: Graph,
    experiments: int | Mapping[str, str | Iterable[str]],
    rows: int = 500,
    kind: ColumnKind = "continuous",
    seed: int = 0,
    *,
    control_rows: int | None = None,
    intervention: Intervention = "soft",
    off_target: float = 0.0,
    drift: float = 0.0,
) -> ExperimentSimulation:
    """Simulate a control sample and experiments on a DAG.

    Mechanisms are as in `simulate`. An intervention on a continuous target shifts its mean by 1 to
    2 standard deviations of the noise, and multiplies or divides the noise by 1.5 to 2. An
    intervention on a categorical target raises the probability of one category.

    Parameters
    ----------
    dag : Graph
        The causal graph. No variable may be named "experiment".
    experiments : int or mapping
        A mapping from experiment label to its target or targets; or a number of experiments, each
        on a different random variable.
    rows : int, default 500
        The number of rows per experiment.
    kind : {"continuous", "categorical"}, default "continuous"
        The type of all variables.
    seed : int, default 0
        The non-negative random seed.
    control_rows : int, optional
        The number of observational rows. The default is `rows`.
    intervention : {"soft", "hard"}, default "soft"
        A hard intervention also removes the target's dependence on its parents.
    off_target : float, default 0.0
        The probability that an experiment shifts the mean of each variable that it does not target.
    drift : float, default 0.0
        Random variation of every continuous mechanism between experiments. The mean shifts by about
        `drift` standard deviations of the noise; slopes and noise change by a fraction of about
        `drift / 2`.

    Returns
    -------
    ExperimentSimulation
        The named tuple `(data, dag, targets, shifted)`.

    Raises
    ------
    InputError
        If an argument is out of range, a target is unknown, `dag` is not a DAG, or `drift` is
        combined with categorical data.
    TooLargeError
        If the table would have more than 10**9 cells.

    Examples
    --------
    >>> import equiclass as eq
    >>> from equiclass.simulate import simulate_experiments
    >>> simulation = simulate_experiments(eq.Graph.parse("A -> B"), {"drug": "A"}, rows=100)
    >>> simulation.targets
    {'control': (), 'drug': ('A',)}
    """
    validate_choice("kind", kind, get_args(ColumnKind))
    validate_choice("intervention", intervention, get_args(Intervention))
    validate_integer("rows", rows, 1)
    control_rows = rows if control_rows is None else control_rows
    validate_integer("control_rows", control_rows, 0)
    validate_parameter("off_target", off_target, 0 <= off_target <= 1, "in [0, 1]")
    validate_parameter("drift", drift, drift >= 0, "at least 0")
    validate_parameter("drift", drift, not drift or kind == "continuous", "0 for categorical data")
    validate_node_names(dag, EXPERIMENT_COLUMN)
    rng = create_generator(seed, 5)
    targets = {CONTROL_LABEL: (), **_choose_targets(dag, experiments, rng)}
    row_counts = [control_rows, *[rows] * (len(targets) - 1)]
    validate_table_size(dag, sum(row_counts), "rows", rows)
    shifted = {
        label: tuple(
            v for v in dag.nodes if targeted and rng.random() < off_target and v not in targeted
        )
        for label, targeted in targets.items()
    }
    codes, data = np.arange(len(row_counts)).repeat(row_counts), dict[str, Column]()
    for node, parents in iter_families(dag):
        is_targeted = np.array([node in names for names in targets.values()])
        is_shifted = is_targeted | [node in names for names in shifted.values()]
        is_hard = is_targeted & (intervention == "hard")
        plan = _InterventionPlan(codes, is_targeted, is_shifted, is_hard, drift)
        data[node] = _MECHANISMS[kind]([data[parent] for parent in parents], plan, rng)
    columns = {
        EXPERIMENT_COLUMN: np.array(list(targets))[codes],
        **build_simulation(data, dag).data,
    }
    return ExperimentSimulation(columns, dag, targets, shifted)


def _choose_targets(
    dag: Graph, experiments: int | Mapping[str, str | Iterable[str]], rng: Generator
) -> dict[str, tuple[str, ...]]:
    skeleton, node_count = dag.labelled_skeleton, len(dag.nodes)
    if isinstance(experiments, Mapping):
        return {
            label: tuple(skeleton.get_names(sorted(skeleton.get_indices(names))))
            for label, names in experiments.items()
        }
    validate_integer("experiments", experiments, 0)
    constraint = f"at most {node_count}, the number of variables"
    validate_parameter("experiments", experiments, experiments <= node_count, constraint)
    node_indices = sorted(rng.choice(node_count, experiments, replace=False).tolist())
    return {f"set {name}": (name,) for name in skeleton.get_names(node_indices)}


class _InterventionPlan(NamedTuple):
    """The interventions on one variable.

    `codes` has each row's experiment index. The masks `is_targeted`, `is_shifted` (on or off
    target) and `is_hard` have one entry per experiment.
    """

    codes: Column
    is_targeted: Column
    is_shifted: Column
    is_hard: Column
    drift: float


def _sample_linear_column(parents: list[Column], plan: _InterventionPlan, rng: Generator) -> Column:
    codes, experiment_count = plan.codes, len(plan.is_targeted)

    def sample_drift() -> Column:
        if plan.drift:
            return rng.normal(0, plan.drift, experiment_count)
        return np.zeros(experiment_count)

    shifts = rng.uniform(1, 2, experiment_count) * rng.choice([-1, 1], experiment_count)
    factors = rng.uniform(1.5, 2, experiment_count) ** rng.choice([-1, 1], experiment_count)
    means = np.where(plan.is_shifted, shifts, 0) + sample_drift()
    scales = np.where(plan.is_targeted, factors, 1) * np.exp(sample_drift() / 2)
    column: Column = rng.normal(means[codes], scales[codes]) * np.sqrt(rng.uniform(0.5, 2))
    for parent in parents:
        weight = sample_weight(rng)
        slope_factors = np.where(plan.is_hard, 0, np.exp(sample_drift() / 2))
        column += weight * parent * slope_factors[codes]
    return column


def _sample_categorical_column(
    parents: list[Column], plan: _InterventionPlan, rng: Generator
) -> Column:
    codes = plan.codes
    probabilities = sample_conditional_probabilities(parents, len(codes), rng)
    probabilities[plan.is_hard[codes]] = 1 / LEVEL_COUNT
    point_masses = np.eye(LEVEL_COUNT)[rng.integers(LEVEL_COUNT, size=len(plan.is_shifted))]
    mixing_weight = (0.3 * plan.is_shifted + 0.2 * plan.is_targeted)[codes, None]
    mixture = (1 - mixing_weight) * probabilities + mixing_weight * point_masses[codes]
    return sample_levels(mixture, rng)


_MECHANISMS = {"continuous": _sample_linear_column, "categorical": _sample_categorical_column}
