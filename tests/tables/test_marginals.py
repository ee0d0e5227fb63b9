"""Rank quantiles, against SciPy's ranks."""

import numpy as np
import pytest
from scipy.stats import rankdata

from equiclass.tables.marginals import compute_rank_quantiles


@pytest.mark.parametrize("row_count", [8, 4096, 5000])
def test_rank_quantiles_match_scipy_with_ties_near_ties_and_missing_values(row_count):
    rng = np.random.default_rng(0)
    normal = rng.normal(size=row_count)
    special = rng.choice([-np.inf, -1.0, -0.0, 0.0, 5e-324, np.inf, np.nan], row_count)
    for column in (normal, normal.round(1), normal * 1e-14 - 1, normal * 1e-14 + 1, special):
        expected = rankdata(column, nan_policy="omit") / (np.count_nonzero(~np.isnan(column)) + 1)
        np.testing.assert_array_equal(compute_rank_quantiles(column), expected)
