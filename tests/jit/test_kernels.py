import math
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

from equiclass.jit import Float64Vector, Struct, jit_kernel
from equiclass.jit.numerics import compute_fast_log


class Accumulator(Struct):
    entries: Float64Vector
    total: float = 0.0


@jit_kernel
def add_logs(accumulator: Accumulator) -> None:
    for entry in accumulator.entries:
        accumulator.total += compute_fast_log(entry)


@pytest.mark.parametrize("value", [1e-300, 1e-9, 0.7071, 0.999999, 1.0, 1.4143, 3.0, 1e200])
def test_kernel_accumulates_accurate_log_in_struct(value):
    noncontiguous_entries = np.array([value, 0.0, value])[::2]
    accumulator = pickle.loads(pickle.dumps(Accumulator(entries=noncontiguous_entries)))
    add_logs(accumulator)
    assert accumulator.total == pytest.approx(2 * math.log(value), rel=1e-14, abs=1e-16)


def test_cache_is_invalidated_by_callee_change(tmp_path):
    header = "from equiclass.jit import jit_inner, jit_kernel\n"
    caller = (
        "from callee import get_base\n"
        "@jit_kernel\ndef double_base() -> int:\n    return 2 * get_base()\n"
    )
    (tmp_path / "caller.py").write_text(header + caller)
    for base in (1, 21):
        (tmp_path / "callee.py").write_text(
            f"{header}@jit_inner\ndef get_base() -> int:\n    return {base}\n"
        )
        command = [sys.executable, "-B", "-c", "import caller; print(caller.double_base())"]
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        assert int(subprocess.check_output(command, cwd=tmp_path, env=environment)) == 2 * base
    assert list(tmp_path.glob("cache/**/*.nbi"))


def test_new_kernel_links_to_cached_kernel(tmp_path):
    header = "from equiclass.jit import jit_kernel\n@jit_kernel\n"
    (tmp_path / "callee.py").write_text(f"{header}def get_base() -> int:\n    return 21\n")
    (tmp_path / "caller.py").write_text(
        f"from callee import get_base\n{header}def double_base() -> int:\n"
        "    return 2 * get_base()\n"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    for program, expected in (
        ("from callee import *; print(get_base(), len(get_base._cache_hits))", b"21 0"),
        ("from caller import *; print(double_base(), len(get_base._cache_hits))", b"42 1"),
    ):
        command = [sys.executable, "-B", "-c", program]
        output = subprocess.check_output(command, cwd=tmp_path, env=environment)
        assert output.strip() == expected


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("corruption", ["emptied", "truncated", "partially zeroed"])
def test_corrupt_cache_is_recompiled(suffix, corruption, tmp_path):
    source = "from equiclass.jit import *\n@jit_kernel\ndef get_one() -> int:\n    return 1\n"
    (tmp_path / "small.py").write_text(source)
    command = [sys.executable, "-B", "-c", "import small; print(small.get_one())"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    corrupt_content = None
    for _ in range(2):
        assert int(subprocess.check_output(command, cwd=tmp_path, env=environment)) == 1
        [file] = tmp_path.glob(f"cache/**/*.{suffix}")
        content = file.read_bytes()
        midpoint = len(content) // 2
        assert content != corrupt_content
        start = midpoint // 2
        corrupt_content = {
            "emptied": b"",
            "truncated": content[:midpoint],
            "partially zeroed": content[:start] + bytes(midpoint) + content[start + midpoint :],
        }[corruption]
        file.write_bytes(corrupt_content)


def test_precompile_process_populates_cache(tmp_path):
    # No precompiled kernel has bounds checks, so the process must compile.
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_BOUNDSCHECK": "1"}
    command = [sys.executable, "-m", "equiclass.jit.precompile", "scores.structure_prior"]
    subprocess.run(command, env=environment, check=True)
    assert list(tmp_path.glob("**/structure_prior._fit_mixture*.nbc"))
