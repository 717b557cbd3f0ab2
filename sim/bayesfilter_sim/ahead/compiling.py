"""Compiling the listed kernels."""

import pkgutil
import sys
from pathlib import Path
from typing import Any

from bayesfilter_sim.ahead import END, labels, lists
from bayesfilter_sim.ahead.signatures import parsed


def compile_queue(done: str) -> None:
    """The second process: compile and echo each kernel on its input, and create the file `done`."""
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as queue:
        while place := queue.read(1):
            if place == END:
                continue
            compile_listed(ord(place))
            sys.stdout.buffer.write(place)
            sys.stdout.flush()
    Path(done).touch()


def compile_listed(place: int) -> None:
    kernel, signature = look_up(labels()[place])
    kernel.compile(signature)


def look_up(label: str) -> tuple[Any, tuple[Any, ...]]:
    """A listed kernel and its argument types. Primes tell one kernel's signatures apart."""
    kernel = pkgutil.resolve_name("bayesfilter._kernels." + label.rstrip("'"))
    return kernel, tuple(map(parsed, lists()["kernels"][label]))
