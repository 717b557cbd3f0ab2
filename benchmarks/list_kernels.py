"""List the kernels that each bundled scenario calls: ``python benchmarks/list_kernels.py``.

This rewrites `sim/bayesfilter_sim/ahead/lists.json`, from which a second process compiles them on
a first run. Run it after changing a kernel's name or arguments, or a bundled scenario.
"""

import importlib
import json
import multiprocessing
import pkgutil

from numba.extending import is_jitted

from bayesfilter import _kernels
from bayesfilter_sim import ahead
from bayesfilter_sim.ahead.signatures import parsed, written
from bayesfilter_sim.engine.runner import Run
from bayesfilter_sim.scenario.catalog import bundled_scenarios


def all_kernels():
    for found in pkgutil.walk_packages(_kernels.__path__, f"{_kernels.__name__}."):
        for value in vars(importlib.import_module(found.name)).values():
            if is_jitted(value) and value.__module__ == found.name:
                yield value


def noting(kernel, calls):
    """The kernel's `compile`, which also adds its name and argument types to `calls`."""
    compile_for = kernel.compile

    def compile_and_note(signature):
        arguments = list(map(written, signature))
        assert tuple(map(parsed, arguments)) == tuple(signature), signature
        module = kernel.__module__.removeprefix(f"{_kernels.__name__}.")
        calls.append((f"{module}:{kernel.__name__}", arguments))
        return compile_for(signature)

    return compile_and_note


def run(path):
    for _ in Run(path):
        pass


def calls_of(path):
    """The kernels that Python calls up to the first step, and those that it calls later.

    It needs a new process and a full cache, where no kernel is compiled for another kernel's sake.
    """
    calls = []
    for kernel in set(all_kernels()):
        kernel.compile = noting(kernel, calls)
    counts = [len(calls) for _ in Run(path)]
    return {"first_step": calls[: counts[0]], "later": calls[counts[0] :]}


def listed(paths):
    with multiprocessing.Pool(1, maxtasksperchild=1) as pool:
        pool.map(run, paths.values(), chunksize=1)
        calls = pool.map(calls_of, paths.values(), chunksize=1)
    kernels = {}

    def label_of(call):
        """The kernel's name, with a prime for each other signature that came before."""
        label, arguments = call
        while kernels.setdefault(label, arguments) != arguments:
            label += "'"
        return label

    scenarios = {}
    for (name, path), parts in zip(paths.items(), calls, strict=True):
        scenarios[name] = {"traits": sorted(ahead.traits(path))}
        scenarios[name] |= {part: list(map(label_of, each)) for part, each in parts.items()}
    return {"kernels": dict(sorted(kernels.items())), "scenarios": scenarios}


def table(rows):
    """JSON with one row to a line."""
    lines = [f"  {json.dumps(key)}: {json.dumps(row)}" for key, row in rows.items()]
    return "{\n" + ",\n".join(lines) + "\n}"


if __name__ == "__main__":
    tables = [f'"{name}": {table(rows)}' for name, rows in listed(bundled_scenarios()).items()]
    ahead.LISTS.write_text("{" + ", ".join(tables) + "}\n", encoding="utf-8")
