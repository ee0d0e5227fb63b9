"""One column of a grouped table, with the cached encodings that scores and tests use."""

import math
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property, wraps
from typing import Any

import numpy as np

from equiclass.constants import INDICATOR_ROUNDING_VARIANCE, MAX_DIRECTION_INDICATOR_COUNT
from equiclass.jit import BoolVector, Float64Matrix, Float64Vector, Int64Vector
from equiclass.tables.column_statistics import standardise_columns
from equiclass.tables.marginals import compute_normal_scores
from equiclass.tables.terms import encode_indicators


class Variable:
    """A column whose `values` are sorted by group.

    For a categorical variable, `values` are category codes. The encodings `columns`, `scores` and
    `nonlinear_terms` require that no value is missing. If a categorical variable has been adjusted
    or averaged, `indicators` has its terms, and `values` is the first of them. `result_cache`
    holds the results of the functions that `cache_per_variable` decorates.
    """

    def __init__(
        self, values: Float64Vector, is_continuous: bool, indicators: Float64Matrix | None = None
    ) -> None:
        self.values, self.is_continuous, self._indicators = values, is_continuous, indicators
        self._subset_cache: dict[Hashable, Variable] = {}
        self.result_cache: dict[Hashable, Any] = {}

    def select_rows(self, row_selector: Int64Vector | BoolVector) -> Variable:
        """Return the variable on the rows in `row_selector`, an index array or a mask."""
        indicators = None if self._indicators is None else self._indicators[:, row_selector]
        return Variable(self.values[row_selector], self.is_continuous, indicators)

    def get_cached_subset(self, key: Hashable, row_indices: Int64Vector) -> Variable:
        """Return `select_rows(row_indices)`, cached under `key`.

        All edges of the variable then share the subset's encodings.
        """
        if key not in self._subset_cache:
            self._subset_cache[key] = self.select_rows(row_indices)
        return self._subset_cache[key]

    @cached_property
    def is_missing(self) -> BoolVector:
        """The mask of missing values."""
        return np.isnan(self.values)

    @cached_property
    def columns(self) -> Float64Matrix:
        """The standardised values, or standardised indicators of the most frequent categories."""
        if self.is_continuous:
            return standardise_rows(self.values[None])
        if self._indicators is None:
            return standardise_rows(encode_frequent_categories(self.values))
        return standardise_rows(self._indicators)

    @cached_property
    def nonlinear_terms(self) -> Float64Matrix:
        """Orthonormalised smooth-absolute-value and tanh terms; empty if categorical.

        Neither term grows faster than linearly, so neither has heavier tails than the variable.
        """
        if not self.is_continuous:
            return self.columns[:0]
        (x,) = self.columns
        terms = [x]
        for candidate in (np.sqrt(0.25 + x * x), np.tanh(1.5 * x)):
            residual = candidate - sum(term * (term @ candidate / len(x)) for term in terms)
            residual -= residual.mean()
            if (deviation := math.sqrt(residual @ residual / len(x))) >= 1e-6:
                terms.append(residual / deviation)
        return np.array(terms)[1:]

    def expand_scores(self) -> Float64Matrix:
        """Return `scores` followed by their nonlinear terms, if continuous."""
        if not self.is_continuous:
            return self.scores
        return np.vstack([self.scores, Variable(self.scores[0], True).nonlinear_terms])

    def compress_tails(self) -> tuple[Variable, float]:
        """Return the asinh-transformed variable, and the log Jacobian between their `columns`."""
        centred = self.columns[0] - np.median(self.columns[0])
        scale = 2 * (np.median(np.abs(centred)) or 1.0)
        transformed = np.arcsinh(centred / scale)
        log_jacobian = -np.log(np.hypot(centred, scale) * transformed.std()).sum()
        return Variable(transformed, True), log_jacobian

    @cached_property
    def rounding_variance(self) -> float:
        """The quantisation variance, step² / 12, on the scale of `columns`."""
        if not self.is_continuous:
            return INDICATOR_ROUNDING_VARIANCE
        values = self.columns[0, :20_000]
        steps, scale = np.diff(np.sort(values[:2000])), min(2000 / len(values), 1.0)
        if not steps.all():  # without ties, the steps shrink in proportion to the row count
            steps, scale = np.diff(np.unique(values)), 1.0
        return float((scale * np.median(steps)) ** 2 / 12) if len(steps) else 1.0

    @cached_property
    def scores(self) -> Float64Matrix:
        """Normal scores, robust to heavy tails, if continuous; otherwise `columns`."""
        if not self.is_continuous:
            return self.columns
        return compute_normal_scores(self.values[None], np.ones(1, bool))


def cache_per_variable[*Arguments, Result](
    function: Callable[[Variable, *Arguments], Result],
) -> Callable[[Variable, *Arguments], Result]:
    """Cache `function` on its first argument, keyed by the others, since edges share families."""

    @wraps(function)
    def get_result(variable: Variable, /, *arguments: *Arguments) -> Result:
        if (key := (function, *arguments)) not in variable.result_cache:
            variable.result_cache[key] = function(variable, *arguments)
        result: Result = variable.result_cache[key]
        return result

    return get_result


def sort_variables(variables: Iterable[Variable]) -> tuple[Variable, ...]:
    """Return `variables` in an order that their values determine, so that a set has one key."""
    return tuple(sorted(variables, key=_compute_sort_key))


@cache_per_variable
def _compute_sort_key(variable: Variable) -> float:
    return abs(float(variable.columns[0] @ np.sqrt(np.arange(len(variable.values)))))


def encode_frequent_categories(values: Float64Vector) -> Float64Matrix:
    """Return indicators of the most frequent categories in `values`, with NaN where missing."""
    codes = np.nan_to_num(values, nan=-1).astype(np.int64)
    counts = np.bincount(codes[codes >= 0])
    indicator_count = min(max(np.count_nonzero(counts) - 1, 1), MAX_DIRECTION_INDICATOR_COUNT)
    return encode_indicators(codes, np.argsort(-counts, kind="stable")[:indicator_count])


def standardise_rows(matrix: Float64Matrix) -> Float64Matrix:
    """Return `matrix` with each row at mean 0 and variance 1. A constant row becomes 0."""
    standardised = standardise_columns(matrix)
    standardised *= math.sqrt(matrix.shape[1])
    return standardised
