"""Likelihoods for interventional data, built from one data model per block.

A block is a set of experiments that share a variable's mechanism. The variable's local score is the
sum of its scores in its blocks.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from equiclass.ci_tests.context import combine_stratum_tests
from equiclass.ci_tests.fisher_z import build_fisher_z_test
from equiclass.constants import MIN_BLOCK_ROW_COUNT, POOLED_EDGE_ALPHA
from equiclass.designs.block_scores import (
    Block,
    build_block_sum_score,
    build_stratified_score,
    build_stratified_test,
)
from equiclass.designs.interventions import messages
from equiclass.designs.interventions.experiment_terms import ExperimentTerms
from equiclass.designs.interventions.sufficient_statistics import (
    SufficientStatistics,
    compute_sufficient_statistics,
)
from equiclass.designs.interventions.targets import InterventionDesign
from equiclass.designs.time_series.design import condition_on_lags
from equiclass.designs.time_series.lag_matrix import LagMatrix
from equiclass.errors import TooLargeError
from equiclass.jit import BoolVector, Float64Matrix, Float64Vector, Int32Matrix, Int32Vector
from equiclass.models.iid import LikelihoodFactory
from equiclass.models.selection import (
    MODEL_ASSUMPTIONS,
    build_likelihood,
    reclassify_ordinal_columns,
    select_model,
)
from equiclass.options import DiscoveryOptions
from equiclass.scores.basis_expansion import compute_term_strengths
from equiclass.scores.gaussian import bind_partial_correlations, build_gaussian_score
from equiclass.scores.likelihood import DagSearch, Likelihood, StrengthFunction
from equiclass.scores.nonlinear import build_nonlinear_score, compute_min_gain
from equiclass.scores.query import (
    IndependenceTest,
    Score,
    allocate_query,
    compute_edge_penalty,
    evaluate_query,
)
from equiclass.scores.wrappers import discount_test
from equiclass.tables.column_types import MAX_LEVELS
from equiclass.tables.marginals import compute_normal_scores, is_heavy_tailed, is_skewed
from equiclass.tables.table import Table

_LABEL_COLUMN_NAME = "\U0010ffff"
"""The name of the appended label column: the largest code point, so it sorts last."""
_MIXTURE_ITERATION_COUNT = 10
"""The number of refits of the Gaussian mixture in `_gaussianize_within_experiments`."""


class _BlockModel(NamedTuple):
    """The local score, the edge strengths and the independence test on the rows of one block."""

    score: Score
    strengths: StrengthFunction
    build_test: Callable[[], IndependenceTest]


class BlockModels:
    """A factory and cache of data models for blocks of experiments.

    The model type is selected on the reference experiment, because pooled rows follow a mixture
    distribution. `name` is that type, and `assumption` describes it to the user. With
    `lag_matrix`, every likelihood is conditional on the lags.
    """

    def __init__(
        self,
        table: Table,
        design: InterventionDesign,
        options: DiscoveryOptions,
        search: DagSearch,
        lag_matrix: LagMatrix | None = None,
    ) -> None:
        control_mask = design.codes == design.reference_index
        table = reclassify_ordinal_columns(table, options.model, search)
        selected_model, _, self.assumption = select_model(
            table.select_rows(control_mask), options.model, search, needs_dag=False
        )
        self.name = selected_model.name
        self._residual_correlation = selected_model.residual_correlation
        # Only moments, not counts, support missing values and discounting for groups.
        self._can_use_counts = not table.has_missing_values and table.groups is None
        if self.name == "categorical" and not self._can_use_counts:
            self.name, self.assumption = "mixed", MODEL_ASSUMPTIONS["mixed"]
        if self.name == "categorical":
            table = replace(table, ordinal=frozenset())
        if options.model == "auto" and len(design.labels) > 1:
            reference_label = design.labels[design.reference_index]
            self.assumption = messages.ModelSelectedOnReference(self.assumption, reference_label)
        levels = {
            name: column_levels
            for name, column_levels in table.levels.items()
            if name not in table.ordinal
        }
        table = replace(table, levels=levels, ordinal=frozenset())
        self._is_linear = not table.levels and self.name != "nonlinear"
        needs_label_column = options.uses_tests or not options.trust_targets
        if len(design.labels) > MAX_LEVELS and needs_label_column and not self._is_linear:
            raise TooLargeError(
                f"The {self.name} model can check at most {MAX_LEVELS} experiments for shifts, "
                f"not {len(design.labels):,}. Use fewer, or `trust_targets=True` with the "
                "default method.",
                parameter="experiment",
                value=table.experiments and table.experiments.column,
            )
        transform_mask = table.level_counts == 0
        if self.name != "rank":
            # These models transform heavy tails; doing it once gives all blocks the same scale.
            # Nonlinear terms would also fit marginal skewness, best in the anticausal direction.
            control_values = table.values[:, control_mask]
            non_gaussian_mask = is_heavy_tailed(control_values)
            if self.name == "nonlinear":
                non_gaussian_mask |= is_skewed(control_values)
            transform_mask &= non_gaussian_mask & (not self._is_linear)
        if transform_mask.any():
            table = replace(
                table,
                values=_gaussianize_within_experiments(table.values, transform_mask, design.codes),
            )
        self._table, self._design = table, design
        self._lag_matrix, self._uses_tests = lag_matrix, options.uses_tests
        self._build_likelihood = partial(
            build_likelihood, name="mixed" if self.name == "rank" else self.name
        )
        self._block_cache: dict[tuple[Block, bool], _BlockModel] = {}
        self._shared_terms: dict[bool, ExperimentTerms] = {}

    @cached_property
    def statistics(self) -> SufficientStatistics:
        """The sufficient statistics of each experiment."""
        table, is_nonlinear = self._table, self.name == "nonlinear"
        return compute_sufficient_statistics(
            table.values, table.level_counts, self._design.codes, is_nonlinear, self._can_use_counts
        )

    def build_summed_likelihood(
        self, blocks: Sequence[tuple[Block, ...]], is_stratified: bool
    ) -> Likelihood:
        """Return the likelihood that sums the scores of each node `v` over `blocks[v]`.

        If `is_stratified`, each score conditions on the experiment label, so differences in means
        between the experiments of a block do not contribute.
        """
        models = {
            block: self._get_block_model(block, is_stratified)
            for block in sorted(set().union(*blocks))
        }
        score = build_block_sum_score(
            blocks, {block: model.score for block, model in models.items()}
        )

        def compute_strengths(node: int, parents: list[int]) -> Float64Vector:
            largest_block = max(
                blocks[node], key=lambda block: self._design.row_counts[list(block)].sum()
            )
            return models[largest_block].strengths(node, parents)

        table, row_count = self._table, self._table.row_count
        edge_penalty = compute_edge_penalty(score.node_count, row_count)
        term_counts = np.maximum(table.level_counts - 1, 1.0)
        if self.name == "nonlinear":
            edge_penalty = max(edge_penalty, compute_min_gain(row_count))
        likelihood = Likelihood(
            self.name,
            score,
            row_count,
            edge_penalty,
            compute_strengths,
            partial(self._build_context_test, blocks) if self._uses_tests else None,
            relative_efficiency=self._relative_efficiency,
            residual_correlation=self._residual_correlation,
        )
        if self._lag_matrix is not None:
            likelihood = condition_on_lags(likelihood, self._lag_matrix)
        if self.name == "categorical" or term_counts.max() == 1:
            return likelihood
        term_penalty = math.log(row_count) / 2
        return replace(
            likelihood,
            coefficient_penalty=term_penalty,
            coefficient_counts=np.outer(term_counts, term_counts),
        )

    def _build_context_test(self, blocks: Sequence[tuple[Block, ...]]) -> IndependenceTest:
        """Return the test of independence given the experiment.

        An experiment that has its own mechanism in `blocks` is a stratum, unless it is small. The
        others form one stratum, in which the test conditions on their label.
        """
        shared_experiments = set.intersection(*({*node_blocks[0]} for node_blocks in blocks))
        is_pooled = self._design.row_counts < MIN_BLOCK_ROW_COUNT
        is_pooled[list(shared_experiments)] = True
        strata = [np.flatnonzero(is_pooled), *np.argwhere(~is_pooled)]
        test = combine_stratum_tests(
            [self._get_block_model(tuple(s.tolist()), True).build_test() for s in strata if len(s)]
        )
        if self._is_linear and self._relative_efficiency is not None:
            return discount_test(test, self._relative_efficiency)
        return test

    @cached_property
    def _relative_efficiency(self) -> Float64Matrix | None:
        """Each pair's information fraction under missing values; None for complete data.

        Scores built from rows already discount the average pair, so only linear scores are
        rescaled.
        """
        if not self._table.has_missing_values:
            return None
        pooled = build_likelihood(self._table, "mixed")
        assert pooled.relative_efficiency is not None
        return pooled.relative_efficiency * (
            pooled.effective_sample_size / self._table.row_count if self._is_linear else 1.0
        )

    @property
    def pooled_model(self) -> _BlockModel:
        """The model of all rows, which ignores their experiments."""
        return self._get_block_model(tuple(range(len(self._design.labels))), False)

    def filter_dependent_edges(self, directed_edges: Int32Matrix) -> Int32Matrix:
        """Return the edges that are dependent given the experiment and the other parents."""
        build_test = self._build_likelihood(_append_label_column(self._table)).build_test
        label_index = len(self._table.names)
        assert build_test is not None
        test = build_test()
        query, is_dependent = allocate_query(test.node_count), []
        for parent, child in directed_edges.tolist():
            other_parents = sorted(
                set(directed_edges[directed_edges[:, 1] == child, 0].tolist()) - {parent}
            )
            _, (log_p,) = evaluate_query(
                test.callback, query, child, [*other_parents, label_index], [parent]
            )
            is_dependent.append(log_p < math.log(POOLED_EDGE_ALPHA))
        return directed_edges.compress(is_dependent, axis=0)

    def _get_block_model(self, block: Block, is_stratified: bool) -> _BlockModel:
        key = block, is_stratified and len(block) > 1
        if key not in self._block_cache:
            build_model = self._build_from_moments if self._is_linear else self._build_from_rows
            self._block_cache[key] = build_model(*key)
        return self._block_cache[key]

    def _build_from_moments(self, block: Block, is_stratified: bool) -> _BlockModel:
        moments = self.statistics.moments
        if 2 * len(block) > len(moments):
            sums = self._total_moments - np.delete(moments, block, axis=0).sum(0)
        else:
            sums = moments[list(block)].sum(0)
        totals = moments[list(block), 0] if is_stratified else sums[:1]
        scatter = (sums - totals.T @ (totals / totals[:, :1]))[1:, 1:]
        sums_of_squares = np.diagonal(scatter)
        scale = 1 / np.sqrt(
            np.where(sums_of_squares > 1e-12 * self._table.row_count, sums_of_squares, np.inf)
        )
        correlation = scatter * np.outer(scale, scale)
        np.fill_diagonal(correlation, 1.0)
        sample_size = int(sums[0, 0]) - len(totals) + 1
        return _BlockModel(
            build_gaussian_score(correlation, sample_size),
            bind_partial_correlations(correlation),
            partial(build_fisher_z_test, correlation, sample_size),
        )

    @cached_property
    def _total_moments(self) -> Float64Matrix:
        return self.statistics.moments.sum(0)

    def _build_from_rows(self, block: Block, is_stratified: bool) -> _BlockModel:
        model = self._build_from_shared_terms(block, is_stratified)
        if model is None:
            likelihood = self._build_block_likelihood(block, is_stratified)
            assert likelihood.build_test is not None
            model = _BlockModel(likelihood.bic, likelihood.compute_strengths, likelihood.build_test)
        if not is_stratified:
            return model
        score, compute_strengths, build_test = model
        return _BlockModel(
            build_stratified_score(score),
            lambda node, parents: compute_strengths(node, [*parents, score.node_count - 1])[:-1],
            lambda: build_stratified_test(build_test()),
        )

    def _build_block_likelihood(self, block: Block, is_stratified: bool) -> Likelihood:
        table = self._table.select_rows(np.isin(self._design.codes, block))
        return self._build_likelihood(_append_label_column(table) if is_stratified else table)

    def _build_from_shared_terms(self, block: Block, is_stratified: bool) -> _BlockModel | None:
        """Return the nonlinear model of `block` in the basis of all rows, if that suits it.

        A block with at most half of the rows may cover a narrow range, so it needs its own basis.
        """
        table, row_count = self._table, self._design.row_counts[list(block)].sum()
        if self.name != "nonlinear" or table.has_missing_values or 2 * row_count <= table.row_count:
            return None
        if is_stratified not in self._shared_terms:
            factory = LikelihoodFactory(_append_label_column(table) if is_stratified else table)
            self._shared_terms[is_stratified] = ExperimentTerms(factory.table)
        if not self._shared_terms[is_stratified].fits_in_memory:
            return None
        terms = self._shared_terms[is_stratified].build_terms(block)

        def build_test() -> IndependenceTest:
            likelihood = self._build_block_likelihood(block, is_stratified)
            assert likelihood.build_test is not None
            return likelihood.build_test()

        return _BlockModel(
            build_nonlinear_score(terms), partial(compute_term_strengths, terms), build_test
        )


def _append_label_column(table: Table) -> Table:
    """Return `table` with the experiment label as its last, categorical column."""
    assert table.experiments is not None
    return replace(
        table,
        names=(*table.names, _LABEL_COLUMN_NAME),
        values=np.vstack([table.values, table.experiments.codes]),
        levels={**table.levels, _LABEL_COLUMN_NAME: table.experiments.labels},
    )


def _gaussianize_within_experiments(
    values: Float64Matrix, column_mask: BoolVector, codes: Int32Vector
) -> Float64Matrix:
    """Transform the columns in `column_mask` monotonically to normality within experiments.

    Ordinary normal scores would make the pooled column Gaussian, which makes linear relations
    nonlinear if the experiments' means differ. The ranks are instead matched to the quantiles of a
    Gaussian mixture with one component for each value of `codes`, and the components are refitted
    iteratively.
    """
    incomplete_mask = column_mask & np.isnan(values).any(1)
    if incomplete_mask.any():
        scores = _gaussianize_within_experiments(
            values, column_mask & ~incomplete_mask, codes
        ).copy()
        for v in np.flatnonzero(incomplete_mask):
            observed_mask = ~np.isnan(values[v])
            _, observed_codes = np.unique(codes[observed_mask], return_inverse=True)
            scores[v, observed_mask] = _gaussianize_within_experiments(
                values[v, observed_mask][None], np.ones(1, bool), observed_codes.astype(np.int32)
            )[0]
        return scores
    scores, row_counts = compute_normal_scores(values, column_mask), np.bincount(codes)
    sorted_codes = np.arange(len(row_counts)).repeat(row_counts)
    rank_vectors = [np.arange(row_count, dtype=float)[None] for row_count in row_counts]
    normal_quantiles = np.concatenate(
        [compute_normal_scores(ranks, np.ones(1, bool))[0] for ranks in rank_vectors]
    )
    for v in np.flatnonzero(column_mask):
        _, value_indices, tie_counts = np.unique(values[v], return_inverse=True, return_counts=True)
        for _ in range(_MIXTURE_ITERATION_COUNT):
            means = np.bincount(codes, scores[v]) / row_counts
            deviations = np.sqrt(np.bincount(codes, (scores[v] - means[codes]) ** 2) / row_counts)
            mixture = np.sort(means[sorted_codes] + deviations[sorted_codes] * normal_quantiles)
            tie_sums = np.add.reduceat(mixture, tie_counts.cumsum() - tie_counts)
            scores[v] = (tie_sums / tie_counts)[value_indices]
    return scores
