"""Choosing a folder in the cache of kernels. It needs no numba."""

import hashlib
import os
import shutil
from pathlib import Path

import platformdirs


def cache_folder(source: Path, version: str, users_folder: str) -> Path | None:
    """A writable folder for one version of a source file, whose other versions' are removed.

    None if there is nowhere to write, as in a locked-down container.
    """
    roots = [Path(users_folder)] if users_folder else []
    roots += [source.parent / "__pycache__", platformdirs.user_cache_path("numba", False)]
    for root in roots:
        folder = root / f"bayesfilter-{source.stem}-{digest(str(source))}" / version
        try:
            folder.mkdir(parents=True, exist_ok=True)
            outdated = set(folder.parent.iterdir()) - {folder}
        except OSError:
            continue
        if os.access(folder, os.W_OK):
            for each in outdated:
                shutil.rmtree(each, ignore_errors=True)
            return folder
    return None


def digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:12]
