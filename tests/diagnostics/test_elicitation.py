import shlex

import pytest

import equiclass as eq
from equiclass.diagnostics.elicitation import build_exogeneity_question, build_order_question
from equiclass.formats.output import write_table
from equiclass.simulate import simulate
from equiclass.views.report import render_report


def simulate_and_discover(text, **options):
    data = simulate(eq.Graph.parse(text), 3000).data
    return data, eq.discover(data, **options)


def test_questions_rank_chain_above_isolated_edge():
    _, result = simulate_and_discover("A -> B -> C -> D -> E; X -> Y")
    top_question, *other_questions = result.questions(20)
    assert set(top_question.variables) <= set("ABCDE") and top_question.expected > 2
    assert any(set(question.variables) <= {"X", "Y"} for question in other_questions)
    # No edge contributes to the expected gain twice.
    assert top_question.expected + sum(question.expected for question in other_questions) <= 5.01


def test_answer_orients_additional_edges():
    data, result = simulate_and_discover("A -> B -> C -> D -> E")
    (question,) = result.questions(1)
    graphs = (eq.discover(data, knowledge=answer.knowledge).graph for answer in question.answers)
    assert 2 < question.expected <= max(len(graph.directed) for graph in graphs)


def test_questions_are_empty_without_orientable_edges():
    assert simulate_and_discover("A -> C <- B")[1].questions() == []
    assert simulate_and_discover("A -> B", knowledge={"exogenous": ["A", "B"]})[1].questions() == []


@pytest.mark.parametrize("name", ["blood pressure", "a,b", 'say "hi"', "$(x); it's", "-x"])
def test_answer_option_matches_answer_knowledge(name, cli, tmp_path):
    data = simulate(eq.Graph([name, "B"], [(name, "B")]), 500).data
    write_table(tmp_path / "data.csv", data)
    result = eq.discover(data)
    (question,) = result.questions(1)
    assert question.text in str(result) and 'id="questions"' in render_report(result, stability=0)
    for answer in [
        *build_order_question(name, "B").answers,
        *build_exogeneity_question(name).answers,
    ]:
        output = cli("discover", str(tmp_path / "data.csv"), *shlex.split(answer.option), "--json")
        directed_edges = {(edge["from"], edge["to"]) for edge in output.json["edges"]}
        assert directed_edges == eq.discover(data, knowledge=answer.knowledge).graph.directed
    assert question.answers[0].option in cli("discover", str(tmp_path / "data.csv")).out
