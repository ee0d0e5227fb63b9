"""Tests of `AncestralClass` against brute force and against FCI with a d-separation oracle."""

import pytest

from equiclass import AncestralClass, Graph, InputError, TooLargeError
from equiclass.audit.ancestral import audit_mags
from equiclass.ci_tests.oracle import build_oracle_test
from equiclass.equivalence import ancestral, messages
from equiclass.equivalence.mark_reasons import explain_marks
from equiclass.graphs.mag import compute_pag, to_adjacency_marks
from equiclass.graphs.pag import PagBuilder
from equiclass.jit.executor import TaskExecutor
from equiclass.search.ci_test_runner import ConstraintSearchOptions, IndependenceTester
from equiclass.search.fci import search_fci
from equiclass.simulate import random_dag


def test_ancestral_class_matches_brute_force_audit():
    audited_count = 0
    for seed in range(40):
        dag = random_dag(7, 2.4, seed)
        if len(compute_pag(dag, dag.nodes[:2]).edges) <= 5:
            assert not audit_mags("random", dag, dag.nodes[:2]).failures, seed
            audited_count += 1
    assert audited_count > 15


def test_compute_pag_matches_oracle_fci():
    for seed in range(150):
        dag = random_dag(14, 3, seed)
        hidden, names = dag.nodes[:4], dag.nodes[4:]
        tester = IndependenceTester(
            build_oracle_test(dag, hidden), names, ConstraintSearchOptions(), TaskExecutor(1)
        )
        assert compute_pag(dag, hidden) == search_fci(tester).graph, seed


def test_circle_components_are_independent(monkeypatch):
    classes = [AncestralClass.of(random_dag(9, 2.2, seed), ["X0", "X1"]) for seed in range(60)]
    class_sizes = [ancestral_class.size for ancestral_class in classes]
    monkeypatch.setattr(ancestral, "_label_circle_components", lambda marks: [0] * len(marks))
    for ancestral_class, class_size in zip(classes, class_sizes):
        assert class_size > 2000 or AncestralClass(ancestral_class.graph).size == class_size
        assert all(mag in ancestral_class for mag in ancestral_class.sample(3))


def test_size_matches_closed_form_counts():
    assert AncestralClass("A @-@ B").size == 3
    assert AncestralClass.of("A -> B <- H -> C <- D", ["H"]).size == 4
    colliders = "; ".join(f"A{i} -> C" for i in range(80))
    assert AncestralClass.of(colliders).size == 2**80


def test_enumeration_raises_above_assignment_limit(monkeypatch):
    monkeypatch.setattr(ancestral, "MAX_ASSIGNMENT_COUNT", 10)
    with pytest.raises(TooLargeError, match="10"):
        list(AncestralClass.of("A -> B -> C; A -> C"))


@pytest.mark.parametrize("pag", ["A @-> B", "A @-> B @-@ C", "A -- B", "A @-@ B @-@ C @-@ D @-@ A"])
def test_constructor_rejects_invalid_pag(pag):
    with pytest.raises(InputError) as raised:
        AncestralClass(pag)
    assert (raised.value.parameter, raised.value.value) == ("pag", Graph.parse(pag))


def test_inducing_path_makes_endpoints_adjacent():
    ancestral_class = AncestralClass.of("dag { H [latent]; A -> B -> C; B <- H -> C }")
    assert ancestral_class.graph == Graph.parse("A @-@ B @-@ C @-@ A")
    assert "A -> B -> C" not in ancestral_class


def test_explain_marks_treats_unearned_mark_as_circle():
    mag = Graph.parse("A -> B <- C; B -> D")
    pag = PagBuilder.from_mag(to_adjacency_marks(mag))
    reasons = explain_marks(pag, mag.nodes, unearned_certainties={(3, 1): 0.4})
    assert reasons["A", "B"] == messages.PagEdgeReason(
        "A", "B", "circle", "arrowhead", (messages.UnshieldedCollider("A", "B", "C"),), ()
    )
    reason = reasons["B", "D"]
    assert (reason.mark_at_a, reason.mark_at_b) == ("circle", "arrowhead")
    assert reason.unearned_marks == (messages.UnearnedMark("B", "tail", 0.4),)
    assert [justification.rule for justification in reason.justifications] == ["rule 1"]
    assert "40%" in str(reason)


def test_class_command_accepts_hidden_nodes(cli):
    arguments = "class", "A -> B <- H -> C <- D", "--hidden", "H"
    assert cli(*arguments).out.startswith("4 MAGs")
    assert len(cli(*arguments, "--list").out.splitlines()) == 4
    assert cli(*arguments, "--contains", "A <-> B <-> C <- D").out.strip() == "yes"
    assert cli("class", "A @-@ B").out.startswith("3 MAGs")
    assert cli(*arguments, "--do", "A").status
