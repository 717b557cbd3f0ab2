"""What the library benchmarks share. Import it before numpy, so that BLAS starts on one thread.

A benchmark module has a `rows()` that checks that the results agree and yields one `compare(...)`
for each row, and ends with `report(rows())`. The two sides run in turn, several times over, and
each side's best CPU time counts.
"""

import os
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"):
    os.environ[name] = "1"
for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(name, None)


class Row(NamedTuple):
    """Seconds for one piece of work, and the ratio to reach: None where it is only shown."""

    work: str
    peer: str
    ours: float
    theirs: float
    target: float | None = 2.0

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours

    @property
    def missed(self) -> bool:
        return self.target is not None and self.ratio < self.target


def best_times(*functions: Callable[[], object], repeats: int = 7) -> list[float]:
    """Each function's least CPU seconds, over interleaved calls. Warm them up first."""
    best = [float("inf")] * len(functions)
    for _ in range(repeats):
        for index, function in enumerate(functions):
            start = time.process_time()
            function()
            best[index] = min(best[index], time.process_time() - start)
    return best


def compare(
    work: str,
    peer: str,
    ours: Callable[[], object],
    theirs: Callable[[], object],
    *,
    steps: int = 1,
    repeats: int = 7,
    target: float | None = 2.0,
) -> Row:
    """Time both sides. Where one call does `steps` steps, the row shows the time of one."""
    our_time, their_time = best_times(ours, theirs, repeats=repeats)
    return Row(work, peer, our_time / steps, their_time / steps, target)


def yardstick() -> float:
    """CPU seconds for a fixed scalar workload, to carry timings between machines."""

    def workload() -> None:
        total = 0.0
        for k in range(2_000_000):
            total += k * 0.5

    return best_times(workload, repeats=5)[0]


def duration(seconds: float) -> str:
    return f"{seconds * 1e6:.2f} us" if seconds < 1e-3 else f"{seconds * 1e3:.1f} ms"


def report(rows: Iterable[Row]) -> int:
    """Print a Markdown table as the rows arrive. Returns an exit status: 1 if any row missed."""
    line = "| {:<58} | {:<14} | {:>10} | {:>10} | {:>6} | {:<10} |"
    print(f"One yardstick is {duration(yardstick())}.\n")
    print(line.format("work", "peer", "ours", "theirs", "ratio", "target"))
    print(line.format(*("-" * width for width in (58, 14, 10, 10, 6, 10))))
    missed = False
    for row in rows:
        target = (
            "" if row.target is None else f"{row.target:g}x {'MISSED' if row.missed else 'met'}"
        )
        times = duration(row.ours), duration(row.theirs)
        print(line.format(row.work, row.peer, *times, f"{row.ratio:.2f}x", target), flush=True)
        missed |= row.missed
    return int(missed)
