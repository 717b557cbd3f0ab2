"""Mutation testing of the localizer's model: does a wrong constant fail a unit test?

    python benchmarks/wrong_constants.py [MODULE_OR_CONSTANT ...]

Each number in a named constant is doubled, and then halved, one at a time. The tests in
tests/robot/model run against each such mutant in a forked process. For a kernel's constants numba
is switched off, so that nothing is compiled again. The script lists the mutants that pass, and
exits 1 if there are any.
"""

import ast
import importlib
import os
import signal
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).resolve().parents[1]
TESTS = ROOT / "tests/robot/model"
KERNELS = ("beams", "degeneracy", "icp", "outcomes", "places", "probes", "scan_matching")
SOURCES = [
    *sorted((ROOT / "bayesfilter/robot/localization").glob("*.py")),
    *[ROOT / f"bayesfilter/_kernels/robot/{name}.py" for name in KERNELS],
]
# Numbers in these calls are shapes or labels.
SHAPES = ("range", "np.zeros", "np.empty")
# These use beliefs that do not run with numba switched off.
ONLY_COMPILED = ("test_plain_filter.py", "test_rendering.py", "test_start.py")
SECONDS_FOR_EACH = 300


class Mutant(NamedTuple):
    path: Path
    name: str
    number: ast.Constant
    value: float

    def __str__(self):
        return f"{self.path.name} {self.name}: {self.number.value} -> {self.value}"

    def code(self):
        tree = ast.parse(self.path.read_text(encoding="utf-8"))
        for node in ast.walk(tree):
            if isinstance(node, ast.Constant) and position(node) == position(self.number):
                node.value = self.value
        return compile(tree, self.path, "exec")


def position(node):
    return node.lineno, node.col_offset


def numbers(node):
    """The nonzero numbers in an expression, but for exponents, shapes and labels."""
    if isinstance(node, ast.Constant) and type(node.value) in (int, float) and node.value:
        yield node
    elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow):
        yield from numbers(node.left)
    elif not (isinstance(node, ast.Call) and ast.unparse(node.func) in SHAPES):
        for child in ast.iter_child_nodes(node):
            yield from numbers(child)


def mutants(path):
    for statement in ast.parse(path.read_text(encoding="utf-8")).body:
        if not isinstance(statement, ast.Assign):
            continue
        name = ast.unparse(statement.targets[0]).strip("()")
        for number in numbers(statement.value) if name.isupper() else ():
            half = number.value // 2 if isinstance(number.value, int) else number.value / 2
            for value in (2 * number.value, half):
                yield Mutant(path, name, number, value)


def passes(mutant, compiled):
    """Whether the tests pass with a mutant, or with the source as it is if that is None."""
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    signal.alarm(SECONDS_FOR_EACH)
    files = sorted(TESTS.glob("test_*.py"))
    if not compiled:
        os.environ["NUMBA_DISABLE_JIT"] = "1"
        files = [file for file in files if file.name not in ONLY_COMPILED]
    if mutant:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        get_code = SourceFileLoader.get_code
        SourceFileLoader.get_code = lambda loader, name: (
            mutant.code() if Path(loader.path) == mutant.path else get_code(loader, name)
        )
        # The module's own tests are the likeliest to fail, so they go first.
        files.sort(key=lambda file: file.name != f"test_{mutant.path.name}")
    options = ["-qx", "--tb=no", "--disable-warnings", "--noconftest", "-p", "no:cacheprovider"]
    status = pytest.main([*options, *map(str, files)])
    sys.stdout.flush()
    os._exit(status)


def main(wanted):
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    # Imported once here, so that no forked process has to.
    for name in ("scipy.ndimage", "scipy.stats"):
        importlib.import_module(name)
    if not (passes(None, compiled=True) and passes(None, compiled=False)):
        sys.exit("the tests fail with no mutant")
    chosen = [
        mutant
        for path in SOURCES
        for mutant in mutants(path)
        if not wanted or wanted & {path.stem, *mutant.name.split(", ")}
    ]
    survivors = 0
    for mutant in chosen:
        if passes(mutant, compiled="_kernels" not in mutant.path.parts):
            survivors += 1
            print(f"not noticed: {mutant}", flush=True)
    print(f"{len(chosen) - survivors} of {len(chosen)} wrong constants fail a test", flush=True)
    return survivors > 0


if __name__ == "__main__":
    sys.exit(main(set(sys.argv[1:])))
