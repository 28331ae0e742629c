"""Compiles the hot loops at install: every module of spamd that imports cython.

If that fails, as without a compiler, the install goes on and the same source runs interpreted.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# Bounds checks stay on: these loops read hostile mail. Without fused arithmetic, results equal the interpreter's.
_CYTHONIZE = ["-m", "Cython.Build.Cythonize", "--inplace", "--quiet", "-3", "--directive=infer_types=True"]
_C_FLAGS = "-O3 -g0 -ffp-contract=off"


def _compile(modules: list[Path], folder: Path) -> bool:
    flags = f"{os.environ.get('CFLAGS', '')} {_C_FLAGS}"
    command = [sys.executable, *_CYTHONIZE, f"--parallel={os.cpu_count() or 1}", *map(str, modules)]
    return subprocess.run(command, cwd=folder, env=os.environ | {"CFLAGS": flags}).returncode == 0


class Hook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # In a copy, so that nothing from an earlier build can get into this one.
        self._scratch = tempfile.TemporaryDirectory()
        root, copy = Path(self.root), Path(self._scratch.name)
        shutil.copytree(root / "spamd", copy / "spamd", ignore=shutil.ignore_patterns("*.so"))
        hot = [path.relative_to(copy) for path in copy.rglob("*.py") if b"\nimport cython\n" in path.read_bytes()]
        if version == "editable":
            for stale in (root / "spamd").rglob("*.so"):
                stale.unlink()
        if not _compile(hot, copy):
            self.app.display_warning("The hot loops could not be compiled. They will run interpreted, and slowly.")
            return
        for built in (copy / "spamd").rglob("*.so"):
            if version == "editable":
                shutil.copy(built, root / built.relative_to(copy))
            else:
                build_data["force_include"][str(built)] = str(built.relative_to(copy))
                build_data.update(pure_python=False, infer_tag=True)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
