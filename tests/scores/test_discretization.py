"""Discretisation bias and the test of level order."""

import numpy as np
import pytest

from equiclass.scores.discretization import compute_residual_correlations, detect_nominal_columns


@pytest.mark.parametrize("threshold", [0.0, 1.0])
def test_residual_correlation_matches_binary_partial_correlation(threshold):
    x, *noise = np.random.default_rng(0).normal(size=(3, 400_000))
    values = np.array([x, *(2 * x + error > 2.2 * threshold for error in noise)])
    correlation, level_counts = np.corrcoef(values), np.array([0, 2, 2], np.int32)
    precision = np.linalg.inv(correlation)
    residual_correlation = compute_residual_correlations(
        values, level_counts, level_counts > 0, correlation, np.arange(4)
    )
    assert residual_correlation[1, 2] == pytest.approx(-precision[1, 2] / precision[1, 1], rel=0.1)


def test_detect_nominal_columns_flags_only_permuted_codes():
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    ordinal_codes = np.digitize(x + rng.normal(size=2000), [-1.5, -0.5, 0.5, 1.5])
    values = np.array([x, ordinal_codes, np.array([2, 4, 0, 3, 1])[ordinal_codes]], float)
    assert detect_nominal_columns(values[[0, 1]], np.array([1]))[0].tolist() == [False]
    assert detect_nominal_columns(values[[0, 2]], np.array([1]))[0].tolist() == [True]
