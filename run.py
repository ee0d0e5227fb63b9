"""Create a virtual environment, then run the demo, the tests or another development task.

Usage: python run.py TASK [ARGUMENT ...], on Python 3.14 or later. Each Python version has its own
environment. The arguments are passed to the command that the task runs.
"""

import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / f".venv-{sys.version_info.major}.{sys.version_info.minor}"
PIP_INSTALL = "pip", "install", "--quiet", "--no-compile"
"""Most installed modules are never imported, so compiling them all would waste time."""


def run_command(*command, cwd=None, env=None):
    """Run `command`, and exit with its status if it fails."""
    if status := subprocess.call(command, cwd=cwd, env=env):
        sys.exit(status)


def prepare_environment(directory, *installs):
    """Return the interpreter in `directory`, after running `pip install` with each of `installs`.

    An install is skipped if it has run since pyproject.toml last changed. It compiles no kernel,
    since most tasks need few of them.
    """
    python = directory / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        venv.create(directory, with_pip=True)
    configuration = (ROOT / "pyproject.toml").read_bytes()
    for arguments in installs:
        stamp = directory / f"installed-{''.join(filter(str.isalnum, str(arguments)))}"
        if not stamp.exists() or stamp.read_bytes() != configuration:
            print(f"Installing into {directory.name} ...", file=sys.stderr)
            variables = os.environ | {"EQUICLASS_PRECOMPILE": "0"}
            run_command(python, "-m", *PIP_INSTALL, *arguments, cwd=ROOT, env=variables)
            stamp.write_bytes(configuration)
    return python


def run_demo(arguments):
    """Run `equiclass demo`."""
    python = prepare_environment(ENVIRONMENT, ["-e", "."])
    run_command(python, "-m", "equiclass", "demo", *arguments)


def run_tests(arguments):
    """Run the whole test suite on all cores."""
    python = prepare_environment(ENVIRONMENT, ["-e", ".", "--group", "test"])
    # Otherwise each test process would compile the same kernels.
    run_command(python, "-m", "equiclass", "compile")
    run_command(
        python,
        "-m",
        "pytest",
        "-q",
        "-rfEs",
        "-n",
        "auto",
        "--dist=worksteal",
        *arguments,
        cwd=ROOT,
    )


def run_wheel_tests(arguments):
    """Install a built wheel outside the checkout; run a discovery and the compiled code's tests."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        python = prepare_environment(directory / "environment")
        pip = python, "-m", "pip", "--quiet"
        run_command(*pip, "wheel", "--no-deps", "--wheel-dir", directory, ROOT)
        (wheel,) = directory.glob("*.whl")
        run_command(python, "-m", *PIP_INSTALL, wheel, "--group", "wheel-test", cwd=ROOT)
        equiclass = python.with_name("equiclass")
        run_command(equiclass, "simulate", "data.csv", cwd=directory)
        run_command(equiclass, "discover", "data.csv", "--report", "report.html", cwd=directory)
        if any(directory.glob("**/equiclass/**/*.nbc")):
            sys.exit("The wheel compiled a kernel that it should carry.")
        tests = [ROOT / "tests" / package for package in ("jit", "audit")]
        run_command(python, "-m", "pytest", "-q", *tests, *arguments, cwd=directory)


def run_linters(arguments):
    """Run ruff, mypy and import-linter."""
    python = prepare_environment(ROOT / ".venv-lint", ["-e", ".", "--group", "lint"])
    for tool, *options in (
        ["ruff", "check"],
        ["ruff", "format", "--check"],
        ["mypy"],
        ["lint-imports"],
    ):
        run_command(python.with_name(tool), *options, *arguments, cwd=ROOT)


def generate_api_page(arguments):
    """Regenerate docs/api.md from the docstrings."""
    python = prepare_environment(ENVIRONMENT, ["-e", "."])
    run_command(python, ROOT / "docs" / "generate_api.py", *arguments)


def run_benchmarks(arguments):
    """Run the benchmarks beside the peers."""
    if sys.version_info >= (3, 15):
        sys.exit("The benchmarks need Python 3.14: some peers have no build for 3.15.")
    python = prepare_environment(
        ROOT / ".venv-bench",
        ["-e", ".", "--group", "bench"],
        # Its dependencies include CUDA libraries that the timed function does not use.
        ["--no-deps", "graphical-models"],
    )
    # Otherwise each worker process would compile the same kernels.
    run_command(python, "-m", "equiclass", "compile")
    run_command(python, "-m", "benchmarks", *arguments, cwd=ROOT)


def run_calibration(arguments):
    """Refit the constants that come from data, and print them."""
    python = prepare_environment(ENVIRONMENT, ["-e", ".", "--group", "calibration"])
    run_command(python, "-m", "benchmarks.calibration", *arguments, cwd=ROOT)


TASKS = {
    "demo": run_demo,
    "test": run_tests,
    "wheel": run_wheel_tests,
    "lint": run_linters,
    "docs": generate_api_page,
    "bench": run_benchmarks,
    "calibrate": run_calibration,
}

if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(f"Usage: python run.py {'|'.join(TASKS)} [arguments]")
    # Without cached bytecode, each process that a test starts takes seconds longer.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    TASKS[sys.argv[1]](sys.argv[2:])
