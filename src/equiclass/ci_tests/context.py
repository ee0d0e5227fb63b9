"""Tests of independence given a context variable (Mooij, Magliacane and Claassen 2020).

The context is the experiment that a row comes from. No variable causes it, so it can be added to
every conditioning set, where it blocks the dependence between variables that the same experiment
changes. Independence given the context means independence in each stratum of experiments.
"""

from collections.abc import Sequence

import numpy as np

from equiclass.ci_tests.p_values import compute_chi_square_log_p
from equiclass.jit import BoolMatrix, Struct
from equiclass.jit.callbacks import Callback, bind_kernel, invoke_callback, jit_callback
from equiclass.scores.query import IndependenceTest, Query

_MIN_STRATUM_LOG_P = -1e9
"""A finite substitute for the logarithm of a p-value of 0."""


class PairedTestState(Struct):
    """Two tests, and for `select_test_by_pair` the pairs to which the second applies."""

    first: Callback
    second: Callback
    uses_second: BoolMatrix


class FisherCombinationState(Struct):
    """A callback that sums the log p-values of `stratum_count` independent tests."""

    log_p_sum: Callback
    stratum_count: int


def combine_stratum_tests(tests: Sequence[IndependenceTest]) -> IndependenceTest:
    """Return Fisher's combination of `tests`, which must use disjoint rows.

    Unlike a test on pooled rows, it is valid if slopes and noise differ between the strata, and it
    detects a dependence whose sign differs.
    """
    if len(tests) == 1:
        return tests[0]
    state = FisherCombinationState(log_p_sum=_sum_log_p(tests), stratum_count=len(tests))
    return tests[0]._replace(callback=bind_kernel(_evaluate_combination, state))


def select_test_by_pair(
    default: IndependenceTest, alternative: IndependenceTest, pair_mask: BoolMatrix
) -> IndependenceTest:
    """Return the test that is `alternative` for the pairs in `pair_mask`, and else `default`."""
    state = PairedTestState(
        first=default.callback, second=alternative.callback, uses_second=pair_mask
    )
    return default._replace(callback=bind_kernel(_evaluate_selection, state))


def _sum_log_p(tests: Sequence[IndependenceTest]) -> Callback:
    """Return a balanced tree of callbacks that adds the log p-values of `tests`."""
    if len(tests) == 1:
        return tests[0].callback
    middle = len(tests) // 2
    state = PairedTestState(
        first=_sum_log_p(tests[:middle]),
        second=_sum_log_p(tests[middle:]),
        uses_second=np.zeros((0, 0), bool),
    )
    return bind_kernel(_evaluate_sum, state)


@jit_callback
def _evaluate_sum(state: PairedTestState, query: Query) -> float:
    invoke_callback(state.first, query)
    first_log_p = np.empty(query.candidate_count)
    for i in range(query.candidate_count):
        first_log_p[i] = query.results[i]
    invoke_callback(state.second, query)
    for i in range(query.candidate_count):
        query.results[i] += first_log_p[i]
    return 0.0


@jit_callback
def _evaluate_combination(state: FisherCombinationState, query: Query) -> float:
    invoke_callback(state.log_p_sum, query)
    for i in range(query.candidate_count):
        statistic = -2 * max(query.results[i], _MIN_STRATUM_LOG_P)
        query.results[i] = compute_chi_square_log_p(statistic, 2.0 * state.stratum_count)
    return 0.0


@jit_callback
def _evaluate_selection(state: PairedTestState, query: Query) -> float:
    invoke_callback(state.second, query)
    second_log_p = np.empty(query.candidate_count)
    for i in range(query.candidate_count):
        second_log_p[i] = query.results[i]
    invoke_callback(state.first, query)
    for i in range(query.candidate_count):
        if state.uses_second[query.node, query.candidates[i]]:
            query.results[i] = second_log_p[i]
    return 0.0
