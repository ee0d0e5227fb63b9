"""Adapters that let compiled searches call a user's Python score or test.

    score(data, node, parents) -> float     # higher is better
    test(data, a, b, given) -> float        # a p-value

`data` maps each column name to its values. The other arguments are names or tuples of names.
"""

import math
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from numbers import Real

import numpy as np

from equiclass.errors import InputError
from equiclass.jit import Float64Vector, jit_kernel
from equiclass.jit.callbacks import Callback, bind_python_function
from equiclass.scores.query import SCORE_TOLERANCE, IndependenceTest, Query, Score, allocate_query
from equiclass.tables.table import Table

CUSTOM_MODEL_NAME = "custom"
"""The model name reported for a user-defined score or test."""

type _Evaluator = Callable[[int, frozenset[int], list[int]], tuple[float, list[float]]]
"""Maps a query's node, conditioning set and candidates to its value and results."""

_callback_errors: ContextVar[list[BaseException]] = ContextVar("callback_errors")
_MAX_QUERY_REPEAT_COUNT = 5000
"""Queries of one family, plus 100 per node, after which a search counts as cycling."""


@contextmanager
def propagate_callback_errors() -> Iterator[None]:
    """Collect exceptions from user callbacks and raise the first when the block exits.

    An exception cannot propagate through a compiled search. After a function bound in this block
    raises, it is not called again, and a fallback lets the search terminate quickly.
    """
    token = _callback_errors.set(errors := list[BaseException]())
    try:
        yield
    finally:
        _callback_errors.reset(token)
        if errors:
            raise errors[0]


@jit_kernel
def _copy_query(source: Query, target: Query) -> None:
    target.node, target.conditioning_count = source.node, source.conditioning_count
    target.candidate_count = source.candidate_count
    for i in range(source.conditioning_count):
        target.conditioning_set[i] = source.conditioning_set[i]
    for i in range(source.candidate_count):
        target.candidates[i], target.results[i] = source.candidates[i], source.results[i]


def _bind_evaluator(
    node_count: int, evaluate_candidates: _Evaluator, evaluate_fallback: _Evaluator
) -> Callback:
    """Return a callback that runs `evaluate_candidates`, or the fallback after an error.

    A lock serializes the calls, so the user's function need not be thread-safe.
    """
    errors, lock = _callback_errors.get(), threading.Lock()
    local_query, caller_query = allocate_query(node_count), Query.__new__(Query)
    _copy_query(local_query, local_query)  # compile now, while KeyboardInterrupt can propagate

    def handle_query(address: int) -> float:
        with lock:
            caller_query.address = address
            _copy_query(caller_query, local_query)
            conditioning_set = local_query.conditioning_set[: local_query.conditioning_count]
            candidates = local_query.candidates[: local_query.candidate_count]
            arguments = local_query.node, frozenset(conditioning_set.tolist()), candidates.tolist()
            try:
                value, results = (evaluate_fallback if errors else evaluate_candidates)(*arguments)
            except BaseException as error:
                errors.append(error)
                value, results = evaluate_fallback(*arguments)
            local_query.results[: len(results)] = results
            _copy_query(local_query, caller_query)
            return value

    return bind_python_function(handle_query)


def _get_read_only_columns(table: Table) -> dict[str, Float64Vector]:
    values = table.load_all_rows().values.view()
    values.flags.writeable = False
    return dict(zip(table.names, values))


def build_custom_score(function: Callable[..., object], table: Table) -> Score:
    """Return a `Score` that calls `function` on the columns of `table`, with caching.

    Covered edge reversals probe for score equivalence. If the probe fails, each node gets a
    separate regime, so that searches move between DAGs instead of equivalence classes.
    """
    data = _get_read_only_columns(table)
    names, node_count = table.names, len(data)
    query_counts = Counter[tuple[int, frozenset[int]]]()
    max_repeat_count = _MAX_QUERY_REPEAT_COUNT + 100 * node_count

    @cache
    def compute_local_score(node: int, parents: frozenset[int]) -> float:
        parent_names = tuple(names[v] for v in sorted(parents))
        value = function(data, names[node], parent_names)
        if isinstance(value, Real):
            local_score = float(value)
            if math.isfinite(local_score) or (local_score == -math.inf and parents):
                return local_score
        raise InputError(
            f"The score of {names[node]} with parents {parent_names} returned {value!r}; it must "
            "return a finite number, or -inf to forbid a nonempty set of parents.",
            parameter="score",
            value=function,
        )

    def evaluate_candidates(
        node: int, parents: frozenset[int], candidates: list[int]
    ) -> tuple[float, list[float]]:
        query_counts[node, parents] += 1
        if is_score_equivalent and query_counts[node, parents] > max_repeat_count:
            raise InputError(
                f"The search does not terminate: it scored the same parents of {names[node]} more "
                f"than {max_repeat_count:,} times. The score is equal for some Markov equivalent "
                "DAGs but not for all.",
                parameter="score",
                value=function,
            )
        value = compute_local_score(node, parents)
        if value == -math.inf:
            return value, []
        return value, [compute_local_score(node, parents ^ {v}) - value for v in candidates]

    def prefer_empty_graph(
        _: int, conditioning_set: frozenset[int], candidates: list[int]
    ) -> tuple[float, list[float]]:
        return -len(conditioning_set), [1.0 if v in conditioning_set else -1.0 for v in candidates]

    is_score_equivalent = _probe_score_equivalence(compute_local_score, node_count)
    regimes = None if is_score_equivalent else np.arange(node_count, dtype=np.int32)
    callback = _bind_evaluator(node_count, evaluate_candidates, prefer_empty_graph)
    return Score(node_count, callback, is_expensive=True, regimes=regimes)


def _probe_score_equivalence(
    compute_local_score: Callable[[int, frozenset[int]], float], node_count: int
) -> bool:
    """Return whether reversing a covered edge between consecutive nodes preserves the score."""
    if node_count < 2:
        return True
    for a in range(node_count):
        b, c = (a + 1) % node_count, (a + 2) % node_count
        for parents in (frozenset[int](), frozenset({c} - {a})):
            forward = compute_local_score(a, parents) + compute_local_score(b, parents | {a})
            backward = compute_local_score(b, parents) + compute_local_score(a, parents | {b})
            if not abs(forward - backward) < SCORE_TOLERANCE / 2:  # NaN if both are -inf
                return False
    return True


def build_custom_test(function: Callable[..., object], table: Table) -> IndependenceTest:
    """Return a CI test that calls `function` on the columns of `table`, with caching."""
    names, data = table.names, _get_read_only_columns(table)

    @cache
    def compute_log_p(a: int, b: int, conditioning_set: frozenset[int]) -> float:
        conditioning_names = tuple(names[v] for v in sorted(conditioning_set))
        p_value = function(data, names[a], names[b], conditioning_names)
        if not isinstance(p_value, Real) or not 0 <= float(p_value) <= 1:
            raise InputError(
                f"The test of {names[a]} and {names[b]} given {conditioning_names} returned "
                f"{p_value!r}; it must return a p-value in [0, 1].",
                parameter="test",
                value=function,
            )
        return math.log(max(float(p_value), math.ulp(0)))

    def evaluate_candidates(
        node: int, conditioning_set: frozenset[int], candidates: list[int]
    ) -> tuple[float, list[float]]:
        log_p = [compute_log_p(min(node, v), max(node, v), conditioning_set) for v in candidates]
        return 0.0, log_p

    bound_callback = _bind_evaluator(
        len(names), evaluate_candidates, lambda _, __, candidates: (0.0, [0.0] * len(candidates))
    )
    return IndependenceTest(len(names), bound_callback, CUSTOM_MODEL_NAME)
