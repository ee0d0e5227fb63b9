import json
import shlex
import shutil
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest
from starlette.testclient import TestClient

import equiclass as eq
from equiclass.cli.spelling import respell_options
from equiclass.formats.output import write_table
from equiclass.formats.targets import read_targets
from equiclass.interruption import _TOOL_ID
from equiclass.lab import exports, workbench_routes
from equiclass.lab.server import build_app
from equiclass.lab.table_file import TableFile
from equiclass.lab.workbench import Workbench
from equiclass.lab.workbench_panels import render_edge_panel, render_workbench_panels
from equiclass.simulate import simulate, simulate_groups, simulate_series
from equiclass.simulate.experiments import simulate_experiments

BASE_URL = "http://127.0.0.1:8765"
SPECIAL_NAME = 'it\'s $(a), "b"'


@pytest.fixture
def table_path(tmp_path):
    dag = eq.Graph(["A", "B", "C", SPECIAL_NAME], [("A", "B"), ("B", "C"), ("C", SPECIAL_NAME)])
    data = simulate(dag, 600).data | {"site": np.arange(600) % 3, "unused": np.arange(600) % 7 / 3}
    write_table(tmp_path / "study.csv", data)
    return tmp_path / "study.csv"


def apply_edits(workbench, *edits):
    for edit in edits:
        workbench = workbench.apply_edit(edit, lambda status: None)
    return workbench


def make_workbench(path, *edits):
    file = TableFile(str(path), partial(shutil.copyfile, path))
    return apply_edits(Workbench().open_table(file), *edits or [["run"]])


def select_effect(cause, outcome):
    return ["estimand", "cause", cause], ["estimand", "outcome", outcome]


def run_exported_commands(step, cli):
    runs = [cli(*shlex.split(line)[1:]) for line in exports.format_command(step).splitlines()]
    assert [run.status for run in runs] == [0] * len(runs)
    return [run.out.strip() for run in runs]


def run_exported_code(step):
    exec(exports.format_python_code(step), namespace := {})
    return namespace


def make_client(path=None):
    app = build_app(table_path=path)
    return TestClient(app, BASE_URL + app.state.home + ("data/" if path is None else ""))


def test_exported_command_and_code_reproduce_result(table_path, cli, tmp_path):
    workbench = make_workbench(
        table_path,
        ["type", "site", "continuous"],
        ["type", "unused", "excluded"],
        ["assign_slot", "A", "last"],
        ["assign_slot", SPECIAL_NAME, "last"],
        ["assign_slot", "site", "randomised"],
        ["order_pair", "B", "C"],
        ["forbid_edge", "A", SPECIAL_NAME],
        *select_effect("C", SPECIAL_NAME),
    )
    step = workbench.current_step
    result = step.estimation.result
    assert ("B", "C") in result.graph.directed and "unused" not in result.graph.nodes
    assert str(run_exported_code(step)["result"]) == str(result)
    assert run_exported_commands(step, cli) == [respell_options(str(result))]


def test_undo_and_redo_restore_every_step(table_path):
    workbench = make_workbench(table_path)
    states = [(workbench.current_step.spec, workbench.current_step.result.graph)]
    for edit in (
        ["order_pair", "A", "B"],
        ["order_pair", "B", "A"],
        ["group", "site"],
        ["skip", "C"],
    ):
        workbench = apply_edits(workbench, edit)
        states.append((workbench.current_step.spec, workbench.current_step.result.graph))
    assert ("A", "B") in states[1][1].directed and ("B", "A") in states[2][1].directed
    for edit, expected in ((["undo"], states[-2::-1]), (["redo"], states[1:])):
        for state in [*expected, expected[-1]]:
            workbench = apply_edits(workbench, edit)
            assert (workbench.current_step.spec, workbench.current_step.result.graph) == state


@pytest.mark.parametrize(
    ("remove", "restore"),
    [(["group", "site"], ["group", ""]), (["type", "site", "excluded"], ["type", "site", ""])],
)
def test_answers_survive_while_their_column_is_out_of_use(table_path, remove, restore):
    edits = ["assign_slot", "site", "last"], ["order_pair", "site", "A"]
    workbench = make_workbench(table_path, *edits, *select_effect("site", "A"))
    options, workbench = workbench.current_step.options, apply_edits(workbench, remove)
    step = workbench.current_step
    assert "knowledge" not in step.options and step.estimation.call is None
    step = apply_edits(workbench, restore).current_step
    assert step.options == options and step.estimation.value.cause == "site"


def test_loaded_knowledge_omits_excluded_column(table_path):
    edits = ["load_knowledge", '{"last": ["site"]}'], ["group", "site"]
    assert "knowledge" not in make_workbench(table_path, *edits).current_step.options


def test_tier_identifier_survives_insertion_of_earlier_tier(table_path):
    edits = (["assign_slot", name, slot] for name, slot in zip("ABC", ["last", "first", "0"]))
    options = make_workbench(table_path, *edits).current_step.options
    assert options["knowledge"]["tiers"] == [["B"], ["A", "C"]]


@pytest.mark.parametrize(
    ("edits", "claim"),
    [
        ([["order_pair", "A", "B"]], "A before B"),
        ([["assign_slot", "A", "last"], ["assign_slot", "B", "last"]], "B (by their tiers)"),
    ],
)
def test_cyclic_order_is_named(table_path, edits, claim):
    with pytest.raises(eq.InputError, match="contradict") as raised:
        make_workbench(table_path, *edits, ["order_pair", "B", "C"], ["order_pair", "C", "A"])
    assert all(text in str(raised.value) for text in (claim, "B before C", "C before A"))


@pytest.mark.parametrize("is_upload", [False, True])
def test_cancelled_request_changes_nothing(table_path, monkeypatch, is_upload):
    client = make_client(table_path)
    client.post("edit", json=["assign_slot", "A", "exogenous"])

    def fake_discover(*arguments, progress, **options):
        progress("searching")
        assert client.post("progress", json="cancel").json() == {"status": "searching"}
        progress("still searching")

    monkeypatch.setattr("equiclass.lab.workbench.discover", fake_discover)
    if is_upload:
        response = client.post("table", content=table_path.read_bytes())
    else:
        response = client.post("edit", json=["order_pair", "A", "B"])
    assert "Cancelled" in response.json()["error"]
    assert client.get("knowledge.json").json() == {"exogenous": ["A"]}


@pytest.mark.parametrize(
    ("edit", "first_function"),
    [
        (["estimand", "outcome", "B"], "equiclass.effects.query.EffectQuery.estimate_effect"),
        (["check_graph", "A -> B -> C"], "equiclass.checking.check._run_tests"),
    ],
)
def test_cancel_interrupts_estimate_and_check(table_path, monkeypatch, edit, first_function):
    client, original, events = make_client(table_path), resolve_name(first_function), []
    client.post("edit", json=["estimand", "cause", "A"])

    def cancel_and_call(*arguments):
        client.post("progress", json="cancel")
        events.append("started")
        while not sys.monitoring.get_events(_TOOL_ID):  # another thread starts the polling
            time.sleep(0.005)
        original(*arguments)
        events.append("finished")

    with monkeypatch.context() as patch:
        patch.setattr(first_function, cancel_and_call)
        assert "Cancelled" in client.post("edit", json=edit).json()["error"]
    assert events == ["started"]
    assert "error" not in client.post("edit", json=edit).json()


def test_each_tab_keeps_its_table_and_undo_returns_to_earlier_table(table_path):
    client = make_client(table_path)
    state_id = client.post("edit", json=["assign_slot", "A", "exogenous"]).json()["state"]
    client.post(f"table?name=other.csv&state={state_id}", content=table_path.read_bytes())
    assert client.get("knowledge.json").json() == {}
    assert client.get(f"knowledge.json?state={state_id}").json() == {"exogenous": ["A"]}
    assert "study.csv" in client.post("edit", json=["undo"]).json()["panels"]["result"]
    assert client.get("knowledge.json").json() == {"exogenous": ["A"]}
    assert "expired" in client.post("edit?state=999", json=["show"]).json()["error"]


@pytest.mark.parametrize(
    ("name", "text"),
    [("fit.py", "a, b = 1, 2\nc, d = 3, 4\n" * 20), ("notes.txt", "Started\nIt works\n" * 20)],
)
def test_non_table_is_refused(table_path, name, text):
    response = make_client(table_path).post(f"table?name={name}", content=text.encode()).json()
    assert f"{name} can't be read as a table" in response["error"]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"a": 1}, "list of an action"),
        ([], "no edit"),
        (["assign_slot", "Z", "last"], "no column 'Z'"),
        (["assign_slot", "A", "7"], "no tier '7'"),
        (["type", "A", "fancy"], "fancy"),
    ],
)
def test_invalid_edit_returns_error(table_path, edit, message):
    assert message in make_client(table_path).post("edit", json=edit).json()["error"]


def test_downloads_reproduce_result(table_path, tmp_path):
    client = make_client(table_path)
    assert client.get("result.json").status_code == 409
    client.post("edit", json=["order_pair", "A", "B"])
    for name in ("result.json", "knowledge.json"):
        (tmp_path / name).write_bytes(client.get(name).content)
    expected = eq.discover(table_path, knowledge=tmp_path / "knowledge.json")
    assert str(eq.load(tmp_path / "result.json", table_path)) == str(expected)


def test_result_panel_flags_knowledge_contradicting_evidence(tmp_path):
    write_table(tmp_path / "v.csv", simulate(eq.Graph.parse("A -> C <- B"), 2000).data)
    client = make_client(tmp_path / "v.csv")
    for endpoints, has_conflict in ((["A", "C"], False), (["C", "A"], True)):
        panels = client.post("edit", json=["order_pair", *endpoints]).json()["panels"]
        assert ('id="knowledge-conflict"' in panels["result"]) == has_conflict


def test_uploaded_table_is_private_and_deleted_on_close(table_path, tmp_path, monkeypatch):
    (temporary_directory := tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temporary_directory))
    client = make_client()
    root_client = TestClient(client.app, BASE_URL)
    for _ in range(2):
        assert client.post("table?name=../../x.csv", content=table_path.read_bytes()).json()[
            "panels"
        ]
    assert [file.name for file in temporary_directory.rglob("*.csv")] == ["table.csv"] * 2
    assert next(temporary_directory.iterdir()).stat().st_mode & 0o077 == 0
    assert client.app.state.home not in root_client.get("/").text
    for url_path in ("/data/table", "/data/edit", "/data/evidence", "/data/result.json"):
        assert (
            root_client.post(url_path).status_code == root_client.get(url_path).status_code == 404
        )
    client.app.state.session.close()
    assert list(temporary_directory.iterdir()) == []


def test_upload_rejects_oversized_or_invalid_table(table_path, monkeypatch):
    client = make_client(table_path)
    write_table(
        wide_path := table_path.with_name("wide.csv"),
        simulate(eq.Graph([f"X{i}" for i in range(101)]), 20).data,
    )
    assert "100 columns" in client.post("table", content=wide_path.read_bytes()).json()["error"]
    assert "mine.xlsx" in client.post("table?name=mine.xlsx", content=b"no").json()["error"]
    monkeypatch.setattr(workbench_routes, "MAX_FILE_BYTES", 100)
    assert client.post("table", content=b"x" * 101).status_code == 413
    assert Path(table_path).name in client.post("edit", json=["show"]).json()["panels"]["result"]


def test_exported_command_and_code_reproduce_time_series_result(tmp_path, cli):
    dag = eq.Graph.parse("A -> B -> C")
    write_table(path := tmp_path / "panel.csv", simulate_series(dag, 200, 2, 5).data)
    design = ["group", "unit"], ["time", "time"], ["lags", "2"]
    workbench = make_workbench(path, *select_effect("A", "C"), *design)
    step = workbench.current_step
    result, _, response, _ = step.estimation
    assert result.lagged == eq.discover(path, time="time", group="unit", lags=2).lagged
    assert str(run_exported_code(step)["result"]) == str(result)
    assert run_exported_commands(step, cli) == [respell_options(f"{result}\n\n{response}")]
    assert "The change in C after A" in exports.DOWNLOADS["report.html"][1](step)
    link_count = sum(a != b for a, b, _ in result.lagged)
    assert f"{link_count} earned lagged link" in render_workbench_panels(workbench, "")["history"]
    edge = next(edge for edge in step.edges if edge.lag)
    assert f"{edge.b} at lag 0 against {edge.a}" in render_edge_panel(step, edge.key)["edge_data"]


def test_export_omits_effect_that_cannot_be_estimated(table_path, cli):
    workbench = make_workbench(table_path, *select_effect("A", "A"))
    assert workbench.current_step.estimation.error_message
    run_exported_commands(workbench.current_step, cli)
    assert not run_exported_code(workbench.current_step)["result"].kept_effects


def test_ordered_levels_and_estimand_options_are_exported(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, levels = np.random.default_rng(0), ["oak", "ash", "elm"]
    codes = rng.integers(3, size=400)
    data = {"tree": np.array(levels)[codes], "y": 9 + codes + rng.normal(size=400)}
    write_table(path := tmp_path / "trees.csv", data)
    step = make_workbench(
        path,
        ["order_levels", "tree", *levels],
        ["assign_slot", "tree", "randomised"],
        *select_effect("tree", "y"),
        ["estimand", "tree to", "ash"],
        ["estimand", "scale", "ratio"],
    ).current_step
    assert step.result.data.levels["tree"] == tuple(levels)
    assert step.estimation.value.mean == pytest.approx(10 / 9, abs=0.05)
    assert run_exported_commands(step, cli)[1] == respell_options(str(step.estimation.value))


@pytest.mark.parametrize(
    ("values", "expected_text"),
    [
        ({"A from": "-1", "A to": "75%"}, "Identified"),
        ({"scale": "per SD"}, "standard deviation"),
        ({"kind": "dose response", "doses": "-1, 0, 1"}, "dose-response curve"),
        ({"kind": "mediation", "mediator B": "on"}, "indirect"),
        (
            {"kind": "joint effect", "other cause": "B"}
            | {"A from": "0", "A to": "1", "B from": "0", "B to": "1"},
            "Identified",
        ),
    ],
)
def test_estimand_is_shown_and_exported(table_path, cli, monkeypatch, values, expected_text):
    monkeypatch.chdir(table_path.parent)
    tiers = ["load_knowledge", json.dumps({"tiers": [["A"], ["B"], ["C"], [SPECIAL_NAME]]})]
    edits = (["estimand", key, value] for key, value in values.items())
    workbench = make_workbench(table_path, tiers, *select_effect("A", "C"), *edits)
    step = workbench.current_step
    assert expected_text in render_workbench_panels(workbench, "")["effect"]
    assert str(run_exported_code(step)["result"]) == str(step.estimation.result)
    assert run_exported_commands(step, cli)[1] == respell_options(str(step.estimation.value))


def test_survival_effect_is_shown_and_exported(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    drug, censoring = rng.integers(2, size=600), rng.exponential(4, 600)
    times = rng.exponential(1 + drug)
    data = {"drug": drug, "days": np.minimum(times, censoring), "died": 1 * (times < censoring)}
    write_table(path := tmp_path / "trial.csv", data)
    design = ["duration", "days"], ["event", "died"], ["assign_slot", "drug", "randomised"]
    horizon = ["estimand", "horizon", "1"]
    workbench = make_workbench(path, *design, *select_effect("drug", "days"), horizon)
    step = workbench.current_step
    assert step.estimation.value.mean == pytest.approx(np.exp(-1) - np.exp(-0.5), abs=0.1)
    assert "Identified" in render_workbench_panels(workbench, "")["effect"]
    assert run_exported_commands(step, cli)[1] == respell_options(str(step.estimation.value))


def test_targets_hidden_causes_and_knowledge_file_are_exported(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = simulate_experiments(eq.Graph.parse("A -> B -> C"), {"drug": "B"}, 500).data
    write_table(path := tmp_path / "trial.csv", data)
    workbench = make_workbench(path, ["experiment", "experiment"], ["toggle_target", "drug", "B"])
    step = workbench.current_step
    assert "B against experiment" in render_edge_panel(step, "1-2")["edge_data"]
    knowledge = json.dumps({"tiers": [["A", "C"]], "unlinked_tiers": [0]})
    workbench = apply_edits(workbench, ["load_knowledge", knowledge], ["hidden", "on"])
    step = workbench.current_step
    assert step.result.graph.kind == "pag" and step.result.options.targets["drug"] == ("B",)
    assert "unmeasured" in render_workbench_panels(workbench, "")["question"]
    for name in exports.list_required_files(step):
        Path(name).write_text(exports.DOWNLOADS[name][1](step))
    assert run_exported_commands(step, cli) == [respell_options(str(step.result))]


def test_exported_targets_keep_special_names(tmp_path):
    names = [SPECIAL_NAME, "a; b", "none"]
    data = dict(zip(names, np.random.default_rng(0).normal(size=(3, 100))))
    write_table(path := tmp_path / "trial.csv", data | {"target": np.repeat([*"wxyz"], 25)})
    step = make_workbench(path, ["experiment", "target"]).current_step
    targets = {"w": (), "x": ("none",), "y": (SPECIAL_NAME,), "z": tuple(sorted(names))}
    text = exports.DOWNLOADS["targets.csv"][1](replace(step, options={"targets": targets}))
    (path := tmp_path / "targets.csv").write_text(text)
    assert read_targets(path, "target") == targets


def test_arrow_from_groups_shows_its_tests(tmp_path):
    write_table(path := tmp_path / "g.csv", simulate_groups(eq.Graph.parse("X -> Y"), 200, 20).data)
    step = make_workbench(path, ["group", "group"]).current_step
    assert [edge.kind for edge in step.edges] == ["groups"]
    panel = render_edge_panel(step, "0-1")["edge_data"]
    assert "against Y → X" in panel and "Random intercepts" in panel


def test_own_graph_is_checked_and_exported(table_path, cli):
    edits = ["toggle_arrow", "A", "B"], ["toggle_arrow", "B", "C"], ["toggle_arrow", "C", "B"]
    text = make_workbench(table_path, *edits).current_step.spec.own_graph
    assert eq.Graph.parse(text) == eq.Graph.parse("A -> B <- C")
    step = make_workbench(table_path, ["check_graph", "A -> B <- C"]).current_step
    assert [(test.x, test.y) for test in step.check.rejected] == [("A", "C")]
    assert str(run_exported_code(step)["check"]) == str(step.check)
    command = exports.format_command(step).splitlines()[1]
    assert cli(*shlex.split(command)[1:]).out.strip() == respell_options(str(step.check))


def test_own_graph_check_uses_knowledge_and_weights(tmp_path, cli):
    data = simulate(eq.Graph.parse("A -> B -> C; A -> C"), 2000, seed=1).data
    write_table(path := tmp_path / "survey.csv", data | {"w": 1.0 + np.arange(2000) % 2})
    edits = ["weights", "w"], ["forbid_edge", "A", "C"], ["check_graph", "A -> B -> C"]
    workbench = make_workbench(path, *edits)
    step = workbench.current_step
    assert step.check.is_rejected and "not to the tests" in " ".join(step.check.notes)
    assert not any(repair.graph.adjacent("A", "C") for repair in step.check.repairs)
    assert run_exported_commands(step, cli)[1] == respell_options(str(step.check))
    step = apply_edits(workbench, ["order_pair", "C", "B"]).current_step
    assert step.check is None and "The graph has B -> C, but" in step.check_error


def test_nodes_keep_positions_and_changed_edges_are_marked(table_path):
    workbench = make_workbench(table_path)
    before = workbench.current_step
    after = apply_edits(workbench, ["forbid_edge", "B", "C"]).current_step
    assert after.view.layout.wide == before.view.layout.wide
    assert [edge[:2] for edge in after.edges if edge.kind == "removed"] == [("B", "C")]
    changed_pairs = {
        (a, b) for a, b, _ in {*after.result.graph.edges} - {*before.result.graph.edges}
    }
    assert {edge[:2] for edge in after.edges if edge.is_changed} == changed_pairs != set()


def test_workbench_error_names_menu_instead_of_option(table_path):
    with pytest.raises(eq.InputError) as raised:
        make_workbench(table_path, ["group", "site"], ["time", "site"])
    assert "`time=`" in str(raised.value)
    client = make_client(table_path)
    client.post("edit", json=["group", "site"])
    message = client.post("edit", json=["time", "site"]).json()["error"]
    assert "the Time menu" in message and "`" not in message and "--" not in message
