from typing import get_args

import pytest
from oracles import generate_random_dag

from equiclass import EquivalenceClass, Graph, TooLargeError
from equiclass.audit import audit_case, run_audit
from equiclass.audit.messages import Claim, ClaimName
from equiclass.equivalence import constraints, derivation


def test_audit_passes_built_in_cases(cli):
    record = cli("audit", "--json").json
    assert record["passed"]
    assert sum("groups" not in case["case"] for case in record["cases"]) == 30
    claims = {claim for case in record["cases"] for claim in case["checks"]}
    assert claims == {str(Claim(name)) for name in get_args(ClaimName)}
    assert len(claims) == len(get_args(ClaimName))


@pytest.mark.parametrize("seed", range(8))
def test_audit_case_passes_random_dags_with_joint_interventions(seed):
    dag = generate_random_dag(seed, 5, 0.6)
    assert not audit_case("random", dag, [dag.nodes[:2], dag.nodes[1:4]]).failures


INJECTED_FAULTS = {
    "no Meek rules": (
        derivation.meek,
        "apply_meek_rules",
        lambda closure: None,
        "undirected_edges_reversible",
    ),
    "experiments ignored": (
        constraints,
        "_find_cut_edges",
        lambda dag, nodes: [],
        "accepted_dags_equivalent",
    ),
    "every arrow fixed": (
        constraints,
        "_find_cut_edges",
        lambda dag, _: dag.directed,
        "rejected_dags_differ",
    ),
    "incorrect size": (EquivalenceClass, "size", 7, "sizes_match"),
}


@pytest.mark.parametrize("fault", INJECTED_FAULTS)
def test_audit_detects_injected_fault(fault, monkeypatch, cli):
    *patch, claim = INJECTED_FAULTS[fault]
    monkeypatch.setattr(*patch)
    run = cli("audit", "A -> B <- C; B -> D; E -> F -> G")
    assert run.status == 1
    assert str(Claim(claim)) in run.out.partition("\nFailed\n")[2]


def test_audit_rejects_large_graph():
    with pytest.raises(TooLargeError, match="8 nodes") as error:
        run_audit(Graph("ABCDEFGH"))
    assert error.value.parameter == "dag"
