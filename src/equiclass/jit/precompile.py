"""Compilation ahead of use, in several processes, because Numba compiles on one thread.

`compile_package` compiles every kernel. That covers every run, because a kernel is a module-level
function with exactly one signature.

Without it, background processes fill the disk cache with the kernels of a run's later stages while
the main process compiles those of the first. If a background process fails or finishes late, the
main process compiles the kernel itself.
"""

import atexit
import gc
import os
import re
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

PRECOMPILED_DIRECTORY = Path(__file__).with_name("precompiled")
"""The directory of the compiled kernels that belong to the installation."""

_scheduled_batches: list[Sequence[str]] = []


def list_kernel_modules() -> list[str]:
    """Return the modules that define kernels, relative to `equiclass`, the largest first.

    They are found in the source text, so that no optional dependency is imported.
    """
    root = Path(__file__).parent.parent
    paths = [path for path in root.rglob("*.py") if re.search(rb"(?m)^@jit_", path.read_bytes())]
    paths.sort(key=lambda path: (-path.stat().st_size, path))
    return [".".join(path.relative_to(root).with_suffix("").parts) for path in paths]


def list_kernels(module_name: str) -> list[Any]:
    """Return the kernels and callbacks that `equiclass.<module_name>` defines."""
    module = import_module(f"equiclass.{module_name}")
    return [
        member
        for member in vars(module).values()
        if getattr(type(member), "is_cached_on_disk", False)
        and member.__module__ == module.__name__
    ]


def export_kernels(module_name: str, output_directory: Path | None) -> int:
    """Compile and store the kernels of `module_name`, and return their number."""
    kernels = list_kernels(module_name)
    for kernel in kernels:
        kernel.export(output_directory)
    return len(kernels)


def compile_package(
    output_directory: Path | None,
    process_count: int | None = None,
    report_progress: Callable[[str], None] = lambda status: None,
) -> int:
    """Compile every kernel that is not stored yet, and return the number of all kernels.

    The kernels are copied to `output_directory`, unless it is None. `process_count` defaults to the
    number of cores. Raise `OSError` if a kernel cannot be stored.
    """
    from concurrent.futures import ProcessPoolExecutor, as_completed
    from multiprocessing import get_context

    if output_directory is not None:
        output_directory.mkdir(exist_ok=True)
    module_names, kernel_count = list_kernel_modules(), 0
    # A process that has loaded LLVM cannot fork safely. Each process imports Numba, so more than 8
    # gain nothing.
    process_count = process_count or min(os.process_cpu_count() or 1, 8)
    with ProcessPoolExecutor(process_count, get_context("spawn"), gc.disable) as pool:
        try:
            futures = [pool.submit(export_kernels, name, output_directory) for name in module_names]
            for done_count, future in enumerate(as_completed(futures), 1):
                kernel_count += future.result()
                report_progress(f"compiled {done_count} of {len(futures)} modules")
        except BaseException:
            pool.kill_workers()
            raise
    return kernel_count


def schedule_precompilation(module_names: Sequence[str], process_count: int) -> None:
    """Distribute `module_names` over at most `process_count` background processes.

    The processes start only on a later cache miss. The names are relative to the `equiclass`
    package.
    """
    _scheduled_batches[:] = [
        module_names[i::process_count] for i in range(min(process_count, len(module_names)))
    ]


@cache
def _start_process(module_names: Sequence[str]) -> None:
    """Start, once per batch, a process that compiles the kernels of `module_names`."""
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, *module_names],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    atexit.register(process.wait)
    atexit.register(process.kill)


def start_precompilation() -> None:
    """Start the scheduled precompilation processes that have not been started yet."""
    # In a frozen application, sys.executable is not a Python interpreter.
    if not sys.executable or hasattr(sys, "frozen"):
        return
    for module_names in _scheduled_batches:
        _start_process(module_names)


if __name__ == "__main__":
    gc.disable()
    for module_name in sys.argv[1:]:
        export_kernels(module_name, None)
