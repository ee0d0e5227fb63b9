import re

import numpy as np

import equiclass as eq
from equiclass.errors import format_percent
from equiclass.simulate import random_dag, simulate
from equiclass.views import summary
from equiclass.views.records import serialize_result
from equiclass.views.scene import build_short_labels
from equiclass.views.text import MAX_TABLE_ROWS, sanitize_text, truncate_notes
from equiclass.views.view_model import GraphViewModel


def test_result_text_truncates_to_strongest_edges():
    result = eq.discover(simulate(random_dag(200, 3), 1000).data)
    text, directed_edges = str(result), result.graph.directed
    printed_edges = set(re.findall(r"^  (X\d+) -> (X\d+) ", text, re.MULTILINE))
    assert (
        len(printed_edges) == MAX_TABLE_ROWS
        and f"and {len(directed_edges) - MAX_TABLE_ROWS} weaker" in text
    )
    strength = {edge: abs(result.evidence(*edge)["strength"]) for edge in directed_edges}
    assert min(map(strength.get, printed_edges)) >= max(
        map(strength.get, directed_edges - printed_edges)
    )
    assert len(str(result.stability(2)).splitlines()) < MAX_TABLE_ROWS + 30


def test_result_text_truncates_notes():
    data = simulate(random_dag(3, 1), 100).data | {f"flat{i}": [1.5] * 100 for i in range(100)}
    data |= {f"copy{i}": 2 * data["X0"] for i in range(3)}
    text = " ".join(str(eq.discover(data)).split())
    assert "flat0" in text and "and 60 more" in text
    assert truncate_notes(["note"] * 30) == ["note"] * 30
    *notes, footer = truncate_notes(["note"] * 100)
    assert len(notes) == 30 and "70" in footer


def test_result_text_matches_posterior_probabilities():
    result = eq.discover(simulate(eq.Graph.parse("A -> C <- B; C -> D; E -> F"), 300).data)
    posterior, record = result.fit.posterior, serialize_result(result)
    probability = posterior.get_class_probability(result.equivalence_class.graph)
    first, second = str(result).splitlines()[:2]
    assert first.startswith(f"{len(result.graph.directed)} earned arrows")
    assert format_percent(probability) in second
    assert record["class_probability"] == probability
    assert (
        record["next_classes"]
        and probability + sum(c["probability"] for c in record["next_classes"]) <= 1
    )
    for a, b, _ in result.graph.edges:
        assert re.search(
            f"  {a} -[->] {b} +{format_percent(result.evidence(a, b)['probability'])}", str(result)
        )


def test_result_text_reports_low_orientation_and_overdispersion():
    confounder, *noise_columns = np.random.default_rng(0).normal(size=(13, 3000))
    result = eq.discover(
        {f"X{i}": 0.3 * confounder + noise for i, noise in enumerate(noise_columns)}
    )
    text, overdispersion = " ".join(str(result).split()), result.fit.prior.overdispersion
    assert summary.get_best_class_probability(result) is None
    assert (advice := summary.format_orientation_advice(result)) and advice in text
    assert f"{3000 / overdispersion:,.0f} instead of 3,000" in text
    assert "tests conflict" not in text


def test_view_model_attributes_edges_to_knowledge():
    data = simulate(eq.Graph.parse("A -> C <- B; D -> E"), 2000).data
    result = eq.discover(data, knowledge={"exogenous": ["A", "D", "E"]})
    kinds = {edge.text: edge.kind for edge in GraphViewModel(result).list_edges()}
    assert kinds["A → C"] == result.why("A", "C").source == "knowledge"
    assert kinds["D — E"] == "correlated" and "Only correlated" in str(result)


def test_sanitize_text_preserves_order_of_right_to_left_names():
    assert sanitize_text("גיל -> שכר") == "גיל\u200e -> שכר\u200e"
    assert sanitize_text("גיל, שכר") == "גיל\u200e, שכר\u200e"
    assert sanitize_text("age -> pay") == "age -> pay"


def test_build_short_labels_returns_unique_labels():
    names = [f"{'blood pressure ' * 2}{visit}{' in the left arm' * 2}" for visit in range(3)]
    assert len(set(build_short_labels(names).values())) == 3
