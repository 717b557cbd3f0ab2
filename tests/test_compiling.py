import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import bayesfilter
from bayesfilter._kernels import cache

PROGRAM = """
from bayesfilter.calling import outer
print(outer(1), sum(outer.stats.cache_hits.values()))
"""
KERNEL = "from bayesfilter._kernels.compiling import kernel\n{}\n@kernel()\ndef {}(x): return {}\n"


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


@pytest.mark.parametrize("room", [9, 3000], ids=["for nothing", "for the index alone"])
def test_an_upgrade_on_a_full_disk_never_runs_the_old_kernels(run, room):
    pytest.importorskip("resource")
    full = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))"
    run()
    assert [run("x + 10", before=full), run("x + 10")] == [["11", "0"], ["11", "0"]]


def test_an_edit_that_a_kernel_cannot_reach_does_not_renew_it(run, tmp_path):
    run()
    (tmp_path / "bayesfilter" / "timeline.py").write_text("", encoding="utf-8")
    assert run() == ["2", "1"]


def test_kernels_run_with_nowhere_to_write(run, tmp_path):
    for blocked in tmp_path / "cache", tmp_path / "bayesfilter" / "__pycache__":
        blocked.touch()
    homeless = "import os; os.environ['XDG_CACHE_HOME'] = os.environ['NUMBA_CACHE_DIR']"
    assert run(before=homeless) == ["2", "0"]


def test_the_users_own_cache_setting_is_left_alone(run, tmp_path):
    shown = run(before="import bayesfilter.calling, numba; print(numba.config.CACHE_DIR)")
    assert " ".join(shown[:-2]) == str(tmp_path / "cache")


def test_the_cache_sees_every_import_that_python_does():
    root = Path(bayesfilter.__file__).parent
    for source in root.rglob("*.py"):
        modules = []
        for node in ast.walk(ast.parse(source.read_bytes())):
            if isinstance(node, ast.ImportFrom):
                assert not node.level, f"{source} has a relative import"
                modules += [node.module, *(f"{node.module}.{name.name}" for name in node.names)]
            elif isinstance(node, ast.Import):
                modules += [name.name for name in node.names]
        paths = [root.parent.joinpath(*module.split(".")) for module in modules]
        files = [file for path in paths for file in (path.with_suffix(".py"), path / "__init__.py")]
        ours = {file for file in files if file.is_file() and file.is_relative_to(root)}
        assert ours <= cache.reachable(source)


LEFT_OUT = """
import gc, importlib, pkgutil, numba, bayesfilter
from bayesfilter_sim.cli.commands.compile import command

command()
for module in pkgutil.walk_packages(bayesfilter.__path__, "bayesfilter."):
    if not module.name.startswith("bayesfilter.ros."):
        importlib.import_module(module.name)
kernels = [each for each in gc.get_objects() if type(each) is numba.core.registry.CPUDispatcher]
ours = [each for each in kernels if each.__module__.startswith("bayesfilter")]
# A kernel that only others call is cached inside them.
called = {name for each in ours for name in each.py_func.__code__.co_names}
entries = [each for each in ours if not each.targetoptions.get("no_cpython_wrapper")]
assert len(entries) > 50
print([each.__name__ for each in entries if not each.signatures and each.__name__ not in called])
"""


def test_the_compile_command_leaves_out_no_kernel():
    printed = subprocess.check_output([sys.executable, "-c", LEFT_OUT], text=True)
    assert printed.splitlines()[-1] == "[]"


UNPACKED = """
import bayesfilter as bf
from bayesfilter._kernels.kalman import packing

move = bf.LinearMotion([[1]], 0.1, offset=[0.5])()
reading = bf.LinearSensor([[1]], 0.1)([0.5])
for belief in bf.Grid.uniform(bf.Box([-3], [3], cells=[61])), bf.Particles([[0.0], [1.0]], seed=0):
    belief.predict(move).innovate(reading)
print(len(packing._pack.signatures))
"""


def test_grids_and_particles_compile_no_kalman_kernel_for_linear_models():
    assert subprocess.check_output([sys.executable, "-c", UNPACKED], text=True).strip() == "0"
