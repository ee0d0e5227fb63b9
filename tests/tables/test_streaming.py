import pickle

import numpy as np
import pandas as pd
import pytest

import equiclass as eq
from equiclass.tables import files, messages, streaming
from equiclass.tables.prepare import prepare_table, read_table
from equiclass.tables.streaming import ReservoirSample, RunningMoments, StreamedTable


@pytest.fixture(autouse=True)
def small_thresholds(monkeypatch):
    monkeypatch.setattr(files, "STREAMING_ROW_THRESHOLD", 1000)
    monkeypatch.setattr(files, "STREAMING_CELL_THRESHOLD", 1000)
    monkeypatch.setattr(files, "_TYPE_INFERENCE_ROW_COUNT", 500)
    monkeypatch.setattr(streaming, "SAMPLE_ROW_COUNT", 2000)


def simulate_collider(row_count):
    a, b, noise = np.random.default_rng(0).normal(size=(3, row_count))
    return pd.DataFrame({"a": a, "b": b + 1e9, "c": a + b + noise})


def write_parquet(frame, output_directory):
    frame.to_parquet(output_directory / "long.parquet")
    return output_directory / "long.parquet"


def test_streamed_correlation_is_exact_with_large_mean(tmp_path):
    frame = simulate_collider(300_000)
    frame.loc[::1000, "a"] = np.nan
    table = read_table(write_parquet(frame.assign(id=frame.index), tmp_path))
    complete = (frame.dropna() - [0, 1e9, 0]).to_numpy().T
    assert isinstance(table, StreamedTable)
    assert (table.row_count, table.input_row_count) == (299_700, 300_000)
    assert table.values.shape == (3, 2000)
    assert list(table.excluded_columns) == ["id"]
    np.testing.assert_allclose(table.correlation, np.corrcoef(complete), atol=1e-12, rtol=0)
    subtable = pickle.loads(pickle.dumps(prepare_table(table).select_columns([0, 2])))
    np.testing.assert_allclose(subtable.correlation, np.corrcoef(complete[::2]), atol=1e-12, rtol=0)
    np.testing.assert_array_equal(subtable.load_all_rows().values, complete[::2])
    np.testing.assert_array_equal(
        subtable.select_rows(np.array([299_699])).values, complete[::2, -1:]
    )


@pytest.mark.parametrize("options", [{}, {"method": "pc"}, {"model": "rank"}], ids=str)
def test_streamed_result_matches_in_memory_result(options, tmp_path):
    frame = simulate_collider(8000)
    frame.to_csv(tmp_path / "long.csv", index=False)
    streamed, loaded = (eq.discover(data, **options) for data in (tmp_path / "long.csv", frame))
    assert streamed.graph == loaded.graph == eq.Graph.parse("a -> c <- b")
    strengths = [result.evidence("a", "c")["strength"] for result in (streamed, loaded)]
    assert strengths[0] == pytest.approx(strengths[1], rel=1e-5)
    # The residual tests see only a sample of a streamed table, so the graphs' weights can differ.
    values = [result.effect("a", "c").possibilities[0].value for result in (streamed, loaded)]
    assert values[0] == pytest.approx(values[1])


@pytest.mark.parametrize(
    "column",
    [
        np.arange(8000) // 4000,
        np.arange(8000) == 7001,
        np.where(np.arange(8000) < 4000, np.linspace(0, 1, 8000), np.nan),
        [*map(str, np.linspace(0, 1, 7999)), "\u22121"],
    ],
    ids=["sorted binary", "one event", "half missing", "late text"],
)
def test_unrepresentative_head_falls_back_to_loading(column, tmp_path):
    column = column.astype(float) if isinstance(column, np.ndarray) else column
    table = read_table(write_parquet(simulate_collider(8000).assign(d=column), tmp_path))
    assert table.values.shape == (4, 8000)


def test_streaming_reports_malformed_line_number(tmp_path):
    rows = simulate_collider(99).to_csv(index=False, header=False)
    (tmp_path / "long.csv").write_text("a,b,c\n" + rows * 4000 + "1\n")
    with pytest.raises(eq.InputError, match="line 396002"):
        read_table(tmp_path / "long.csv")


def test_running_moments_handle_drift_and_extreme_scales():
    values = np.random.default_rng(1).normal(size=(3, 999)).cumsum(1)
    batches = np.array_split(values * [[1e200], [1e-200], [1]], 7, axis=1)
    moments = RunningMoments(batches[0])
    for batch in batches:
        moments.add_batch(batch)
    np.testing.assert_allclose(
        moments.compute_correlation(), np.corrcoef(values), atol=1e-12, rtol=0
    )


def test_reservoir_sample_is_uniform_for_any_batch_size():
    samples = []
    for batch_count in (3, 50):
        sample = ReservoirSample(1)
        for batch in np.array_split(np.arange(100_000.0)[None], batch_count, axis=1):
            sample.add_batch(batch)
        samples.append(sample.values[0])
    np.testing.assert_array_equal(*samples)
    assert np.histogram(samples[0], 10, (0, 100_000))[0].min() > 150


def test_streaming_drops_outlier_and_sentinel_rows(tmp_path):
    frame = simulate_collider(30_000) - [0, 1e9, 0]
    frame.loc[20_000], frame.loc[::100, "c"] = 12_345, -999
    frame.loc[7] = 99_999
    table = read_table(write_parquet(frame, tmp_path))
    expected_values = frame[frame.abs().max(axis=1) < 100].to_numpy().T
    assert isinstance(table, StreamedTable)
    np.testing.assert_allclose(table.correlation, np.corrcoef(expected_values), atol=1e-12, rtol=0)
    np.testing.assert_array_equal(table.load_all_rows().values, expected_values)
    [note] = [note for note in table.notes if isinstance(note, messages.MaskedOutliers)]
    assert ("a", 20_000, 12_345) in note.cells


def test_long_file_is_deduplicated(tmp_path):
    frame = pd.concat([simulate_collider(8000)] * 3, ignore_index=True)
    assert read_table(write_parquet(frame, tmp_path)).row_count == 8000
