"""Input given as a covariance or correlation matrix and a sample size, without rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NoReturn, Self

import numpy as np

from equiclass.errors import InputError
from equiclass.jit import BoolVector, Float64Matrix, Float64Vector, Int64Vector
from equiclass.tables.header import UNNAMED_PREFIX
from equiclass.tables.messages import CovarianceInput
from equiclass.tables.sources import ColumnSource
from equiclass.tables.table import Table


@dataclass(frozen=True, eq=False, kw_only=True)
class CovarianceTable(Table):
    """A table backed by a covariance matrix; `values` has shape (column_count, 0).

    `covariance` is the full input matrix, whose rows and columns follow the sorted `matrix_names`.
    """

    matrix_names: tuple[str, ...]
    covariance: Float64Matrix

    @property
    def row_count(self) -> int:
        """The sample size of the covariance matrix."""
        return self.input_row_count

    @property
    def standard_deviations(self) -> Float64Vector:
        """The standard deviation of each column in `names`."""
        return np.sqrt(np.diagonal(self.covariance)[self._column_indices])

    @cached_property
    def correlation(self) -> Float64Matrix:
        """The correlation matrix of the columns in `names`."""
        submatrix = self.covariance[np.ix_(self._column_indices, self._column_indices)]
        scales = self.standard_deviations
        correlation: Float64Matrix = submatrix / np.outer(scales, scales)
        np.fill_diagonal(correlation, 1.0)
        return correlation

    @property
    def _column_indices(self) -> Int64Vector:
        return np.flatnonzero(np.isin(self.matrix_names, self.names))

    def load_all_rows(self) -> NoReturn:
        """Raise `InputError`, because a covariance matrix has no rows."""
        raise InputError(
            "This needs the rows of the data, and a covariance matrix has none. It supports only "
            "the Gaussian model, without resampling."
        )

    def select_complete_rows(self, column_indices: Sequence[int]) -> Self:
        """Return the columns `column_indices`; a covariance matrix has no missing values."""
        return self.select_columns(column_indices)

    def select_rows(self, row_selector: Int64Vector | BoolVector) -> NoReturn:
        """Raise `InputError`, because a covariance matrix has no rows."""
        self.load_all_rows()


def may_be_square(source: ColumnSource) -> bool:
    """Return whether the input of `source`, with unselected columns, could be square."""
    column_count, row_count = len(source.input_names), source.values.shape[1]
    return column_count > 1 and 0 <= column_count - row_count <= 1 + source.blank_row_count


def find_covariance(source: ColumnSource) -> tuple[tuple[str, ...], Float64Matrix] | None:
    """Return the sorted names and the covariance matrix in `source`, or None.

    `source` may hold the full matrix or one triangle of it.
    """
    label_columns = {
        *source.labels,
        *(name for name in source.names if name.startswith(UNNAMED_PREFIX)),
    }
    names = [
        name for name in source.input_names if name not in label_columns and name in source.names
    ]
    if len(names) != source.values.shape[1] or len(names) < 2:
        return None
    order = np.argsort(names)
    for name, labels in source.labels.items():
        codes = source.get_column(name)
        if sorted(labels) == sorted(names) and not np.isnan(codes).any():
            order = np.argsort([labels[int(code)] for code in codes])
    matrix = np.array([source.get_column(name)[order] for name in sorted(names)])
    matrix = np.where(np.isnan(matrix), matrix.T, matrix)
    with np.errstate(all="ignore"):
        standard_deviations = np.sqrt(np.diagonal(matrix))
        correlation = matrix / np.outer(standard_deviations, standard_deviations)
        is_symmetric = (np.abs(correlation - correlation.T) < 2e-3).all()
        if is_symmetric and (np.abs(correlation) < 1.01).all():
            return tuple(sorted(names)), (matrix + matrix.T) / 2
    return None


def build_covariance_table(
    named_matrix: tuple[tuple[str, ...], Float64Matrix] | None,
    source: ColumnSource,
    sample_size: int | None,
) -> CovarianceTable:
    """Return the table of `named_matrix`, restricted to the columns of `source`.

    Raise `InputError` if `named_matrix` or `sample_size` is None, or if the matrix is not positive
    semidefinite.
    """
    if named_matrix is None:
        raise InputError(
            f"A sample size ({sample_size}) applies only to a covariance or correlation matrix, "
            "but the data are not square and symmetric with a positive diagonal.",
            parameter="sample_size",
            value=sample_size,
        )
    if sample_size is None:
        raise InputError(
            "The data are a correlation or covariance matrix. Give its sample size, as in "
            '`reading={"sample_size": 500}`.',
            parameter="sample_size",
        )
    matrix_names, covariance = named_matrix
    names = tuple(sorted({*matrix_names} & {*source.names}))
    table = CovarianceTable(
        names,
        np.empty((len(names), 0)),
        {},
        int(sample_size),
        notes=(CovarianceInput(),),
        unselected_names=source.unselected_names,
        matrix_names=matrix_names,
        covariance=covariance,
    )
    if names and np.linalg.eigvalsh(table.correlation)[0] < -1e-13:
        raise InputError(
            "The covariance matrix is not positive semidefinite. Rounding or pairwise deletion of "
            "missing values can cause that. Use more digits or fewer columns."
        )
    return table
