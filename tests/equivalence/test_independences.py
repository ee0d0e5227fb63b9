from itertools import combinations

import pytest
from oracles import generate_random_dag

import equiclass as eq
from equiclass import Graph, InputError


@pytest.mark.parametrize("seed", range(15))
def test_independences_are_sound_minimal_and_complete(seed):
    dag = generate_random_dag(seed, 7, 0.35)
    statements = list(eq.independences(dag))
    assert len(statements) == 21 - len(dag.directed)
    all_statements = set(eq.independences(dag, every=True))
    for x, y, conditioning_set in statements:
        assert (x, y, conditioning_set) in all_statements
        assert all(
            (x, y, subset) not in all_statements
            for subset in combinations(conditioning_set, max(len(conditioning_set) - 1, 0))
            if conditioning_set
        )


def test_doubled_graph_distinguishes_directions():
    forward, backward = (eq.doubled_graph(Graph.parse(text)) for text in ("X -> Y", "Y -> X"))
    assert ("X.m", "Y.n", ("X.n",)) in eq.independences(forward, but_not=backward)
    assert eq.doubled_graph(Graph.parse("X -> Y"), varying="Y").bidirected == {("Y.m", "Y.n")}


def test_independence_prints_in_standard_notation():
    assert list(map(str, eq.independences("A -> B -> C"))) == ["A _||_ C | B"]


@pytest.mark.parametrize("parameter", ["graph", "but_not"])
def test_independences_rejects_circle_marks(parameter):
    pag = Graph.parse("A @-> B <-@ C")
    with pytest.raises(InputError, match="circle") as raised:
        eq.independences(**{"graph": "A -> B <- C", parameter: pag})
    assert (raised.value.parameter, raised.value.value) == (parameter, pag)
    assert list(eq.independences(eq.AncestralClass(pag).member)) == [("A", "C", ())]
