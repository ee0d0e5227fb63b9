"""The baseline: the deterministic part of the series, as a linear subspace.

Every series is modelled as a baseline plus a vector autoregression. The baseline is a linear
combination of terms: known functions of the time, with coefficients that are shared by all units or
separate for each. Unit effects, trends, seasons, working hours and level shifts are all such terms.

The same subspace is removed from every series at every lag. That is equivalent to including the
terms in each regression (Frisch and Waugh 1933). Random walks need no differencing, because their
own lags are among their parents.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from equiclass.designs.time_series.windows import LagWindows
from equiclass.jit import Float64Matrix, Float64Tensor, Int64Vector
from equiclass.messages import Message

_BATCH_CELL_COUNT = 2**21
"""The cells projected at once, which bounds both the memory and the overrun of a time limit."""
_RANK_TOLERANCE = 1e-9
"""The fraction of its sum of squares below which a function's residual counts as zero."""
_MIN_NORM = 1e-6
"""The length below which a function is rounding error, as is the sine of a period of 2 steps."""
_MAX_PROJECTION_COUNT = 200
"""The limit on alternating projections between unit terms and time effects."""


class Period(NamedTuple):
    """A period of `length` steps, which is an `int` if it is exact and whole.

    `search_penalty` is that of its terms.
    """

    description: Message
    length: float
    search_penalty: float = 0.0


class Term(NamedTuple):
    """A set of functions of the time that enter the baseline together.

    Attributes
    ----------
    description : Message
        The term as it is reported. Several terms may have the same description.
    build_functions : callable or None
        Returns the functions at each row of the timeline, with shape (function_count, row_count).
        None stands for a fixed effect for each time.
    function_count : int
        The number of functions, without transitions.
    is_by_unit : bool
        Whether each unit has its own coefficients.
    transition_length : int
        For a discontinuous term, the number of steps after each jump that get free coefficients.
        They make the subspace the same at every lag, and allow for a gradual change.
    is_aperiodic_step : bool
        Whether the jumps are single events, which an outlier alone must not select.
    search_penalty : float
        The log of the number of alternatives from which the term was chosen.
    period : Period or None
        The period with which the term repeats.
    """

    description: Message
    build_functions: Callable[[], Float64Matrix] | None
    function_count: int = 1
    is_by_unit: bool = False
    transition_length: int = 0
    is_aperiodic_step: bool = False
    search_penalty: float = 0.0
    period: Period | None = None

    def evaluate(self, lag_windows: LagWindows) -> Float64Tensor:
        """Return each function at the rows of `lag_windows`, followed by its transitions.

        The shape is (function_count, 1 + transition_count, row_count).
        """
        assert self.build_functions is not None
        functions, indices = self.build_functions(), lag_windows.timeline_indices
        length = max(self.transition_length, lag_windows.max_lag) if self.transition_length else 0
        lags = np.minimum(np.arange(length + 1)[:, None], lag_windows.history_lengths)
        values = functions.take(indices - lags, axis=1)
        np.subtract(values[:, :1], values[:, 1:], out=values[:, 1:])
        return values


@dataclass(frozen=True)
class Baseline:
    """A linear subspace of the functions on the rows of some lag windows.

    Attributes
    ----------
    unit_codes : ndarray of shape (row_count,)
        The unit of each row; nondecreasing.
    unit_basis : ndarray of shape (function_count, row_count)
        Functions that are orthonormal, or zero, within each unit. The first is constant in each.
    shared_basis : ndarray of shape (function_count, row_count)
        Orthonormal functions that are orthogonal to the rest of the baseline.
    time_codes : ndarray of shape (row_count,) or None
        The time index of each row, if there are time effects.
    """

    unit_codes: Int64Vector
    unit_basis: Float64Matrix
    shared_basis: Float64Matrix
    time_codes: Int64Vector | None = None

    @cached_property
    def parameter_count(self) -> int:
        """The number of free parameters."""
        time_effect_count = 0 if self.time_codes is None else int(self.time_codes.max())
        unit_parameter_count = round(float(np.square(self.unit_basis).sum()))
        return unit_parameter_count + len(self.shared_basis) + time_effect_count

    @cached_property
    def unit_offsets(self) -> Int64Vector:
        """The index of each unit's first row."""
        return np.flatnonzero(np.diff(self.unit_codes, prepend=-1))

    def compute_residuals(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return `values` minus their projection on the baseline, along the last axis."""
        residuals = self._remove_unit_terms(values.reshape(-1, values.shape[-1]))
        if (codes := self.time_codes) is not None and len(residuals):
            for _ in range(_MAX_PROJECTION_COUNT):
                means = np.array([np.bincount(codes, row) for row in residuals])
                means /= np.bincount(codes)
                if np.abs(means).max() < 1e-9:
                    break
                residuals = self._remove_unit_terms(residuals - means[:, codes])
        if len(self.shared_basis):
            residuals -= residuals @ self.shared_basis.T @ self.shared_basis
        return residuals.reshape(values.shape)

    def compute_unexplained_parts(self, functions: Float64Matrix) -> Float64Matrix:
        """Return the residuals of `functions`, each first scaled to unit length."""
        norms = np.sqrt(np.vecdot(functions, functions))[:, None]
        return self.compute_residuals(functions / np.where(norms > _MIN_NORM, norms, np.inf))

    def add_functions(self, functions: Float64Matrix, is_by_unit: bool) -> Baseline:
        """Return the baseline extended by `functions`, of shape (function_count, row_count)."""
        if not len(functions):
            return self
        if not is_by_unit:
            added_basis = orthonormalize_rows(self.compute_unexplained_parts(functions))
            basis = np.vstack([self.shared_basis, added_basis])
            return replace(self, shared_basis=basis)
        extended = self
        for function in functions:
            (residual,) = extended._remove_unit_terms(function[None])
            old_squares, squares = self._sum_within_units(np.square([function, residual]))
            squares[squares <= _RANK_TOLERANCE * old_squares] = np.inf
            basis = np.vstack([extended.unit_basis, residual / np.sqrt(squares)])
            extended = replace(extended, unit_basis=basis)
        return extended._restore_orthogonality()

    def add_terms(self, terms: Iterable[Term], lag_windows: LagWindows) -> Baseline:
        """Return the baseline extended by `terms`, evaluated on the rows of `lag_windows`."""
        extended = self
        for term in terms:
            if term.build_functions is None:
                _, time_codes = np.unique(np.rint(lag_windows.times), return_inverse=True)
                extended = replace(extended, time_codes=time_codes)._restore_orthogonality()
            else:
                functions = term.evaluate(lag_windows).reshape(-1, len(lag_windows.times))
                extended = extended.add_functions(functions, term.is_by_unit)
        return extended

    def _sum_within_units(self, values: Float64Matrix) -> Float64Matrix:
        """Return `values` with each entry replaced by its sum over the rows of its unit."""
        sums: Float64Matrix = np.add.reduceat(values, self.unit_offsets, axis=1)
        return sums.repeat(np.diff(self.unit_offsets, append=values.shape[1]), axis=1)

    def _remove_unit_terms(self, values: Float64Matrix) -> Float64Matrix:
        residuals, batch_size = np.empty(values.shape), _BATCH_CELL_COUNT // values.shape[1] + 1
        for start in range(0, len(values), batch_size):
            batch = values[start : start + batch_size]
            if len(self.unit_offsets) == 1:
                batch = batch - batch @ self.unit_basis.T @ self.unit_basis
            else:
                for function in self.unit_basis:
                    batch = batch - self._sum_within_units(batch * function) * function
            residuals[start : start + batch_size] = batch
        return residuals

    def _restore_orthogonality(self) -> Baseline:
        unshared = replace(self, shared_basis=self.shared_basis[:0])
        return unshared.add_functions(self.shared_basis, is_by_unit=False)


def orthonormalize_rows(functions: Float64Matrix) -> Float64Matrix:
    """Return an orthonormal basis of the span of `functions`, less its negligible directions."""
    eigenvalues, eigenvectors = np.linalg.eigh(functions @ functions.T)
    is_retained = eigenvalues > _RANK_TOLERANCE
    weights: Float64Matrix = (eigenvectors[:, is_retained] / np.sqrt(eigenvalues[is_retained])).T
    return weights @ functions


def build_unit_baseline(unit_codes: Int64Vector) -> Baseline:
    """Return the baseline with a constant for each unit; `unit_codes` are consecutive from 0."""
    constants = 1 / np.sqrt(np.bincount(unit_codes))[None, unit_codes]
    return Baseline(unit_codes, constants, constants[:0])
