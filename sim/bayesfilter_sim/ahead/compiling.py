"""Compiling the listed kernels."""

import os
import pkgutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from bayesfilter_sim.ahead import lists
from bayesfilter_sim.ahead.signatures import parsed


def compile_list(scenario: str, done: str) -> None:
    """The second process: compile a bundled scenario's kernels, and create the file `done`."""
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as queue:
        for _ in compile_queued(scenario, queue):
            os.write(sys.stdout.fileno(), b".")
    labels = lists()["scenarios"][scenario]
    # The run compiles each of these as it comes to it, so this starts from the other end.
    for label in reversed(labels["start"] + labels["later"]):
        _compile(label)
    Path(done).touch()


def compile_queued(scenario: str, queue: BinaryIO) -> Iterator[str]:
    """Take kernels of the first step until none is left, and yield each once it is compiled."""
    while place := queue.read(1):
        label = lists()["scenarios"][scenario]["first_step"][ord(place)]
        _compile(label)
        yield label


def _compile(label: str) -> None:
    kernel, signature = look_up(label)
    kernel.compile(signature)


def look_up(label: str) -> tuple[Any, tuple[Any, ...]]:
    """A listed kernel and its argument types. Primes tell one kernel's signatures apart."""
    kernel = pkgutil.resolve_name("bayesfilter._kernels." + label.rstrip("'"))
    return kernel, tuple(map(parsed, lists()["kernels"][label]))
