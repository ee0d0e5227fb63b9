import numpy as np
import pandas as pd
import pytest

from equiclass.errors import InputError
from equiclass.tables import messages
from equiclass.tables.prepare import read_table

ROWS = np.arange(1000)
FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 2)), columns=["x", "y"])


def test_merged_cells_are_forward_filled():
    labels = ROWS // 25
    table = read_table(FRAME.assign(site=pd.Series(labels).mask(ROWS % 25 > 0)), group="site")
    np.testing.assert_array_equal(table.groups.codes, labels)
    assert table.notes == (messages.FilledLabels("site"),)


def test_time_column_is_cleaned_like_experiment_column():
    frame = FRAME.assign(t=pd.Series(ROWS).mask(ROWS == 7))
    frame = pd.concat([frame, frame])
    series, experiments = read_table(frame, time="t"), read_table(frame, experiment="t")
    assert series.experiments is None
    assert series.times.labels == experiments.experiments.labels
    np.testing.assert_array_equal(series.times.codes, experiments.experiments.codes)
    np.testing.assert_array_equal(series.values, experiments.values)
    assert series.notes == experiments.notes
    assert series.notes == (
        messages.DroppedRows(2, "unlabelled", ("t",)),
        messages.DroppedRows(999, "duplicates"),
    )


def test_select_rows_retains_groups_experiments_and_times():
    frame = FRAME.assign(g=ROWS % 10, e=ROWS % 2, t=ROWS // 10)
    table = read_table(frame, group="g", experiment="e", time="t").select_rows(np.array([13, 995]))
    assert table.names == ("x", "y")
    assert table.groups.labels == ("3", "5")
    assert table.experiments.labels == ("1",)
    assert table.times.labels == ("1", "99")


def test_column_with_two_roles_is_rejected():
    with pytest.raises(InputError) as error:
        read_table(FRAME.assign(t=ROWS), group="t", time="t")
    assert (error.value.parameter, error.value.value) == ("time", "t")
