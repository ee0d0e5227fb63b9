"""Wall time of the command line, including startup.

The kernels must be compiled already, except for the first run, which uses a copy of the package.
Real tables are in EQUICLASS_DATA.
"""

import compileall
import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import median, quantiles

import equiclass as eq
from benchmarks.cases import build_missingness_transform, simulate_case, simulate_transformed_case
from benchmarks.suites.shapes import simulate_hub_case
from benchmarks.workload import EQUICLASS_LABEL, Implementation, Workload

WORKING_DIRECTORY = tempfile.TemporaryDirectory()
COMMANDS = [
    "--help",
    "class data.graph.txt",
    "discover data.csv",
    "discover groups.csv --group group",
    "discover data.csv --report report.html",
    "demo",
]
EXTRA_COMMANDS = [
    "discover mixed.csv",
    "discover data.csv --method pc",
    "discover data.csv --hidden",
    "direction groups.csv X0 X1 --group group",
    "effect data.csv X0 X1",
    "plan data.graph.txt",
    "compare data.graph.txt groups.graph.txt",
    "convert data.graph.txt --to tetrad",
    "simulate more.csv",
    "audit",
    "lab --no-browser --port 0",
]


def run_command(command, **environment):
    """Run `command` until it exits or, for `lab`, until it prints its URL."""
    arguments = [sys.executable, "-m", "equiclass", *command.split()]
    with subprocess.Popen(
        arguments,
        cwd=WORKING_DIRECTORY.name,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        for line in process.stdout:
            if arguments[3] == "lab" and "http://" in line:
                process.terminate()
                return
    if process.returncode:
        raise RuntimeError(line)


def write_small_files(_):
    for options in ("data.csv", "mixed.csv --kind mixed", "groups.csv --groups 50 --rows 20"):
        if not Path(WORKING_DIRECTORY.name, options.split()[0]).exists():
            run_command(f"simulate {options}")


def install_uncompiled_copy():
    """Copy the package without its compiled kernels; return the environment that selects it."""
    root = Path(tempfile.mkdtemp(dir=WORKING_DIRECTORY.name))
    ignore_compiled = shutil.ignore_patterns("*.nbi", "*.nbc", "precompiled")
    shutil.copytree(Path(eq.__file__).parent, root / "equiclass", ignore=ignore_compiled)
    compileall.compile_dir(root, quiet=1)
    return {
        "PYTHONPATH": str(root),
        "NUMBA_CACHE_DIR": str(root / "cache"),
        "NUMBA_CACHE_LOCATOR_CLASSES": "",
    }


def time_command(command, **environment):
    start_time = time.perf_counter()
    run_command(command, **environment)
    return time.perf_counter() - start_time


def copy_table(source_path, _):
    return Path(shutil.copy(source_path, WORKING_DIRECTORY.name)).name


def time_first_runs(file_name):
    """Return the seconds of the first run, without and with the compilation of an install."""
    command, environment = f"discover {file_name}", install_uncompiled_copy()
    return {
        "first run, uncompiled": time_command(command, **install_uncompiled_copy()),
        "compile": time_command("compile", **environment),
        "first run, compiled": time_command(command, **environment),
        "warm run": median(time_command(command, **environment) for _ in range(3)),
    }


def build_startup_workload(command):
    implementations = {EQUICLASS_LABEL: Implementation(lambda _: run_command(command))}
    return Workload(
        command, write_small_files, implementations, seed_count=2, is_timed=True, core_count=2
    )


def write_large_table(build_case, seed):
    frame = import_module("pandas").DataFrame(build_case(seed).matrix).add_prefix("X")
    frame.to_csv(Path(WORKING_DIRECTORY.name, "large.csv"), index=False, float_format="%.5g")


def read_with_pandas(_):
    script = "import pandas; pandas.read_csv('large.csv')"
    subprocess.run([sys.executable, "-c", script], cwd=WORKING_DIRECTORY.name, check=True)


def build_large_workload(name, build_case):
    implementations = {
        EQUICLASS_LABEL: Implementation(lambda _: run_command("discover large.csv")),
        "method pc": Implementation(lambda _: run_command("discover large.csv --method pc")),
        "reading with pandas": Implementation(read_with_pandas),
    }
    return Workload(
        f"large: {name}",
        partial(write_large_table, build_case),
        implementations,
        is_timed=True,
    )


def run_discover_command(path, group):
    run_command(f"discover {copy_table(path, None)}" + (f" --group {group}" if group else ""))


def list_real_tables(directory, _):
    """Return the path and the group column, or None, of each table in `directory`."""
    paths = sorted(directory.glob("*.csv.gz"))
    read_csv = import_module("pandas").read_csv
    return [(path, "group" if "group" in read_csv(path, nrows=0) else None) for path in paths]


def time_real_tables(discover, tables):
    """Return statistics of the seconds that `discover(path, group)` takes over `tables`."""
    durations = []
    for table in tables:
        start_time = time.perf_counter()
        discover(*table)
        durations.append(time.perf_counter() - start_time)
    return {
        "tables": len(durations),
        "median seconds": median(durations),
        "90th percentile": quantiles(durations, n=10, method="inclusive")[-1],
        "maximum": max(durations),
    }


def build_real_workload(directory, name, discover, is_timed):
    return Workload(
        f"real tables, {name}",
        partial(list_real_tables, directory),
        {EQUICLASS_LABEL: Implementation(partial(time_real_tables, discover))},
        lambda _, statistics: statistics,
        is_timed=is_timed,
    )


WORKLOADS = list(map(build_startup_workload, COMMANDS))
EXTRA_WORKLOADS = [
    *map(build_startup_workload, EXTRA_COMMANDS),
    build_large_workload(
        "scale-free 1,000 / 4 / 2,000",
        partial(simulate_case, 1000, 4, 2000, "continuous", shape="scale-free"),
    ),
    build_large_workload("one hub 1,000 / 2,000", partial(simulate_hub_case, 1000, 1, 2000)),
    build_large_workload("3,000 / 2 / 100", partial(simulate_case, 3000, 2, 100, "continuous")),
    build_large_workload("50 / 14 / 5,000", partial(simulate_case, 50, 14, 5000, "continuous")),
    build_large_workload(
        "nonlinear 80 / 3 / 10,000", partial(simulate_case, 80, 3, 10_000, "nonlinear")
    ),
    build_large_workload("mixed 200 / 3 / 20,000", partial(simulate_case, 200, 3, 20_000, "mixed")),
    build_large_workload("mixed 20 / 3 / 500,000", partial(simulate_case, 20, 3, 500_000, "mixed")),
    build_large_workload(
        "mixed, 10% missing values 100 / 3 / 20,000",
        partial(
            simulate_transformed_case, build_missingness_transform(0.1), 100, 3, 20_000, "mixed"
        ),
    ),
]
if root := os.environ.get("EQUICLASS_DATA"):
    REAL_DIRECTORY = Path(root, "unlabelled")
    WORKLOADS += [
        build_real_workload(
            REAL_DIRECTORY, "Python", lambda path, group: eq.discover(path, group=group), True
        ),
        build_real_workload(REAL_DIRECTORY, "command line", run_discover_command, False),
        Workload(
            "after installing, on wcgs",
            partial(copy_table, Path(root, "tiers", "wcgs.csv.gz")),
            {EQUICLASS_LABEL: Implementation(time_first_runs)},
            lambda _, seconds: seconds,
            core_count=2,
        ),
    ]
