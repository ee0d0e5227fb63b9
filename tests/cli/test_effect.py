import pickle
from fractions import Fraction

import numpy as np
import pytest

import equiclass as eq
from equiclass.formats.output import write_table
from equiclass.simulate import simulate

GRAPH = "A -> B -> C <- D; C -> E"


@pytest.fixture
def data_path(tmp_path):
    write_table(tmp_path / "data.csv", simulate(eq.Graph.parse(GRAPH), 1500).data)
    return tmp_path / "data.csv"


def test_effect_is_identified_by_dag_but_not_by_class(cli, data_path):
    class_effect = cli("effect", data_path, "A", "E", "--json").json
    assert not class_effect["identified"] and class_effect["experiment"] == ["A"]
    weights = [float(Fraction(record["weight"])) for record in class_effect["possibilities"]]
    assert weights == pytest.approx([0.5, 0.5], abs=0.1)
    dag_effect = cli("effect", data_path, "A", "E", "--graph", GRAPH, "--json").json
    assert dag_effect["identified"] and dag_effect["mean"] == pytest.approx(
        sum(class_effect["bounds"]), 0.1
    )
    assert "An experiment that sets A" in " ".join(cli("effect", data_path, "A", "E").out.split())


def test_effect_without_outcome_lists_all_pairs(cli, data_path):
    effects = cli("effect", data_path, "--graph", GRAPH, "--json").json["effects"]
    pairs = {record["cause"] + record["outcome"] for record in effects}
    assert pairs == {"AB", "AC", "AE", "BC", "BE", "CE", "DC", "DE"}
    assert cli("effect", data_path, "D", "--graph", GRAPH).out.startswith("2 pairs")
    outcomes_of_c = {
        record["outcome"] for record in cli("effect", data_path, "C", "--json").json["effects"]
    }
    assert "E" in outcomes_of_c
    tiered_result = eq.discover(data_path, knowledge={"tiers": [["A", "B", "D"], "C"]})
    assert list(tiered_result.effects("C")) == [("C", "E")]


def test_saved_result_needs_data_only_for_bootstrap(cli, tmp_path):
    data_path = tmp_path / "data.csv"
    write_table(data_path, simulate(eq.Graph.parse(GRAPH), 1500, seed=1).data)
    result, result_path = eq.discover(data_path), tmp_path / "result.json"
    result.save(result_path)
    expected = result.effect("C", "E").mean
    assert cli("effect", result_path, "C", "E", "--json").json["mean"] == pytest.approx(expected)
    assert "--data" in cli("effect", result_path, "C", "E", "--bootstrap", 5).err
    bootstrap_interval = cli(
        "effect", result_path, "C", "E", "--bootstrap", 5, "--data", data_path, "--json"
    ).json["stable"]
    assert bootstrap_interval["low"] < expected < bootstrap_interval["high"]


def test_excluded_columns_are_reported_on_stderr(cli, tmp_path):
    data = simulate(eq.Graph.parse(GRAPH), 300).data | {"flat": [1.5] * 300}
    write_table(tmp_path / "data.csv", data)
    cli_result = cli("effect", tmp_path / "data.csv", "A", "B")
    assert "flat" in cli_result.err and "flat" not in cli_result.out


def test_adjustment_sets_need_no_data(cli):
    sets_record = cli("effect", "X <- A -> B -> Y; X -> Y", "X", "Y", "--sets", "--json").json
    assert sets_record["minimal"] == [["A"], ["B"]] and sets_record["optimal"] == ["B"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["A", "Q"], "'Q'"),
        (["A", "B", "--graph", GRAPH, "--bootstrap", 5], "--bootstrap"),
        (["A", "B", "--graph", "A @-> B"], "PAG"),
        (["A", "B", "--include", "C"], "--sets"),
    ],
)
def test_invalid_input_exits_2(cli, data_path, arguments, message):
    cli_result = cli("effect", data_path, *arguments)
    assert cli_result.status == 2 and message in cli_result.err


@pytest.fixture
def randomised_trial(tmp_path):
    """The path and mean difference of a trial whose effect is too small to produce an edge."""
    rng = np.random.default_rng(0)
    arm, baseline = rng.choice(["a", "b", "c"], 300), rng.normal(size=300)
    earnings = 9000 * rng.normal(size=300) + 1500 * (arm == "b")
    write_table(tmp_path / "trial.csv", {"arm": arm, "before": baseline, "earnings": earnings})
    return tmp_path / "trial.csv", earnings[arm == "b"].mean() - earnings[arm == "a"].mean()


def test_randomised_effect_is_estimated_without_edge(cli, randomised_trial):
    path, difference = randomised_trial
    low, high = cli("effect", path, "arm", "earnings", "--contrast", "a,b", "--json").json[
        "interval"
    ]
    assert low < difference < high
    arguments = ["--randomised", "arm", "--effect", "arm,earnings", "--contrast", "a,b"]
    (effect_record,) = cli("discover", path, *arguments, "--json").json["effects"]
    assert effect_record["identified"] and effect_record["mean"] == pytest.approx(difference)
    assert f" {round(difference, -1):,.0f} " in cli("discover", path, *arguments).out


def test_python_warnings_name_keywords_instead_of_options(cli, tmp_path):
    data = simulate(eq.Graph.parse(GRAPH), 600).data
    data = {name: np.convolve(column, np.ones(9), "same") for name, column in data.items()}
    write_table(path := tmp_path / "drifting.csv", data)
    effect, stderr_text = (
        eq.discover(path).effect("C", "E"),
        " ".join(cli("effect", path, "C", "E").err.split()),
    )
    (warning,) = [message for message in effect.warnings if "row order" in message]
    assert "group=" in warning and "--" not in warning and "row order" in str(effect)
    assert warning not in " ".join(str(effect).split())
    assert "--group" in stderr_text and "--time" in stderr_text
    assert pickle.loads(pickle.dumps(effect)).warnings == effect.warnings


def test_adjustment_sets_accept_result(cli, tmp_path):
    data = simulate(eq.Graph.parse("{W Z} -> X -> Y; Z -> Y"), 2000).data
    result = eq.discover(data, knowledge={"tiers": [["W", "Z"], "X", "Y"]})
    assert eq.adjustment_sets(result, "X", "Y").minimal == (("Z",),)
    result.save(result_path := tmp_path / "result.json")
    assert cli("effect", result_path, "X", "Y", "--sets", "--json").json["minimal"] == [["Z"]]
    unoriented_result = eq.discover({name: data[name] for name in "XY"})
    assert not eq.adjustment_sets(unoriented_result, "X", "Y").exists


def test_pag_result_estimates_only_identified_effects():
    data = simulate(eq.Graph.parse(GRAPH), 3000).data
    result = eq.discover(data, method="fci")
    assert result.effect("C", "E").mean == pytest.approx(np.polyfit(data["C"], data["E"], 1)[0])
    assert result.effect("E", "C").values == pytest.approx(
        (0, np.polyfit(data["E"], data["C"], 1)[0])
    )
    with pytest.raises(eq.InputError, match="edge between A and B"):
        result.effect("A", "B")
