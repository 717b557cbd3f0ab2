"""The work of the second process."""

import gc
import pkgutil
from pathlib import Path
from typing import Any

from bayesfilter_sim.ahead import lists
from bayesfilter_sim.ahead.signatures import parsed


def compile_list(scenario: str, done: str) -> None:
    """Compile a bundled scenario's kernels, and then create the file `done`."""
    # Compiling makes many objects and frees few, and this process is short-lived.
    gc.disable()
    labels = lists()["scenarios"][scenario]
    for part in "first_step", "later":
        for label in reversed(labels[part]):
            kernel, signature = look_up(label)
            kernel.compile(signature)
    Path(done).touch()


def look_up(label: str) -> tuple[Any, tuple[Any, ...]]:
    """A listed kernel and its argument types. Primes tell one kernel's signatures apart."""
    kernel = pkgutil.resolve_name("bayesfilter._kernels." + label.rstrip("'"))
    return kernel, tuple(map(parsed, lists()["kernels"][label]))
