"""Series and panels as studies record them: deterministic terms, time labels and extra columns."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import equiclass as eq
from equiclass.designs.time_series import messages

PANEL_OPTIONS = {"time": "t", "group": "unit"}


def simulate_frame(step_count, unit_count=1, baseline=0.0, slopes=(0.5, 0.4)):
    """Simulate three AR(1) series with A -> B at lag 1, and add `baseline` to each."""
    a, b, c = np.random.default_rng(0).normal(size=(3, unit_count, step_count + 30))
    a, c = lfilter([1], [1, -slopes[0]], [a, c])
    b = lfilter([1], [1, -slopes[1]], b + 0.6 * np.roll(a, 1, 1))
    frame = pd.DataFrame({n: (x[:, 30:] + baseline).ravel() for n, x in zip("ABC", (a, b, c))})
    frame["t"] = np.tile(np.arange(step_count), unit_count)
    return frame.assign(unit=frame.index // step_count) if unit_count > 1 else frame


def discover_true_link(frame, **options):
    """Return the result for `frame`, after asserting that A -> B is its only link."""
    result = eq.discover(frame, threads=1, **({"time": "t"} | options))
    assert {link for link in result.lagged if link[0] != link[1]} == {("A", "B", 1)}
    assert not result.graph.edges
    return result


def get_removed_terms(result):
    return list(result.fit.lag_matrix.removed_terms)


def test_baseline_removes_single_annual_cycle():
    frame = simulate_frame(365, baseline=6 * np.cos(np.arange(365) / 58.1))
    result = discover_true_link(frame.assign(t=pd.date_range("2022-02-01", periods=365)))
    assert get_removed_terms(result) == [messages.Season("year")]


def test_baseline_removes_working_hours():
    times = pd.date_range("2024-03-06", periods=700, freq="h")
    is_open = (times.day_of_week < 5) & (times.hour >= 9) & (times.hour < 17)
    result = discover_true_link(simulate_frame(700, baseline=3.0 * is_open).assign(t=times))
    assert get_removed_terms(result) == [messages.WorkingHours()]


@pytest.mark.parametrize("change_times", [[40], [120, 250, 410]], ids=str)
def test_baseline_removes_level_shifts(change_times):
    baseline = 6.0 * (np.searchsorted(change_times, np.arange(500), "right") % 2)
    terms = get_removed_terms(discover_true_link(simulate_frame(500, baseline=baseline)))
    assert sorted(int(label) for term in terms for label in term.labels) == change_times


def test_baseline_removes_unit_trends():
    slopes = np.random.default_rng(1).normal(0, 0.3, (25, 1))
    result = discover_true_link(simulate_frame(25, 25, slopes * np.arange(25)), **PANEL_OPTIONS)
    assert messages.ByUnit(messages.Trend()) in get_removed_terms(result)


def test_baseline_removes_steep_unit_trends_from_eight_waves():
    slopes = np.random.default_rng(1).normal(0, 2, (150, 1))
    frame = simulate_frame(8, 150, slopes * np.arange(8), (0.65, 0.65))
    result = discover_true_link(frame, **PANEL_OPTIONS)
    assert get_removed_terms(result) == [messages.ByUnit(messages.Trend())]


def test_baseline_removes_unit_trends_from_six_waves():
    slopes = np.random.default_rng(1).normal(0, 3, (400, 1))
    result = discover_true_link(simulate_frame(6, 400, slopes * np.arange(6)), **PANEL_OPTIONS)
    assert get_removed_terms(result) == [messages.ByUnit(messages.Trend())]


def test_check_warns_of_links_that_weak_unit_trends_could_explain():
    false_link_count = 0
    for seed in range(12):
        slopes = np.random.default_rng(seed).normal(0, 0.35, (150, 1))
        result = eq.discover(simulate_frame(6, 150, slopes * np.arange(6)), **PANEL_OPTIONS)
        links = {link for link in result.lagged if link[0] != link[1]}
        if links - {("A", "B", 1)} or result.graph.edges:
            false_link_count += 1
            assert result.checks.get_check("unit trends").status == "warning"
    assert false_link_count
    result = discover_true_link(simulate_frame(10, 150), **PANEL_OPTIONS)
    assert not result.checks.warnings


def test_persistent_cause_does_not_imitate_unit_trends():
    frame = simulate_frame(40, 30, slopes=(0.9, 0.9))
    assert not get_removed_terms(discover_true_link(frame, lags=1, **PANEL_OPTIONS))


def test_baseline_removes_shift_that_persistent_cause_hides():
    frame = simulate_frame(600, baseline=2.0 * (np.arange(600) >= 250), slopes=(0.9, 0.9))
    ((term, names),) = discover_true_link(frame).fit.lag_matrix.removed_terms.items()
    assert abs(int(*term.labels) - 250) <= 3 and "B" in names


def test_baseline_removes_shared_jump_of_random_walks():
    frame = simulate_frame(200, baseline=12.0 * (np.arange(200) >= 180), slopes=(1.0, 0.0))
    assert messages.LevelShifts(("180",)) in get_removed_terms(discover_true_link(frame))


@pytest.mark.parametrize("slopes", [(0.5, 0.4), (0.9, 0.9), (1.0, 1.0)], ids=str)
def test_baseline_is_empty_for_autoregressions(slopes):
    assert not get_removed_terms(discover_true_link(simulate_frame(600, slopes=slopes)))


def test_panel_finds_own_past_of_rarely_changing_series():
    switches = np.random.default_rng(0).random((600, 7)) < 0.02
    frame = simulate_frame(7, 600).assign(C=(switches.cumsum(1) % 2).ravel())
    assert ("C", "C", 1) in discover_true_link(frame, lags=1, **PANEL_OPTIONS).lagged


def test_baseline_leaves_shift_to_observed_policy():
    frame = simulate_frame(400).assign(policy=lambda frame: frame["t"] >= 170)
    result = eq.discover(frame.assign(C=frame["C"] + 3 * frame["policy"]), time="t", lags=1)
    assert not get_removed_terms(result)
    assert messages.RareChanges(("policy",)) in result.fit.notes


DAYS = pd.date_range("2023-10-20", periods=300)
LOCAL_HOURS = pd.date_range("2023-10-23", periods=300, freq="h", tz="Europe/Berlin")
TIME_LABELS = {
    "hyphen": [f"wave-{i}" for i in range(1, 301)],
    "signed": [f"day {i}" for i in range(-150, 150)],
    "utc": DAYS.strftime("%Y-%m-%d %H:%M:%S UTC"),
    "weekly periods": pd.period_range("2020-01-06", periods=300, freq="W"),
    "decimal years": (1990 + np.arange(300) / 12).round(2),
    "stata months": [f"{1995 + i // 12}m{i % 12 + 1}" for i in range(300)],
    "school years": [f"{year}-{(year + 1) % 100:02}" for year in range(1700, 2000)],
    "daylight saving": LOCAL_HOURS.tz_localize(None),
    "ordered": pd.Categorical.from_codes(range(300), [f"{-i}x" for i in range(300)], True),
}


@pytest.mark.parametrize("kind", TIME_LABELS)
def test_time_labels_keep_their_order(kind):
    discover_true_link(simulate_frame(300).assign(t=TIME_LABELS[kind]), lags=1)


def test_discover_excludes_calendar_columns_and_shifted_copies():
    frame = simulate_frame(300).assign(t=DAYS, year=DAYS.year, weekend=DAYS.day_of_week > 4)
    frame = frame.assign(earlier=frame["A"].shift(2), later=frame["B"].shift(-1))
    assert discover_true_link(frame, lags=1).table.excluded_columns == {
        "year": messages.CalendarColumn("year"),
        "weekend": messages.CalendarColumn("weekday"),
        "earlier": messages.ShiftedCopy("A", 2),
        "later": messages.ShiftedCopy("B", -1),
    }


def test_panel_excludes_series_measured_at_alternate_waves():
    frame = simulate_frame(8, 100)
    result = discover_true_link(
        frame.assign(C=frame["C"].mask(frame["t"] % 2 == 0)), **PANEL_OPTIONS
    )
    assert result.table.excluded_columns == {"C": messages.SparseSeries(0, 700)}


def test_response_uses_own_units_and_names_contrast():
    rng = np.random.default_rng(0)
    dose, fan = rng.choice([0, 10, 50, 100], 500), rng.choice(["off", "on"], 500)
    y = np.roll(0.02 * dose - 1.5 * (fan == "on"), 1) + rng.normal(0, 0.3, 500)
    result = eq.discover({"dose": dose, "fan": fan, "Y": y, "t": np.arange(500)}, time="t", lags=1)
    dose_response, fan_response = (result.response(x, "Y", 1) for x in ("dose", "fan"))
    assert (dose_response.contrast, fan_response.contrast) == (None, ("off", "on"))
    assert (dose_response.values[1], fan_response.values[1]) == pytest.approx((0.02, -1.5), rel=0.1)


def test_edge_list_with_lags_reads_as_unrolled_graph(tmp_path):
    (path := tmp_path / "edges.csv").write_text("from,to,lag\nA,B,1\nB,A,2\nB,C,0\n")
    assert eq.read_graph(path).directed == {("A at lag 1", "B"), ("B at lag 2", "A"), ("B", "C")}
    path.write_text("from,to,lag\nA,B,-1\n")
    with pytest.raises(eq.InputError, match="-1"):
        eq.read_graph(path)


def test_random_walk_cause_keeps_gaussian_model():
    assert discover_true_link(simulate_frame(1000, slopes=(1.0, 1.0))).fit.model == "gaussian"
