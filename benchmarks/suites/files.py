"""`discover` on files: long streamed ones, wide ones, and scaling in rows and groups."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np

from benchmarks.workload import EQUICLASS_LABEL, Implementation, Workload

# On Linux, ru_maxrss is inherited across exec, whereas VmHWM is reset.
SCRIPT = """
import re, sys, equiclass as eq
result = eq.discover(sys.argv[1], group=sys.argv[2] or None)
print(len(result.graph.edges), re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


class FileCase(NamedTuple):
    directory: tempfile.TemporaryDirectory
    path: Path
    group: str
    edge_count: int


def write_chain_file(row_count, column_count, suffix, group_count, seed):
    """Write a chain with shuffled names; its first mean is 1e9 standard deviations."""
    rng, directory = np.random.default_rng(seed), tempfile.TemporaryDirectory()
    values = rng.standard_normal((column_count, row_count))
    labels = np.arange(row_count) % (group_count or 1)
    for v in range(column_count):
        if group_count:
            values[v] += rng.standard_normal(group_count)[labels]
        if v:
            values[v] = 0.6 * values[v - 1] + 0.8 * values[v]
    values[0] += 1e9
    data = {f"x{name}": column for name, column in zip(rng.permutation(column_count), values)}
    if group_count:
        data["site"] = labels
    path = Path(directory.name) / f"data.{suffix}"
    with duckdb.connect() as connection:
        connection.execute("SET enable_progress_bar = false")
        connection.register("data", data)
        table = connection.table("data")
        (table.write_csv if suffix == "csv" else table.write_parquet)(str(path))
    return FileCase(directory, path, "site" if group_count else "", column_count - 1)


def discover_in_subprocess(case):
    """Run discovery in a subprocess, to include startup time and isolate maximum memory."""
    command = [sys.executable, "-c", SCRIPT, str(case.path), case.group]
    return list(map(int, subprocess.check_output(command).split()))


def compute_metrics(case, output):
    edge_count, peak_kilobytes = output
    return {"extra edges": edge_count - case.edge_count, "subprocess MB": peak_kilobytes / 1024}


def build_workload(row_count, column_count, suffix, group_count=0):
    name = f"{suffix} {row_count:,} x {column_count:,}"
    if group_count:
        name += f" in {group_count:,} groups"
    build_case = partial(write_chain_file, row_count, column_count, suffix, group_count)
    return Workload(
        name,
        build_case,
        {EQUICLASS_LABEL: Implementation(discover_in_subprocess)},
        compute_metrics,
        is_timed=True,
    )


WORKLOADS = []
EXTRA_WORKLOADS = [
    build_workload(100_000, 20, "parquet"),
    build_workload(1_000_000, 20, "parquet"),
    build_workload(10_000_000, 20, "parquet"),
    build_workload(200_000, 20, "csv"),
    build_workload(2_000_000, 20, "csv"),
    build_workload(1000, 5000, "csv"),
    build_workload(2000, 6, "csv", group_count=100),
    build_workload(20_000, 6, "csv", group_count=1000),
]
