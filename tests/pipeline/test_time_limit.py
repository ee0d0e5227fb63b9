import itertools
import math
from functools import partial

import numpy as np
import pytest

import equiclass as eq
from equiclass import api
from equiclass.diagnostics import latent_factors
from equiclass.equivalence import counting
from equiclass.jit import deadline
from equiclass.jit.deadline import TimeBudget, TimeSpentError
from equiclass.jit.executor import TaskExecutor
from equiclass.pipeline.fit import PagFit
from equiclass.scores.discretization import detect_nominal_columns
from equiclass.simulate import random_dag, simulate
from equiclass.views.report import render_report

EXPIRED_LIMIT = 1e-12
SHORT_LIMIT = 0.01
"""A limit under which polling starts at once."""
INTERRUPTION_COUNT = 2
ROW_INDICES = np.arange(400)
DATA = dict(simulate(random_dag(6, 3, 0), len(ROW_INDICES), seed=0).data)
GROUPS = ROW_INDICES // 10
GROUP_EFFECTS = np.random.default_rng(0).normal(size=(len(DATA), GROUPS.max() + 1))[:, GROUPS]


def list_timed_out_checks(result):
    return [check.name for check in result.checks if "time limit" in check.finding]


DESIGNS = pytest.mark.parametrize(
    ("data", "options"),
    [
        (DATA, {"method": "ges", "knowledge": {"required": [("X0", "X1")]}}),
        (DATA, {"hidden": True, "knowledge": {"tiers": [["X0", "X1"], ["X2", "X3"]]}}),
        (DATA, {}),
        (DATA, {"method": "pc"}),
        (DATA, {"method": "fci"}),
        (DATA, {"hidden": True}),
        ({name: np.exp(column) for name, column in DATA.items()}, {}),
        ({name: column > 0 for name, column in DATA.items()}, {}),
        (dict(zip(DATA, GROUP_EFFECTS + list(DATA.values())), g=GROUPS), {"group": "g"}),
        (DATA | {"arm": ROW_INDICES // 200}, {"experiment": "arm"}),
        (DATA | {"t": ROW_INDICES}, {"time": "t"}),
    ],
)


@DESIGNS
def test_expired_limit_gives_printable_result(data, options, tmp_path):
    result = eq.discover(data, time_limit=EXPIRED_LIMIT, **options)
    assert result.timed_out
    assert "stopped at its time limit" in " ".join(str(result).split())
    result.save(tmp_path / "result.json")
    assert eq.load(tmp_path / "result.json").notes == result.notes


def expire_after_read_count(monkeypatch, read_count):
    """Substitute a clock that passes `SHORT_LIMIT` at that read; return the counter of reads."""
    counter = itertools.count()
    monkeypatch.setattr(deadline, "monotonic", lambda: float(next(counter) >= read_count))
    return counter


@DESIGNS
def test_interruption_at_any_stage_earns_no_unsampled_arrow(data, options, monkeypatch, tmp_path):
    expected = eq.discover(data, threads=1, **options)
    counter = expire_after_read_count(monkeypatch, math.inf)
    assert eq.discover(data, time_limit=SHORT_LIMIT, threads=1, **options).graph == expected.graph
    for read_count in np.linspace(0, next(counter), INTERRUPTION_COUNT + 2)[1:-1]:
        expire_after_read_count(monkeypatch, read_count)
        result = eq.discover(data, time_limit=SHORT_LIMIT, threads=1, **options)
        knowledge = result.options.knowledge
        if result.fit.posterior is None:
            assert result.timed_out
            assert all(knowledge.get_violation_reason(b, a) for a, b in result.graph.directed)
            assert not (isinstance(result.fit, PagFit) and result.graph.undirected)
            assert knowledge.required <= result.graph.directed
            with pytest.raises(eq.InputError, match="time limit"):
                (result.response if "time" in options else result.effect)("X0", "X1")
        else:
            assert result.graph == expected.graph
        with result.cache.time_budget.activate():
            assert "time limit" in " ".join(str(result).split())
            assert "time limit" in render_report(result) or not result.timed_out
            result.save(tmp_path / "result.json")
        assert eq.load(tmp_path / "result.json").graph == result.graph


def test_preprocessing_leaves_time_for_search(monkeypatch):
    monkeypatch.setattr(deadline, "monotonic", lambda: 0.0)
    monkeypatch.setattr(api, "TimeBudget", partial(TimeBudget, spent_seconds=5))
    is_missing = np.random.default_rng(0).random((len(DATA), len(ROW_INDICES))) < 0.2
    data = dict(zip(DATA, np.where(is_missing, np.nan, list(DATA.values()))))
    result = eq.discover(data, time_limit=10)
    (note,) = (note for note in result.notes if "Because" in note)
    assert not result.timed_out
    assert "EM estimate" in note
    assert "exact linear relation" in note


def test_interruption_stops_loop_in_worker_task(monkeypatch):
    counter = expire_after_read_count(monkeypatch, 20)
    values = np.random.default_rng(0).integers(3, size=(50, 100)).astype(float)
    task = partial(detect_nominal_columns, values)
    with (budget := TimeBudget(SHORT_LIMIT)).activate():
        compute_flags = partial(TaskExecutor(1).map_tasks, task, [np.arange(len(values))])
        assert deadline.run_within_budget(compute_flags, "effects") is None
    assert budget.curtailed_stages == {"effects"}
    assert next(counter) < 2 * len(values)


def test_checks_use_remaining_budget(monkeypatch):
    durations = [0.0]
    monkeypatch.setattr(deadline, "monotonic", lambda: sum(durations))
    idle, exhausted = (eq.discover(DATA, time_limit=10) for _ in range(2))
    with exhausted.cache.time_budget.activate():
        durations.append(11)
    assert idle.checks == eq.discover(DATA).checks
    expected = ["independences", "hidden causes", "data model", "row order"]
    assert list_timed_out_checks(exhausted) == expected
    assert not exhausted.timed_out


def test_factor_search_stops_on_timeout():
    correlation = np.full((6, 6), 0.5) + np.eye(6) / 2
    arguments = correlation, 1000, ~np.eye(6, dtype=bool)
    assert list(latent_factors.find_factors(*arguments))
    with TimeBudget(1, spent_seconds=1).activate(), pytest.raises(TimeSpentError):
        list(latent_factors.find_factors(*arguments))


def test_constrained_counting_stops_on_timeout(monkeypatch):
    monkeypatch.setattr(counting, "_MIN_BRANCH_COUNT", 0)
    dag = eq.Graph.parse("A -> B -> C -> D -> E; A -> C; B -> D; C -> E")
    graph_class = eq.EquivalenceClass.of(dag, knowledge=eq.Knowledge(required=[("B", "C")]))
    with TimeBudget(1, spent_seconds=1).activate(), pytest.raises(eq.TooLargeError, match="time"):
        _ = graph_class.size
    assert graph_class.size == len(list(graph_class))
