import pickle

import pytest

from equiclass.jit import deadline
from equiclass.jit.deadline import TimeBudget, is_time_spent, pause_clock
from equiclass.jit.executor import TaskExecutor


@pytest.fixture
def clock(monkeypatch):
    """A list whose sum is the current time."""
    durations = [100.0]
    monkeypatch.setattr(deadline, "monotonic", lambda: sum(durations))
    return durations


def test_budget_is_spent_only_while_active_and_not_compiling(clock):
    budget = TimeBudget(10)
    with budget.activate(), budget.activate():
        clock.append(3)
        with pause_clock(), pause_clock():
            clock.append(50)
            assert not is_time_spent()
    clock.append(1000)
    assert pickle.loads(pickle.dumps(budget)).seconds == pytest.approx(3)
    with budget.activate():
        assert not is_time_spent("changes")
        assert is_time_spent("imputation", share=0.25)
        clock.append(8)
        assert is_time_spent()
    assert budget.curtailed_stages == {"imputation"}
    assert not is_time_spent()


def test_executor_retains_initial_budget(clock):
    with TimeBudget(1).activate():
        executor = TaskExecutor(1)
    clock.append(5)
    assert not executor.timed_out
    assert executor.map_tasks(lambda _: clock.append(2) or is_time_spent(), [0]) == [True]
    assert executor.timed_out
