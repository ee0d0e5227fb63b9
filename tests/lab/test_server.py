import re
import socket
from dataclasses import replace

import pytest
from saved_cases import build_chordless_cycle_case
from starlette.testclient import TestClient

import equiclass as eq
from equiclass.lab.json_routes import MAX_REQUEST_BYTES
from equiclass.lab.recovery import run_recovery
from equiclass.lab.server import build_app
from equiclass.lab.state import LabState
from equiclass.simulate import random_dag, simulate
from equiclass.views.open_edges import propagate_arrows
from equiclass.views.view_model import GraphViewModel

BASE_URL = "http://127.0.0.1:8765"


@pytest.fixture(scope="module")
def client():
    return TestClient(build_app(), BASE_URL)


def request_panels(client, kind="class", **state):
    return client.post(f"panels/{kind}", json=state).json()


def make_client(result):
    app = build_app(result)
    return TestClient(app, BASE_URL + app.state.home)


def get_class_size(response):
    return response["panels"]["class"].split('id="size">')[1].split("<")[0]


def test_server_rejects_foreign_host_and_origin(client):
    assert client.post("/panels/class", json={}, headers={"Origin": BASE_URL}).status_code == 200
    assert client.get("/", headers={"Host": "localhost:8765"}).status_code == 200
    assert client.get("/", headers={"Host": "other.test:8765"}).status_code == 400
    for origin in ("http://other.test", "http://127.0.0.1:9", "null"):
        assert client.post("/panels/class", json={}, headers={"Origin": origin}).status_code == 403


def test_server_never_reads_graph_text_as_path(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "graph.txt").write_text("Private -> Matter")
    assert request_panels(client, graph="graph.txt")["nodes"] == ["graph.txt"]
    assert client.get("/graph.txt").status_code == client.get("/report").status_code == 404


def test_server_limits_request_size_and_workload(client):
    assert client.post("/panels/class", content=b" " * (MAX_REQUEST_BYTES + 1)).status_code == 413
    assert client.post("/panels/class", content=b"[" * 100_000).status_code == 400
    assert "150 variables" in request_panels(client, graph=str(random_dag(151, 1)))["error"]
    large_graph = str(random_dag(100, 2))
    assert (
        "fewer rows" in request_panels(client, "recovery", graph=large_graph, rows=10_000)["error"]
    )
    assert (
        "This one is larger"
        in request_panels(client, "audit", graph=large_graph)["panels"]["audit"]
    )
    assert "matrix" in request_panels(client, graph=large_graph)["panels"]["class"]


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"graph": "A -> B -> A"}, "cycle: A -> B -> A"),
        ({"graph": "A -- B"}, "join A and B with"),
        ({"graph": "A -- B; X -> Y; Y <-> Z"}, "join A and B with"),
        ({"graph": ""}, "needs a variable"),
        ({"graph": "blood pressure -> stroke"}, '"blood pressure"'),
        ({"graph": "A = B; C -> D"}, "Unexpected '= B'"),
        ({"graph": '"" -> B'}, "needs a name"),
        ({"graph": "A -> B, C"}, "A -> {B C}"),
        ({"graph": "A, B -> C"}, "needs braces"),
        ({"graph": "A -> U [latent]"}, "its own statement"),
        ({"graph": 3}, "'graph' must be"),
        ({"do": "A"}, "'do' must be"),
        ({"rows": 10**9}, "rows must be one of"),
        ({"seed": -1}, "seed must be"),
        ({"edit": ["connect", "C", "A"]}, "cycle"),
        ({"edit": ["connect", "A", "Z"]}, "no node 'Z'"),
        ({"edit": ["add", "A"]}, "'A' is already in use"),
        ({"edit": ["add", ["A"]]}, "action and names"),
        ({"edit": ["paint"]}, "no edit 'paint'"),
    ],
)
def test_server_returns_error_for_invalid_state(client, state, message):
    assert message in request_panels(client, **state)["error"]


def test_joint_and_separate_experiments_differ(client):
    state = {"graph": "A -> B -> C; A -> C", "do": ["A", "B"]}
    assert get_class_size(request_panels(client, **state)) == "1 DAG"
    assert get_class_size(request_panels(client, **state, together=True)) == "2 DAGs"
    assert (
        "All 8 checks pass"
        in request_panels(client, "audit", **state, together=True)["panels"]["audit"]
    )


@pytest.mark.parametrize("evidence", [{}, {"do": ["C"]}, {"vary": ["A", "B", "C"]}])
def test_recovery_matches_oracle_with_large_sample(client, evidence):
    # The group tests have a nonzero type I error rate, so one of three seeds must succeed.
    state = {"graph": "A -> B -> C", "rows": 5000, **evidence}
    responses = (request_panels(client, "recovery", seed=seed, **state) for seed in range(3))
    assert any(
        "They agree on every pair" in response["panels"]["recovery"] for response in responses
    )


@pytest.mark.parametrize("evidence", ["do", "vary"])
def test_recovery_allows_variable_named_as_label_column(client, evidence):
    state = {"graph": "group -> experiment", "rows": 2000, evidence: ["group", "experiment"]}
    assert "They agree" in request_panels(client, "recovery", **state)["panels"]["recovery"]


def test_recovery_small_sample_is_prefix_of_large_sample():
    small_table, large_table = (
        run_recovery(LabState.from_json({"rows": row_count}, "A -> B")).result.table
        for row_count in (50, 500)
    )
    assert (small_table.values == large_table.values[:, :50]).all()


def test_single_target_is_never_joint(client):
    assert not request_panels(client, do=["A"], together=True)["state"]["together"]


def test_class_panel_matches_edge_kinds_of_saved_result():
    data, options = build_chordless_cycle_case()
    result = eq.discover(data, **options)
    client = make_client(result)

    def parse_edge_kinds(html):
        return dict(re.findall(r'data-edge="(\S+)" data-kind="(\S+)"', html))

    edge_kinds = parse_edge_kinds(request_panels(client)["panels"]["class"])
    assert "unearned" in edge_kinds.values()
    assert edge_kinds == {edge.key: edge.kind for edge in GraphViewModel(result).list_edges()}
    assert (
        parse_edge_kinds(request_panels(client, do=["A"])["panels"]["class"])["0-1"] == "experiment"
    )
    assert "Back to the saved result" in request_panels(client, graph="A -> B")["panels"]["truth"]


def test_recovery_misses_edges_with_small_sample(client):
    response = request_panels(client, "recovery", graph=str(random_dag(12, 4)), rows=30)
    assert "<span>missed</span>" in response["panels"]["recovery"]


def test_saved_evidence_applies_while_dag_is_class_member(tmp_path):
    data = simulate(eq.Graph.parse("A -> B -> C -> D"), 3000).data
    eq.discover(data, knowledge={"required": [("B", "C")]}).save(tmp_path / "result.json")
    client = make_client(eq.load(tmp_path / "result.json"))
    assert get_class_size(request_panels(client)) == "2 DAGs"
    assert get_class_size(request_panels(client, do=["A"])) == "1 DAG"
    assert get_class_size(request_panels(client, graph="A <- B <- C <- D")) == "4 DAGs"
    assert "1 earned arrow and 1 from prior knowledge among 3 edges" in client.get("report").text


def test_pag_result_redirects_to_report():
    result = eq.discover(simulate(eq.Graph.parse("A -> B <- C"), 1000).data, method="fci")
    assert "allows unmeasured confounders" in make_client(result).get("").text


def test_saved_result_is_served_only_under_secret_path():
    result = eq.discover(simulate(eq.Graph.parse("Private -> Matter"), 500).data)
    app = build_app(result)
    root_client = TestClient(app, BASE_URL)
    for prefix in ("", "/expired"):
        for response in (
            root_client.get(f"{prefix}/"),
            root_client.post(f"{prefix}/panels/class", json={}),
        ):
            assert response.status_code == 200 and "Private" not in response.text
            assert app.state.home not in response.text
        response = root_client.get(f"{prefix}/report")
        assert response.status_code == 404 and "address that equiclass lab printed" in response.text
    assert "Private" in root_client.get(app.state.home).text
    assert build_app(result).state.home != app.state.home


def test_lab_command_reports_port_in_use(cli):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        run = cli("lab", "--no-browser", "--port", port)
    assert run.status == 2
    assert f"port {port}" in run.err


def test_hidden_panel_shows_pag(client):
    panel = request_panels(client, graph="A -> B <- H -> C <- D", hide=["H"])["panels"]["hidden"]
    assert "4 MAGs" in panel and "unmeasured confounder" in panel


def test_latent_role_hides_variable_until_its_chip_is_released(client):
    graph = "H [latent]; A -> B, H -> B, H -> C <- D"
    response = request_panels(client, graph=graph)
    assert "4 MAGs" in response["panels"]["hidden"]
    response = request_panels(client, **response["state"], edit=["hide", "H"])
    assert "MAG" not in response["panels"]["hidden"] and "latent" not in response["state"]["graph"]


def test_propagate_arrows_applies_meek_rules_from_new_arrows_only():
    dag = eq.Graph.parse("A -> B -> C -> D; A -> C; E -> F -> G")
    implied = propagate_arrows(dag, [("E", "F")], [("A", "B"), ("B", "C")])
    assert implied.keys() == {("A", "C"), ("C", "D")}
    assert set(implied["A", "C"]) == {("A", "B"), ("B", "C")}


def test_saved_result_plans_and_propagates_over_unearned_edges():
    dag = eq.Graph.parse("A -> B -> C; A -> C; D -> C")
    knowledge = {"required": sorted(dag.directed)}
    result = eq.discover(simulate(dag, 500).data, knowledge=knowledge)
    skeleton = eq.Graph(dag.nodes, undirected=dag.directed)
    fit = replace(result.fit, unearned=dag.directed, earned_graph=skeleton)
    client = make_client(replace(result, fit=fit))
    panels = request_panels(client)["panels"]
    assert 'id="size">4 open edges' in panels["class"]
    assert re.findall(r"<td>(\w)</td><td[^>]*>(\d)</td><td[^>]*>([\d.]+)", panels["plan"]) == [
        ("C", "3", "3.0"),
        ("B", "2", "3.0"),
        ("A", "2", "2.0"),
        ("D", "1", "1.0"),
    ]
    panels = request_panels(client, do=["B"])["panels"]
    assert 'id="size">1 open edge<' in panels["class"]
    assert 'data-edge="0-2" data-kind="experiment"' in panels["class"]
