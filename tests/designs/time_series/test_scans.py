import numpy as np
import pytest

from equiclass.designs.time_series.scans import find_best_interval


@pytest.mark.parametrize("time_count", [300, 25_000, 2_500_000])
def test_find_best_interval_noiseless_shift(time_count):
    times = np.arange(time_count)
    start, stop = time_count // 7 + 3, time_count // 2 + 11
    shift = ((start <= times) & (times < stop)).astype(float)
    residuals = (shift - shift.mean())[None]
    assert find_best_interval(times, residuals, np.zeros((0, time_count))) == (start, stop)
