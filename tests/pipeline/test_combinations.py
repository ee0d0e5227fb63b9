"""Every method on every combination of groups, experiments and time."""

from itertools import product

import numpy as np
import pytest

import equiclass as eq
from equiclass.graphs.graph import sort_pair
from equiclass.graphs.skeleton import ARROW

METHODS = {
    "default": {},
    "ges": {"method": "ges"},
    "pc": {"method": "pc"},
    "fci": {"method": "fci"},
    "hidden": {"hidden": True},
}
DESIGNS = [
    tuple(part for part, is_used in zip(("group", "experiment", "time"), mask) if is_used)
    for mask in product((False, True), repeat=3)
]
EDGES = {("A", "B"), ("C", "D")}
"""Without a design, neither edge can be oriented. E is isolated."""
LAGGED_LINKS = {(name, name, 1) for name in "ABCDE"} | {("B", "C", 1)}


def simulate_study(design, seed=0):
    """Return the columns of a study in which the experiment shifts A and D.

    The shifts make the two dependent in the pooled rows. With time, every series also depends on
    its own past, and C on that of B.
    """
    rng = np.random.default_rng(seed)
    has_groups, has_time = "group" in design, "time" in design
    unit_count, step_count = (300, 10) if has_groups else (1, 1500)
    # Groups identify a direction only if cause and effect differ in intraclass correlation.
    intercepts = rng.normal(size=(5, unit_count)) * np.c_[[1.5, 0.3, 1.5, 0.3, 1]] * has_groups
    is_after = (np.arange(-30, step_count) >= step_count // 2) & ("experiment" in design)
    values, steps = np.zeros((5, unit_count)), []
    for shift in is_after:
        previous = values * has_time
        values = 0.5 * previous + intercepts + rng.normal(size=values.shape)
        values[[0, 3]] += 1.5 * shift
        values[1] += 0.8 * values[0]
        values[2] += 0.3 * previous[1]
        values[3] += 0.8 * values[2]
        steps.append(values)
    columns = dict(zip("ABCDE", np.array(steps[30:]).transpose(1, 2, 0).reshape(5, -1)))
    labels = {
        "group": np.arange(unit_count).repeat(step_count),
        "experiment": np.tile(np.where(is_after[30:], "treated", "control"), unit_count),
        "time": np.tile(np.arange(step_count), unit_count),
    }
    return columns | {part: labels[part] for part in design}


def get_arrowheads(graph):
    """Return the pairs (a, b) with an arrowhead at b."""
    return set(graph.labelled_skeleton.get_name_pairs(np.flatnonzero(graph.marks == ARROW)))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("design", DESIGNS, ids=lambda design: "-".join(design) or "iid")
def test_method_recovers_graph_under_design(design, method, tmp_path):
    data = simulate_study(design)
    result = eq.discover(data, **{part: part for part in design}, **METHODS[method], threads=1)
    assert {sort_pair(a, b) for a, b, _ in result.graph.edges} == EDGES
    assert get_arrowheads(result.graph) == (EDGES if design else set())
    if "time" in design:
        assert result.lagged == LAGGED_LINKS
    if "experiment" in design:
        assert result.fit.experiments.targets == {"control": [], "treated": ["A", "D"]}

    result.save(tmp_path / "result.json")
    loaded = eq.load(tmp_path / "result.json", data)
    assert str(loaded) == str(result)
    assert loaded.why("B", "D") == result.why("B", "D")
    assert loaded.stability(2, threads=1).adjacency("A", "B") == 1
    loaded.report(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text().rstrip().endswith("</html>")
