"""Stochastic EM for categorical columns, against the generating distribution."""

import numpy as np
import pytest

from equiclass.scores.imputation import CategoricalImputer


def test_imputation_removes_bias_of_missing_at_random_values():
    rng = np.random.default_rng(0)
    cause = rng.random(5000) < 0.5
    effect = cause ^ (rng.random(5000) < 0.2)
    is_missing = rng.random(5000) < 0.7 * effect
    values = np.array([np.where(is_missing, np.nan, cause), effect])
    imputer = CategoricalImputer(values, np.full(2, 2, np.int32), np.arange(2))
    imputer.run_sweeps([[], [0]], 30)
    imputed_cause, imputed_effect = imputer.pack_counts().codes
    assert np.nanmean(values[0]) < 0.4
    assert imputed_cause.mean() == pytest.approx(0.5, abs=0.02)
    assert (imputed_cause != imputed_effect).mean() == pytest.approx(0.2, abs=0.02)
    assert imputed_effect.mean() == effect.mean()
