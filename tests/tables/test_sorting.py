import numpy as np
import pytest

from equiclass.tables.sorting import argsort_rows


@pytest.mark.parametrize("seed", range(20))
def test_argsort_rows_matches_lexsort(seed):
    rng = np.random.default_rng(seed)
    values = rng.integers(2 + seed, size=(5, 1 + 20 * seed)).astype(float)
    values[rng.random(values.shape) < 0.3] = np.nan
    labels = [rng.integers(3, size=values.shape[1]) for _ in range(seed % 3)]
    assert np.array_equal(argsort_rows(values, labels), np.lexsort([*labels, *values][::-1]))
