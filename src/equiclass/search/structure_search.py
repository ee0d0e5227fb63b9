"""MAP estimation of the DAG by the selected method, subject to prior knowledge.

Searches use a data-dependent node order and a fixed random stream. Therefore neither column names
nor the seed can break ties between graphs with nearly equal scores.
"""

from dataclasses import dataclass, field

import numpy as np

from equiclass.constants import MAX_EXACT_NODE_COUNT, MAX_SEARCH_START_COUNT
from equiclass.jit import Int8Matrix, Int32Matrix, Int64Vector
from equiclass.jit.executor import TaskExecutor
from equiclass.scores.constraints import FORBIDDEN, REQUIRED, constrain_score
from equiclass.scores.dag_scoring import build_parent_lists, compute_total_score
from equiclass.scores.query import SCORE_TOLERANCE, Score
from equiclass.scores.wrappers import permute_score
from equiclass.search.exact_search import search_exactly
from equiclass.search.ges import is_small_problem, search_ges, search_ges_phased
from equiclass.search.order_search import FULL_EFFORT, SearchEffort, search_orders
from equiclass.search.screening import needs_restarts

_NO_EDGES = np.zeros((0, 2), np.int32)


@dataclass(frozen=True)
class StructureSearch:
    """The configuration of a score-based structure search.

    Attributes
    ----------
    node_order
        The original node indices, in the order that searches use.
    edge_constraints
        Prior-knowledge constraints indexed by [child, parent], or None.
    use_ges
        Whether to use GES instead of the order search.
    executor
        Runs the tasks and enforces the time limit.
    warm_start
        The (parent, child) rows of PC's DAG or the MAP DAG of similar data, or None. A large order
        search with a fast score starts there, and otherwise from an empty graph.
    effort
        The extent of the order search's perturbations.
    found_dags
        The result of each finished search, or else of the first, for a run that is interrupted.
    """

    node_order: Int64Vector
    edge_constraints: Int8Matrix | None
    use_ges: bool
    executor: TaskExecutor
    warm_start: Int32Matrix | None = None
    effort: SearchEffort = FULL_EFFORT
    found_dags: list[Int32Matrix] = field(default_factory=list)

    @property
    def timed_out(self) -> bool:
        """Whether the time limit has expired."""
        return self.executor.timed_out

    @property
    def permuted_constraints(self) -> Int8Matrix | None:
        """The `edge_constraints` with both axes permuted to `node_order`."""
        if self.edge_constraints is None:
            return None
        return self.edge_constraints[np.ix_(self.node_order, self.node_order)]

    def is_edge_allowed(self, parent: int, child: int) -> bool:
        """Return whether the edge `parent` -> `child` is not forbidden."""
        constraints = self.edge_constraints
        return constraints is None or bool(constraints[child, parent] != FORBIDDEN)

    def permute_score(self, score: Score) -> Score:
        """Return `score` permuted to `node_order`, with the edge constraints applied."""
        score, constraints = permute_score(score, self.node_order), self.permuted_constraints
        return score if constraints is None else constrain_score(score, constraints)

    def permute_pairs(self, pairs: Int32Matrix) -> Int32Matrix:
        """Return `pairs` as positions in `node_order`, sorted by second node, then first."""
        pairs = np.argsort(self.node_order).astype(np.int32)[pairs]
        return pairs[np.lexsort(pairs.T)]

    def _accepts_warm_start(self, score: Score) -> bool:
        if self.warm_start is None or self.use_ges or not score.is_fast or is_small_problem(score):
            return False
        parents = build_parent_lists(self.warm_start, score.node_count)
        return compute_total_score(score, parents) > -np.inf

    def find_map_dag(
        self,
        score: Score,
        *,
        force_order_search: bool = False,
        initial_dag: Int32Matrix | None = None,
    ) -> Int32Matrix:
        """Return the (parent, child) rows of the highest-scoring DAG found.

        `initial_dag` is a warm start: the MAP DAG under a similar score. `force_order_search`
        overrides `use_ges`.
        """
        if initial_dag is None and self._accepts_warm_start(score):
            initial_dag = self.warm_start
        score = self.permute_score(score)
        constraints = self.permuted_constraints
        executor = self.executor
        initial_dag = None if initial_dag is None else self.permute_pairs(initial_dag)
        required = _NO_EDGES
        if constraints is not None:
            required = np.argwhere(constraints.T == REQUIRED).astype(np.int32)
        is_ges = self.use_ges and not force_order_search
        if not is_ges and score.is_fast and score.node_count <= MAX_EXACT_NODE_COUNT:
            directed_edges = search_exactly(score, executor, initial_dag)
        elif not is_ges and initial_dag is None and needs_restarts(score):
            directed_edges = _search_with_restarts(score, executor)
        elif not is_ges:
            directed_edges = search_orders(score, executor, 0, initial_dag, self.effort)
        elif initial_dag is None:
            directed_edges = _run_ges_schedules(score, executor, required)
        else:
            directed_edges = search_ges(score, executor, initial_dag).directed_edges
        if constraints is not None:
            parents, children = directed_edges.T
            if np.count_nonzero(constraints[children, parents] == REQUIRED) < len(required):
                merged_edges = _merge_acyclic(required, directed_edges, score.node_count)
                directed_edges = search_ges(score, executor, merged_edges).directed_edges
        dag: Int32Matrix = self.node_order.astype(np.int32)[directed_edges]
        if not (self.found_dags and executor.cancellation_token.is_cancelled):
            self.found_dags.append(dag)
        return dag


def _search_with_restarts(score: Score, executor: TaskExecutor) -> Int32Matrix:
    """Repeat the order search from new random orders, until it finds its best score twice."""
    best_edges = search_orders(score, executor, 0)
    for seed in range(1, MAX_SEARCH_START_COUNT):
        if executor.timed_out:
            break
        directed_edges = search_orders(score, executor, seed)
        if _has_higher_score(score, directed_edges, best_edges):
            best_edges = directed_edges
        elif not _has_higher_score(score, best_edges, directed_edges):
            break
    return best_edges


def _run_ges_schedules(score: Score, executor: TaskExecutor, required: Int32Matrix) -> Int32Matrix:
    """Run GES with both operator schedules and reorient the better result."""
    directed_edges = search_ges(score, executor, required).directed_edges
    if not executor.timed_out:
        phased_edges = search_ges_phased(score, executor, required)
        if _has_higher_score(score, phased_edges, directed_edges):
            directed_edges = phased_edges
    if executor.timed_out:
        return directed_edges
    return _reorient_edges(score, directed_edges, executor)


def _reorient_edges(
    score: Score, directed_edges: Int32Matrix, executor: TaskExecutor
) -> Int32Matrix:
    """Escape a local optimum of GES by an order search restricted to its skeleton.

    GES can converge with extra edges that compensate for a reversed one. This occurs at any sample
    size in dense graphs and with scores that are not score-equivalent.
    """
    constraints = np.full((score.node_count, score.node_count), FORBIDDEN, np.int8)
    constraints[directed_edges, directed_edges[:, ::-1]] = 0
    reoriented_edges = search_orders(constrain_score(score, constraints), executor, 0)
    if _has_higher_score(score, reoriented_edges, directed_edges):
        return search_ges(score, executor, reoriented_edges).directed_edges
    return directed_edges


def _has_higher_score(score: Score, new_edges: Int32Matrix, old_edges: Int32Matrix) -> bool:
    """Return whether the DAG `new_edges` scores higher than `old_edges`, beyond rounding."""
    new_score = compute_total_score(score, build_parent_lists(new_edges, score.node_count))
    old_score = compute_total_score(score, build_parent_lists(old_edges, score.node_count))
    return new_score > old_score + SCORE_TOLERANCE


def _merge_acyclic(
    required_edges: Int32Matrix, candidate_edges: Int32Matrix, node_count: int
) -> Int32Matrix:
    """Return `required_edges` plus, in order, each candidate that creates no cycle."""
    reachability, directed_edges = np.eye(node_count, dtype=bool), []
    all_edges = [*required_edges.tolist(), *candidate_edges.tolist()]
    for tail, head in dict.fromkeys(map(tuple, all_edges)):
        if not reachability[head, tail]:
            reachability[reachability[:, tail] & ~reachability[:, head]] |= reachability[head]
            directed_edges.append((tail, head))
    return np.array(directed_edges, np.int32).reshape(-1, 2)
