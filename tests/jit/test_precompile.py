import gc
import re
from pathlib import Path

import pytest
from numba.core.dispatcher import Dispatcher
from numba.core.event import install_recorder

import equiclass
from equiclass.jit import cache, jit_kernel, precompile
from equiclass.jit.cache import Target


def add_one(value: int) -> int:
    return value + 1


def count_compilations(function):
    """Call a new kernel of `function`, and return how many functions Numba compiled."""
    with install_recorder("numba:compile") as recorder:
        assert jit_kernel(function)(1) == 2
    return len(recorder.buffer) // 2


@pytest.fixture
def precompiled_file(tmp_path, monkeypatch):
    """The exported kernel of `add_one`, in an installation that has no writable cache."""
    jit_kernel(add_one).export(tmp_path)
    monkeypatch.setattr(cache, "PRECOMPILED_DIRECTORY", tmp_path)
    monkeypatch.setattr(cache.KernelCache, "_numba_cache", None)
    monkeypatch.setattr(cache, "start_precompilation", lambda: None)
    (path,) = tmp_path.iterdir()
    return path


def test_precompiled_kernel_loads_without_compilation(precompiled_file):
    assert count_compilations(add_one) == 0


def test_corrupt_precompiled_kernel_is_recompiled(precompiled_file):
    content = bytearray(precompiled_file.read_bytes())
    content[len(content) // 2] ^= 1
    precompiled_file.write_bytes(content)
    assert count_compilations(add_one) == 1


@pytest.mark.parametrize(
    ("attribute", "value"),
    [
        ("numba.__version__", "0.0"),
        ("sys.implementation.cache_tag", "other-1"),
        ("numba.core.codegen.CPUCodegen.magic_tuple", lambda _: ("other", "other", "")),
    ],
)
def test_kernel_for_other_platform_is_recompiled(attribute, value, precompiled_file, monkeypatch):
    monkeypatch.setattr(attribute, value)
    assert count_compilations(add_one) == 1


def test_export_fails_if_kernel_cannot_be_stored(precompiled_file):
    precompiled_file.unlink()
    with pytest.raises(OSError, match="add_one"):
        jit_kernel(add_one).export(None)


@pytest.mark.parametrize(
    ("cpu_name", "features", "expected"),
    [
        ("znver3", "+avx2,-avx512f,+fma", True),
        ("generic", "", True),
        ("generic", "+avx2", True),
        ("generic", "+avx512f", False),
        ("znver3", "+avx2,+avx512f", False),
        ("skylake", "+avx2", False),
    ],
)
def test_target_runs_only_supported_instructions(cpu_name, features, expected):
    host = Target("x86_64-linux", "znver3", "+avx2,-avx512f,+fma")
    assert host.can_run(Target("x86_64-linux", cpu_name, features)) == expected


def test_every_kernel_is_listed_for_compilation():
    listed = {
        kernel
        for name in precompile.list_kernel_modules()
        for kernel in precompile.list_kernels(name)
    }
    loaded = {
        dispatcher
        for dispatcher in gc.get_objects()
        if issubclass(type(dispatcher), Dispatcher)
        and dispatcher.__module__.startswith("equiclass.")
        and not dispatcher.targetoptions.get("no_cpython_wrapper")
    }
    assert loaded <= listed
    assert len(listed) > 50


def test_source_compiles_only_through_module_level_decorators():
    root = Path(equiclass.__file__).parent
    other_compilation = re.compile(
        r"^ +@jit_|\bjit_(kernel|locked_kernel|callback|inner)\("
        r"|^\s*import numba|^\s*from numba\S* import (?!(types|intrinsic)$)",
        re.MULTILINE,
    )
    paths = [path for path in root.rglob("*.py") if path.parent.name != "jit"]
    assert [path for path in paths if other_compilation.search(path.read_text("utf-8"))] == []


def test_compile_command_exports_kernels(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(precompile, "PRECOMPILED_DIRECTORY", tmp_path / "precompiled")
    monkeypatch.setattr(precompile, "list_kernel_modules", lambda: ["graphs.chordal"])
    result = cli("compile", "--threads", 1)
    kernel_count = len(precompile.list_kernels("graphs.chordal"))
    assert result.status == 0
    assert f"All {kernel_count} kernels" in result.out
    assert len(list(tmp_path.glob("precompiled/*.bin"))) == kernel_count > 0
    assert cli("compile", "--threads", 0).status == 2
