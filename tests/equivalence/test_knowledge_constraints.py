import pytest

from equiclass import EquivalenceClass, InputError, Knowledge
from equiclass.equivalence import messages


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"randomised": "B"}, messages.RandomisedVariable("B")),
        ({"exogenous": "B"}, messages.ExogenousVariable("B")),
        ({"exogenous": ["A", "B"]}, None),
        ({"required": [("B", "A")]}, messages.RequiredEdge("B", "A")),
        ({"forbidden": [("A", "B")]}, messages.ForbiddenEdge("A", "B")),
        ({"forbidden": [("B", "A")]}, None),
        ({"forbidden_adjacent": [("B", "A")]}, messages.ForbiddenAdjacency("A", "B")),
        ({"tiers": ["B", "A"]}, messages.TierOrder(earlier="B", later="A")),
        ({"tiers": [["A", "B"]]}, None),
        ({"tiers": [["A", "B"]], "unlinked_tiers": [0]}, messages.UnlinkedTier("A", "B")),
    ],
)
def test_get_violation_reason_returns_violated_constraint(arguments, expected):
    violation = Knowledge(**arguments).get_violation_reason("A", "B")
    assert violation == expected
    assert violation is None or "B" in str(violation)


@pytest.mark.parametrize(
    ("knowledge", "expected_parameter", "expected_names"),
    [
        ({"required": [("Smokin", "Tar")]}, "knowledge", "'Smokin'.*'Smoking'"),
        ({"required": [("Tar", "Smoking")]}, "knowledge", "Smoking -> Tar.*Tar -> Smoking"),
        ({"required": [("Smoking", "Cancer")]}, "knowledge", "Smoking -> Cancer"),
        ({"forbidden_adjacent": [("Tar", "Smoking")]}, "knowledge", "Smoking -> Tar"),
        ({"required": [("Smoking", "Tar")], "tiers": ["Tar", "Smoking"]}, "required", "Tar"),
        ({"tiers": ["Tar", "Tar"]}, "tiers", "Tar"),
        ({"tiers": ["Tar"], "unlinked_tiers": [7]}, "unlinked_tiers", "7"),
        ({"forbidden": ["Tar"]}, "forbidden", "Tar"),
        ({"tier": []}, "knowledge", "'tier'.*'tiers'"),
    ],
)
def test_invalid_knowledge_error_names_parameter(knowledge, expected_parameter, expected_names):
    with pytest.raises(InputError, match=expected_names) as raised:
        EquivalenceClass.of("Smoking -> Tar -> Cancer", knowledge=knowledge)
    assert raised.value.parameter == expected_parameter


def test_repr_summarises_large_knowledge_and_str_does_not():
    small_knowledge = Knowledge(tiers=["A", "B"])
    large_knowledge = Knowledge(tiers=[f"v{i}" for i in range(30)], exogenous="v0")
    assert eval(repr(small_knowledge)) == small_knowledge
    assert len(repr(large_knowledge)) <= 80
    assert eval(str(large_knowledge)) == large_knowledge
