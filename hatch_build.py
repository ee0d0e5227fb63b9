"""The build backend: Hatchling, with a hook that compiles the kernels at install time.

The wheel keeps the tag py3-none-any, because it compiles its kernels on first use wherever the
stored ones do not fit. EQUICLASS_PRECOMPILE=0 omits them.
"""

import os
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from hatchling import build
from hatchling.build import *  # noqa: F403
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

KERNEL_DEPENDENCIES = {"gmpy2", "msgspec", "numba", "numpy", "scipy", "threadpoolctl"}
"""The distributions that the modules with kernels import."""
PACKAGE_PATH = "equiclass/jit/precompiled"
IS_ENABLED = os.environ.get("EQUICLASS_PRECOMPILE") != "0"


def get_requires_for_build_wheel(config_settings=None):
    """Return the requirements for compiling."""
    project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
    return [
        requirement
        for requirement in project["dependencies"]
        if IS_ENABLED and re.match(r"[\w-]+", requirement)[0] in KERNEL_DEPENDENCIES
    ]


def get_requires_for_build_editable(config_settings=None):
    """Return Hatchling's requirements for an editable install, and those for compiling."""
    return build.get_requires_for_build_editable(config_settings) + get_requires_for_build_wheel()


class PrecompileHook(BuildHookInterface):
    """A build hook that compiles every kernel for the build machine's processor."""

    output_directory = None

    def initialize(self, version, build_data):
        """Add the kernels to `build_data`, or to the source tree if `version` is "editable"."""
        if not IS_ENABLED:
            return
        output_path = f"src/{PACKAGE_PATH}"
        if version != "editable":
            self.output_directory = tempfile.TemporaryDirectory()
            output_path = self.output_directory.name
        script = (
            "import sys, pathlib; sys.path.insert(0, 'src');"
            "from equiclass.jit.precompile import compile_package;"
            "compile_package(pathlib.Path(sys.argv[1]))"
        )
        if subprocess.call([sys.executable, "-c", script, output_path], cwd=self.root):
            self.app.display_warning("Compiling failed, so the kernels compile on first use.")
        elif version != "editable":
            build_data["force_include"][output_path] = PACKAGE_PATH

    def finalize(self, version, build_data, artifact_path):
        """Remove the temporary copy of the kernels."""
        if self.output_directory is not None:
            self.output_directory.cleanup()
