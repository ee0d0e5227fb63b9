"""The likelihood of unrestricted probability tables, with structural EM for missing values.

Structural EM (Friedman 1998) alternates between imputing the missing values under a DAG and
searching for the best DAG of the completed rows. Imputed values add no information, so the final
score weights the rows by the fraction in which a pair of columns is observed.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from equiclass.ci_tests.g_square import build_available_case_test, build_g_square_test
from equiclass.constants import (
    IMPUTATION_SWEEP_COUNT,
    IMPUTATION_WEIGHT_EXPONENT,
    MAX_IMPUTATION_WEIGHT,
    STRUCTURAL_EM_ITERATION_COUNT,
)
from equiclass.scores.categorical import build_categorical_score, compute_categorical_strengths
from equiclass.scores.contingency import CategoricalData, pack_categorical_data
from equiclass.scores.dag_scoring import build_parent_lists
from equiclass.scores.imputation import CategoricalImputer
from equiclass.scores.likelihood import DagSearch, Likelihood
from equiclass.scores.missing_data import compute_pair_fractions
from equiclass.scores.query import compute_edge_penalty
from equiclass.tables.table import Table


def build_categorical_likelihood(table: Table, search: DagSearch | None) -> Likelihood:
    """Return the categorical likelihood of all rows of `table`.

    `search` finds the DAGs under which missing values are imputed. Without it, they are drawn from
    the margins, which attenuates the score and the strengths but does not affect the test.
    """
    table = table.load_all_rows()
    if not table.has_missing_values:
        counts = pack_categorical_data(table.values.astype(np.uint8), table.level_counts)
        return _build_weighted_likelihood(counts, table.row_count)
    pair_fractions = compute_pair_fractions(table.values)
    observed_fraction = float(pair_fractions.mean())
    sample_size = max(round(table.row_count * observed_fraction), 2)
    search_weight = min(observed_fraction**-IMPUTATION_WEIGHT_EXPONENT, MAX_IMPUTATION_WEIGHT)
    node_count = len(table.names)
    node_order = np.arange(node_count) if search is None else search.node_order
    imputer = CategoricalImputer(table.values, table.level_counts, node_order)
    directed_edges = None
    for _ in range(STRUCTURAL_EM_ITERATION_COUNT):
        if search is None or search.timed_out:
            break
        score = build_categorical_score(
            imputer.pack_counts(), round(table.row_count * search_weight)
        )
        directed_edges = search.find_map_dag(score, initial_dag=directed_edges)
        imputer.run_sweeps(build_parent_lists(directed_edges, node_count), IMPUTATION_SWEEP_COUNT)
    return replace(
        _build_weighted_likelihood(imputer.pack_counts(), sample_size),
        build_test=partial(build_available_case_test, table.values, table.level_counts),
        relative_efficiency=pair_fractions * table.row_count / sample_size,
    )


def _build_weighted_likelihood(counts: CategoricalData, sample_size: int) -> Likelihood:
    """Return the likelihood of `counts`, with its rows weighted to sum to `sample_size`."""
    score = build_categorical_score(counts, sample_size)
    return Likelihood(
        "categorical",
        score,
        sample_size,
        compute_edge_penalty(score.node_count, sample_size),
        partial(compute_categorical_strengths, counts),
        partial(build_g_square_test, counts),
        uses_ci_test=True,
        level_counts=counts.level_counts,
    )
