import json

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import equiclass as eq
from equiclass.designs.time_series import messages
from equiclass.designs.time_series.baseline import build_unit_baseline
from equiclass.designs.time_series.panel_bias import correct_nickell_bias
from equiclass.designs.time_series.timeline import parse_timeline
from equiclass.designs.time_series.volatility import compute_volatility_inflation
from equiclass.simulate import random_dag, simulate_series
from equiclass.tables.table import RowLabels

AUTOREGRESSIVE_LINKS = {(name, name, 1) for name in "ABC"}


def simulate_chain_panel(steps=600, units=1, seed=0):
    """Simulate a panel with A -> B at lag 2 and B -> C at lag 0."""
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(3, units, steps + 50))
    a = lfilter([1], [1, -0.6], noise[0])
    b = lfilter([1], [1, -0.5], noise[1] + 0.5 * np.roll(a, 2, 1))
    c = lfilter([1], [1, -0.4], noise[2] + 0.6 * b)
    unit_effects = 3 * rng.normal(size=(units, 1))
    frame = pd.DataFrame({n: (x[:, 50:] + unit_effects).ravel() for n, x in zip("ABC", (a, b, c))})
    return frame.assign(t=np.tile(np.arange(steps), units), unit=np.arange(units).repeat(steps))


def simulate_chain_series(**options):
    return simulate_chain_panel(**options).drop(columns="unit")


def get_cross_links(result):
    return {link for link in result.lagged if link[0] != link[1]}


@pytest.fixture(scope="module")
def result():
    return eq.discover(simulate_chain_series(), time="t")


def test_discover_selects_lags_and_orients_contemporaneous_edges(result):
    assert result.lagged == AUTOREGRESSIVE_LINKS | {("A", "B", 2)}
    assert result.graph == eq.Graph("ABC", [("B", "C")])
    assert result.why("B", "C").source == "time"
    assert result.probability("A", "B", 2) > 0.99 > 0.2 > result.probability("B", "A", 2)
    assert messages.SelectedLag(2, 12) in result.fit.notes and "A -> B" in str(result)
    assert sorted(result.to_frame()["lag"]) == [0, 1, 1, 1, 2]


def test_discover_is_invariant_to_row_order_and_column_names(result):
    shuffled = simulate_chain_series().sample(frac=1, random_state=0).rename(columns={"A": "Z"})
    shuffled_result = eq.discover(shuffled, time="t")
    assert get_cross_links(shuffled_result) == {("Z", "B", 2)}
    assert shuffled_result.probability("C", "Z", 1) == result.probability("C", "A", 1)


def test_save_preserves_lagged_links(result, tmp_path):
    result.save(path := tmp_path / "found.json")
    loaded = eq.load(path)
    assert (loaded.lagged, str(loaded)) == (result.lagged, str(result))
    assert loaded.response("A", "C", 3) == result.response("A", "C", 3)
    assert json.loads(path.read_text())["time"]["lags"] == 2


@pytest.mark.parametrize(
    "run_query",
    [
        lambda result, _: result.effect("A", "B"),
        lambda result, _: result.effects(),
        lambda result, _: eq.adjustment_sets(result, "B", "C"),
    ],
)
def test_static_effect_queries_reject_time_series(result, tmp_path, run_query):
    with pytest.raises(eq.InputError, match="result with time"):
        run_query(result, tmp_path)


@pytest.mark.parametrize(
    "options",
    [{"model": "rank"}, {"model": "nonlinear"}, {"method": "ges"}],
    ids=str,
)
def test_discover_agrees_across_models_and_methods(options):
    result = eq.discover(simulate_chain_series(), time="t", lags=2, **options)
    assert get_cross_links(result) == {("A", "B", 2)} and result.graph.directed == {("B", "C")}


def test_response_interval_covers_true_response_in_original_units():
    a = lfilter([1], [1, -0.6], np.arange(7) == 0)
    expected_response, coverage = lfilter([6], [1, -0.4], lfilter([0, 0, 0.5], [1, -0.5], a)), []
    for seed in range(12):
        frame = simulate_chain_series(seed=seed)
        result = eq.discover(frame.assign(C=10 * frame["C"]), time="t", lags=2)
        response = result.response("A", "C", 6)
        coverage.append((response.low < expected_response) & (expected_response < response.high))
        assert np.subtract(response.high, response.low).max() < expected_response.max()
    assert np.mean(coverage) > 0.8


def test_response_at_horizon_zero_follows_edge_direction(result):
    assert result.response("B", "C", 0).values[0] == pytest.approx(0.6, abs=0.1)
    assert result.response("C", "B", 0).values == (0,)


def test_draw_and_write_graph_preserve_lags(result, tmp_path):
    eq.write_graph(result.unrolled, path := tmp_path / "graph.txt")
    assert {("A at lag 2", "B"), ("B", "C")} <= eq.read_graph(path).directed
    result.save(path := tmp_path / "found.json")
    assert eq.read_graph(path) == result.unrolled
    assert "A at lag 2" in eq.draw(result).svg


def test_effect_rejects_unrolled_graph(result):
    with pytest.raises(eq.InputError, match="has lags"):
        eq.effect(result.unrolled, simulate_chain_series(), "A", "B")


def test_cli_prints_lags_and_responses(cli, tmp_path):
    simulate_chain_series().to_csv(path := tmp_path / "series.csv", index=False)
    record = json.loads(cli("discover", path, "--time", "t", "--effect", "A,B", "--json").out)
    assert record["time"]["lags"] == 2
    assert record["responses"][0]["values"][2] == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize(("unit_count", "scheme"), [(1, "20 stretches of time"), (10, "10 units")])
def test_stability_resamples_blocks_or_units(unit_count, scheme, tmp_path):
    result = eq.discover(
        simulate_chain_panel(800 // unit_count, unit_count), time="t", group="unit", lags=2
    )
    stability = result.stability(6)
    assert stability.scheme == f"half of the {scheme}"
    assert stability.share("A at lag 2", "B", "directed") == stability.adjacency("B", "C") == 1
    assert stability.adjacency("B at lag 2", "A") < 0.5
    result.save(path := tmp_path / "found.json")
    assert "stable" in str(result) and str(eq.load(path)) == str(result)


def test_exogenous_knowledge_forbids_links_at_every_lag():
    result = eq.discover(simulate_chain_series(), time="t", lags=2, knowledge={"exogenous": "B"})
    assert {a for a, b, _ in result.lagged if b == "B"} == {"B"}


def test_discover_accepts_missing_values_and_missing_steps():
    frame = simulate_chain_series(steps=900).sample(frac=0.9, random_state=1)
    frame.loc[frame.index[::20], "B"] = np.nan
    assert get_cross_links(eq.discover(frame, time="t", lags=2)) == {("A", "B", 2)}


def test_discover_finds_categorical_lagged_cause():
    rng = np.random.default_rng(0)
    state = rng.integers(3, size=500)
    data = {"S": np.array(["x", "y", "z"])[state], "t": np.arange(500)}
    data["Y"] = (np.roll(state, 1) == 1) + rng.normal(size=500)
    assert eq.discover(data, time="t").lagged == {("S", "Y", 1)}


@pytest.mark.parametrize("component", ["trend", "cycle", "week", "walks"])
def test_trends_seasonality_and_random_walks_create_no_links(component):
    rng, t = np.random.default_rng(3), np.arange(700)
    values = lfilter([1], [1, -1 if component == "walks" else -0.5], rng.normal(size=(5, 700)))
    for row in values:
        row += {
            "trend": rng.normal() * t / 50 + (t / 200) ** 2,
            "cycle": 3 * np.sin(2 * np.pi * t / 30 + rng.uniform(0, 6)),
            "week": 2 * rng.normal(size=7)[t % 7],
            "walks": 0,
        }[component]
    frame = pd.DataFrame(values.T).assign(day=pd.date_range("2020-01-01", periods=700))
    result = eq.discover(frame, time="day", lags=2)
    assert not get_cross_links(result) and not result.graph.edges
    assert component == "walks" or any(component in note for note in result.notes)


def test_discover_recovers_unbalanced_panel_with_common_shocks():
    frame = simulate_chain_panel(steps=12, units=150)
    frame[["A", "C"]] += np.random.default_rng(1).normal(size=12)[frame["t"], None]
    frame = frame[frame["t"] < 7 + frame["unit"] % 6].assign(size=frame["unit"] ** 0.5)
    result = eq.discover(frame, time="t", group="unit", lags=2)
    assert result.lagged == AUTOREGRESSIVE_LINKS | {("A", "B", 2)} and result.graph.directed == {
        ("B", "C")
    }
    assert list(result.data.set_aside) == ["size"]


def test_nickell_correction_recovers_coefficients_from_three_waves():
    rng, expected_slopes = np.random.default_rng(0), np.array([[0.5, 0.0], [0.3, 0.4]])
    waves = [rng.normal(size=(2, 20_000))]
    for _ in range(20):
        waves.append(expected_slopes @ waves[-1] + rng.normal(size=(2, 20_000)))
    last_waves = np.stack(waves[-3:], 2)
    windows = np.array([last_waves[..., 1:], last_waves[..., :2]])
    windows = (windows - windows.mean(3, keepdims=True)).reshape(2, 2, -1)
    units, times = np.arange(20_000).repeat(2), np.tile([1.0, 2.0], 20_000)
    corrected_windows, correction = correct_nickell_bias(windows, build_unit_baseline(units), times)
    biased_slopes, slopes = (
        np.linalg.lstsq(lag_windows[1].T, lag_windows[0].T)[0].T
        for lag_windows in (windows, corrected_windows)
    )
    assert (
        abs(biased_slopes - expected_slopes).max() > 0.5
        and abs(slopes - expected_slopes).max() < 0.06
    )
    assert correction.inflation.max() > 2


def test_two_wave_panel_requires_explicit_lags():
    frame = simulate_chain_panel(steps=2, units=300)
    with pytest.raises(eq.InputError, match="2 waves"):
        eq.discover(frame, time="t", group="unit")
    result = eq.discover(frame, time="t", group="unit", lags=1)
    assert messages.FirstWaveAdjustment() in result.fit.assumptions


def test_volatility_inflation_matches_correlation_variance():
    rng = np.random.default_rng(0)
    draws = rng.normal(size=(2, 400, 2000)) * rng.choice([1, 4], (400, 2000), p=[0.8, 0.2])
    expected_inflation = 2000 * np.var([np.corrcoef(a, b)[0, 1] for a, b in zip(*draws)])
    assert compute_volatility_inflation(draws.reshape(2, -1))[0, 1] == pytest.approx(
        expected_inflation, rel=0.2
    )


def parse_time_labels(labels):
    unique_labels, codes = np.unique(labels, return_inverse=True)
    return parse_timeline(RowLabels("when", codes, tuple(unique_labels.tolist())), None)


@pytest.mark.parametrize(
    ("frequency", "date_format", "expected_step"),
    [
        ("D", "%Y-%m-%d", "1 day"),
        ("D", "%d/%m/%Y", "1 day"),
        ("D", "%m/%d/%Y", "1 day"),
        ("D", "%Y%m%d", "1 day"),
        ("D", "%b %d, %Y", "1 day"),
        ("B", "%d.%m.%Y", "1 working day"),
        ("W", "%d %B %Y", "1 week"),
        ("MS", "%d/%m/%Y", "1 month"),
        ("ME", "%Y-%m-%d", "1 month"),
        ("MS", "%Y-%m", "1 month"),
        ("MS", "%Y%m", "1 month"),
        ("YS", "%Y", "1"),
        ("5min", "%Y-%m-%d %H:%M:%S", "5 minutes"),
        ("6h", "%m/%d/%Y %I:%M %p", "6 hours"),
        ("D", "visit %j", "1"),
    ],
)
def test_parse_timeline_accepts_common_date_formats(frequency, date_format, expected_step):
    timeline = parse_time_labels(
        pd.date_range("2021-01-04", periods=70, freq=frequency).strftime(date_format)
    )
    assert str(timeline.step) == expected_step
    assert timeline.row_order.tolist() == timeline.history_lengths.tolist() == list(range(70))


def test_timeline_is_contiguous_across_quarters_and_dst_changes():
    assert parse_time_labels(["2020Q3", "2020Q4", "2021Q1"]).history_lengths.tolist() == [0, 1, 2]
    hours = pd.date_range("2021-10-30", periods=60, freq="h", tz="Europe/Berlin")
    assert parse_time_labels(hours.astype(str)).history_lengths.tolist() == list(range(60))


def test_history_resets_at_missing_step_and_unit_boundary():
    times = RowLabels("t", np.array([0, 1, 2, 4, 5, 6, 7]), tuple("01234567"))
    units = RowLabels("u", np.array([0, 0, 0, 0, 0, 1, 1]), ("a", "b"))
    assert parse_timeline(times, units).history_lengths.tolist() == [0, 1, 2, 0, 1, 0, 1]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["1", "2", "2", "3"], "More than one row has when 2"),
        (["0", "1", "2.5", "7.2", "9.9"], "too uneven.*1 to 2.5"),
        (["spring", "summer"], "Can't read 'when' as time"),
        (["01/01/2020", "01/02/2020", "02/01/2020", "02/02/2020"], "day or the month first"),
    ],
)
def test_parse_timeline_rejects_invalid_labels(labels, message):
    with pytest.raises(eq.InputError, match=message):
        parse_time_labels(labels)


@pytest.mark.parametrize(
    "options", [{"lags": 2}, {"time": "t", "lags": 0}, {"time": "t", "lags": 59}], ids=str
)
def test_discover_rejects_invalid_lags(options):
    with pytest.raises(eq.InputError) as error:
        eq.discover(simulate_chain_series(steps=60), **options)
    assert error.value.parameter == "lags"


def test_discover_recovers_simulated_panel_graph():
    data, dag, lagged = simulate_series(random_dag(5, 2, 0), 500, 2, 8)
    result = eq.discover(data, time="time", group="unit", lags=2)
    assert (result.lagged, result.graph) == (lagged, dag)


def test_report_contains_lagged_links_and_response_plots(result, tmp_path):
    result.report(path := tmp_path / "page.html")
    page = path.read_text("utf-8")
    assert '<tr><td>A</td><td>B</td><td class="number">2</td>' in page
    assert "The change in B after A is raised" in page and "Time order orients" in page
    result.report(path, effects=[("A", "C")])
    assert "The change in C after A is raised" in path.read_text("utf-8")


def test_response_plot_has_one_marker_per_horizon(result):
    assert result.response("A", "C", 6).plot().svg.count("<circle") == 7


def simulate_confounded_series(seed):
    """Simulate A -> B and D -> C at lag 1, with a latent confounder of B and C at lag 0."""
    a, b, c, d, shock = np.random.default_rng(seed).normal(size=(5, 3000))
    a, d = lfilter([1], [1, -0.5], [a, d])
    b, c = lfilter([1], [1, -0.4], 0.8 * np.roll([a, d], 1, 1) + [b, c] + shock)
    return {"A": a, "B": b, "C": c, "D": d, "t": np.arange(3000)}


@pytest.mark.parametrize("seed", range(3))
def test_hidden_option_removes_confounded_lagged_links(seed):
    data, expected_links = simulate_confounded_series(seed), {("A", "B", 1), ("D", "C", 1)}
    expected_links |= {(name, name, 1) for name in "ABCD"}
    assert eq.discover(data, time="t", lags=2, certainty=0).lagged > expected_links
    result = eq.discover(data, time="t", lags=2, hidden=True)
    assert result.lagged == expected_links and result.graph.edges == [("B", "C", "bidirected")]
    assert ("A at lag 1", "B", "partially_directed") in result.unrolled.edges


def test_time_series_pag_supports_save_and_report(tmp_path):
    data = simulate_confounded_series(0)
    result = eq.discover(data, time="t", lags=1, hidden=True, knowledge={"exogenous": "A"})
    assert ("A", "A", 1) in result.lagged and result.probability("A", "B", 1) > 0.95
    result.save(tmp_path / "found.json")
    result.report(tmp_path / "found.html")
    loaded = eq.load(tmp_path / "found.json")
    assert (loaded.unrolled, repr(loaded)) == (result.unrolled, repr(result))
    assert set(result.to_frame()["type"]) == {"bidirected", "partially_directed"}
    with pytest.raises(eq.InputError, match="hidden"):
        result.response("A", "B")


def test_load_reattaches_panel_data(tmp_path):
    data = simulate_chain_panel(80, units=10)
    result = eq.discover(data, time="t", group="unit")
    result.save(tmp_path / "found.json")
    loaded = eq.load(tmp_path / "found.json", data.sample(frac=1, random_state=0))
    assert loaded.stability(4).edges == result.stability(4).edges
    with pytest.raises(eq.InputError, match="not the data"):
        eq.load(tmp_path / "found.json", simulate_chain_panel(80, units=10, seed=1))


def test_lag_check_detects_omitted_lag():
    rng = np.random.default_rng(0)
    long_lag_series = lfilter([1], [1, -0.3, 0, 0, -0.5], rng.normal(size=1000))
    data = {"A": long_lag_series, "B": rng.normal(size=1000), "t": np.arange(1000)}
    (warning,) = eq.discover(data, time="t", lags=1).checks.warnings
    assert warning.variables == ("A",) and "lag 4" in warning.finding
    assert not eq.discover(data, time="t", lags=4).checks.warnings


def test_summary_graph_labels_feedback_edges_with_lags():
    values = np.random.default_rng(0).normal(size=(1000, 2))
    for t in range(3, 1000):
        values[t] += 0.4 * values[t - 3, 1], 0.4 * values[t - 1, 0] + 0.4 * values[t - 2, 0]
    result = eq.discover({"A": values[:, 0], "B": values[:, 1], "t": np.arange(1000)}, time="t")
    svg = eq.draw(result, view="summary").svg
    assert ">1, 2<" in svg and ">3<" in svg and "at lag" not in svg
    assert ">1, 2<" in eq.draw(result).svg and "A at lag 2" in eq.draw(result).svg
    with pytest.raises(eq.InputError, match="with time"):
        eq.draw("A -> B", view="summary")
