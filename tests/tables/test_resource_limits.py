"""Large and sparse files use under 1 GB, and interrupted runs leave no temporary files."""

import os
import signal
import subprocess
import sys

import numpy as np
import openpyxl
import pytest

from equiclass import api
from equiclass.tables import duckdb_scan

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits and signals")

MEMORY_LIMITED_SCRIPT = """
import resource, sys
from equiclass.errors import InputError
from equiclass.tables import files, prepare

# Threads reserve more memory than they use, so RLIMIT_DATA exceeds the asserted maximum RSS.
resource.setrlimit(resource.RLIMIT_DATA, (4 * 10**9,) * 2)
try:
    print(prepare.read_table(sys.argv[1]).values.shape)
except InputError as error:
    print(error)
max_rss = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
assert int(max_rss.split()[1]) < 10**6, max_rss
"""


def read_with_memory_limit(path):
    return subprocess.check_output([sys.executable, "-c", MEMORY_LIMITED_SCRIPT, path], text=True)


def test_wide_file_stays_within_memory_limit(tmp_path):
    values = np.random.default_rng(0).normal(size=(50, 20_000))
    np.savetxt(tmp_path / "wide.csv", values, "%.4f", ",")
    assert "(20000, 50)" in read_with_memory_limit(tmp_path / "wide.csv")


@pytest.mark.parametrize("cell", ["BH1048576", "T1048576"])
def test_sparse_workbook_error_reports_last_cell(cell, tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["a", "b"])
    workbook.active[cell] = 1
    workbook.save(tmp_path / "sparse.xlsx")
    assert cell in read_with_memory_limit(tmp_path / "sparse.xlsx")


def test_cli_reports_memory_error(cli, monkeypatch):
    monkeypatch.setattr(api, "read_table", lambda *_, **__: np.empty(2**50))
    outcome = cli("discover", "data.csv")
    assert outcome.status == 2 and "memory" in outcome.err


@pytest.mark.parametrize("stop_signal", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_signal_removes_temporary_file(stop_signal, tmp_path):
    stop_signal = getattr(signal, stop_signal)
    with subprocess.Popen(
        [sys.executable, "-m", "equiclass", "discover", "-"],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(stop_signal, signal.SIG_DFL),
    ) as process:
        process.stdin.write(b"1,2\n" * 10**6)  # returns once the spool file is being written
        assert list(tmp_path.iterdir())
        process.send_signal(stop_signal)
        assert b"Traceback" not in process.communicate()[1]
    assert (process.returncode, list(tmp_path.iterdir())) == (128 + stop_signal, [])


def test_interrupted_query_raises_keyboard_interrupt():
    previous_handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), duckdb_scan.open_connection("data") as connection:
            connection.execute("SET threads = 1")  # so this thread receives the signal
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            connection.execute("SELECT sum(hash(range)) FROM range(10000000000)").fetchall()
    finally:
        signal.signal(signal.SIGALRM, previous_handler)
