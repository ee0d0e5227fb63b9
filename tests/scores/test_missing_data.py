"""EM moments and relative efficiency, against analytic results."""

import numpy as np
import pytest

from equiclass.scores.basis_expansion import build_regression_terms
from equiclass.scores.missing_data import compute_relative_efficiency


def test_em_moments_match_closed_form():
    """With one incomplete column, the MLE uses complete-case regression (Anderson 1957)."""
    x, noise = np.random.default_rng(0).normal(size=(2, 4000))
    y = np.where(x > 0.3, np.nan, x + noise)
    is_observed = ~np.isnan(y)
    slope, intercept = np.polyfit(x[is_observed], y[is_observed], 1)
    variance = slope**2 * x.var() + (y - slope * x - intercept)[is_observed].var()
    terms = build_regression_terms(np.array([x, y]), np.zeros(2, np.int32), expand_basis=False)
    assert terms.correlation[0, 1] == pytest.approx(slope * x.std() / variance**0.5, abs=0.005)


def test_relative_efficiency_equals_jointly_observed_fraction():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(3, 5000))
    values[0, :2500] = np.nan
    assert compute_relative_efficiency(values, np.eye(3))[[0, 1], [1, 2]] == pytest.approx([0.5, 1])
