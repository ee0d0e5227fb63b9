"""Linear effects from second moments, for a covariance matrix or a result without rows."""

from typing import NamedTuple

import numpy as np

from equiclass.effects.estimators.estimate import Estimate, validate_estimability
from equiclass.effects.estimators.robustness import Robustness, compute_gram_robustness
from equiclass.effects.estimators.scales import VARIANCE_TOLERANCE, Scale
from equiclass.jit import Float64Matrix, Float64Vector
from equiclass.linalg import compute_partial_gram
from equiclass.tables.covariance import CovarianceTable


class Moments(NamedTuple):
    """Sufficient statistics for linear effects in a table of i.i.d. continuous rows.

    `deviations` holds the standard deviations, with shape (column_count,). `correlation` has shape
    (column_count, column_count). Both follow the order of `names`.
    """

    names: tuple[str, ...]
    row_count: int
    deviations: Float64Vector
    correlation: Float64Matrix

    @classmethod
    def from_table(cls, table: CovarianceTable) -> Moments:
        """Return the moments stored in `table`."""
        return cls(table.names, table.row_count, table.standard_deviations, table.correlation)

    def compute_estimate(self, cause: str, outcome: str, covariates: tuple[str, ...]) -> Estimate:
        """Return the standardised slope adjusted for `covariates`, with its classical variance."""
        x, y, *covariate_indices = map(self.names.index, (cause, outcome, *covariates))
        degrees_of_freedom = self.row_count - len(covariate_indices) - 2
        (xx, xy), (_, yy) = compute_partial_gram(self.correlation, [x, y], covariate_indices)
        validate_estimability(degrees_of_freedom, xx > VARIANCE_TOLERANCE)
        variance = max(yy - xy * xy / xx, 0) / xx / degrees_of_freedom
        return Estimate(np.array([xy / xx]), np.array([[variance]]), degrees_of_freedom, Scale())

    def get_slope_unit(self, cause: str, outcome: str) -> float:
        """Return the factor that converts a standardised slope to the units of the columns."""
        x, y = map(self.names.index, (cause, outcome))
        return float(self.deviations[y] / self.deviations[x])

    def compute_robustness(
        self, cause: str, outcome: str, covariates: tuple[str, ...]
    ) -> Robustness:
        """Return the sensitivity of the OLS slope to unmeasured confounding."""
        indices = list(map(self.names.index, (cause, outcome, *covariates)))
        return compute_gram_robustness(self.correlation[np.ix_(indices, indices)], covariates)
