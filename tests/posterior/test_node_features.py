"""The features of single variables, and their invariance to the coding of a table."""

import numpy as np
import pytest

from equiclass.posterior.node_features import compute_node_features
from equiclass.tables.prepare import read_table


def describe_columns(data, **options):
    table = read_table(data, **options)
    return compute_node_features(table, 0.3 - 0.3 * np.eye(len(table.names)))


def test_features_are_invariant_to_units_row_order_and_missing_values():
    rng = np.random.default_rng(0)
    columns = np.array(
        [rng.binomial(2, 0.2, 500), np.arange(500) % 4, rng.random(500) < 0.2], float
    )
    transformed = np.exp(-columns[:, rng.permutation(500)])
    transformed[rng.random(transformed.shape) < 0.2] = np.nan
    original, changed = (describe_columns(dict(zip("ABC", v))) for v in (columns, transformed))
    np.testing.assert_equal(changed, original)


@pytest.fixture
def grouped_data():
    """Return an allocated nominal column, then row-level, two-level and group-level ones."""
    rng, groups = np.random.default_rng(0), np.arange(300).repeat(6)
    return {
        "A": np.array(["x", "y", "z"])[np.arange(1800) % 3],
        "B": rng.normal(size=1800),
        "C": rng.normal(size=300)[groups] + rng.normal(size=1800),
        "D": rng.normal(size=300)[groups],
        "group": groups,
    }


def test_group_features_identify_column_levels(grouped_data):
    features = describe_columns(grouped_data, group="group")
    assert features.allocations == pytest.approx([1, 0, 0, 0], abs=0.03)
    assert features.dependences[:, 1] == pytest.approx([0, 0, 1, 1], abs=0.2)
    assert features.is_group_level.tolist() == [False, False, False, True]


def test_group_features_vanish_with_shuffled_labels(grouped_data):
    labels = np.random.default_rng(1).permutation(grouped_data["group"])
    features = describe_columns(grouped_data | {"group": labels}, group="group")
    assert features.allocations.max() < 0.03
    assert features.dependences[:, 1].max() < 0.2
