"""Data model selection: search under each candidate and keep the simplest graph.

A model with the wrong functional form either compensates with extra edges or omits true ones. The
description length therefore counts 1 for each edge and 2 for each significant dependence without an
edge. The selection criterion divides it by the score gain over the empty graph. A discrete table
with ordinal columns is instead decided by penalised likelihood; see `equiclass.models.discrete`.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from equiclass.constants import (
    MAX_AUTO_NONLINEAR_NODE_COUNT,
    MAX_MODEL_COMPARISON_NODE_COUNT,
    MAX_TESTED_ORDINAL_COUNT,
    MISSED_DEPENDENCE_ALPHA_DIVISOR,
    MISSED_DEPENDENCE_DESCRIPTION_LENGTH,
    MODEL_SELECTION_ROW_COUNT,
    NONLINEAR_EDGE_DESCRIPTION_FACTOR,
    WEAK_EDGE_DESCRIPTION_LENGTH,
)
from equiclass.errors import InputError, TooLargeError, format_list
from equiclass.jit import Float64Matrix, Float64Vector, Int32Matrix, Int64Vector
from equiclass.messages import Message
from equiclass.models.categorical import build_categorical_likelihood
from equiclass.models.discrete import compute_discrete_gain
from equiclass.models.iid import LikelihoodFactory
from equiclass.models.messages import (
    ModelAssumption,
    SelectedByComparison,
    SelectedByScreening,
    SelectedForWideTable,
    SelectedOnSubsample,
)
from equiclass.scores.dag_scoring import (
    ParentLists,
    build_parent_lists,
    compute_edge_margins,
    compute_total_score,
    iter_nonparent_predecessors,
)
from equiclass.scores.discretization import detect_nominal_columns
from equiclass.scores.likelihood import DagSearch, Likelihood, convert_log_p_to_z_squared
from equiclass.scores.missing_data import is_missing_completely_at_random
from equiclass.scores.nonlinear import compute_min_gain
from equiclass.scores.query import allocate_query, evaluate_query
from equiclass.scores.structure_prior import estimate_overdispersion
from equiclass.tables.marginals import (
    has_no_quadratic_dependence,
    has_normal_marginals,
    is_linearised_by_ranks,
)
from equiclass.tables.sorting import subsample_rows
from equiclass.tables.table import Table

MODEL_ASSUMPTIONS = {
    name: ModelAssumption(name)
    for name in ("gaussian", "rank", "nonlinear", "categorical", "mixed")
}
"""The assumption that a result reports, by model name."""

MAX_NONLINEAR_NODE_COUNT = 300
"""Maximum number of columns that the nonlinear model accepts."""


class ModelSelection(NamedTuple):
    """The selected likelihood, its best DAG, and its assumption with the reason for selection.

    `directed_edges` has shape (edge_count, 2), with (parent, child) rows.
    """

    likelihood: Likelihood
    directed_edges: Int32Matrix
    assumption: Message


def select_likelihood(
    candidates: Iterable[Likelihood],
    search: DagSearch,
    test_absent_edges: Callable[[ParentLists], Float64Vector] = lambda parents: np.zeros(0),
    needs_dag: bool = True,
) -> tuple[Likelihood, Int32Matrix, list[str]]:
    """Return the best of `candidates`, its DAG's edges and the compared models' names.

    `test_absent_edges` returns the log p-values of a DAG's absent edges under a test common to all
    candidates. The list of names is empty if there is only one candidate or if `search` times out;
    the first candidate is then returned. Without `needs_dag`, an only candidate gets no edges.
    """
    if not needs_dag:
        candidates = list(candidates)
        if len(candidates) == 1:
            return candidates[0], np.zeros((0, 2), np.int32), []
    fits: list[tuple[Likelihood, Int32Matrix]] = []
    for likelihood in candidates:
        directed_edges = likelihood.find_best_dag(search)
        if search.timed_out:
            return *(fits[0] if fits else (likelihood, directed_edges)), []
        fits.append((likelihood, directed_edges))
    if len(fits) == 1:
        return *fits[0], []
    evaluations = [evaluate_fit(*fit, test_absent_edges) for fit in fits]
    best_index = min(range(len(fits)), key=lambda index: evaluations[index].criterion)
    compared_names = [likelihood.name for likelihood, _ in fits]
    return evaluations[best_index].likelihood, fits[best_index][1], compared_names


class FitEvaluation(NamedTuple):
    """A fit's selection criterion, and its likelihood with the estimated overdispersion.

    `criterion` is the log description length per unit of score gain; lower is better.
    """

    criterion: float
    likelihood: Likelihood


def evaluate_fit(
    likelihood: Likelihood,
    directed_edges: Int32Matrix,
    test_absent_edges: Callable[[ParentLists], Float64Vector],
) -> FitEvaluation:
    """Evaluate the DAG `directed_edges` under `likelihood` and `test_absent_edges`."""
    score, effective_sample_size = likelihood.score, likelihood.effective_sample_size
    parents = build_parent_lists(directed_edges, score.node_count)
    gains = np.concatenate(compute_edge_margins(score, parents)) + likelihood.edge_penalty
    is_weak = gains < compute_min_gain(effective_sample_size)
    description_length = np.where(is_weak, WEAK_EDGE_DESCRIPTION_LENGTH, 1.0).sum()
    if likelihood.name == "nonlinear":
        description_length *= NONLINEAR_EDGE_DESCRIPTION_FACTOR
    log_p = test_absent_edges(parents)
    is_missed = log_p < _compute_log_p_threshold(score.node_count, effective_sample_size)
    description_length += MISSED_DEPENDENCE_DESCRIPTION_LENGTH * np.count_nonzero(is_missed)
    empty_graph_score = compute_total_score(score, [[]] * score.node_count)
    score_gain = max(compute_total_score(score, parents) - empty_graph_score, 0)
    criterion = round(float(np.log((description_length + 1) / (score_gain + 1))), 6)
    overdispersion = estimate_overdispersion(convert_log_p_to_z_squared(log_p))
    return FitEvaluation(criterion, replace(likelihood, overdispersion=overdispersion))


def select_model(
    table: Table, model: str, search: DagSearch, needs_dag: bool = True
) -> ModelSelection:
    """Select and fit a data model for the i.i.d. rows of `table`.

    `model` is a model name or "auto". For a long table, "auto" selects on a subsample. Without
    `needs_dag`, the edges may be left empty.
    """
    table = reclassify_ordinal_columns(table, model, search)
    validate_model(model, table)
    max_row_count = MODEL_SELECTION_ROW_COUNT if table.has_missing_values else table.values.shape[1]
    if model == "auto" and table.row_count > max_row_count:
        return _select_on_subsample(table, search)
    factory = LikelihoodFactory(table)
    test_absent_edges = partial(_test_absent_edges, factory, search.node_order)
    node_count = len(table.names)
    is_partly_ordinal = bool(table.ordinal) and table.level_counts.all()
    if model == "auto" and is_partly_ordinal and node_count <= MAX_MODEL_COMPARISON_NODE_COUNT:
        likelihood, directed_edges, compared_names = _select_discrete_model(table, factory, search)
    else:
        candidates = _iter_candidate_likelihoods(table, model, factory, search)
        likelihood, directed_edges, compared_names = select_likelihood(
            candidates, search, test_absent_edges, needs_dag or model in ("rank", "mixed")
        )
    name = likelihood.name
    reason: Message | None
    if compared_names:
        reason = SelectedByComparison(name, tuple(compared_names))
    elif model == name or search.timed_out:
        reason = None
    elif node_count > MAX_MODEL_COMPARISON_NODE_COUNT:
        reason = SelectedForWideTable(name, node_count)
    else:
        reason = SelectedByScreening(name)
    if model in ("rank", "mixed") and node_count <= MAX_AUTO_NONLINEAR_NODE_COUNT:
        likelihood = evaluate_fit(likelihood, directed_edges, test_absent_edges).likelihood
    if model == "nonlinear":
        likelihood = replace(likelihood, build_test=factory.build_nonlinear().build_test)
    return ModelSelection(likelihood, directed_edges, ModelAssumption(likelihood.name, reason))


def _select_discrete_model(
    table: Table, factory: LikelihoodFactory, search: DagSearch
) -> tuple[Likelihood, Int32Matrix, list[str]]:
    """Compare the mixed and categorical models of a discrete `table`; see `select_likelihood`."""
    linear = factory.build_linear("mixed")
    linear_edges = linear.find_best_dag(search)
    if search.timed_out:
        return linear, linear_edges, []
    categorical = build_categorical_likelihood(table, search)
    categorical_edges = categorical.find_best_dag(search)
    if search.timed_out:
        return linear, linear_edges, []
    node_count, sample_size = len(table.names), round(categorical.effective_sample_size)
    linear_gain, categorical_gain = (
        compute_discrete_gain(
            factory.table, build_parent_lists(edges, node_count), sample_size, is_linear
        )
        for edges, is_linear in ((linear_edges, True), (categorical_edges, False))
    )
    names = [linear.name, categorical.name]
    if categorical_gain > linear_gain:
        return categorical, categorical_edges, names
    return linear, linear_edges, names


def _select_on_subsample(table: Table, search: DagSearch) -> ModelSelection:
    """Select the model on a subsample of `table`, and fit it to all rows."""
    row_indices = subsample_rows(table.values, MODEL_SELECTION_ROW_COUNT)
    name, reason = "gaussian", None
    if len(row_indices):  # a covariance matrix has no rows
        loaded_rows = Table(
            table.names, table.values, table.levels, table.input_row_count, ordinal=table.ordinal
        )
        name = select_model(loaded_rows.select_rows(row_indices), "auto", search).likelihood.name
        reason = SelectedOnSubsample(name, len(row_indices))
    likelihood = build_likelihood(table, name, search)
    assumption = ModelAssumption(likelihood.name, reason)
    return ModelSelection(likelihood, likelihood.find_best_dag(search), assumption)


def build_likelihood(table: Table, name: str, search: DagSearch | None = None) -> Likelihood:
    """Return the likelihood of `table` under the data model called `name`.

    The categorical model's score needs `search` if `table` has missing values.
    """
    if name == "categorical":
        return build_categorical_likelihood(table, search)
    if name == "nonlinear":
        return LikelihoodFactory(table).build_nonlinear()
    factory = LikelihoodFactory(
        table, rank_transform=name == "rank", keep_raw_scale=name == "gaussian"
    )
    return factory.build_linear(name)


def select_testing_model(table: Table, model: str, search: DagSearch) -> str:
    """Return the name of the model under which to test a given graph.

    A linear test takes a nonlinear relation for a missing edge. So of the candidates that pass the
    screens, the most flexible is used.
    """
    validate_model(model, table)
    if model != "auto":
        return model
    if infer_model_from_types(table) == "categorical":
        return "categorical"
    if not table.values.size:  # a covariance matrix
        return "gaussian"
    *_, likelihood = _iter_candidate_likelihoods(table, model, LikelihoodFactory(table), search)
    return likelihood.name


def infer_model_from_types(table: Table) -> str:
    """Return the name of the simplest model that the column types of `table` allow."""
    if not table.levels:
        return "gaussian"
    return "categorical" if table.level_counts.all() and not table.ordinal else "mixed"


def reclassify_ordinal_columns(table: Table, model: str, search: DagSearch) -> Table:
    """Return `table` with nominal codes removed from its ordinal columns.

    A numeric column with few values may encode unordered categories. Columns declared as ordered
    are not tested. If `model` is "categorical", no column remains ordinal.
    """
    if model == "categorical":
        return replace(table, ordinal=frozenset())
    inferred_names = table.ordinal - table.declared_ordinal
    if not inferred_names or model == "gaussian":
        return table
    columns = search.node_order[[table.names[v] in inferred_names for v in search.node_order]]
    if table.level_counts.all():
        _, are_nominal = detect_nominal_columns(table.values, columns[:MAX_TESTED_ORDINAL_COUNT])
        return replace(table, ordinal=table.declared_ordinal) if are_nominal else table
    is_nominal, _ = detect_nominal_columns(table.values, columns)
    return replace(table, ordinal=table.ordinal - {table.names[v] for v in columns[is_nominal]})


def validate_model(model: str, table: Table) -> None:
    """Raise `InputError` or `TooLargeError` if `model` does not support `table`."""
    if model == "nonlinear" and len(table.names) > MAX_NONLINEAR_NODE_COUNT:
        raise TooLargeError(
            f"The nonlinear model is limited to {MAX_NONLINEAR_NODE_COUNT} variables; "
            f"got {len(table.names):,}.",
            parameter="model",
            value=model,
        )
    invalid_columns = []
    if model == "gaussian":
        invalid_columns = sorted(table.levels.keys() - table.ordinal)
    elif model == "categorical":
        invalid_columns = sorted(set(table.names) - table.levels.keys())
    if invalid_columns:
        suggested_model = "categorical" if table.level_counts.all() else "mixed"
        raise InputError(
            f"The {model} model does not support {table.types[invalid_columns[0]]} columns: "
            f'{format_list(invalid_columns)}. Use `model="{suggested_model}"`, or declare their '
            "types with `types=`.",
            parameter="model",
            value=model,
        )


def _iter_candidate_likelihoods(
    table: Table, model: str, factory: LikelihoodFactory, search: DagSearch
) -> Iterator[Likelihood]:
    """Yield the likelihoods to compare; only one if normality and linearity screens pass."""
    base_model = infer_model_from_types(table)
    if model == "auto" and base_model == "categorical":
        model = "categorical"
    if model not in ("auto", "nonlinear"):
        yield build_likelihood(table, model, search)
        return
    if base_model == "gaussian":
        linear_name, linear_factory = "gaussian", LikelihoodFactory(table, keep_raw_scale=True)
    else:
        linear_name, linear_factory = "mixed", factory
    rank_factory = LikelihoodFactory(table, rank_transform=True)
    continuous_values = table.values[table.level_counts == 0] if table.levels else table.values
    if model == "auto":
        if _passes_linear_screen(table, continuous_values):
            yield linear_factory.build_linear(linear_name)
            return
        if not table.levels and is_linearised_by_ranks(
            continuous_values, rank_factory.table.values
        ):
            yield rank_factory.build_linear("rank")
            return
    yield linear_factory.build_linear(linear_name)
    if len(continuous_values):
        yield rank_factory.build_linear("rank")
    if model == "nonlinear" or len(table.names) <= MAX_AUTO_NONLINEAR_NODE_COUNT:
        yield factory.build_nonlinear()


def _passes_linear_screen(table: Table, continuous_values: Float64Matrix) -> bool:
    """Return whether `table` gets a linear model without a comparison.

    Only columns whose missing values look MCAR are tested.
    """
    node_count, mcar_values = len(table.names), continuous_values
    if node_count > MAX_MODEL_COMPARISON_NODE_COUNT:
        return True
    nonnormality = table.statistics.nonnormality[table.level_counts == 0]
    if table.has_missing_values:
        is_mcar = is_missing_completely_at_random(continuous_values, table.values)
        mcar_values, nonnormality = continuous_values[is_mcar], nonnormality[is_mcar]
    if not len(mcar_values):
        return True
    return has_normal_marginals(nonnormality) and (
        node_count > MAX_AUTO_NONLINEAR_NODE_COUNT or has_no_quadratic_dependence(mcar_values)
    )


def _compute_log_p_threshold(node_count: int, effective_sample_size: float) -> float:
    """Return the log p-value below which a dependence is significant and not negligible."""
    min_significance = math.log(MISSED_DEPENDENCE_ALPHA_DIVISOR * node_count**2)
    return -max(min_significance, compute_min_gain(effective_sample_size))


def _test_absent_edges(
    factory: LikelihoodFactory, order: Int64Vector, parents: ParentLists
) -> Float64Vector:
    """Return the nonlinear residual test's log p-value for each nonadjacent pair.

    The conditioning set is the parents of the later node in topological order.
    """
    query = allocate_query(len(parents))
    log_p_threshold = _compute_log_p_threshold(len(parents), factory.table.row_count)
    test = factory.build_nonlinear_test(log_p_threshold).callback
    queries = iter_nonparent_predecessors(parents, order)
    return np.concatenate([evaluate_query(test, query, *arguments)[1] for arguments in queries])
