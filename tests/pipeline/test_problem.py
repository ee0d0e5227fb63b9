import numpy as np

import equiclass as eq
from equiclass.pipeline.messages import SingleTierIgnored, TiersWithoutColumns

z, e = np.random.default_rng(0).normal(size=(2, 200))
DATA = {"id": np.arange(200), "Z": z, "X": z + e}


def test_tiers_ignore_excluded_columns():
    result = eq.discover(DATA | {"unit": [1] * 200}, knowledge={"tiers": [["unit", "Z"], ["X"]]})
    assert result.graph == eq.Graph.parse("Z -> X")
    assert TiersWithoutColumns(("unit",)) in result.table.notes


def test_single_tier_is_dropped_with_note():
    result = eq.discover(DATA, knowledge={"tiers": [["Z"]]})
    assert not result.options.knowledge
    assert SingleTierIgnored() in result.table.notes
