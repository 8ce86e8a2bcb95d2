"""The setuptools build backend, preceded by compilation of the Numba kernels, which needs no C compiler.

Compilation takes a minute or two. With HALFMOVE_PREBUILD=0 it is skipped, and each command compiles its kernels on
first use.
"""

import os
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path
from typing import Any

from setuptools import build_meta
from setuptools.build_meta import *  # noqa: F403 (the hooks that are not overridden)

_PREBUILT_DIRECTORY = Path("src/halfmove/prebuilt")
_IS_PREBUILD_ENABLED = os.environ.get("HALFMOVE_PREBUILD") != "0"


def get_requires_for_build_wheel(config_settings: dict[str, Any] | None = None) -> list[str]:
    """Return the runtime dependencies that compilation needs. `config_settings` is ignored."""
    dependencies = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]["dependencies"]
    return [name for name in dependencies if _IS_PREBUILD_ENABLED and not name.startswith("altair")]


get_requires_for_build_editable = get_requires_for_build_wheel


def build_wheel(
    wheel_directory: str, config_settings: dict[str, Any] | None = None, metadata_directory: str | None = None
) -> str:
    """Build a wheel in `wheel_directory`, tagged with this interpreter and platform if it contains machine code.

    `config_settings` and `metadata_directory` are passed to setuptools.
    """
    _compile_kernels()
    if _PREBUILT_DIRECTORY.is_dir():
        tags = [
            f"--python-tag=cp{sysconfig.get_config_var('py_version_nodot')}",
            f"--plat-name={sysconfig.get_platform()}",
        ]
        config_settings = {**(config_settings or {}), "--build-option": tags}
    return build_meta.build_wheel(wheel_directory, config_settings, metadata_directory)


def build_editable(
    wheel_directory: str, config_settings: dict[str, Any] | None = None, metadata_directory: str | None = None
) -> str:
    """Build an editable wheel in `wheel_directory`, passing `config_settings` and `metadata_directory` on."""
    _compile_kernels()
    return build_meta.build_editable(wheel_directory, config_settings, metadata_directory)


def _compile_kernels() -> None:
    """Run `halfmove.warm_up`. A failure only defers compilation to first use, so it does not fail the build."""
    python_path = os.pathsep.join(filter(None, [str(Path("src").resolve()), os.environ.get("PYTHONPATH")]))
    if _IS_PREBUILD_ENABLED:
        environment = os.environ | {"PYTHONPATH": python_path}
        subprocess.run([sys.executable, "-m", "halfmove.warm_up"], env=environment, check=False)
