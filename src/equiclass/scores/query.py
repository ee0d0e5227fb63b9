"""The query protocol through which searches evaluate scores and independence tests.

A score is a callback that takes a `Query`. It returns the local score, a penalised log-likelihood,
of `node` with `conditioning_set` as parents. It writes to `results` the gain from toggling each
candidate: adding it as a parent, or removing it if it is in `conditioning_set`. An infeasible
family scores -inf. A gain that is certain to be negative may be replaced by any negative number.

A test is also a callback. It writes to `results` the log p-value for the independence of each
candidate and `node` given `conditioning_set`, which must contain no candidate, and returns 0.

Results must depend only on the query, and callbacks must be thread-safe.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from equiclass.constants import EDGE_PRIOR_EXPECTED_COUNT
from equiclass.jit import Float64Vector, Int32Vector, Int64Vector, Struct, jit_inner, jit_kernel
from equiclass.jit.callbacks import Callback, invoke_callback

SCORE_TOLERANCE = 1e-4
"""Score difference treated as a tie, so that rounding never separates equivalent DAGs."""


class Query(Struct):
    """Reusable input and output buffers for one evaluation of a score or test.

    The first `conditioning_count` entries of `conditioning_set` and the first `candidate_count`
    entries of `candidates` are valid. `results[i]` is the output for `candidates[i]`. Each buffer
    has length node_count + 1.
    """

    conditioning_set: Int32Vector
    candidates: Int32Vector
    results: Float64Vector
    node: int = 0
    conditioning_count: int = 0
    candidate_count: int = 0


def allocate_query(node_count: int) -> Query:
    """Return an empty `Query` with buffers for `node_count` variables."""
    return Query(
        conditioning_set=np.zeros(node_count + 1, np.int32),
        candidates=np.zeros(node_count + 1, np.int32),
        results=np.zeros(node_count + 1),
    )


@jit_inner
def find_conditioning_index(query: Query, node: int) -> int:
    """Return the index of `node` in `query.conditioning_set`, or -1."""
    conditioning_set = query.conditioning_set
    for index in range(query.conditioning_count):
        if conditioning_set[index] == node:
            return index
    return -1


@jit_inner
def find_candidate_index(query: Query, node: int) -> int:
    """Return the index of `node` in `query.candidates`, or -1.

    The loop has no early exit, so that the compiler can vectorise it.
    """
    candidates, index = query.candidates, np.int32(-1)
    for i in range(query.candidate_count):
        index = max(index, np.int32(i) if candidates[i] == node else np.int32(-1))
    return int(index)


@jit_inner
def evaluate_all_toggles(score: Callback, query: Query, node: int) -> bool:
    """Set `query.results[v]` to the gain of toggling each `v` as a parent of `node`.

    The current parents are `query.conditioning_set`. Returns False if that family is infeasible.
    """
    last_node, candidates, results = len(query.candidates) - 2, query.candidates, query.results
    for candidate in range(last_node):
        candidates[candidate] = candidate
    candidates[node] = last_node
    query.node, query.candidate_count = node, last_node
    is_feasible = invoke_callback(score, query) > -np.inf
    results[last_node] = results[node]
    results[node] = 0.0
    return is_feasible


@jit_kernel
def run_query(evaluator: Callback, query: Query) -> float:
    """Invoke `evaluator` on `query` in compiled code and return its value."""
    return invoke_callback(evaluator, query)


def evaluate_query(
    evaluator: Callback,
    query: Query,
    node: int,
    conditioning_set: Sequence[int],
    candidates: Sequence[int] | Int64Vector,
) -> tuple[float, Float64Vector]:
    """Evaluate a score or test from Python, using `query` as the buffer.

    Returns the value of `evaluator` and a copy of its results for `candidates`.
    """
    query.node = node
    query.conditioning_count, query.candidate_count = len(conditioning_set), len(candidates)
    query.conditioning_set[: len(conditioning_set)] = conditioning_set
    query.candidates[: len(candidates)] = candidates
    return run_query(evaluator, query), query.results[: len(candidates)].copy()


class Score(NamedTuple):
    """A decomposable score over `node_count` variables, evaluated by `callback`.

    `is_expensive` means that an evaluation needs a pass over the data, and `is_fast` that it takes
    microseconds for any family size. `has_deep_optima` means that perturbations often can't leave a
    local optimum, because the penalty of an extra parent multiplies.

    `regimes` labels each node. Reversing a covered edge must leave the score unchanged if both
    endpoints have the same label. Interventions, groups and background knowledge introduce
    different labels; None means that all are equal.
    """

    node_count: int
    callback: Callback
    is_expensive: bool = False
    regimes: Int32Vector | None = None
    is_fast: bool = False
    has_deep_optima: bool = False


class IndependenceTest(NamedTuple):
    """A conditional independence test over `node_count` variables.

    `callback` evaluates queries, and `name` is the display name, such as "Fisher z".
    """

    node_count: int
    callback: Callback
    name: str


def compute_edge_prior_penalty(node_count: int) -> float:
    """Return the log prior odds against an edge, as in extended BIC (Chen and Chen 2008).

    The prior fixes the expected number of edges, so the expected number of false positives stays
    small as `node_count` grows.
    """
    pair_count = node_count * (node_count - 1) / 2
    return math.log(max(node_count, pair_count / EDGE_PRIOR_EXPECTED_COUNT))


def compute_edge_penalty(
    node_count: int, effective_sample_size: float, coefficient_count: int = 1
) -> float:
    """Return the log-likelihood gain required for an edge: BIC penalty plus edge prior.

    Negative log p-values are on approximately the same scale.
    """
    bic_penalty = coefficient_count * 0.5 * math.log(effective_sample_size)
    return bic_penalty + compute_edge_prior_penalty(node_count)
