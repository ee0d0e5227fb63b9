"""The two-level likelihood: one graph, with within-group and between-group mechanisms.

A local score is the sum of the scores at the two levels, so it is score equivalent if both are. An
edge between two row-level columns has a slope at each level. Any other edge has only a
between-group slope, so its sample size is the number of groups. With several grouping levels, the
between-group score is itself a sum over their strata.
"""

import math
from functools import cached_property, partial

import numpy as np

from equiclass.ci_tests.fisher_z import build_fisher_z_test
from equiclass.ci_tests.residual import build_residual_test
from equiclass.constants import (
    GROUPED_COEFFICIENT_PENALTY_OFFSET,
    MIN_PARTIAL_R_SQUARED,
    NEGLIGIBLE_GROUPED_CORRELATION,
    RANDOM_SLOPE_DOF,
)
from equiclass.designs.block_scores import Block, build_block_sum_score
from equiclass.designs.groups.hierarchy import Hierarchy
from equiclass.designs.groups.moments import (
    TwoLevelMoments,
    compute_design_effects,
    compute_two_level_moments,
    replace_moments,
)
from equiclass.designs.groups.random_slopes_score import (
    build_random_slopes_score,
    compute_slope_penalty,
)
from equiclass.jit import BoolMatrix, Float64Matrix, Float64Vector, Struct
from equiclass.jit.callbacks import Callback, bind_kernel, invoke_callback, jit_callback
from equiclass.models.iid import LikelihoodFactory
from equiclass.scores.basis_expansion import RegressionTerms, compute_term_strengths
from equiclass.scores.gaussian import build_gaussian_score
from equiclass.scores.likelihood import Likelihood
from equiclass.scores.mixed import build_mixed_score
from equiclass.scores.nonlinear import build_nonlinear_score
from equiclass.scores.query import IndependenceTest, Query, Score, compute_edge_prior_penalty
from equiclass.scores.wrappers import discount_test, reweight_score
from equiclass.tables.table import Table


class TwoLevelModel:
    """Two-level likelihoods and tests for `table` under the data model `name`.

    The attribute `is_row_level`, of shape (node_count, node_count), flags the pairs with no column
    that is constant within the groups of a level.
    """

    def __init__(self, table: Table, hierarchy: Hierarchy, name: str) -> None:
        self.name = name
        self._hierarchy, is_group_level = hierarchy, hierarchy.is_group_level
        self._is_nonlinear = name == "nonlinear"
        self._features = LikelihoodFactory(
            table, rank_transform=name == "rank", keep_raw_scale=name == "gaussian"
        )
        self.is_row_level: BoolMatrix = np.outer(~is_group_level, ~is_group_level)
        is_in_stratum = hierarchy.is_in_stratum
        self._is_pair_in_stratum = is_in_stratum[:, :, None] & is_in_stratum[:, None]

    @cached_property
    def moments(self) -> TwoLevelMoments:
        """The within-group and between-group moments."""
        return compute_two_level_moments(self._features.table, self._hierarchy, self._is_nonlinear)

    @property
    def _group_count(self) -> int:
        """The sum of the sample sizes of all strata."""
        return sum(terms.row_count for terms in self.moments.between)

    def build_fixed_slopes_likelihood(self) -> Likelihood:
        """Return the likelihood with equal slopes in all groups.

        The within-group sample size is divided by the design effect.
        """
        effects, terms = self._design_effects, self.moments.within
        pair_effects = effects[np.triu(self.is_row_level, 1)]
        median_effect = float(np.median(pair_effects)) if len(pair_effects) else 1.0
        effective_sample_size = max(
            round(terms.row_count / median_effect),
            min(terms.row_count, self._group_count),
        )
        score, *penalties = self._build_level_score(
            replace_moments(terms, terms.correlation, effective_sample_size, terms.sample)
        )
        information_fractions = np.minimum(terms.row_count / effective_sample_size / effects, 1.0)
        return self._combine_levels(
            score,
            effective_sample_size,
            penalties,
            1.0,
            information_fractions,
            NEGLIGIBLE_GROUPED_CORRELATION / (1 if self._is_nonlinear else 2),
        )

    def build_random_slopes_likelihood(self, is_exact: bool) -> Likelihood:
        """Return the likelihood with random slopes and noise variances.

        Unless `is_exact`, an edge must explain more than `NEGLIGIBLE_GROUPED_CORRELATION`, which
        misspecification alone can produce.
        """
        score, row_count = self._random_slopes_score, self.moments.within.row_count
        penalties = [compute_slope_penalty(row_count), compute_edge_prior_penalty(score.node_count)]
        return self._combine_levels(
            score,
            row_count,
            penalties,
            RANDOM_SLOPE_DOF,
            1.0,
            0.0 if is_exact else NEGLIGIBLE_GROUPED_CORRELATION,
        )

    @cached_property
    def _random_slopes_score(self) -> Score:
        table = self._features.table
        return build_random_slopes_score(self.moments, table.values, table.level_counts > 0)

    def _build_level_score(self, terms: RegressionTerms) -> tuple[Score, float, float]:
        """Return the score of `terms`, its penalty per slope and its penalty per edge."""
        node_count, slope_penalty = len(terms.linear_counts), math.log(terms.row_count) / 2
        if self._is_nonlinear:
            min_edge_penalty = (
                -terms.row_count / 2 * math.log1p(-MIN_PARTIAL_R_SQUARED) - slope_penalty
            )
            return (
                build_nonlinear_score(terms),
                slope_penalty,
                max(compute_edge_prior_penalty(node_count), min_edge_penalty),
            )
        if terms.linear_counts.max() > 1:
            return build_mixed_score(terms), slope_penalty, compute_edge_prior_penalty(node_count)
        return (
            build_gaussian_score(_get_unit_correlation(terms), terms.row_count),
            slope_penalty,
            compute_edge_prior_penalty(node_count),
        )

    def _combine_levels(
        self,
        within: Score,
        within_row_count: int,
        penalties: list[float],
        within_slope_dof: float,
        information_fractions: Float64Matrix | float,
        negligible_correlation: float,
    ) -> Likelihood:
        """Return the likelihood that sums the score `within` and the between-group score.

        `penalties` are those of `within`, per slope and per edge. `information_fractions` is each
        pair's effective fraction of `within_row_count`. A partial correlation below
        `negligible_correlation` requires no edge.
        """
        slope_penalty, within_edge_penalty = penalties
        moments, node_count, pooled = self.moments, within.node_count, self._pooled_likelihood
        scores, slope_penalties, edge_penalties = zip(
            *map(self._build_level_score, moments.between)
        )
        block_scores: dict[Block, Score] = {
            (index,): score for index, score in enumerate((within, *scores))
        }
        total_score = build_block_sum_score([tuple(block_scores)] * node_count, block_scores)
        slope_counts = np.outer(moments.within.linear_counts, moments.within.linear_counts)
        prior_penalty = compute_edge_prior_penalty(node_count)
        applied_penalties = slope_counts * (slope_penalty + sum(slope_penalties))
        applied_penalties += within_edge_penalty + sum(edge_penalties) - len(scores) * prior_penalty
        stratum_counts = np.maximum(self._is_pair_in_stratum.sum(0), 1)
        coefficients = np.where(self.is_row_level, within_slope_dof, 0.0) + stratum_counts
        coefficients *= slope_counts
        row_count = within_row_count + self._group_count
        coefficient_penalty = max(slope_penalties) / 2 + GROUPED_COEFFICIENT_PENALTY_OFFSET
        edge_penalty = max(slope_penalties) + prior_penalty
        target_penalties = edge_penalty + coefficient_penalty * (coefficients - 1)
        total_score = reweight_score(
            total_score, 1.0, np.zeros(node_count + 2), target_penalties - applied_penalties
        )
        excess_correlation = max(
            negligible_correlation - math.sqrt(2 * edge_penalty / row_count), 0.0
        )
        residual_correlation: Float64Matrix = np.where(self.is_row_level, excess_correlation, 0.0)
        if pooled.residual_correlation is not None:
            scale = math.sqrt(self._group_count / row_count)
            residual_correlation = np.maximum(
                residual_correlation,
                pooled.residual_correlation * np.where(self.is_row_level, 1, scale),
            )
        is_cross_level = self._hierarchy.own_levels[:, None] != self._hierarchy.own_levels
        return Likelihood(
            self.name,
            total_score._replace(
                regimes=within.regimes, is_fast=all(s.is_fast for s in block_scores.values())
            ),
            row_count,
            edge_penalty,
            self.compute_strengths,
            self.build_test,
            coefficient_penalty=coefficient_penalty,
            coefficient_counts=coefficients,
            relative_efficiency=self._observed_fractions * information_fractions,
            residual_correlation=residual_correlation if residual_correlation.any() else None,
            is_cross_level=is_cross_level if is_cross_level.any() else None,
        )

    @cached_property
    def _pooled_likelihood(self) -> Likelihood:
        return self._features.build_linear(self.name)

    @cached_property
    def _observed_fractions(self) -> Float64Matrix:
        """Each pair's effective fraction of the rows, given the missing values."""
        pooled, information_fractions = self._pooled_likelihood, np.ones(self.is_row_level.shape)
        if pooled.relative_efficiency is None:
            return information_fractions
        return (
            pooled.relative_efficiency
            * pooled.effective_sample_size
            / self._features.table.row_count
        )

    @cached_property
    def _design_effects(self) -> Float64Matrix:
        return compute_design_effects(self.moments)

    def compute_strengths(self, node: int, parents: list[int]) -> Float64Vector:
        """Return the strength of each edge from `parents` to `node`.

        It is the strength in the finest stratum in which both endpoints vary.
        """
        strengths = np.zeros(len(parents))
        masks = *self._is_pair_in_stratum, self.is_row_level
        for mask, terms in zip(masks, (*self.moments.between, self.moments.within)):
            is_present = mask[node, parents]
            strengths[is_present] = compute_term_strengths(terms, node, parents)[is_present]
        return strengths

    def build_test(self) -> IndependenceTest:
        """Return a test that rejects independence if the test in any stratum does."""
        build_test = partial(_build_single_level_test, is_nonlinear=self._is_nonlinear)
        within = build_test(self.moments.within)
        combined_test = discount_test(within, 1 / self._design_effects)
        test_counts = self.is_row_level.astype(float)
        for terms, is_present in zip(self.moments.between, self._is_pair_in_stratum):
            state = TwoLevelTestState(
                previous=combined_test.callback,
                stratum=build_test(terms).callback,
                previous_counts=test_counts,
                is_present=is_present,
            )
            callback = bind_kernel(_evaluate_two_level_test, state)
            combined_test = IndependenceTest(
                within.node_count, callback, f"two-level {within.name}"
            )
            test_counts = test_counts + is_present
        return discount_test(combined_test, self._observed_fractions)


def _get_unit_correlation(terms: RegressionTerms) -> Float64Matrix:
    return terms.correlation / terms.correlation[0, 0]  # type: ignore[no-any-return]


def _build_single_level_test(terms: RegressionTerms, is_nonlinear: bool) -> IndependenceTest:
    if is_nonlinear or terms.linear_counts.max() > 1:
        return build_residual_test(terms, is_nonlinear)
    return build_fisher_z_test(_get_unit_correlation(terms), terms.row_count)


class TwoLevelTestState(Struct):
    """A combination of `previous_counts` tests per pair, and the test of one more stratum.

    `is_present` flags the pairs that vary in that stratum.
    """

    previous: Callback
    stratum: Callback
    previous_counts: Float64Matrix
    is_present: BoolMatrix


@jit_callback
def _evaluate_two_level_test(state: TwoLevelTestState, query: Query) -> float:
    """Write the log p-values of `query`, Bonferroni-combined over the tests that apply."""
    invoke_callback(state.previous, query)
    previous_log_p = np.empty(query.candidate_count)
    for i in range(query.candidate_count):
        previous_log_p[i] = query.results[i]
    invoke_callback(state.stratum, query)
    for i in range(query.candidate_count):
        count = state.previous_counts[query.node, query.candidates[i]]
        if not state.is_present[query.node, query.candidates[i]]:
            query.results[i] = previous_log_p[i] if count else 0.0
        elif count:
            # A p-value that was capped at 1 must not be divided back.
            previous = previous_log_p[i] - math.log(count) if previous_log_p[i] < 0 else 0.0
            query.results[i] = min(min(previous, query.results[i]) + math.log(count + 1), 0.0)
    return 0.0
