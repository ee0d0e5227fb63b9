"""The default search: iterated local search over orders, with growing candidate sets.

The first perturbations run sequentially, because they improve many parts of the graph. Later ones
rarely improve it, and are split into a fixed number of parallel tasks with a common initial
solution. The result of a task depends only on that solution and its seed, so the thread count does
not affect it. Small problems and warm starts run only the sequential stage.

GES then evaluates every operator on the resulting class, over all node pairs. If one improves the
score, its edges join the candidate sets and perturbation resumes there. Candidate sets thus make
moves cheap without excluding any edge.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from equiclass.constants import (
    EXPENSIVE_SCORE_BUDGET_DIVISOR,
    FULL_BUDGET_DENSITY,
    MAX_PERTURBATION_BUDGET,
    MAX_SMALL_GRAPH_PERTURBATION_BUDGET,
    MIN_PERTURBATION_BUDGET,
    PERTURBATION_TASK_COUNT,
    REFERENCE_CANDIDATE_COUNT,
    REFERENCE_GRAPH_SIZE,
    SEQUENTIAL_BUDGET_FACTOR,
    SMALL_SEARCH_BUDGET_FACTOR,
)
from equiclass.jit import Float64Vector, Int32Matrix, Int32Vector, Int64Vector
from equiclass.jit.executor import TaskExecutor
from equiclass.jit.numerics import RandomStream, create_random_stream
from equiclass.scores.query import SCORE_TOLERANCE, Score
from equiclass.search.ges import (
    LocalOptimum,
    is_small_problem,
    run_ges_kernel,
    search_ges,
    select_executor,
)
from equiclass.search.local_search import (
    LocalSearchState,
    load_parent_sets,
    optimize_order,
    run_perturbations,
)
from equiclass.search.score_cache import CandidateParents, copy_families, create_local_score_cache
from equiclass.search.screening import (
    Screening,
    encode_symmetric_pairs,
    has_hubs,
    screen_candidate_pairs,
    select_hub_pairs,
)

_MAX_CACHE_CAPACITY = 2**20
"""The family count at which a full cache is cleared instead of grown, if possible."""


class SearchEffort(NamedTuple):
    """The factor on a small problem's budget, and whether a large one has the parallel stage."""

    small_budget_factor: float = SMALL_SEARCH_BUDGET_FACTOR
    has_parallel_stage: bool = True


FULL_EFFORT = SearchEffort()


class OrderSolution(NamedTuple):
    """A DAG as sorted CSR parent lists, with topological positions and its score."""

    parent_offsets: Int32Vector
    parents: Int32Vector
    positions: Float64Vector
    score: float

    @property
    def directed_edges(self) -> Int32Matrix:
        """The edges as (parent, child) rows."""
        nodes = np.arange(len(self.positions), dtype=np.int32)
        children = nodes.repeat(np.diff(self.parent_offsets))
        return np.column_stack([self.parents, children])


def search_orders(
    score: Score,
    executor: TaskExecutor,
    seed: int,
    initial_dag: Int32Matrix | None = None,
    effort: SearchEffort = FULL_EFFORT,
) -> Int32Matrix:
    """Return the (parent, child) rows of the highest-scoring DAG found.

    `initial_dag` is the result for a similar score. It is perturbed only at the nodes where a GES
    operator improves it.
    """
    node_count = score.node_count
    executor = select_executor(score, executor)
    executor.compile_kernels(load_parent_sets, optimize_order, run_perturbations, run_ges_kernel)
    if initial_dag is None:
        nodes = np.arange(node_count)
        screening = screen_candidate_pairs(score, executor, nodes)
        order = _build_initial_order(score, screening, seed)
        optimum = LocalOptimum(np.zeros((0, 2), np.int32), order, nodes)
    else:
        optimum = search_ges(score, executor, initial_dag)
        if not len(optimum.changed_nodes):
            return optimum.directed_edges
        screening = screen_candidate_pairs(score, executor, _select_screened_nodes(score, optimum))
    pair_keys = screening.pair_keys
    search = _IteratedLocalSearch(score, executor, seed)
    is_small = is_small_problem(score)
    is_sequential = is_small or initial_dag is not None or not effort.has_parallel_stage
    budget_factor = effort.small_budget_factor if is_small else SEQUENTIAL_BUDGET_FACTOR
    best_score = -np.inf
    while len(optimum.changed_nodes) and not executor.timed_out:
        edge_keys = encode_symmetric_pairs(optimum.directed_edges, node_count)
        pair_keys = np.union1d(pair_keys, edge_keys)
        search.set_candidates(pair_keys)
        best = search.optimize_locally(_to_solution(optimum))
        if best_score == -np.inf and has_hubs(best.directed_edges, node_count):
            pair_keys = np.union1d(pair_keys, select_hub_pairs(pair_keys, node_count))
            search.set_candidates(pair_keys)
            best = search.optimize_locally(best)
        best = search.perturb_solution(best, optimum.changed_nodes, budget_factor, is_sequential)
        if not best.score > best_score + SCORE_TOLERANCE and best_score > -np.inf:
            return best.directed_edges  # reachable only with inexact score gains
        optimum, best_score = search_ges(score, executor, best.directed_edges), best.score
    return optimum.directed_edges


def _build_initial_order(score: Score, screening: Screening, seed: int) -> Int32Vector:
    """Return a random order; for a dense linear Gaussian model, sorted by blanket gain.

    Explained variance tends to increase along the causal order (Reisach, Tami, Seiler, Chambaz and
    Weichwald 2023). From a random order, a dense graph has local optima with far too many edges.
    """
    order = np.random.default_rng(seed).permutation(score.node_count).astype(np.int32)
    if not (score.is_fast and screening.is_dense):
        return order
    return order[np.argsort(screening.blanket_gains[order].round(2), kind="stable")]


def _select_screened_nodes(score: Score, optimum: LocalOptimum) -> Int64Vector:
    """Return all nodes, or for an expensive `score` the changed ones and their neighbours."""
    if not score.is_expensive:
        return np.arange(score.node_count)
    edges, changed_nodes = optimum.directed_edges, optimum.changed_nodes
    return np.union1d(changed_nodes, edges[np.isin(edges, changed_nodes).any(1)])


def _to_solution(optimum: LocalOptimum) -> OrderSolution:
    parents, children = optimum.directed_edges[np.lexsort(optimum.directed_edges.T)].T
    positions = np.argsort(optimum.topological_order).astype(float)
    offsets = np.searchsorted(children, np.arange(len(positions) + 1)).astype(np.int32)
    return OrderSolution(offsets, parents.copy(), positions, -np.inf)


class _IteratedLocalSearch:
    """The driver of the `local_search` kernels, which manages their states and caches."""

    def __init__(self, score: Score, executor: TaskExecutor, seed: int) -> None:
        self._score, self._executor = score, executor
        self._rng_state = create_random_stream(seed).counter
        self._remaining_perturbations = np.ones(score.node_count, np.int32)

    def set_candidates(self, pair_keys: Int64Vector) -> None:
        """Set the candidate parents from sorted `pair_keys` and discard the idle states."""
        node_count = self._score.node_count
        offsets = np.searchsorted(pair_keys, np.arange(node_count + 1) * node_count)
        self._candidate_parents = CandidateParents(
            offsets=offsets.astype(np.int32), nodes=(pair_keys % node_count).astype(np.int32)
        )
        self._idle_states: list[LocalSearchState] = []

    def optimize_locally(self, initial: OrderSolution) -> OrderSolution:
        """Return the local optimum reached from `initial` without perturbations."""
        return self._run_tasks(initial, [None], 0.0)[0]

    def perturb_solution(
        self, best: OrderSolution, nodes: Int64Vector, budget_factor: float, is_sequential: bool
    ) -> OrderSolution:
        """Perturb `nodes`, and any node that improves, until their budgets are exhausted.

        `budget_factor` scales the sequential stage. Parallel tasks follow unless `is_sequential`.
        """
        budget = self._compute_budget(len(best.parents))
        (best,) = self._run_tasks(best, [nodes], budget * budget_factor)
        while len(nodes) and not is_sequential and not self._executor.timed_out:
            task_count = min(PERTURBATION_TASK_COUNT, len(nodes))
            batches = [nodes[i::PERTURBATION_TASK_COUNT] for i in range(task_count)]
            results = self._run_tasks(best, batches, budget)
            improved_indices = [
                i for i, result in enumerate(results) if result.score > best.score + SCORE_TOLERANCE
            ]
            threshold = max(result.score for result in results) - SCORE_TOLERANCE
            best_index = next(i for i, result in enumerate(results) if result.score >= threshold)
            best = results[best_index]
            repeated_batches = [batches[i] for i in improved_indices if i != best_index]
            nodes = np.concatenate([nodes[:0], *repeated_batches])
        return best

    def _compute_budget(self, edge_count: int) -> float:
        """Return the perturbation budget for a DAG with `edge_count` edges."""
        node_count = self._score.node_count
        budget = REFERENCE_CANDIDATE_COUNT * node_count / (1 + len(self._candidate_parents.nodes))
        budget = min(max(budget, MIN_PERTURBATION_BUDGET), MAX_PERTURBATION_BUDGET)
        small_graph_budget = (REFERENCE_GRAPH_SIZE / (node_count + edge_count)) ** 2
        if self._score.is_expensive:
            small_graph_budget /= EXPENSIVE_SCORE_BUDGET_DIVISOR
        else:
            density = 2 * edge_count / max(node_count * (node_count - 1), 1)
            sparse_graph_budget = small_graph_budget * (density / FULL_BUDGET_DENSITY) ** 2
            small_graph_budget = min(
                small_graph_budget, max(sparse_graph_budget, MAX_PERTURBATION_BUDGET)
            )
        return max(budget, min(small_graph_budget, MAX_SMALL_GRAPH_PERTURBATION_BUDGET))

    def _allocate_stream(self) -> int:
        self._rng_state += 2**40
        return self._rng_state

    def _run_tasks(
        self, initial: OrderSolution, batches: Sequence[Int64Vector | None], budget: float
    ) -> list[OrderSolution]:
        """Run `_run_task` from `initial` for each of `batches`, each with a new random stream."""
        tasks = [
            partial(self._run_task, initial, self._allocate_stream(), nodes, budget)
            for nodes in batches
        ]
        return self._executor.map_tasks(lambda task: task(), tasks, self._format_status)

    def _format_status(self) -> str:
        return f"searching: {np.count_nonzero(self._remaining_perturbations):,} variables remaining"

    def _run_task(
        self, initial: OrderSolution, stream: int, nodes: Int64Vector | None, budget: float
    ) -> OrderSolution:
        """Perturb `nodes` of `initial`, or only optimise locally if `nodes` is None."""
        try:
            state = self._idle_states.pop()
        except IndexError:
            state = self._create_state()
        state.rng.counter, state.perturbation_budget = stream, budget
        state.positions[:] = initial.positions
        self._load_solution(state, initial)
        if nodes is None:
            self._run_to_completion(optimize_order, state)
        else:
            state.remaining_perturbations[:] = 0
            state.remaining_perturbations[nodes] = -1
            state.cursor = 0
            state.has_perturbed = False
            self._remaining_perturbations = state.remaining_perturbations
            self._run_to_completion(run_perturbations, state)
        solution = _extract_solution(state)
        self._idle_states.append(state)
        return solution

    def _replace_cache(self, state: LocalSearchState, must_grow: bool) -> None:
        """Grow the full cache of `state`, or clear it if it is too large, unless it `must_grow`."""
        old_cache = state.score_cache
        is_growing = must_grow or len(old_cache.keys) < _MAX_CACHE_CAPACITY
        capacity = len(old_cache.keys) * (4 if is_growing else 1)
        state.score_cache = create_local_score_cache(self._score, self._candidate_parents, capacity)
        if is_growing:
            copy_families(old_cache, state.score_cache)

    def _load_solution(self, state: LocalSearchState, solution: OrderSolution) -> None:
        load_parent_sets(state, solution.parent_offsets, solution.parents)
        while state.score_cache.is_full:
            self._replace_cache(state, True)
            load_parent_sets(state, solution.parent_offsets, solution.parents)

    def _run_to_completion(
        self, step: Callable[[LocalSearchState], None], state: LocalSearchState
    ) -> None:
        """Run `step`, retrying with a new cache whenever the current one fills."""
        step(state)
        retry_count = 0
        while state.score_cache.is_full:
            solution = _extract_solution(state)
            self._replace_cache(state, retry_count > 0 and step is optimize_order)
            self._load_solution(state, solution)
            step(state)
            retry_count += 1

    def _create_state(self) -> LocalSearchState:
        node_count, candidate_parents = self._score.node_count, self._candidate_parents
        capacity = min(max(2**12, 8 * len(candidate_parents.nodes)), _MAX_CACHE_CAPACITY)
        create_zeros: Any = partial(np.zeros, node_count)
        return LocalSearchState(
            score_cache=create_local_score_cache(self._score, candidate_parents, capacity),
            rng=RandomStream(counter=0),
            cancellation=self._executor.cancellation_token,
            positions=create_zeros(float),
            families=create_zeros(np.int32),
            sorted_candidates=candidate_parents.nodes.copy(),
            remaining_perturbations=create_zeros(np.int32),
            queue=create_zeros(np.int32),
            is_queued=create_zeros(bool),
            modified_nodes=create_zeros(np.int32),
            modified_stamps=create_zeros(np.int64),
            saved_positions=create_zeros(float),
            saved_families=create_zeros(np.int32),
            candidate_families=create_zeros(np.int32),
            tucked_nodes=create_zeros(np.int32),
            tucked_stamps=create_zeros(np.int64),
        )


def _extract_solution(state: LocalSearchState) -> OrderSolution:
    cache = state.score_cache
    parent_counts = cache.parent_counts[state.families]
    offsets = np.append(0, parent_counts.cumsum()).astype(np.int32)
    shifts = cache.transition_offsets[state.families] - offsets[:-1]
    transitions = shifts.repeat(parent_counts) + np.arange(offsets[-1])
    score = float(cache.local_scores[state.families].sum())
    return OrderSolution(offsets, cache.toggled_nodes[transitions], state.positions.copy(), score)
