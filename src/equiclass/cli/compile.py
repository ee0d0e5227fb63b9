"""The `equiclass compile` command."""

import os
from typing import Annotated

from typer import Option

from equiclass.cli.options import show_progress
from equiclass.errors import InputError, validate_parameter


def run_compile_command(
    threads: Annotated[
        int | None, Option(help="The number of processes; by default one per core, at most 8.")
    ] = None,
) -> None:
    """Compile all kernels ahead, for images and CI, so that no later run compiles."""
    from equiclass.jit.precompile import PRECOMPILED_DIRECTORY, compile_package

    validate_parameter("threads", threads, threads is None or threads >= 1, "at least 1")
    directory = PRECOMPILED_DIRECTORY
    is_writable = os.access(directory if directory.exists() else directory.parent, os.W_OK)
    try:
        with show_progress() as progress:
            kernel_count = compile_package(directory if is_writable else None, threads, progress)
    except OSError as error:
        raise InputError(
            f"Can't store the compiled code: {error}. Set NUMBA_CACHE_DIR to a writable directory."
        ) from None
    location = directory if is_writable else "Numba's cache, because the installation is read-only"
    print(f"All {kernel_count} kernels are compiled. They are stored in {location}.")
