"""Options, parallel execution and subset enumeration shared by PC and FCI."""

import math
import time
from collections.abc import Callable
from operator import length_hint
from typing import Any, NamedTuple

from equiclass.equivalence.knowledge import Knowledge
from equiclass.jit import BoolMatrix, Int32Vector, jit_inner
from equiclass.jit.callbacks import Callback, invoke_callback
from equiclass.jit.executor import TaskExecutor
from equiclass.scores.query import IndependenceTest, Query, allocate_query

MIN_LOG_P = -1e12
"""A finite substitute for the logarithm of a p-value of 0, so differences stay finite."""

_CHUNKS_PER_THREAD = 16
"""The number of chunks per thread into which a stage is split, for load balancing."""
_SERIAL_SECONDS = 0.001
"""The time for which a stage runs serially before threads are started."""
_MAX_INLINE_NODE_COUNT = 40
"""The largest node count at which a search with a fast test runs on the calling thread."""
_MAX_INLINE_TEST_COUNT = 20_000
"""The largest test count at which a stage of such a search runs on the calling thread."""


class ConstraintSearchOptions(NamedTuple):
    """The options of PC and FCI, defined as the `discover` parameters of the same names."""

    alpha: float = 0.01
    max_depth: int | None = None
    colliders: str = "evidence"
    knowledge: Knowledge = Knowledge()


class IndependenceTester:
    """One run of a constraint-based search over the variables with the sorted `names`.

    `is_fast` states that the cost of `test` is independent of the row count.

    For a lag matrix, the lagged nodes follow the first `variable_count`, and `is_lag_allowed[v, u]`
    says whether the lagged node `u` may cause `v`. Lagged nodes have no parents, and are not tested
    against each other.
    """

    def __init__(
        self,
        test: IndependenceTest,
        names: tuple[str, ...],
        options: ConstraintSearchOptions,
        executor: TaskExecutor,
        is_fast: bool = False,
        is_lag_allowed: BoolMatrix | None = None,
    ) -> None:
        self.test, self.names, self.options, self.executor = test, names, options, executor
        self.is_lag_allowed = is_lag_allowed
        self.variable_count = len(names if is_lag_allowed is None else is_lag_allowed)
        self.log_alpha = math.log(options.alpha)
        self.max_depth = test.node_count
        if options.max_depth is not None:
            self.max_depth = min(options.max_depth, test.node_count)
        self.status = "testing pairs"
        self._runs_inline = is_fast and test.node_count <= _MAX_INLINE_NODE_COUNT
        self._query = allocate_query(test.node_count)

    @property
    def has_lags(self) -> bool:
        """Whether some nodes are lagged copies of the variables."""
        return self.is_lag_allowed is not None

    def run_search[Result](
        self, search: Callable[[IndependenceTester], Result], *kernels: Any
    ) -> Result:
        """Compile `kernels` and return `search(self)`, computed on a worker thread.

        The calling thread handles progress reports, the deadline and Ctrl-C. A small search runs
        inline, because thread startup would dominate its cost, and delegates only its long stages.
        """
        self.executor.compile_kernels(*kernels)
        if self._runs_inline:
            return search(self)
        return self.executor.map_tasks(search, [self], lambda: self.status)[0]

    def run_stage[State](
        self, stage: Callable[[State, Query, int, int], None], state: State, test_count: float
    ) -> None:
        """Call `stage(state, query, offset, stride)` for each chunk `offset::stride`.

        `test_count` is an approximate upper bound on the number of tests. Threads start only after
        the stage has run long enough to amortise their startup.
        """
        if self._runs_inline and test_count <= _MAX_INLINE_TEST_COUNT:
            stage(state, self._query, 0, 1)
            return
        thread_count = self.executor.thread_count
        stride = 1 if thread_count == 1 else _CHUNKS_PER_THREAD * thread_count
        offsets, start_time = iter(range(stride)), time.perf_counter()

        def process_chunks(query: Query) -> None:
            for offset in offsets:
                stage(state, query, offset, stride)

        if not self._runs_inline:
            for offset in offsets:
                stage(state, self._query, offset, stride)
                if thread_count > 1 and time.perf_counter() - start_time > _SERIAL_SECONDS:
                    break
        if length_hint(offsets):
            queries = [allocate_query(self.test.node_count) for _ in range(thread_count)]
            get_status = (lambda: self.status) if self._runs_inline else None
            self.executor.map_tasks(process_chunks, queries, get_status)


@jit_inner
def get_log_p(query: Query, i: int) -> float:
    """Return the log p-value of candidate `i`, bounded below by `MIN_LOG_P`."""
    return query.results[i] if query.results[i] > MIN_LOG_P else MIN_LOG_P


@jit_inner
def compute_pair_log_p(test: Callback, query: Query, a: int, b: int) -> float:
    """Return the log p-value of `a` and `b` given the conditioning set of `query`."""
    query.node, query.candidates[0], query.candidate_count = a, b, 1
    invoke_callback(test, query)
    return get_log_p(query, 0)


@jit_inner
def load_first_subset(
    query: Query, candidates: Int32Vector, subset_indices: Int32Vector, subset_size: int
) -> bool:
    """Condition on the first `subset_size` candidates; return False if there are too few.

    `subset_indices` holds the enumeration state.
    """
    if subset_size > len(candidates):
        return False
    query.conditioning_count = subset_size
    for i in range(subset_size):
        subset_indices[i], query.conditioning_set[i] = i, candidates[i]
    return True


@jit_inner
def load_next_subset(query: Query, candidates: Int32Vector, subset_indices: Int32Vector) -> bool:
    """Load the next subset in colexicographic order; return False after the last."""
    subset_size = query.conditioning_count
    for i in range(subset_size):
        upper_bound = subset_indices[i + 1] if i + 1 < subset_size else len(candidates)
        if subset_indices[i] + 1 < upper_bound:
            subset_indices[i] += 1
            query.conditioning_set[i] = candidates[subset_indices[i]]
            return True
        subset_indices[i], query.conditioning_set[i] = i, candidates[i]
    return False
