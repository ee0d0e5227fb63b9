"""User-defined scores and conditional independence tests."""

import _thread
import math
import random
import time

import numpy as np
import pytest

import equiclass as eq
from equiclass.errors import InputError
from equiclass.simulate import simulate

DAG = eq.Graph.parse("A -> C <- B; C -> D; A -> E")
EXPECTED_CPDAG = eq.EquivalenceClass.of(DAG).graph
DATA = simulate(DAG, 2000, seed=1).data
OPTION_METHOD_PAIRS = [("score", "order"), ("score", "ges"), ("test", "pc"), ("test", "fci")]


def compute_bic(data, node, parents):
    row_count = len(data[node])
    design = np.column_stack([np.ones(row_count), *(data[parent] for parent in parents)])
    return -row_count / 2 * math.log(np.linalg.lstsq(design, data[node])[1][0]) - 6 * len(parents)


@pytest.mark.parametrize("method", ["order", "ges"])
def test_custom_score_recovers_cpdag(method):
    assert eq.discover(DATA, score=compute_bic, method=method).graph == EXPECTED_CPDAG


def test_custom_oracle_test_recovers_cpdag_from_noise():
    noise = dict(zip(DATA, np.random.default_rng(0).normal(size=(5, 50))))
    result = eq.discover(
        noise, test=lambda _, a, b, conditioning_set: float(DAG.d_separated(a, b, conditioning_set))
    )
    assert result.graph == EXPECTED_CPDAG


@pytest.mark.parametrize("method", ["order", "ges"])
@pytest.mark.parametrize("seed", range(5))
def test_search_terminates_with_random_score(method, seed):
    rng = random.Random(seed)
    result = eq.discover(DATA, score=lambda *_: rng.random(), method=method, threads=1)
    assert result.best_dag in result.equivalence_class


@pytest.mark.parametrize("method", ["order", "ges"])
@pytest.mark.parametrize("seed", range(5))
def test_search_terminates_with_partially_equivalent_score(method, seed):
    def compute_score(_, node, parents):
        noise = 9 * random.Random(f"{seed}{node}{parents}").gauss() if len(parents) > 2 else 0
        return len(parents) + noise

    try:
        assert eq.discover(DATA, score=compute_score, method=method).best_dag.directed
    except InputError as error:
        assert (error.parameter, error.value) == ("score", compute_score)


@pytest.mark.parametrize("successful_call_count", [0, 35])
@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
@pytest.mark.parametrize("option_name, method", OPTION_METHOD_PAIRS)
def test_callback_exception_propagates(option_name, method, error, successful_call_count):
    recorded_calls = []

    def raise_after_calls(*arguments):
        recorded_calls.append(1)
        if len(recorded_calls) > successful_call_count:
            raise error("mine")
        return compute_bic(*arguments) if option_name == "score" else 0.0

    with pytest.raises(error, match="mine"):
        eq.discover(DATA, method=method, **{option_name: raise_after_calls})


def test_keyboard_interrupt_stops_slow_custom_test():
    recorded_calls = []

    def run_slow_test(*_):
        recorded_calls.append(1)
        if len(recorded_calls) == 3:
            _thread.interrupt_main()
        time.sleep(0.02)
        return 0.0

    with pytest.raises(KeyboardInterrupt):
        eq.discover(np.random.default_rng(0).normal(size=(50, 12)), test=run_slow_test)
    assert len(recorded_calls) < 2000  # an uninterrupted run makes 67,584 calls


@pytest.mark.parametrize("value", [None, math.nan, math.inf])
@pytest.mark.parametrize("option_name, method", OPTION_METHOD_PAIRS)
def test_invalid_return_value_raises_input_error(option_name, method, value):
    with pytest.raises(InputError, match=rf"\b[A-E]\b.* {value}\b") as error:
        eq.discover(DATA, method=method, **{option_name: lambda *_: value})
    assert error.value.parameter == option_name
