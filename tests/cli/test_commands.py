import json
import os
import re
import subprocess
import sys
import time
from importlib.metadata import version

import pytest

from equiclass import Graph, api
from equiclass.jit import deadline
from equiclass.simulate import schools


def test_cli_import_defers_numerical_libraries():
    program = "import sys, equiclass.cli; print(*{'numpy', 'numba', 'duckdb'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b""


@pytest.mark.parametrize(
    ("simulate_options", "discover_options"),
    [
        (["--rows", 5000], []),
        (["--kind", "categorical", "--rows", 5000], ["--certainty", 0.7]),
        (["--groups", 60], ["--group", "group"]),
        (["--experiments", 2], ["--experiment", "experiment", "--targets", "d.targets.csv"]),
    ],
)
def test_simulate_discover_compare_recovers_graph(
    simulate_options, discover_options, cli, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    assert cli("simulate", "d.csv", "--graph", "A -> B <- C; B -> D", *simulate_options).status == 0
    first_output = (tmp_path / "d.csv").read_bytes()
    cli("simulate", "d.csv", "--graph", "A -> B <- C; B -> D", *simulate_options)
    assert (tmp_path / "d.csv").read_bytes() == first_output
    record = cli("discover", "d.csv", "--json", *discover_options).json
    assert (record["format"], record["nodes"], record["class_size"]) == (1, list("ABCD"), "1")
    (tmp_path / "estimate.json").write_text(json.dumps(record))
    assert cli("compare", "estimate.json", "d.graph.txt", "--json").json["shd"] == 0


def test_simulate_requires_overwrite_for_user_file(cli, tmp_path):
    data_path = tmp_path / "data.csv"
    for _ in range(2):  # first without a ground truth file, then with one from an earlier run
        data_path.write_text("my,rows\n1,2\n")
        os.utime(data_path, (time.time() + 1,) * 2)
        assert "--overwrite" in cli("simulate", data_path).err
        assert data_path.read_text() == "my,rows\n1,2\n"
        assert cli("simulate", data_path, "--overwrite").status == 0
    assert cli("simulate", tmp_path / "b.csv", "--truth", tmp_path / "b.png").status == 2
    assert not (tmp_path / "b.csv").exists()


def test_version_option_prints_package_version(cli):
    assert cli("--version").out == f"equiclass {version('equiclass')}\n"


def test_compare_reports_shd_precision_and_recall(cli):
    record = cli(
        "compare", "A -> B; C -> B; C -- D; A -> D", "A -> B -> C -> D; B -> D", "--json"
    ).json
    assert (record["shd"], record["adjacency_precision"], record["adjacency_recall"]) == (
        4,
        0.75,
        0.75,
    )
    assert (record["arrow_precision"], record["arrow_recall"]) == (pytest.approx(1 / 3), 0.25)


def test_demo_reduces_class_and_writes_report(cli, tmp_path):
    cli_result = cli("demo", "--report", tmp_path / "demo.html")
    assert "simulated" in cli_result.out
    assert "3 DAGs from independences, 2 with groups, 1 with knowledge" in cli_result.out
    low, high = map(float, re.search(r"interval (\S+) to\s+([\d.]+)", cli_result.out).groups())
    assert low < schools.EFFECT_OF_BOOKS < high
    assert "Reading" in (tmp_path / "demo.html").read_text(encoding="utf-8")


def test_class_command_applies_options(cli):
    chain = "A -> B -> C"
    assert cli("class", chain, "--do", "C", "--json").json["class_size"] == "2"
    assert cli("class", chain, "--varying", "B", "--json").json["class_size"] == "1"
    assert (
        cli("class", "A -- B -- C", "--tier", "A", "--tier", "B", "--json").json["class_size"]
        == "1"
    )
    assert cli("class", chain, "--shares", "--json").json["edges"][0]["share"] == "1/3"
    members = set(map(Graph.parse, cli("class", chain, "--list").out.splitlines()))
    assert len(members) == 3
    assert set(map(Graph.parse, cli("class", chain, "--sample", 50).out.splitlines())) == members
    assert cli("class", chain, "--contains", "A -> B <- C").out == "no\n"
    assert cli("class", chain, "--independences").out == "A _||_ C | B\n"
    assert cli("plan", chain, "--json").json["sufficient"] == ["B"]


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (["class", "A -> B -> C -> A"], "cycle: A -> B -> C -> A"),
        (["class", "A -- B -- C -- D -- A"], "has no chord"),
        (["class", "A -> B", "--observational"], "A -> B"),
        (["class", "A -> B", "--do", "b"], "Did you mean 'B'"),
        (["class", " ".join(f"a{i} -> b{i}" for i in range(140)), "--list"], "1.39e42 DAGs"),
        (["discover", "nowhere.csv"], "nowhere.csv"),
        (["simulate", "x.csv", "--truth", "x.csv"], "another output"),
        (["simulate", "."], "not a file"),
        (["simulate", "x.parquet"], "written as CSV"),
        (["discover", "x.csv", "--columns", "new\nline"], "double quotes"),
        (["discover", "x.csv", "--effect", "A"], "CAUSE,OUTCOME"),
        (["class", "A -> B", "--list", "--sample", 2], "--list can't be used with --sample"),
        (["class", "A -> B", "--independences", "--exogenous", "A"], "--exogenous can't"),
        (["class", "A -> B", "--versus", "B -> A", "--randomised", "A"], "--randomised can't"),
        (["class", "A -> B", "--doubled", "--exogenous", "A"], "--exogenous can't"),
        (["simulate", "x.csv", "--groups", 5, "--kind", "mixed"], "'mixed'"),
        (["discover", "x.csv", "--time-limit", -1], "--time-limit must be"),
        (["class", "A -> B", "--independences", "--do", "A"], "--do can't be used with"),
    ],
)
def test_invalid_input_exits_2_with_single_message(arguments, expected_text, cli):
    cli_result = cli(*arguments)
    (message,) = [line for line in cli_result.err.splitlines() if not line.startswith("Compiling")]
    assert (cli_result.status, cli_result.out) == (2, "")
    assert expected_text in message


def test_missing_argument_is_reported(cli):
    assert "Missing argument" in cli("discover").err


def test_windows_glob_expansion_is_disabled(cli, monkeypatch):
    captured_options = {}
    monkeypatch.setattr(
        "equiclass.cli.app", lambda *_, **options: sys.exit(captured_options.update(options))
    )
    cli("discover", "data.csv", "--missing", "*")
    assert captured_options["windows_expand_args"] is False


@pytest.mark.parametrize("is_search_finished", [True, False])
def test_time_limit_bounds_queries_and_report(is_search_finished, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli("simulate", "d.csv", "--graph", "A -> B <- C")
    durations, discover = [0.0], api.discover

    def discover_and_spend_budget(*arguments, **options):
        result = discover(*arguments, **options)
        with result.cache.time_budget.activate():
            durations.append(100)
        return result

    def read_clock():
        durations.append(0 if is_search_finished else 100)
        return sum(durations)

    monkeypatch.setattr(deadline, "monotonic", read_clock)
    monkeypatch.setattr(api, "discover", discover_and_spend_budget)
    queries = "--effect", "A,B", "--outcome", "B", "--bootstrap", 5, "--report", "r.html"
    record = cli("discover", "d.csv", "--time-limit", 10, "--json", *queries).json
    assert record["timed_out"] != is_search_finished
    assert len(record["edges"]) == (2 if is_search_finished else 0)
    assert not record.get("effects") and "cause_ranking" not in record
    for text in " ".join(record["notes"]), (tmp_path / "r.html").read_text(encoding="utf-8"):
        assert "not every effect was estimated" in text
        assert "not ranked" in text and "stability was not measured" in text
