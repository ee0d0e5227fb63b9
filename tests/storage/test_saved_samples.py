"""Tests that files saved by earlier releases load completely. Never regenerate the samples."""

import json
from pathlib import Path

import pytest
from saved_cases import CASES

import equiclass as eq
from equiclass.views.records import serialize_result
from equiclass.views.report import render_report

SAMPLE_DIRECTORY = Path(__file__).with_name("saved")
SAMPLES = sorted(path.stem for path in SAMPLE_DIRECTORY.glob("v?_*.json"))


def assert_contains(new, old):
    """Assert that the JSON value `new` equals `old`, apart from added keys."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert_contains(new[key], value)
    elif isinstance(old, list):
        for new_item, old_item in zip(new, old, strict=True):
            assert_contains(new_item, old_item)
    else:
        assert new == old


@pytest.mark.parametrize("sample", SAMPLES)
def test_load_reproduces_saved_record(sample, tmp_path):
    path = SAMPLE_DIRECTORY / f"{sample}.json"
    saved_record, loaded = json.loads(path.read_text()), eq.load(path)
    loaded_record = serialize_result(loaded)
    for key in ("nodes", "class_size", "method", "model", "types", "set_aside", "checks"):
        assert loaded_record[key] == saved_record[key]
    assert len(loaded_record["notes"]) == len(saved_record["notes"])
    assert len(loaded_record["edges"]) == len(saved_record["edges"])
    for loaded_edge, saved_edge in zip(loaded_record["edges"], saved_record["edges"]):
        assert (loaded_edge["reason"] is None) == (saved_edge.pop("reason") is None)
        assert loaded_edge.items() >= saved_edge.items()
    assert (loaded.fit.posterior is not None) == (saved_record["saved"]["version"] > 1)
    assert loaded.graph.nodes[0] in render_report(loaded)
    loaded.save(tmp_path / "again.json")
    old, new = saved_record["saved"], json.loads((tmp_path / "again.json").read_text())["saved"]
    for _, _, statistics in old["fit"]["evidence"]:
        statistics.pop("earned", None)  # version 1's form of `unearned`
    del old["version"], old["written_by"]
    assert_contains(new, old)
    assert str(eq.load(tmp_path / "again.json")) == str(loaded)


@pytest.mark.parametrize("sample", SAMPLES)
def test_load_reattaches_original_data(sample):
    path, (data, _) = SAMPLE_DIRECTORY / f"{sample}.json", CASES[sample[3:]]()
    loaded = eq.load(path, data)
    assert loaded.table.row_count == loaded.data.rows and loaded.table.types == loaded.data.types
    assert str(loaded) == str(eq.load(path))
    first, second = loaded.graph.nodes[:2]
    estimate = loaded.response if loaded.fit.time else loaded.effect
    assert estimate(second, first).cause == second
    assert loaded.stability(2).replicates == 2


@pytest.mark.parametrize("sample", ["v1_scales", "v2_scales"])
def test_load_restores_knowledge_stability_and_effects(sample):
    loaded = eq.load(SAMPLE_DIRECTORY / f"{sample}.json")
    assert loaded.options.knowledge.tiers == ({"A"}, {"B", "C"})
    assert loaded.last_stability.replicates == 5
    assert [(effect.cause, effect.outcome) for effect in loaded.kept_effects] == [("A", "C")]


def test_version_1_unearned_edges_remain_undirected():
    loaded = eq.load(SAMPLE_DIRECTORY / "v1_ring.json")
    assert len(loaded.unearned) == 2 and not loaded.graph.directed
    assert all(loaded.evidence(*edge)["earned"] is False for edge in loaded.unearned)
