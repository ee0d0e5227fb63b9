"""Basis expansion of variables into regression terms, and the terms' correlations.

The *linear* terms of a variable are its value, or an indicator for each level except the first. A
basis expansion adds *nonlinear* functions of each continuous variable, and *interactions*: the
products of two variables' linear terms. A regression on a set of variables uses every term that
depends only on that set.
"""

import math

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from equiclass.constants import (
    BASIS_SIZE_EXPONENT,
    EM_OPERATION_BUDGET,
    INTERACTION_TERM_BUDGET_PER_NODE,
    MAX_BASIS_SIZE,
    MAX_PAIR_INTERACTION_TERM_COUNT,
    MIN_INTERACTION_TERM_BUDGET,
    MIN_ROWS_PER_INTERACTION_TERM,
    SAMPLE_ROW_COUNT,
    TARGET_BASIS_TERM_COUNT,
)
from equiclass.errors import TooLargeError
from equiclass.jit import (
    Float64Matrix,
    Float64Vector,
    Int32Matrix,
    Int32Vector,
    Int64Vector,
    Struct,
    jit_inner,
)
from equiclass.jit.executor import TaskExecutor
from equiclass.jit.numerics import compute_fast_log
from equiclass.linalg import compute_precision, estimate_shrinkage_precision
from equiclass.scores.missing_data import estimate_em_moments
from equiclass.tables.column_statistics import standardise_columns
from equiclass.tables.marginals import compute_rank_quantiles, fit_normalising_transform
from equiclass.tables.sorting import subsample_rows

MAX_LINEAR_TERM_COUNT = 20_000
"""Maximum total number of linear terms, which bounds the correlation matrix's size."""
RIDGE = 1e-6
"""Added to the diagonal, so that regressions on nested categories are nonsingular."""

_CHUNK_CELL_COUNT = 2**21
"""Target number of term values in one chunk of rows."""
_BATCH_CELL_COUNT = 2**26
"""Maximum number of values in concurrent cross-product matrices or in incomplete rows."""


class RegressionTerms(Struct):
    """The correlation matrix and layout of all regression terms.

    `correlation` has shape (term_count, term_count) and is based on `row_count` rows. Variable `v`
    has the terms `offsets[v]:offsets[v + 1]`, of which the first `linear_counts[v]` are linear. The
    interactions of `a` and `b` start at `interaction_offsets[a, b]`, which is 0 if there are none.

    A variable's first nonlinear term transforms it to a normal margin, which adds
    `log_jacobians[v]` to its log-likelihood. `sample` holds the standardised terms of a subset of
    rows, with shape (term_count, sample_size).
    """

    correlation: Float64Matrix
    row_count: int
    offsets: Int32Vector
    linear_counts: Int32Vector
    interaction_offsets: Int32Matrix
    log_jacobians: Float64Vector
    sample: Float64Matrix


def build_regression_terms(
    values: Float64Matrix,
    level_counts: Int32Vector,
    expand_basis: bool,
    thread_count: int | None = 1,
    keep_all_rows: bool = False,
) -> RegressionTerms:
    """Return the regression terms of `values`, of shape (column_count, row_count).

    `level_counts` is 0 for a continuous column. `expand_basis` adds nonlinear terms and
    interactions. With `keep_all_rows`, the sample holds every row in order, with NaN for missing
    values. Moments of incomplete data are estimated by EM. Raises `TooLargeError` above
    `MAX_LINEAR_TERM_COUNT` linear terms.
    """
    expansion = BasisExpansion(values, level_counts, expand_basis)
    mean, covariance = _estimate_moments(expansion, thread_count, approximate=expand_basis)
    terms, scale = expansion.build_terms(covariance, slice(None))
    if keep_all_rows or expand_basis:
        rows = slice(None) if keep_all_rows else subsample_rows(values, SAMPLE_ROW_COUNT)
        sample = expansion.compute_terms(rows)
        sample -= mean[:, None]
        sample *= scale[:, None]
        terms.sample = sample if keep_all_rows else np.nan_to_num(sample)
    return terms


class BasisExpansion:
    """The layout of the terms of `values`, as in `RegressionTerms`, and their evaluation."""

    def __init__(
        self, values: Float64Matrix, level_counts: Int32Vector, expand_basis: bool
    ) -> None:
        node_count, row_count = values.shape
        self._values = values
        self._standardized = standardise_columns(values)
        self._standardized *= math.sqrt(row_count)
        self._indicator_levels = {
            v: _find_observed_levels(values[v])[1:] for v in np.flatnonzero(level_counts).tolist()
        }
        self.linear_counts = np.ones(node_count, np.int32)
        for v, levels in self._indicator_levels.items():
            self.linear_counts[v] = len(levels)
        linear_count = int(self.linear_counts.sum())
        if linear_count > MAX_LINEAR_TERM_COUNT:
            raise TooLargeError(
                f"The columns and their categories make {linear_count:,} terms; "
                f"the limit is {MAX_LINEAR_TERM_COUNT:,}."
            )
        self.missing = np.isnan(values)
        self.incomplete_rows = np.flatnonzero(self.missing.any(0))
        capacity = max(self._compute_term_budget() - linear_count, 0) if expand_basis else 0
        self._basis_size = min(
            1 + round(row_count**BASIS_SIZE_EXPONENT),
            MAX_BASIS_SIZE,
            2 * capacity // (3 * node_count),  # a third is reserved for interactions
        )
        is_continuous = level_counts == 0
        term_counts = self.linear_counts + np.where(is_continuous, self._basis_size, 0)
        self.offsets = np.append(0, np.cumsum(term_counts))
        self._add_interactions(capacity - self._basis_size * node_count)
        self._fit_transforms(np.flatnonzero(is_continuous).tolist() if self._basis_size else [])

    def _compute_term_budget(self) -> int:
        """Return the total term count that the limits on time and memory allow."""
        budget = min(TARGET_BASIS_TERM_COUNT, _BATCH_CELL_COUNT / (1 + len(self.incomplete_rows)))
        if len(self.incomplete_rows):  # the E-step of a row is cubic in its missing term count
            budget = min(budget, np.cbrt(EM_OPERATION_BUDGET / (self.missing.mean(0) ** 3).sum()))
        return int(budget)

    def _add_interactions(self, capacity: int) -> None:
        """Select at most `capacity` interaction terms, and index them after all other terms."""
        node_count = len(self.linear_counts)
        budget = max(MIN_INTERACTION_TERM_BUDGET, INTERACTION_TERM_BUDGET_PER_NODE * node_count)
        self._pairs = _select_interaction_pairs(
            self._standardized, self.linear_counts, min(capacity, budget)
        )
        self.interaction_offsets = np.zeros((node_count, node_count), np.int32)
        self.term_count = int(self.offsets[-1])
        for a, b in self._pairs:
            self.interaction_offsets[a, b] = self.interaction_offsets[b, a] = self.term_count
            self.term_count += int(self.linear_counts[a] * self.linear_counts[b])

    def _fit_transforms(self, nodes: list[int]) -> None:
        """Compute the rank angles and the normalising transform of each of `nodes`."""
        self._angles: dict[int, Float64Vector] = {}
        self._normalized: dict[int, Float64Vector] = {}
        self._adjustments: dict[int, Float64Vector] = {}
        for v in nodes:
            quantiles, is_observed = compute_rank_quantiles(self._values[v]), ~self.missing[v]
            self._angles[v], self._normalized[v] = np.pi * quantiles, quantiles.copy()
            self._adjustments[v] = np.zeros(len(quantiles))
            self._normalized[v][is_observed], self._adjustments[v][is_observed] = (
                fit_normalising_transform(
                    self._standardized[v, is_observed], quantiles[is_observed]
                )
            )

    def build_terms(
        self, covariance: Float64Matrix, rows: slice | Int64Vector
    ) -> tuple[RegressionTerms, Float64Vector]:
        """Return the terms of `rows`, without a sample, and the factors that standardise them.

        `covariance` is that of the terms over `rows`, and is overwritten.
        """
        variance = np.diagonal(covariance)
        scale = np.where(variance > 1e-11, 1 / np.sqrt(np.maximum(variance, 1e-11)), 0.0)
        covariance *= np.outer(scale, scale)
        np.fill_diagonal(covariance, 1 + RIDGE)
        log_jacobians = np.zeros(len(self.linear_counts))
        for v, adjustments in self._adjustments.items():
            is_observed = ~self.missing[v, rows]
            raw_deviation, normalized_deviation = (
                x[rows][is_observed].std() for x in (self._standardized[v], self._normalized[v])
            )
            log_jacobians[v] = -np.inf
            if raw_deviation and normalized_deviation:
                log_scale = math.log(raw_deviation / normalized_deviation)
                log_jacobians[v] = adjustments[rows].sum() + is_observed.sum() * log_scale
        terms = RegressionTerms(
            correlation=covariance,
            row_count=len(self._values[0, rows]),
            offsets=self.offsets,
            linear_counts=self.linear_counts,
            interaction_offsets=self.interaction_offsets,
            log_jacobians=log_jacobians,
            sample=np.zeros((0, 0)),
        )
        return terms, scale

    def _compute_linear_terms(self, node: int, rows: slice | Int64Vector) -> Float64Matrix:
        if node in self._indicator_levels:
            terms = self._indicator_levels[node][:, None] == self._values[node, rows]
        else:
            terms = self._standardized[node][None, rows]
        block: Float64Matrix = terms.astype(float)  # always a copy
        if len(self.incomplete_rows):
            block[:, self.missing[node, rows]] = np.nan
        return block

    def compute_terms(self, rows: slice | Int64Vector) -> Float64Matrix:
        """Return all terms of `rows`, one per matrix row, with NaN for missing values."""
        blocks = [self._compute_linear_terms(v, rows) for v in range(len(self._values))]
        products = [
            (blocks[a][:, None] * blocks[b]).reshape(-1, blocks[a].shape[1]) for a, b in self._pairs
        ]
        for v, angles in self._angles.items():
            x, normalized = blocks[v], self._normalized[v][None, rows]
            cosines = _compute_harmonics(angles[rows], self._basis_size - 3)
            terms = np.concatenate([x, normalized, x * x, x * x * x, cosines])
            blocks[v] = terms[: 1 + self._basis_size]
        all_terms: Float64Matrix = np.concatenate(blocks + products, dtype=float)
        return all_terms


def _compute_harmonics(angles: Float64Vector, count: int) -> Float64Matrix:
    """Return cos(k * `angles`) for k from 1 to `count`, as Chebyshev polynomials of one cosine."""
    return np.asarray(chebvander(np.cos(angles), max(count, 0)).T[1:], float)


def _estimate_moments(
    expansion: BasisExpansion, thread_count: int | None, approximate: bool
) -> tuple[Float64Vector, Float64Matrix]:
    """Return the mean and covariance of the terms, by EM if values are missing."""
    row_count = expansion.missing.shape[1]
    sums, products = sum_complete_rows(expansion, thread_count, range(row_count))
    if len(expansion.incomplete_rows):
        incomplete = expansion.compute_terms(expansion.incomplete_rows).T
        return estimate_em_moments(incomplete, sums, products, row_count, approximate=approximate)
    mean = sums / row_count
    products /= row_count  # in place, as the matrix can be large
    products -= np.outer(mean, mean)
    return mean, products


def sum_complete_rows(
    expansion: BasisExpansion, thread_count: int | None, row_range: range
) -> tuple[Float64Vector, Float64Matrix]:
    """Return the sums and cross products of the terms over the complete rows of `row_range`.

    Chunks are summed in order, so rounding does not depend on `thread_count`.
    """
    term_count = expansion.term_count
    chunk_size = max(_CHUNK_CELL_COUNT // max(term_count, 1), 1024)
    executor, chunk_starts = TaskExecutor(thread_count), row_range[::chunk_size]
    batch_size = max(1, min(executor.thread_count, _BATCH_CELL_COUNT // term_count**2))
    if len(chunk_starts) <= 1:
        executor = executor.to_inline(is_cancellable=False)

    def sum_chunk(start_row: int) -> tuple[Float64Vector, Float64Matrix]:
        rows = slice(start_row, min(start_row + chunk_size, row_range.stop))
        chunk = expansion.compute_terms(rows)
        if len(expansion.incomplete_rows):
            chunk = chunk[:, ~expansion.missing[:, rows].any(0)]
        return chunk.sum(1), chunk @ chunk.T

    sums, products = np.zeros(term_count), np.zeros((term_count, term_count))
    for batch_start in range(0, len(chunk_starts), batch_size):
        batch = chunk_starts[batch_start : batch_start + batch_size]
        for chunk_sums, chunk_products in executor.map_tasks(sum_chunk, batch):
            sums += chunk_sums
            products += chunk_products
    return sums, products


def _find_observed_levels(codes: Float64Vector) -> Float64Vector:
    return np.flatnonzero(np.bincount(codes[codes >= 0].astype(np.intp))).astype(float)


def _select_interaction_pairs(
    standardized: Float64Matrix, linear_counts: Int32Vector, capacity: int
) -> list[list[int]]:
    """Return the pairs with the largest absolute partial correlations, within `capacity`.

    `capacity` is a number of terms. Partial correlation also links the causes of a common effect.
    """
    if capacity <= 0:
        return []
    row_count = standardized.shape[1]
    precision = estimate_shrinkage_precision(standardized @ standardized.T / row_count, row_count)
    scales = np.sqrt(np.diagonal(precision))
    term_counts = np.triu(np.outer(linear_counts, linear_counts), 1)
    max_count = min(MAX_PAIR_INTERACTION_TERM_COUNT, row_count / MIN_ROWS_PER_INTERACTION_TERM)
    a, b = np.nonzero((term_counts > 0) & (term_counts <= max_count))
    order = np.argsort(-np.abs(precision[a, b] / scales[a] / scales[b]).round(9), kind="stable")
    selected = np.sort(order[term_counts[a, b][order].cumsum() <= capacity])
    pairs: list[list[int]] = np.column_stack([a[selected], b[selected]]).tolist()
    return pairs


@jit_inner
def count_max_terms(terms: RegressionTerms, variables: Int32Vector) -> int:
    """Return an upper bound on the number of terms in a regression on `variables`."""
    term_count = 0
    for i, a in enumerate(variables):
        term_count += terms.offsets[a + 1] - terms.offsets[a]
        for b in variables[:i]:
            if terms.interaction_offsets[a, b]:
                term_count += terms.linear_counts[a] * terms.linear_counts[b]
    return term_count


@jit_inner
def append_linear_terms(
    terms: RegressionTerms, variable: int, term_indices: Int32Vector, term_count: int
) -> int:
    """Append the linear terms of `variable` to `term_indices`; return the new count.

    `term_count` is the number of entries already in use.
    """
    for i in range(terms.linear_counts[variable]):
        term_indices[term_count + i] = terms.offsets[variable] + i
    end: int = term_count + terms.linear_counts[variable]
    return end


@jit_inner
def append_nonlinear_terms(
    terms: RegressionTerms,
    variable: int,
    interacting_nodes: Int32Vector,
    term_indices: Int32Vector,
    term_count: int,
) -> int:
    """Append the nonlinear terms of `variable` to `term_indices`; return the new count.

    Its interactions with `interacting_nodes` are included.
    """
    first_term = terms.offsets[variable] + terms.linear_counts[variable]
    for term in range(first_term, terms.offsets[variable + 1]):
        term_indices[term_count] = term
        term_count += 1
    for interacting_node in interacting_nodes:
        offset = terms.interaction_offsets[variable, interacting_node]
        if offset:
            for i in range(terms.linear_counts[variable] * terms.linear_counts[interacting_node]):
                term_indices[term_count] = offset + i
                term_count += 1
    return term_count


@jit_inner
def extend_cholesky(
    terms: RegressionTerms, term_indices: Int32Vector, factor: Float64Matrix, start: int, end: int
) -> float:
    """Compute the rows `start:end` of the Cholesky `factor` of the terms `term_indices`.

    Returns the log determinant of the new terms' covariance conditional on the preceding terms. The
    diagonal of `factor` stores reciprocals.
    """
    log_determinant = 0.0
    for i in range(start, end):
        row = factor[i]
        correlations = terms.correlation[term_indices[i]]
        residual_variance = 1 + RIDGE
        for j in range(i):
            value, previous_row = correlations[term_indices[j]], factor[j]
            for m in range(j):
                value -= row[m] * previous_row[m]
            row[j] = value * previous_row[j]
            residual_variance -= row[j] * row[j]
        residual_variance = max(residual_variance, RIDGE / 2)
        row[i] = 1 / math.sqrt(residual_variance)
        log_determinant += compute_fast_log(residual_variance)
    return log_determinant


def compute_term_strengths(terms: RegressionTerms, node: int, parents: list[int]) -> Float64Vector:
    """Return the informational coefficient of correlation of `node` with each parent.

    This is the Gaussian correlation with the same mutual information as the parent's terms,
    conditional on the other terms. It is signed only if both variables have a single term.
    """
    term_records = [
        (term, node, node) for term in terms.offsets[node] + np.arange(terms.linear_counts[node])
    ]
    for i, a in enumerate(parents):
        term_records += [(term, a, a) for term in range(terms.offsets[a], terms.offsets[a + 1])]
        for b in parents[:i]:
            if offset := terms.interaction_offsets[a, b]:
                pair_term_count = terms.linear_counts[a] * terms.linear_counts[b]
                term_records += [(offset + j, a, b) for j in range(pair_term_count)]
    term_indices, first_nodes, second_nodes = np.array(term_records, int).reshape(-1, 3).T
    precision = compute_precision(terms.correlation[np.ix_(term_indices, term_indices)])
    if len(term_indices) == 1 + len(parents) and terms.linear_counts[[node, *parents]].all():
        diagonal = np.diagonal(precision)
        partial_correlations: Float64Vector = -precision[0, 1:] / np.sqrt(
            diagonal[0] * diagonal[1:]
        )
        return partial_correlations

    def compute_log_det(indices: Int64Vector) -> float:
        return float(np.linalg.slogdet(precision[np.ix_(indices, indices)])[1])

    node_terms, strengths = np.flatnonzero(first_nodes == node), []
    for parent in parents:
        parent_terms = np.flatnonzero((first_nodes == parent) | (second_nodes == parent))
        log_det_ratio = (
            compute_log_det(np.append(node_terms, parent_terms))
            - compute_log_det(node_terms)
            - compute_log_det(parent_terms)
        )
        sign = 1.0
        if len(node_terms) == len(parent_terms) == 1:
            sign = -np.sign(precision[node_terms[0], parent_terms[0]])
        strengths.append(sign * math.sqrt(-math.expm1(min(log_det_ratio, 0))))
    return np.array(strengths)
