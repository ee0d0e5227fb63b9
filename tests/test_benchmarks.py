from benchmarks.measurement import measure_workload
from benchmarks.workload import Implementation, Workload


def test_implementations_alternate_and_first_block_is_repeated():
    calls = []
    implementations = {
        name: Implementation(lambda seed, name=name: calls.append(f"{name}{seed}")) for name in "ab"
    }
    workload = Workload("", int, implementations, lambda seed, _: {"seed": seed}, is_timed=True)
    measurements = measure_workload(workload, ["a", "b"], 3)
    assert calls == ["a0", "b0", "b1", "a1", "a2", "b2", "a0", "b0"]
    assert measurements["a"].metrics == {"seed": 1}


def test_failing_implementation_does_not_stop_others():
    implementations = {"a": Implementation(lambda seed: 1 / seed), "b": Implementation(float)}
    workload = Workload("", int, implementations, lambda _, value: {"value": value})
    measurements = measure_workload(workload, ["a", "b"], 2)
    assert measurements["a"].error.startswith("ZeroDivisionError")
    assert measurements["b"].metrics == {"value": 0.5}
