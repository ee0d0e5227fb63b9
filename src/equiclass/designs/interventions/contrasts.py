"""Contrasts of one mechanism between experiments, from a regression with interactions.

The level contrast is the mean by which an experiment's rows exceed what the reference mechanism
gives for the same parents (Oaxaca 1973). Standard errors are those of the jackknife over clusters
(CR3; Bell and McCaffrey 2002), which is HC3 if each row is a cluster. Contiguous blocks of a series
serve as clusters (Bester, Conley and Hansen 2011). The degrees of freedom count the effective
clusters (Carter, Schnepel and Steigerwald 2017).
"""

import math
from collections.abc import Callable, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from equiclass.constants import (
    MAX_PRODUCT_TERM_PARENT_COUNT,
    MAX_SINGLETON_CELL_FRACTION,
    MIN_MECHANISM_CHANGE_ROW_COUNT,
)
from equiclass.designs.summaries import ChangeKind
from equiclass.jit import BoolVector, Float64Matrix, Float64Vector, Int64Vector
from equiclass.linalg import fit_least_squares, solve_ridge

_MIN_LEVEL_ROW_COUNT = 3
"""The fewest rows with which an experiment has a jackknife variance of its level."""
_EPSILON = 1e-10
"""The relative variance below which a term counts as constant or collinear."""


class ContrastSample(NamedTuple):
    """The rows of a regression.

    Attributes
    ----------
    codes : ndarray of shape (row_count,)
        The experiment of each row.
    reference : int
        The code of the reference experiment.
    cluster_codes : ndarray of shape (row_count,) or None
        The independent cluster of each row; None if the rows are independent.
    group_codes : ndarray of shape (row_count,) or None
        The group or unit of each row, which has its own intercept.
    remove_baseline : callable or None
        For a series, partials the unit effects and deterministic terms out of each row of terms.
    """

    codes: Int64Vector
    reference: int
    cluster_codes: Int64Vector | None = None
    group_codes: Int64Vector | None = None
    remove_baseline: Callable[[Float64Matrix], Float64Matrix] | None = None

    def select_rows(self, rows: Int64Vector | BoolVector) -> ContrastSample:
        """Return the sample of `rows`, without a baseline."""
        clusters, groups = (
            None if codes is None else np.unique(codes[rows], return_inverse=True)[1]
            for codes in (self.cluster_codes, self.group_codes)
        )
        return ContrastSample(self.codes[rows], self.reference, clusters, groups)


class Contrast(NamedTuple):
    """The difference of one parameter from `reference_value`; for noise, the log of their ratio.

    `term_index` is the row of the parent terms that a slope belongs to.
    """

    experiment: int
    kind: ChangeKind
    term_index: int | None
    reference_value: float
    estimate: float
    standard_error: float
    degrees_of_freedom: float


def estimate_contrasts(
    response: Float64Vector, parents: Float64Matrix, sample: ContrastSample, is_nonlinear: bool
) -> list[Contrast]:
    """Return the estimable contrasts of `response` given the terms `parents`, one per row.

    Rows with NaN are omitted. If `is_nonlinear`, all experiments share polynomial terms, so that a
    shift of a parent along a nonlinear relation is not taken for a change.
    """
    columns = np.vstack([response, parents])
    is_used = ~np.isnan(columns).any(0)
    is_reference = is_used & (sample.codes == sample.reference)
    if is_reference.sum() < _count_required_rows(parents) or not np.ptp(response[is_reference]):
        return []
    if sample.remove_baseline is None:
        columns, sample = columns.compress(is_used, 1), sample.select_rows(is_used)
        is_used = is_used[is_used]
    else:  # a baseline spans all rows
        indices = np.arange(len(is_used))
        columns = np.array([np.interp(indices, indices[is_used], c[is_used]) for c in columns])
    regression = _InteractionRegression(columns, sample, is_used, is_nonlinear)
    return [c for c in regression.iter_contrasts() if 0 < c.standard_error < math.inf]


def _count_required_rows(parents: Float64Matrix) -> int:
    """Return the rows that an experiment needs for its own slopes and noise."""
    return MIN_MECHANISM_CHANGE_ROW_COUNT + 2 * len(parents)


class _InteractionRegression:
    """The fit of `columns[0]` on the others, with an intercept and slopes for each experiment."""

    def __init__(
        self,
        columns: Float64Matrix,
        sample: ContrastSample,
        is_used: BoolVector,
        is_nonlinear: bool,
    ) -> None:
        is_reference = is_used & (sample.codes == sample.reference)
        self._scales = np.where(np.ptp(columns, axis=1) > 0, columns.std(1), 1.0)
        means = columns.compress(is_reference, 1).mean(1)
        standardized = (columns - means[:, None]) / self._scales[:, None]
        self._raw_response = columns[0, is_used]
        response, parents = standardized[0], standardized[1:]
        # A parent that is constant in the reference has no slope there.
        self._has_slope = parents.compress(is_reference, 1).var(1) > _EPSILON
        shared_terms = np.vstack([parents * self._has_slope[:, None], np.ones(len(response))])
        terms = [*shared_terms]
        if is_nonlinear and self._has_slope.any():
            terms += [*_build_polynomial_terms(shared_terms, self._has_slope, is_reference)]
        self._term_indices: dict[tuple[int, int | None], int] = {}
        contextual_indices, cell_codes = [], _encode_cells(sample)
        for e in np.unique(sample.codes[is_used]).tolist():
            in_experiment = sample.codes == e
            centres = parents.compress(in_experiment & is_used, 1).mean(1, keepdims=True)
            centred = (parents - centres) * in_experiment
            has_own_slopes = (in_experiment & is_used).sum() >= _count_required_rows(parents)
            if e != sample.reference:
                for j, term in [(None, in_experiment * 1.0), *enumerate(centred)]:
                    if j is None or has_own_slopes:
                        self._term_indices[e, j] = len(terms)
                        terms.append(term)
            if cell_codes is not None and sample.remove_baseline is None and has_own_slopes:
                # Group means as covariates make the slopes those within groups (Mundlak 1978).
                for term in centred:
                    cell_means = _compute_cell_means(term, cell_codes)
                    if np.var(term - cell_means) > _EPSILON:
                        contextual_indices.append(len(terms))
                        terms.append(cell_means)
        matrix = np.array([*terms, response])
        if sample.remove_baseline is not None:
            matrix = sample.remove_baseline(matrix)
        self._sample = sample.select_rows(is_used)
        self._fit_coefficients(matrix[:-1].compress(is_used, 1), matrix[-1, is_used])
        self._contextual_fit = (
            self._coefficients[contextual_indices] @ matrix[contextual_indices][:, is_used]
        )
        self._min_noise_row_count = _count_required_rows(parents)

    def _fit_coefficients(self, terms: Float64Matrix, response: Float64Vector) -> None:
        """Set the coefficients, and their change if each cluster is deleted."""
        eigenvalues, eigenvectors = np.linalg.eigh(terms @ terms.T)
        is_retained = eigenvalues > _EPSILON * max(eigenvalues[-1], len(response))
        self._is_estimable = np.square(eigenvectors[:, is_retained]).sum(1) > 1 - 1e-6
        transform = eigenvectors[:, is_retained] / np.sqrt(eigenvalues[is_retained])
        basis = transform.T @ terms
        self._weights = transform @ basis
        self._coefficients = self._weights @ response
        self._residuals = response - self._coefficients @ terms
        self._residual_fractions = np.maximum(1 - np.square(basis).sum(0), _EPSILON)
        scores = basis * self._residuals
        if self._sample.cluster_codes is None or not len(basis):  # a baseline can absorb all terms
            self._deletions = transform @ (scores / self._residual_fractions)
            return
        hat = np.array([[self._sum_clusters(a * b) for a in basis] for b in basis])
        cluster_scores = np.array([self._sum_clusters(row) for row in scores])
        complements = np.eye(len(basis)) - hat.reshape(len(basis), len(basis), -1).T
        changes = solve_ridge(complements, cluster_scores.T[:, :, None], _EPSILON)
        self._deletions = transform @ changes[:, :, 0].T

    def _sum_clusters(self, values: Float64Vector) -> Float64Vector:
        codes = self._sample.cluster_codes
        return values if codes is None else np.bincount(codes, values).astype(float)

    def _compute_mean_deletions(self, values: Float64Vector, mask: BoolVector) -> Float64Vector:
        """Return the change in the mean of `values[mask]` if each cluster is deleted."""
        remaining_counts = mask.sum() - self._sum_clusters(mask.astype(float))
        sums = self._sum_clusters((values - values[mask].mean()) * mask)
        deletions: Float64Vector = sums / np.maximum(remaining_counts, 1)
        return deletions

    def _has_replication(self, mask: BoolVector) -> bool:
        """Return whether the rows in `mask` span enough clusters to estimate a variance."""
        cluster_count = np.count_nonzero(self._sum_clusters(mask.astype(float)))
        return bool(cluster_count > 1 and mask.sum() >= _MIN_LEVEL_ROW_COUNT)

    def iter_contrasts(self) -> Iterator[Contrast]:
        """Yield the contrasts of each experiment: its level, its slopes and its noise."""
        codes = self._sample.codes
        is_reference = codes == self._sample.reference
        squares, has_square = self._compute_squared_noise()
        for (e, j), index in self._term_indices.items():
            in_experiment = codes == e
            if not (self._has_replication(in_experiment) and self._has_replication(is_reference)):
                continue
            if self._is_estimable[index] and (j is None or self._is_estimable[j]):
                yield self._build_coefficient_contrast(e, j, in_experiment, is_reference)
            masks = in_experiment & has_square, is_reference & has_square
            if j is None and min(mask.sum() for mask in masks) >= self._min_noise_row_count:
                yield self._build_noise_contrast(e, squares, *masks)

    def _build_coefficient_contrast(
        self, e: int, j: int | None, in_experiment: BoolVector, is_reference: BoolVector
    ) -> Contrast:
        index, scale = self._term_indices[e, j], self._scales[0]
        deletions = self._deletions[index]
        if j is None:  # the mean of the contextual terms varies between samples of groups
            deletions = deletions + self._compute_mean_deletions(
                self._contextual_fit, in_experiment
            )
            deletions -= self._compute_mean_deletions(self._contextual_fit, is_reference)
            mean = self._raw_response[in_experiment].mean()
            reference_value = mean - self._coefficients[index] * scale
        else:
            scale /= self._scales[1 + j]
            reference_value = self._coefficients[j] * scale
        return Contrast(
            e,
            "level" if j is None else "slope",
            j,
            float(reference_value),
            float(self._coefficients[index] * scale),
            float(np.linalg.norm(deletions) * scale),
            _count_effective_clusters(self._sum_clusters(self._weights[index] ** 2)) - 1,
        )

    def _compute_squared_noise(self) -> tuple[Float64Vector, BoolVector]:
        """Return each row's estimate of the noise variance, and the mask of rows that have one."""
        residuals, fractions = self._residuals, self._residual_fractions
        if (cell_codes := _encode_cells(self._sample)) is not None:
            residuals = residuals - _compute_cell_means(residuals, cell_codes)
            fractions = fractions * (1 - 1 / np.bincount(cell_codes)[cell_codes])
        return residuals**2 / np.maximum(fractions, _EPSILON) + _EPSILON**2, fractions > _EPSILON

    def _build_noise_contrast(
        self, e: int, squares: Float64Vector, in_experiment: BoolVector, is_reference: BoolVector
    ) -> Contrast:
        variance, reference_variance = squares[in_experiment].mean(), squares[is_reference].mean()
        deletions = self._compute_mean_deletions(squares / variance, in_experiment)
        deletions -= self._compute_mean_deletions(squares / reference_variance, is_reference)
        weights = in_experiment / in_experiment.sum() ** 2 + is_reference / is_reference.sum() ** 2
        # A few large squares can dominate the variance, which then has few degrees of freedom.
        degrees_of_freedom = min(
            _count_effective_clusters(self._sum_clusters(weights)) - 1,
            2 * _count_effective_clusters(deletions**2),
        )
        return Contrast(
            e,
            "noise",
            None,
            float(math.sqrt(reference_variance) * self._scales[0]),
            math.log(variance / reference_variance) / 2,
            float(np.linalg.norm(deletions)) / 2,
            degrees_of_freedom,
        )


def _build_polynomial_terms(
    linear_terms: Float64Matrix, has_slope: BoolVector, is_reference: BoolVector
) -> Float64Matrix:
    """Return squares, cubes and products, less their fit on `linear_terms` in the reference."""
    parents = linear_terms[:-1][has_slope]
    terms = [term for x in parents for term in (x * x, x * x * x)]
    if len(parents) <= MAX_PRODUCT_TERM_PARENT_COUNT:
        terms += [a * b for a, b in combinations(parents, 2)]
    matrix = np.array(terms)
    reference_terms = linear_terms.compress(is_reference, 1)
    slopes = fit_least_squares(reference_terms, matrix.compress(is_reference, 1))
    residuals = matrix - slopes.T @ linear_terms
    residuals = residuals[residuals.compress(is_reference, 1).var(1) > _EPSILON]
    scaled_residuals: Float64Matrix = residuals / residuals.std(1, keepdims=True)
    return scaled_residuals


def _encode_cells(sample: ContrastSample) -> Int64Vector | None:
    """Return each row's combination of group and experiment; None if few have several rows."""
    if sample.group_codes is None:
        return None
    keys = sample.group_codes * (sample.codes.max() + 1) + sample.codes
    cells, cell_codes = np.unique(keys, return_inverse=True)
    return cell_codes if len(cells) <= MAX_SINGLETON_CELL_FRACTION * len(keys) else None


def _compute_cell_means(values: Float64Vector, cell_codes: Int64Vector) -> Float64Vector:
    """Return, for each row, the mean of `values` in its cell."""
    means: Float64Vector = np.bincount(cell_codes, values) / np.bincount(cell_codes)
    return means[cell_codes]


def _count_effective_clusters(variances: Float64Vector) -> float:
    """Return Kish's effective number, at least 2, of clusters that contribute `variances`."""
    if not variances.any():
        return 2.0
    shares = variances / variances.sum()
    return max(1 / float(shares @ shares), 2.0)
