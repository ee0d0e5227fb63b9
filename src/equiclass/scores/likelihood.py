"""The interface that every data model and sampling design provides to the pipeline."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.special import ndtri_exp

from equiclass.constants import MIN_ROWS_PER_CONTINGENCY_CELL
from equiclass.jit import (
    BoolMatrix,
    BoolVector,
    Float64Matrix,
    Float64Vector,
    Int32Matrix,
    Int32Vector,
    Int64Vector,
)
from equiclass.lazy import allow_lazy_fields
from equiclass.scores.dag_scoring import (
    ParentLists,
    build_parent_lists,
    compute_predecessor_gains,
    sort_topologically,
)
from equiclass.scores.query import IndependenceTest, Score, allocate_query, evaluate_query
from equiclass.scores.structure_prior import StructurePrior, fit_structure_prior
from equiclass.scores.wrappers import reweight_score

StrengthFunction = Callable[[int, list[int]], Float64Vector]
"""Maps (node, parents) to each parent's strength, on the scale of a correlation."""


class DagSearch(Protocol):
    """Protocol of a structure search, as required by model selection."""

    @property
    def node_order(self) -> Int64Vector:
        """A permutation of the nodes that does not depend on their names."""
        ...

    @property
    def timed_out(self) -> bool:
        """Whether the search has reached its time limit."""
        ...

    def is_edge_allowed(self, parent: int, child: int) -> bool:
        """Return whether the constraints allow an edge from `parent` to `child`."""
        ...

    def find_map_dag(
        self,
        score: Score,
        *,
        force_order_search: bool = False,
        initial_dag: Int32Matrix | None = None,
    ) -> Int32Matrix:
        """Return the (parent, child) rows of the highest-scoring DAG found for `score`."""
        ...


@allow_lazy_fields("bic")
@dataclass(frozen=True)
class Likelihood:
    """A data model's score and test, with the quantities needed to change its penalties.

    Matrices are indexed by [child, parent], and are None if no pair needs the correction.

    Attributes
    ----------
    name : str
        Name of the data model.
    bic : Score
        Log-likelihood minus `edge_penalty` per edge and `coefficient_penalty` per
        additional coefficient.
    effective_sample_size : float
        Number of independent, complete rows with the same information.
    edge_penalty : float
        Penalty in `bic` for an edge with one coefficient.
    compute_strengths : callable
        Maps (node, parents) to the strength of each edge.
    build_test : callable or None
        Returns the model's conditional independence test.
    coefficient_penalty : float
        Penalty in `bic` for each additional coefficient of an edge.
    degrees_of_freedom : float
        Degrees of freedom per coefficient.
    coefficient_counts : ndarray or None
        Number of coefficients of each edge.
    relative_efficiency : ndarray or None
        Each pair's sample size as a multiple of `effective_sample_size`.
    residual_correlation : ndarray or None
        Partial correlation that a pair may have without an edge.
    is_cross_level : ndarray of bool or None
        Whether the variables of each pair vary at different levels of grouped data.
    uses_ci_test : bool
        Whether z-scores come from the test instead of from `bic`.
    level_counts : ndarray or None
        Levels per column. Absent edges with too sparse a contingency table are not tested.
    overdispersion : float
        Overdispersion measured by a test with weaker assumptions.
    is_autocorrelated : ndarray or None
        Marks the columns that depend on rows that the model does not condition on.
    """

    name: str
    bic: Score
    effective_sample_size: float
    edge_penalty: float
    compute_strengths: StrengthFunction
    build_test: Callable[[], IndependenceTest] | None = None
    coefficient_penalty: float = 0.0
    degrees_of_freedom: float = 1.0
    coefficient_counts: Float64Matrix | None = None
    relative_efficiency: Float64Matrix | None = None
    residual_correlation: Float64Matrix | None = None
    is_cross_level: BoolMatrix | None = None
    uses_ci_test: bool = False
    level_counts: Int32Vector | None = None
    overdispersion: float = 1.0
    is_autocorrelated: BoolVector | None = None

    @property
    def is_score_equivalent(self) -> bool:
        """Whether Markov equivalent DAGs have equal scores."""
        return self.bic.regimes is None

    @cached_property
    def score(self) -> Score:
        """`bic` with the pairwise corrections, before a structure prior is estimated."""
        if self.relative_efficiency is None and self.residual_correlation is None:
            return self.bic
        return self._build_penalized_score(
            1.0, self.edge_penalty, self.coefficient_penalty, np.zeros(self.bic.node_count + 2)
        )

    def find_best_dag(self, search: DagSearch) -> Int32Matrix:
        """Return the (parent, child) rows of the best DAG that `search` finds.

        Nonlinear models leave heteroscedastic residuals, for which their test corrects but their
        score does not. Their edges must therefore exceed `edge_penalty` by both the score and the
        test.
        """
        directed_edges = search.find_map_dag(self.score)
        if self.is_score_equivalent or not self.uses_ci_test:
            return directed_edges
        parents = build_parent_lists(directed_edges, self.bic.node_count)
        order = sort_topologically(parents, search.node_order)
        z_squared = self.compute_z_squared(parents, order, only_edges=True)
        edge_z_squared = z_squared[directed_edges[:, 1], directed_edges[:, 0]]
        return directed_edges[edge_z_squared > 2 * self.edge_penalty]

    def apply_prior(self, prior: StructurePrior, exponent: float = 1.0) -> Score:
        """Return `exponent` times the score with the overdispersion and penalties of `prior`."""
        return self._build_penalized_score(
            prior.overdispersion / exponent,
            prior.edge_penalty * exponent,
            prior.coefficient_penalty * exponent,
            prior.in_degree_penalties * exponent,
        )

    def _build_penalized_score(
        self,
        overdispersion: float,
        edge_penalty: float,
        coefficient_penalty: float,
        in_degree_penalties: Float64Vector,
    ) -> Score:
        """Return `bic` with its likelihood divided by `overdispersion`, and new penalties."""
        penalty = self._compute_pair_penalties(
            edge_penalty, coefficient_penalty if self.coefficient_penalty else 0.0
        )
        if self.residual_correlation is not None:
            scale = math.sqrt(self.effective_sample_size / overdispersion / 2)
            penalty = (np.sqrt(penalty) + self.residual_correlation * scale) ** 2
        if self.relative_efficiency is not None:
            penalty = penalty / self.relative_efficiency
        bic_penalty = self._compute_pair_penalties(self.edge_penalty, self.coefficient_penalty)
        penalty_change = penalty - bic_penalty / overdispersion
        if isinstance(penalty_change, float):
            penalties = in_degree_penalties + penalty_change * np.arange(len(in_degree_penalties))
            return reweight_score(self.bic, 1 / overdispersion, penalties, None)
        return reweight_score(self.bic, 1 / overdispersion, in_degree_penalties, penalty_change)

    def _compute_pair_penalties(
        self, edge_penalty: float, coefficient_penalty: float
    ) -> Float64Matrix | float:
        """Return each pair's edge penalty, or a scalar if all edges have one coefficient."""
        if self.coefficient_counts is None:
            return edge_penalty
        return edge_penalty + coefficient_penalty * (self.coefficient_counts - 1)

    def compute_z_squared(
        self, parents: ParentLists, order: Sequence[int], only_edges: bool = False
    ) -> Float64Matrix:
        """Return a (node_count, node_count) matrix of squared z-scores for dependence.

        Entry `[v, u]` tests `v` against a predecessor `u` in `order`, conditional on the other
        `parents` of `v`. All other entries are NaN. With `uses_ci_test`, `only_edges` skips
        nonadjacent pairs.
        """
        if self.uses_ci_test:
            return convert_log_p_to_z_squared(self._compute_log_p(parents, order, only_edges))
        return self._compute_score_z_squared(parents, order)

    def _compute_log_p(
        self, parents: ParentLists, order: Sequence[int], only_edges: bool
    ) -> Float64Matrix:
        """Return the test's log p-values, in the layout of `compute_z_squared`."""
        assert self.build_test is not None
        test = self.build_test().callback
        node_count, node_order = self.bic.node_count, np.array(order)
        log_p, query = np.full((node_count, node_count), np.nan), allocate_query(node_count)
        for index, node in enumerate(order):
            predecessors = node_order[:index]
            ordered_parents = predecessors[np.isin(predecessors, parents[node])].tolist()
            if not only_edges:
                candidates = self._select_testable_nonparents(node, parents[node], predecessors)
                _, results = evaluate_query(test, query, node, ordered_parents, candidates)
                log_p[node, candidates] = results
            for parent in parents[node]:
                other_parents = [v for v in ordered_parents if v != parent]
                _, results = evaluate_query(test, query, node, other_parents, [parent])
                log_p[node, parent] = results[0]
            self._tighten_underflowed_log_p(node, parents[node], log_p[node])
        return log_p

    def _select_testable_nonparents(
        self, node: int, parents: list[int], predecessors: Int64Vector
    ) -> Int64Vector:
        """Return the `predecessors` outside `parents` whose contingency table is dense enough."""
        candidates = np.setdiff1d(predecessors, parents)
        if self.level_counts is None:
            return candidates
        family_cell_count = np.prod(self.level_counts[[node, *parents]], dtype=float)
        cell_counts = family_cell_count * self.level_counts[candidates]
        is_testable: BoolVector = (
            cell_counts * MIN_ROWS_PER_CONTINGENCY_CELL <= self.effective_sample_size
        )
        return candidates[is_testable]

    def _tighten_underflowed_log_p(
        self, node: int, parents: list[int], log_p: Float64Vector
    ) -> None:
        """Lower the underflowed `log_p` of `parents`, which are only bounds, by their strengths."""
        has_underflowed = log_p[parents] <= math.log(math.ulp(0))
        if has_underflowed.any():
            unexplained = 1 - self.compute_strengths(node, parents) ** 2
            estimates = self.effective_sample_size / 2 * np.log(unexplained + 1e-12)
            log_p[parents] = np.fmin(log_p[parents], np.where(has_underflowed, estimates, np.nan))

    def _compute_score_z_squared(self, parents: ParentLists, order: Sequence[int]) -> Float64Matrix:
        """Return `compute_z_squared` from the likelihood ratios in `bic`."""
        statistics = compute_predecessor_gains(self.bic, parents, order)
        statistics += self._compute_pair_penalties(self.edge_penalty, self.coefficient_penalty)
        statistics *= 2
        np.clip(statistics, 0, 50 * self.effective_sample_size, out=statistics)
        if self.residual_correlation is not None:
            tolerated_z = self.residual_correlation * math.sqrt(self.effective_sample_size)
            statistics = np.maximum(np.sqrt(statistics) - tolerated_z, 0) ** 2
        if self.relative_efficiency is not None:
            statistics *= self.relative_efficiency
        if self.coefficient_counts is None and self.degrees_of_freedom == 1:
            return statistics
        coefficient_counts = 1.0 if self.coefficient_counts is None else self.coefficient_counts
        return _convert_to_one_degree_chi_square(
            statistics, self.degrees_of_freedom * coefficient_counts
        )

    def compute_marginal_correlations(self) -> Float64Matrix:
        """Return the absolute correlation that each pair's marginal z-score implies, less bias."""
        node_count = self.bic.node_count
        z_squared = np.nan_to_num(self.compute_z_squared([[]] * node_count, range(node_count)))
        excess = np.maximum(z_squared - 1, 0)
        if self.relative_efficiency is not None:
            excess /= self.relative_efficiency
        correlations: Float64Matrix = np.sqrt(-np.expm1(-excess / self.effective_sample_size))
        return correlations + correlations.T

    def estimate_prior(self, parents: ParentLists, z_squared: Float64Matrix) -> StructurePrior:
        """Return the empirical Bayes prior for the DAG `parents` and its `z_squared` matrix."""
        is_parent = np.zeros(z_squared.shape, bool)
        children = np.arange(len(parents)).repeat([len(family) for family in parents])
        is_parent[children, [parent for family in parents for parent in family]] = True
        absent_z_squared = z_squared[~(is_parent | np.isnan(z_squared))]
        prior = fit_structure_prior(
            absent_z_squared, z_squared[is_parent], is_parent, self.edge_penalty
        )
        return prior._replace(overdispersion=max(prior.overdispersion, self.overdispersion))


def convert_log_p_to_z_squared(log_p: Float64Matrix) -> Float64Matrix:
    """Return the squared z-scores whose two-sided log p-values are `log_p`."""
    return ndtri_exp(np.maximum(log_p, -1e9) - math.log(2)) ** 2


def _convert_to_one_degree_chi_square(
    chi_square: Float64Matrix, degrees_of_freedom: Float64Matrix | float
) -> Float64Matrix:
    """Return chi-square statistics with one degree of freedom and about equal p-values.

    Uses the cube-root approximation of Wilson and Hilferty (1931).
    """
    deviation = np.cbrt(chi_square / degrees_of_freedom) - 1 + 2 / 9 / degrees_of_freedom
    cube_root = deviation * np.sqrt(degrees_of_freedom) + 7 / 9
    converted: Float64Matrix = np.minimum(np.maximum(cube_root, 0) ** 3, chi_square)
    return converted
