from itertools import combinations, pairwise

import numpy as np
import pytest

import equiclass as eq
from equiclass.diagnostics import messages
from equiclass.simulate import random_dag, simulate
from equiclass.views.messages import format_message


@pytest.fixture
def rendered(monkeypatch):
    """The last message of each type that was converted to text."""
    messages_by_type = {}

    def record_message(message):
        messages_by_type[type(message)] = message
        return format_message(message)

    monkeypatch.setattr("equiclass.views.messages.format_message", record_message)
    return messages_by_type


def sample_noise(column_count, row_count=2000, seed=0):
    return np.random.default_rng(seed).normal(size=(column_count, row_count))


def assert_check_warns(data, name, **options):
    check = eq.discover(data, **options).checks.get_check(name)
    assert check.status == "warning" and check.advice, check
    return check


@pytest.mark.parametrize("kind", ["continuous", "categorical"])
def test_checks_have_low_false_positive_rate(kind):
    results = [eq.discover(simulate(random_dag(10, 2, s), 5000, kind, s).data) for s in range(30)]
    assert sum(bool(result.checks.warnings) for result in results) <= 2


def test_checks_are_computed_lazily():
    result = eq.discover(sample_noise(3).T)
    assert result.cache.checks is None
    assert result.checks is result.checks and len(result.checks) == 5


def test_independence_check_detects_forbidden_true_edge():
    a, b = sample_noise(2)
    knowledge = {"forbidden_adjacent": [("A", "B")]}
    check = assert_check_warns({"A": a, "B": a + b}, "independences", knowledge=knowledge)
    assert check.variables == ("A", "B")


@pytest.mark.parametrize("seed", range(4))
def test_confounding_check_detects_confounded_colliders(seed):
    a, b, c, d, hidden = sample_noise(5)
    check = assert_check_warns(
        {"A": a, "B": a + hidden + b, "C": d + hidden + c, "D": d}, "hidden causes", seed=seed
    )
    assert {"B", "C"} < set(check.variables)


def test_confounding_check_detects_latent_factor():
    hidden, *noise_terms = sample_noise(5)
    check = assert_check_warns(
        {name: hidden + noise for name, noise in zip("ABCD", noise_terms)}, "hidden causes"
    )
    assert check.variables == tuple("ABCD")


def test_warning_lists_affected_earned_edges(rendered):
    a, b, c, d = sample_noise(4)
    data = {"A": a, "B": b, "C": a + 0.4 * a**2 + b + c, "D": d}
    check = assert_check_warns(data, "data model", model="gaussian")
    affected = rendered[messages.AffectedEdges]
    assert affected == messages.AffectedEdges(("C",), (("A", "C"), ("B", "C")))
    assert str(affected) in check.finding


def test_independence_check_allows_for_overdispersion():
    hidden, *noise_terms = sample_noise(13, 3000)
    data = {f"X{i}": 0.25 * hidden + noise for i, noise in enumerate(noise_terms)}
    result = eq.discover(data)
    assert result.fit.prior.overdispersion > 2
    assert result.checks.get_check("independences").status != "warning"


def test_model_check_detects_nonlinear_ordinal_cause():
    a, b = sample_noise(2)
    ordinal = np.digitize(a, [-1.2, -0.4, 0.4, 1.2])
    options = {"types": {"A": "ordinal"}, "model": "mixed"}
    data = {"A": ordinal, "B": (ordinal - 2) ** 2 + b}
    assert assert_check_warns(data, "data model", **options).variables == ("B",)
    assert not eq.discover({"A": ordinal, "B": ordinal + 2 * b}, **options).checks.warnings


def test_model_check_detects_uncorrelated_quadratic_cause():
    a, b = sample_noise(2)
    check = assert_check_warns({"A": a, "B": a**2 + b}, "data model", model="gaussian")
    assert check.variables == ("B",)


def test_model_check_detects_nonlinearity_in_mixed_data():
    a, b, c = sample_noise(3)
    data = {"A": a, "B": a + a**2 + b + (c > 0), "C": c > 0}
    assert "B" in assert_check_warns(data, "data model", model="mixed").variables
    assert not eq.discover(data | {"B": a + b + (c > 0)}).checks.warnings


def test_model_check_detects_outliers(rendered):
    a, b = sample_noise(2)
    b[:3] = 40
    options = {"model": "gaussian", "reading": {"keep": ["outliers"]}}
    check = assert_check_warns({"A": a, "B": a + b}, "data model", **options)
    finding = rendered[messages.HeavyTails]
    assert finding.variable in check.variables and finding.kurtosis > 100


def test_sample_size_check_notes_small_sample(rendered):
    check = eq.discover(sample_noise(5, 30).T).checks.get_check("sample size")
    assert check.status == "noted" and rendered[messages.DetectionLimit].row_count == 30


def test_row_order_check_warns_only_for_two_autocorrelated_columns():
    a, b = (np.convolve(noise, np.ones(9), "same") for noise in sample_noise(2))
    assert assert_check_warns({"A": a, "B": a + b}, "row order").variables == ("A", "B")
    checks = eq.discover({"A": a, "B": sample_noise(2)[1]}).checks
    assert checks.get_check("row order").status == "noted"


def test_row_order_check_ignores_sorted_column():
    a, b = sample_noise(2)
    assert not eq.discover({"A": np.sort(a), "B": np.sort(a) + b}).checks.warnings


def test_row_order_check_accepts_declared_groups(rendered):
    group = np.repeat(np.arange(40), 25)
    a, b, c = sample_noise(3, 1000) + 2 * sample_noise(3, 40, seed=1)[:, group]
    data = {"A": a, "B": a + b, "C": c}
    advice = eq.discover(data).checks.get_check("row order").advice
    assert advice == str(messages.CheckAdvice("declare_time_or_group"))
    checks = eq.discover(data | {"g": group}, group="g").checks
    assert not checks.warnings
    assert rendered[messages.IndependencesHold].scope.is_one_per_group


def test_other_checks_are_invariant_to_row_order():
    data = simulate(random_dag(6, 2), 9000).data
    data["Y"] = data["X1"] ** 2 + np.random.default_rng(1).normal(size=9000)
    order = np.random.default_rng(0).permutation(9000)
    shuffled = {name: column[order] for name, column in data.items()}
    original_checks, shuffled_checks = (
        eq.discover(table, model="gaussian").checks for table in (data, shuffled)
    )
    assert original_checks.warnings and original_checks[:-1] == shuffled_checks[:-1]


def test_confounding_check_detects_group_conflict():
    rng, group = np.random.default_rng(0), np.arange(400).repeat(20)
    confounder = 1.5 * rng.normal(size=400)[group]
    x = confounder + 0.2 * rng.normal(size=400)[group] + rng.normal(size=8000)
    y = 0.8 * x + confounder + 0.2 * rng.normal(size=400)[group] + rng.normal(size=8000)
    check = assert_check_warns({"x": x, "y": y, "g": group}, "hidden causes", group="g")
    assert check.variables == ("x", "y")


def test_independence_check_warns_if_knowledge_fixes_rejected_dag():
    names = "ABCDEFGH"
    shared_cause, *noise = sample_noise(len(names) + 1)
    data = {name: shared_cause + column for name, column in zip(names, noise)}
    chain = list(pairwise(names))
    forbidden = [pair for pair in combinations(names, 2) if pair not in chain]
    result = eq.discover(data, knowledge={"required": chain, "forbidden": forbidden})
    assert result.checks.get_check("independences").status == "warning"
