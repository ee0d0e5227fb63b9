"""Selection of the lag order and of inconclusive terms from preliminary links."""

import numpy as np
import pytest

from equiclass.designs.time_series import messages
from equiclass.designs.time_series.baseline import Term, build_unit_baseline
from equiclass.designs.time_series.stepwise_links import select_confounding_terms, select_lag_order
from equiclass.designs.time_series.term_selection import SelectedTerm

ROW_COUNT = 500
EFFICIENCY = np.ones(2)


def build_windows(values, max_lag):
    windows = np.array([np.roll(values, lag, 1) for lag in range(max_lag + 1)])
    return windows - windows.mean(2, keepdims=True)


@pytest.mark.parametrize(("slope", "expected_order"), [(0.0, 1), (0.4, 7)])
def test_lag_order_is_that_of_longest_link(slope, expected_order):
    values = np.random.default_rng(0).normal(size=(2, ROW_COUNT))
    values[1] += slope * np.roll(values[0], 7)
    assert select_lag_order(build_windows(values, 12), EFFICIENCY) == expected_order


@pytest.mark.parametrize(("shift", "slope", "expected_count"), [(1.5, 0.0, 1), (0.0, 0.3, 0)])
def test_inconclusive_term_is_selected_only_if_it_explains_link(shift, slope, expected_count):
    step = (np.arange(ROW_COUNT) >= 200)[None].astype(float)
    values = np.random.default_rng(0).normal(size=(2, ROW_COUNT)) + shift * step
    values[1] += slope * values[0]
    windows = build_windows(values, 1)
    baseline = build_unit_baseline(np.zeros(ROW_COUNT, np.int64)).add_functions(step, False)
    candidate = SelectedTerm(Term(messages.Trend(), lambda: step), 0.0, np.ones(2, bool))
    selected = select_confounding_terms(
        [candidate],
        (windows, EFFICIENCY),
        lambda _: (baseline.compute_residuals(windows), EFFICIENCY),
    )
    assert len(selected) == expected_count
