import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import bayesfilter

PROGRAM = """
from bayesfilter.calling import outer
print(outer(1), sum(outer.stats.cache_hits.values()))
"""
KERNEL = "from bayesfilter.compiling import kernel\n{}\n@kernel()\ndef {}(x): return {}\n"


@pytest.fixture
def run(tmp_path):
    """Runs a kernel that calls one in another file. Gives its result, and 1 if it was cached."""
    library = tmp_path / "bayesfilter"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(bayesfilter.__file__).parent, library, ignore=ignored)
    caller = KERNEL.format("from bayesfilter.called import inner", "outer", "inner(x)")
    (library / "calling.py").write_text(caller, encoding="utf-8")

    def run(inner="x + 1", before=""):
        (library / "called.py").write_text(KERNEL.format("", "inner", inner), encoding="utf-8")
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", "-c", before + PROGRAM]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    return run


def test_an_upgrade_renews_the_kernels_that_call_what_changed(run):
    assert [run(), run(), run("x + 10")] == [["2", "0"], ["2", "1"], ["11", "0"]]


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_cache_left_empty_by_a_power_cut_is_rebuilt(run, tmp_path, pattern):
    run()
    for file in (tmp_path / "cache").rglob(pattern):
        file.write_bytes(b"")
    assert [run(), run()] == [["2", "0"], ["2", "1"]]


def test_kernels_run_on_a_full_disk(run):
    pytest.importorskip("resource")
    assert (
        run(before="import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (9, 9))")[0] == "2"
    )
