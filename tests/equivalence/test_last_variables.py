"""Tests of the knowledge that a variable comes after all others."""

import numpy as np
import pytest

import equiclass as eq
from equiclass.formats.output import write_table

CHAIN = dict(zip("ayb", np.random.default_rng(0).normal(size=(3, 2000)).cumsum(0)))


@pytest.mark.parametrize("method", ["order", "ges", "pc", "fci"])
def test_last_equals_two_tiers(method):
    result = eq.discover(CHAIN, knowledge={"last": "y"}, method=method)
    expected = eq.discover(CHAIN, knowledge={"tiers": [["a", "b"], ["y"]]}, method=method)
    assert result.graph == expected.graph
    assert result.probability("y", "b") == 0
    assert result.effect("y", "b").values == (0,)


def test_last_orients_class_and_leaves_other_pairs_unconstrained():
    triangle = eq.EquivalenceClass("a -- b -- y -- a")
    assert triangle.knowing({"last": "y"}).size == 2
    assert triangle.knowing({"last": ["b", "y"]}).size == 2
    assert triangle.knowing({"last": "y", "tiers": ["a", "b"]}).size == 1


@pytest.mark.parametrize(
    "constraints", [{"required": [("y", "a")]}, {"tiers": ["y", "a"]}, {"exogenous": "y"}]
)
def test_contradiction_is_refused(constraints):
    with pytest.raises(eq.InputError, match="last"):
        eq.Knowledge(last="y", **constraints)


def test_option_and_file_are_saved_with_result(cli, tmp_path):
    write_table(table := tmp_path / "chain.csv", CHAIN)
    (file := tmp_path / "knowledge.json").write_text('{"last": ["y"]}')
    for arguments in (["--last", "y"], ["--knowledge", file]):
        assert cli("discover", table, *arguments, "--save", tmp_path / "result.json").status == 0
        result = eq.load(tmp_path / "result.json")
        assert result.options.knowledge == eq.Knowledge(last="y")
        assert ("b", "y") in result.graph.directed
    assert cli("discover", table, "--last", "absent").status == 2
    assert cli("class", "a -- y -- b -- a", "--last", "y", "--json").json["class_size"] == "2"
