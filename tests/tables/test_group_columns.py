"""Several grouping columns, and labels in a pandas index or in non-string columns."""

import numpy as np
import pandas as pd
import pytest

import equiclass as eq
from equiclass.tables.prepare import read_table


@pytest.fixture
def panel():
    rng = np.random.default_rng(0)
    a, noise = rng.normal(size=(2, 120, 6))
    units = np.arange(120).repeat(6)
    b = noise + np.roll(a, 1, axis=1)
    labels = {"unit": units, "site": units // 4, "bed": units % 4, "wave": np.arange(720) % 6}
    return pd.DataFrame({"A": a.ravel(), "B": b.ravel()} | labels)


@pytest.mark.parametrize("group", [["site", "unit"], ("unit", "site"), ["bed", "site"]])
def test_clusters_are_outermost_level_with_most_groups(panel, group):
    table = read_table(panel, ["A", "B"], group=group)
    assert table.groups.column == "site"
    assert {level.column for level in table.group_levels} == set(group)


@pytest.mark.parametrize("group", [[], ["site", "site"]])
def test_group_list_rejects_empty_and_duplicate_names(panel, group):
    with pytest.raises(eq.InputError) as error:
        read_table(panel, group=group)
    assert error.value.parameter == "group"


@pytest.mark.parametrize("group", [["unit"], ["site", "bed"]])
def test_group_list_is_key_of_panel_and_may_name_index(panel, group, tmp_path):
    expected = eq.discover(panel, ["A", "B"], "unit", time="wave")
    indexed = panel.set_index([*group, "wave"])
    result = eq.discover(indexed, ["A", "B"], group, time="wave")
    assert result.lagged == expected.lagged == {("A", "B", 1)}
    assert result.data.groups == 120
    result.save(tmp_path / "result.json")
    assert eq.load(tmp_path / "result.json", indexed).data == result.data


def test_multiindex_columns_are_accepted_as_names(panel):
    wide = panel.query("wave < 2").pivot(index="unit", columns="wave", values=["A", "B"])
    tiers = [[label for label in wide if label[1] == wave] for wave in (0, 1)]
    result = eq.discover(wide, knowledge={"tiers": tiers})
    assert result.graph.directed == {("('A', 0)", "('B', 1)")}
    cause, outcome = wide.columns[0], wide.columns[-1]
    assert result.probability(cause, outcome) > 0.9
    assert result.effect(cause, outcome).possibilities[0].value == pytest.approx(1, abs=0.25)
