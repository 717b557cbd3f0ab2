"""Where compiled kernels are kept, safe against upgrades, full disks and power cuts.

numba renews a kernel only when its own file changes, though the compiled code also holds the
kernels and constants of other files. So each file's kernels are kept in a folder that is named
after all the source they can reach, and other source never finds them.
"""

import re
import shutil
import sys
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numba

from bayesfilter._kernels.folders import cache_folder, digest

# A pattern, since parsing every file with `ast` would slow each start. A test compares the two.
_IMPORT = re.compile(r"^ *(?:from|import) (bayesfilter[\w.]*)(?: import (\([^)]*\)|.*))?", re.M)
_setting_lock = threading.Lock()


def cached(jit: Callable[..., Any], function: Callable[..., Any]) -> Any:
    """``jit(function)``, cached on disk. Whatever goes wrong with the cache costs a compile."""
    with _setting_lock:
        users_folder = numba.config.CACHE_DIR
        folder = _folder(Path(function.__code__.co_filename), users_folder)
        if folder is None or numba.config.DISABLE_JIT:
            return jit(function)
        # numba reads this setting as it decorates, so the user's own functions never see it.
        numba.config.CACHE_DIR = str(folder)
        try:
            compiled = jit(function, cache=True)
        except RuntimeError:  # numba could write nowhere
            return jit(function)
        finally:
            numba.config.CACHE_DIR = users_folder
    if not Path(compiled.stats.cache_path).is_relative_to(folder):
        return jit(function)  # numba fell back on a folder that other releases share
    compiled.compile = _forgiving(compiled.compile, folder)
    return compiled


def reachable(source: Path) -> set[Path]:
    """This file, and those of the project that it imports, directly or not."""
    found = {source}
    waiting = [source]
    while waiting:
        new = _imported_by(waiting.pop()) - found
        found |= new
        waiting += new
    return found


def _forgiving(compile_for: Callable[[Any], Any], folder: Path) -> Callable[[Any], Any]:
    def compile_despite_cache(signature: Any) -> Any:
        # Loading may fail, and then saving. numba keeps in memory what it could not save.
        for _ in ("load", "save"):
            try:
                return compile_for(signature)
            except (OSError, EOFError, UnpicklingError):
                shutil.rmtree(folder, ignore_errors=True)
        return compile_for(signature)

    return compile_despite_cache


@cache
def _folder(source: Path, users_folder: str) -> Path | None:
    """A writable folder for this file's kernels, or None."""
    if not source.is_file():
        return None
    texts = [_text(file) for file in sorted(reachable(source))]
    return cache_folder(source, digest(numba.__version__, *texts), users_folder)


@cache
def _imported_by(source: Path) -> set[Path]:
    files = set()
    for module, names in _IMPORT.findall(_text(source)):
        package, *parts = module.split(".")
        for root in getattr(sys.modules.get(package), "__path__", ()):
            path = Path(root, *parts)
            files |= {path.with_suffix(".py"), path / "__init__.py"}
            if path.is_dir():
                for name in re.findall(r"\w+", names):
                    files |= {path / f"{name}.py", path / name / "__init__.py"}
    return set(filter(Path.is_file, files))


@cache
def _text(source: Path) -> str:
    return source.read_text(encoding="utf-8")
