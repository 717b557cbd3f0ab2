"""A plug-in filter whose errors are known beforehand, and which a test can watch and hold up."""

import os
import time
from pathlib import Path
from typing import NamedTuple

from bayesfilter_sim import FilterSpec


class Guess(NamedTuple):
    mean: list
    cov: list

    def predict(self, move):
        return self

    def innovate(self, reading):
        return self


class Off(FilterSpec):
    """Stays `by` metres from the true start, along x."""

    by: float = 0.25
    crash: bool = False
    diary: str | None = None
    """A folder. Each run adds its process id to `runs`, and waits once that has `gate` lines."""

    def initial(self, setup):
        if self.diary:
            runs, gate = Path(self.diary, "runs"), Path(self.diary, "gate")
            with runs.open("a", encoding="utf-8") as file:
                file.write(f"{os.getpid()}\n")
            late, end = len(runs.read_bytes().split()), time.monotonic() + 120
            while late >= gate_of(gate) and time.monotonic() < end:
                time.sleep(0.02)
        if self.crash:
            raise RuntimeError("the [bold]wheel[/bold] fell off")
        mean, cov = setup.prior.mean.tolist(), setup.prior.cov.tolist()
        return Guess([mean[0] + self.by, *mean[1:]], cov)


def gate_of(file):
    try:
        return int(file.read_bytes())
    except FileNotFoundError:
        return float("inf")
