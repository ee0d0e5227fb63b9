"""Regression designs, stored as matrices of shape (term_count, row_count)."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from equiclass.jit import BoolVector, Float64Matrix, Float64Vector, Int64Vector
from equiclass.tables.column_statistics import standardise_columns
from equiclass.tables.table import combine_codes
from equiclass.tables.terms import broadcast_group_means

MIN_ROWS_PER_TERM = 10
"""Minimum number of rows per optional regression term."""


class Clusters(NamedTuple):
    """The nonnegative cluster code of each row, from the column `name`."""

    name: str
    codes: Int64Vector

    @property
    def effective_count(self) -> float:
        """The number of equal clusters that would have the same concentration (Kish 1965)."""
        return float(len(self.codes) ** 2 / np.square(np.bincount(self.codes)).sum())


@dataclass(frozen=True)
class RegressionDesign:
    """The numeric inputs of one estimate. Missing values are NaN until they are imputed.

    Attributes
    ----------
    cause : ndarray of shape (term_count, row_count)
        The effect is that of the first term. For a contrast, that term indicates the treatment
        level, and any others indicate the levels outside the contrast.
    outcome : ndarray of shape (row_count,)
        The response.
    covariates : Mapping
        The linear and indicator terms of each covariate, by name.
    auxiliary : Mapping
        The terms of each instrument or front-door mediator, by name.
    basis_expansions : Mapping
        The nonlinear and product terms, by the name of their first covariate; "" if they have none.
    blocks : ndarray of shape (row_count,) or None
        Codes of the blocks of rows that have separate intercepts.
    clusters : tuple of Clusters
        The partitions of the rows within which the study design makes errors dependent.
    cause_clusters : Clusters or None
        The member of `clusters` within which the cause is constant, if any.
    is_contrast : bool
        Whether `cause` holds indicators.
    is_reduced : bool
        Whether `covariates` is a selection from too many terms.
    sampling_weights : ndarray of shape (row_count,) or None
        The positive sampling weight of each row.
    """

    cause: Float64Matrix
    outcome: Float64Vector
    covariates: Mapping[str, Float64Matrix]
    auxiliary: Mapping[str, Float64Matrix] = field(default_factory=dict)
    basis_expansions: Mapping[str, Float64Matrix] = field(default_factory=dict)
    blocks: Int64Vector | None = None
    clusters: tuple[Clusters, ...] = ()
    cause_clusters: Clusters | None = None
    is_contrast: bool = False
    is_reduced: bool = False
    sampling_weights: Float64Vector | None = None

    @property
    def row_weights(self) -> Float64Vector:
        """The sampling weights scaled to a mean of 1; all 1 if there are none."""
        weights = self.sampling_weights
        return np.ones(self.row_count) if weights is None else weights / weights.mean()

    @property
    def row_count(self) -> int:
        """The number of observations."""
        return len(self.outcome)

    @property
    def unit_count(self) -> int:
        """The number of rows, or of clusters if the cause is constant within them."""
        if self.cause_clusters is None:
            return self.row_count
        return int(np.count_nonzero(np.bincount(self.cause_clusters.codes)))

    @property
    def controls(self) -> Float64Matrix:
        """The stacked terms of `covariates` and `basis_expansions`."""
        return self.stack_terms([*self.covariates.values(), *self.basis_expansions.values()])

    @property
    def arms(self) -> tuple[BoolVector, BoolVector]:
        """The row masks of the reference level and the treatment level of a contrast."""
        return self.cause.sum(0) == 0, self.cause[0] == 1

    @property
    def modifier_capacity(self) -> int:
        """The number of terms for which the smaller arm of a contrast can have its own slopes."""
        unit_count = min(arm.mean() for arm in self.arms) * self.unit_count
        return int(unit_count // (2 * MIN_ROWS_PER_TERM))

    def compute_population_weights(self, population: BoolVector) -> Float64Vector:
        """Return the weights of a mean over the mask `population`; over all rows if it is empty."""
        population = population[-self.row_count :]  # a lag removes the first row
        weights = self.row_weights * (population if population.any() else 1)
        return weights / float(weights.sum())

    def stack_terms(self, terms: Iterable[Float64Matrix]) -> Float64Matrix:
        """Stack `terms` vertically; with no terms, the shape is (0, row_count)."""
        return np.vstack([np.empty((0, self.row_count)), *terms])

    def stack_all_terms(self) -> Float64Matrix:
        """Stack the cause, the outcome, `covariates`, `auxiliary` and `basis_expansions`."""
        mappings = self.covariates, self.auxiliary, self.basis_expansions
        named_terms = (terms for mapping in mappings for terms in mapping.values())
        return np.vstack([self.cause, self.outcome, *named_terms])

    def add_expansion(self, name: str, terms: Float64Matrix) -> RegressionDesign:
        """Return the design with `terms` appended to the basis expansions of `name`."""
        terms = self.stack_terms([*self.basis_expansions.get(name, ()), terms])
        return replace(self, basis_expansions={**self.basis_expansions, name: terms})

    def add_blocks(self, codes: Int64Vector) -> RegressionDesign:
        """Return the design with an intercept for each level of `codes` in each of its blocks."""
        if self.blocks is not None:
            codes = combine_codes([codes, self.blocks]).astype(np.int64)
        return replace(self, blocks=codes)

    def select_rows(self, rows: Int64Vector) -> RegressionDesign:
        """Return the design of the row indices `rows`."""

        def select_terms(mapping: Mapping[str, Float64Matrix]) -> dict[str, Float64Matrix]:
            return {name: terms[:, rows] for name, terms in mapping.items()}

        def select_clusters(clusters: Clusters) -> Clusters:
            return clusters._replace(codes=clusters.codes[rows])

        return replace(
            self,
            cause=self.cause[:, rows],
            outcome=self.outcome[rows],
            covariates=select_terms(self.covariates),
            auxiliary=select_terms(self.auxiliary),
            basis_expansions=select_terms(self.basis_expansions),
            blocks=None if self.blocks is None else self.blocks[rows],
            sampling_weights=None if self.sampling_weights is None else self.sampling_weights[rows],
            clusters=tuple(map(select_clusters, self.clusters)),
            cause_clusters=self.cause_clusters and select_clusters(self.cause_clusters),
        )

    def remove_intercepts(
        self, terms: Float64Matrix, weights: Float64Vector | None = None
    ) -> Float64Matrix:
        """Return `terms` less their mean in each block, or their overall mean without blocks."""
        if weights is not None:
            blocks = np.zeros(self.row_count, np.int64) if self.blocks is None else self.blocks
            means = broadcast_group_means(np.vstack([weights, terms * weights]), blocks)
            deviations: Float64Matrix = terms - means[1:] / means[0]
            return deviations
        if self.blocks is None:
            centred: Float64Matrix = terms - terms.mean(1, keepdims=True)
            return centred
        return terms - broadcast_group_means(terms, self.blocks)


def scale_terms(terms: Float64Matrix) -> Float64Matrix:
    """Return `terms` with mean 0 and variance 1, and 0 in place of each missing value."""
    scaled: Float64Matrix = standardise_columns(terms) * np.sqrt(terms.shape[1])
    return scaled


def is_constant_within(values: Float64Vector, codes: Int64Vector) -> bool:
    """Return whether the observed `values` are equal wherever the nonnegative `codes` are."""
    is_observed = ~np.isnan(values)
    values, codes = values[is_observed], codes[is_observed]
    value_by_code = np.empty(codes.max(initial=0) + 1)
    value_by_code[codes] = values
    return bool((values == value_by_code[codes]).all())
