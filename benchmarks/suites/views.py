"""The time of the lab through its HTTP routes, and of rendering the report and pictures.

Targets: a lab update in 0.1 s at 30 nodes; a report in 3 s and 2 MB at 100 variables.
"""

from functools import cache, partial
from importlib import import_module
from operator import call

from starlette.testclient import TestClient

import equiclass as eq
from benchmarks.workload import EQUICLASS_LABEL, Implementation, Workload
from equiclass.lab.server import build_app
from equiclass.simulate import random_dag, simulate


@cache
def get_lab_client():
    return TestClient(build_app(), "http://127.0.0.1")


def clear_layout_cache(case):
    """Clear the layout cache, as a changed graph would miss it, and return `case`."""
    from equiclass.views.graphviz import compute_layout

    compute_layout.cache_clear()
    return case


def build_lab_workload(degree):
    def build_case(seed):
        return get_lab_client(), {"graph": str(random_dag(30, degree, seed)), "do": ["X0"]}

    def post_graph_change(case):
        client, state = case
        return "".join(client.post("/panels/class", json=state).json()["panels"].values())

    return Workload(
        f"lab, 30 nodes / {degree}",
        build_case,
        {EQUICLASS_LABEL: Implementation(post_graph_change, clear_layout_cache)},
        measure_output_size,
        seed_count=20,
        is_timed=True,
    )


def render_full_report(result):
    """Render the report, including the checks, stability and effects not yet computed."""
    from equiclass.views.report import render_report

    return render_report(result)


def build_report_workload(node_count, degree, row_count):
    def build_case(seed):
        return eq.discover(
            simulate(random_dag(node_count, degree, seed), row_count, seed=seed).data
        )

    name = f"report {node_count} / {degree} / {row_count:,}"
    return Workload(
        name,
        build_case,
        {EQUICLASS_LABEL: Implementation(render_full_report, clear_layout_cache)},
        measure_output_size,
        seed_count=5,
        is_timed=True,
    )


def build_picture_workload(node_count):
    implementation = Implementation(
        lambda dag: eq.draw(eq.EquivalenceClass.of(dag)).svg, clear_layout_cache
    )
    return Workload(
        f"picture, {node_count:,} nodes",
        partial(random_dag, node_count, 4),
        {EQUICLASS_LABEL: implementation},
        measure_output_size,
        seed_count=5,
        is_timed=True,
    )


def measure_output_size(case, text):
    return {"KB": len(text.encode()) / 1000}


def simulate_csv(node_count, row_count, seed):
    data = simulate(random_dag(node_count, 3, seed), row_count, "mixed", seed).data
    return import_module("pandas").DataFrame(data).to_csv(index=False, float_format="%.5g").encode()


def post_to_workbench(client, route, **payload):
    """Return the reply of `route`, which must hold a finished search."""
    reply = client.post(route, **payload).raise_for_status().json()
    assert reply["panels"] and not reply["needs_search"]
    return reply


def open_workbench(content):
    """Return a client of a new workbench, and the function that uploads `content` to it."""
    app = build_app()
    client = TestClient(app, f"http://127.0.0.1{app.state.home}data/")
    return client, partial(post_to_workbench, client, "table?name=data.csv", content=content)


def prepare_edit(content):
    client, upload_table = open_workbench(content)
    upload_table()
    return partial(post_to_workbench, client, "edit", json=["assign_slot", "X0", "last"])


def build_workbench_workload(node_count, row_count, seed_count):
    implementations = {
        "first result": Implementation(call, lambda content: open_workbench(content)[1]),
        "change of knowledge": Implementation(call, prepare_edit),
    }
    return Workload(
        f"workbench, mixed {node_count} / 3 / {row_count:,}",
        partial(simulate_csv, node_count, row_count),
        implementations,
        seed_count=seed_count,
        is_timed=True,
    )


WORKLOADS = [build_workbench_workload(10, 2000, 5), build_workbench_workload(60, 20_000, 2)]
EXTRA_WORKLOADS = [
    *map(build_lab_workload, (2, 4, 8)),
    build_report_workload(10, 3, 2000),
    build_report_workload(100, 4, 5000),
    *map(build_picture_workload, (30, 100, 10_000)),
]
