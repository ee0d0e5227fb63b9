"""Likelihoods of i.i.d. rows under the regression models, from lazily computed statistics."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import cast

import numpy as np

from equiclass.ci_tests.fisher_z import build_fisher_z_test
from equiclass.ci_tests.residual import build_residual_test
from equiclass.constants import MIN_EFFECTIVE_SAMPLE_SIZE
from equiclass.jit import BoolVector, Float64Matrix, Float64Vector
from equiclass.lazy import Lazy
from equiclass.scores.basis_expansion import (
    RegressionTerms,
    build_regression_terms,
    compute_term_strengths,
)
from equiclass.scores.discretization import compute_residual_correlations
from equiclass.scores.gaussian import bind_partial_correlations, build_gaussian_score
from equiclass.scores.likelihood import Likelihood, StrengthFunction
from equiclass.scores.missing_data import compute_relative_efficiency
from equiclass.scores.mixed import build_mixed_score
from equiclass.scores.nonlinear import build_nonlinear_score, compute_min_gain
from equiclass.scores.query import IndependenceTest, Score, compute_edge_penalty
from equiclass.scores.wrappers import discount_test
from equiclass.tables.marginals import compute_normal_scores, is_heavy_tailed
from equiclass.tables.table import Table


class LikelihoodFactory:
    """Builder of likelihoods that share the statistics of one transformed table.

    `rank_transform` replaces all continuous columns by normal scores. Ordinal columns are always
    transformed. So are heavy-tailed columns, whose outliers would dominate a regression, unless
    `keep_raw_scale` is set.
    """

    def __init__(
        self, source: Table, rank_transform: bool = False, keep_raw_scale: bool = False
    ) -> None:
        self._source = source
        self._rank_transform = rank_transform
        self._keep_raw_scale = keep_raw_scale

    @cached_property
    def table(self) -> Table:
        """The transformed table, in which only nominal columns have `levels`."""
        source = self._source
        if self._keep_raw_scale and not source.ordinal:
            return source
        source = source.load_all_rows()
        is_ranked = np.array([name in source.ordinal for name in source.names])
        if not self._keep_raw_scale:
            is_ranked |= (source.level_counts == 0) & (
                self._rank_transform or is_heavy_tailed(source.values)
            )
        levels = {
            name: labels for name, labels in source.levels.items() if name not in source.ordinal
        }
        values = compute_normal_scores(source.values, is_ranked)
        return replace(source, values=values, levels=levels, ordinal=frozenset())

    def build_linear(self, name: str) -> Likelihood:
        """Return a likelihood called `name`, linear in values and category indicators."""
        sample_size = self._effective_sample_size
        compute_strengths: StrengthFunction
        if self._has_indicator_blocks:
            build_score = partial(build_mixed_score, self._linear_terms)
            compute_strengths = partial(compute_term_strengths, self._linear_terms)
        else:
            build_score = partial(build_gaussian_score, self._correlation, sample_size)
            compute_strengths = self._compute_partial_correlations
        edge_penalty = compute_edge_penalty(len(self.table.names), sample_size)
        return self._build_likelihood(name, build_score, edge_penalty, compute_strengths, False)

    def build_nonlinear(self) -> Likelihood:
        """Return the likelihood with nonlinear terms and pairwise interactions."""
        terms, effective_sample_size = self._basis_expansion_terms, self._effective_sample_size
        edge_penalty = max(
            compute_edge_penalty(len(terms.linear_counts), effective_sample_size),
            compute_min_gain(effective_sample_size),
        )
        build_score = partial(build_nonlinear_score, terms)
        compute_strengths = partial(compute_term_strengths, terms)
        return self._build_likelihood(
            "nonlinear", build_score, edge_penalty, compute_strengths, True
        )

    def _build_likelihood(
        self,
        name: str,
        build_score: Callable[[], Score],
        edge_penalty: float,
        compute_strengths: StrengthFunction,
        is_nonlinear: bool,
    ) -> Likelihood:
        """Return a likelihood with corrections for indicators, missingness and discreteness.

        Its score is built on first access, since PC and FCI need none.
        """
        coefficient_counts = None
        if self._has_indicator_blocks:
            linear_counts = self._linear_terms.linear_counts
            coefficient_counts = np.outer(linear_counts, linear_counts).astype(float)
        return Likelihood(
            name,
            cast(Score, Lazy(build_score)),
            self._effective_sample_size,
            edge_penalty,
            compute_strengths,
            partial(self._build_test, nonlinear=is_nonlinear),
            coefficient_penalty=math.log(self._effective_sample_size) / 2,
            coefficient_counts=coefficient_counts,
            relative_efficiency=self._relative_efficiency,
            residual_correlation=self._residual_correlation,
            uses_ci_test=is_nonlinear,
        )

    @property
    def _has_indicator_blocks(self) -> bool:
        """Whether a nominal column has over two levels, and hence several terms."""
        return any(len(labels) > 2 for labels in self.table.levels.values())

    @cached_property
    def _partial_correlation_function(self) -> StrengthFunction:
        return bind_partial_correlations(self._correlation)

    def _compute_partial_correlations(self, node: int, parents: list[int]) -> Float64Vector:
        return self._partial_correlation_function(node, parents)

    def _build_test(
        self, nonlinear: bool = False, log_p_threshold: float = 0.0
    ) -> IndependenceTest:
        """Return the residual test, or Fisher's z for linear relations in continuous data."""
        if nonlinear or self._source.levels:
            test = build_residual_test(self._basis_expansion_terms, nonlinear, log_p_threshold)
        else:
            test = build_fisher_z_test(self._correlation, self._effective_sample_size)
        if self._relative_efficiency is None:
            return test
        return discount_test(test, self._relative_efficiency)

    def build_nonlinear_test(self, log_p_threshold: float) -> IndependenceTest:
        """Return the nonlinear residual test, exact only below `log_p_threshold`."""
        return self._build_test(True, log_p_threshold)

    @cached_property
    def _correlation(self) -> Float64Matrix:
        """The correlation matrix of the linear terms."""
        if not (self.table.has_missing_values or self._has_indicator_blocks):
            return self.table.correlation
        correlation = self._unadjusted_terms.correlation.copy()
        np.fill_diagonal(correlation, 1.0)
        return correlation

    @cached_property
    def _unadjusted_terms(self) -> RegressionTerms:
        """The linear terms, before their row count is set to the effective sample size."""
        return build_regression_terms(
            self.table.values, self.table.level_counts, False, self.table.threads
        )

    @cached_property
    def _linear_terms(self) -> RegressionTerms:
        self._unadjusted_terms.row_count = self._effective_sample_size
        return self._unadjusted_terms

    @cached_property
    def _basis_expansion_terms(self) -> RegressionTerms:
        table = self.table.load_all_rows()
        terms = build_regression_terms(table.values, table.level_counts, True, table.threads)
        terms.row_count = self._effective_sample_size
        terms.log_jacobians[self._is_discrete] = 0.0  # discrete columns have no Jacobian
        return terms

    @property
    def _is_discrete(self) -> BoolVector:
        return self._source.level_counts > 0

    @cached_property
    def _pair_efficiency(self) -> Float64Matrix:
        """Each pair's effective sample size as a fraction of the row count."""
        first_terms = self._unadjusted_terms.offsets[:-1]
        return compute_relative_efficiency(
            self.table.values, self._correlation[np.ix_(first_terms, first_terms)]
        )

    @cached_property
    def _effective_sample_size(self) -> int:
        """The effective sample size, averaged over all pairs of columns."""
        row_count = self.table.row_count
        if not self.table.has_missing_values:
            return row_count
        sample_size = round(row_count * float(self._pair_efficiency.mean()))
        return max(sample_size, min(row_count, MIN_EFFECTIVE_SAMPLE_SIZE))

    @cached_property
    def _relative_efficiency(self) -> Float64Matrix | None:
        """Each pair's effective sample size relative to the average; None for complete data."""
        if not self.table.has_missing_values:
            return None
        return self._pair_efficiency * self.table.row_count / self._effective_sample_size

    @cached_property
    def _residual_correlation(self) -> Float64Matrix | None:
        """The partial correlations due to discretisation, or None if none can arise."""
        if not 2 <= len(self._source.levels) < len(self._source.names):
            return None
        table, is_discrete = self.table, self._is_discrete
        term_offsets = self._unadjusted_terms.offsets  # a row subset may lack some levels
        return compute_residual_correlations(
            table.values, table.level_counts, is_discrete, self._correlation, term_offsets
        )
