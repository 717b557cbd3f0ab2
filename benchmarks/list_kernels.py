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
from bayesfilter_sim.viewer.playback.request import PlaybackRequest
from bayesfilter_sim.viewer.playback.session import Session
from bayesfilter_sim.viewer.playback.snapshot import take_snapshot

# Pictures are slow, so they are made of this many first steps, and then of one step in so many.
PICTURES = 20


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


def watched(path):
    """Run a scenario as the window does, and yield at each step from 0."""
    session = Session(Run(path))
    for step in range(session.run.source.steps + 1):
        session.go_to(step)
        if step < PICTURES or step % PICTURES == 0:
            take_snapshot(session, PlaybackRequest(step), exact=False)
        yield


def run(path):
    for _ in watched(path):
        pass


def calls_of(path):
    """The kernels that Python calls to start a run, in its first step, and later.

    It needs a new process and a full cache, where no kernel is compiled for another kernel's sake.
    """
    calls = []
    for kernel in set(all_kernels()):
        kernel.compile = noting(kernel, calls)
    started, stepped, *_ = [len(calls) for _ in watched(path)]
    parts = calls[:started], calls[started:stepped], calls[stepped:]
    return [sorted(part, key=size_of, reverse=True) for part in parts]


def size_of(call):
    """The length of the bytecode of a kernel and of all that it calls, as a guide to its cost."""
    waiting = [pkgutil.resolve_name(f"{_kernels.__name__}.{call[0]}")]
    found = set()
    while waiting:
        function = waiting.pop().py_func
        if function not in found:
            found.add(function)
            named = map(function.__globals__.get, function.__code__.co_names)
            waiting += filter(is_jitted, named)
    return sum(len(function.__code__.co_code) for function in found)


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
        for part, each in zip(ahead.PARTS, parts, strict=True):
            scenarios[name][part] = list(map(label_of, each))
    return {"kernels": dict(sorted(kernels.items())), "scenarios": scenarios}


def table(rows):
    """JSON with one row to a line."""
    lines = [f"  {json.dumps(key)}: {json.dumps(row)}" for key, row in rows.items()]
    return "{\n" + ",\n".join(lines) + "\n}"


if __name__ == "__main__":
    tables = [f'"{name}": {table(rows)}' for name, rows in listed(bundled_scenarios()).items()]
    ahead.LISTS.write_text("{" + ", ".join(tables) + "}\n", encoding="utf-8")
