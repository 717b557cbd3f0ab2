"""What a run shows in the terminal."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from bayesfilter_sim.metrics.trajectory import RIGHT_METRES, RIGHT_RADIANS

REDRAW_S = 0.1


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Give a function that takes the share done. It draws only on a terminal."""
    if not sys.stderr.isatty():
        yield lambda share: None
        return
    from rich.console import Console
    from rich.progress import Progress

    # With no thread of its own, drawing is never counted as the filter's time.
    with Progress(console=Console(stderr=True), auto_refresh=False, transient=True) as bar:
        task = bar.add_task(label, total=1.0)
        bar.refresh()
        due = time.monotonic() + REDRAW_S

        def show(share: float) -> None:
            nonlocal due
            if time.monotonic() >= due:
                bar.update(task, completed=share, refresh=True)
                due = time.monotonic() + REDRAW_S

        yield show


def describe(summary: dict[str, Any]) -> str:
    """A few lines on a finished run."""
    scans = summary["scans"]
    shares = ", ".join(f"{name} {count / scans:.1%}" for name, count in summary["status"].items())
    lines = [
        f"scans     {scans:,}, with {summary['updates']:,} filter updates"
        f" in {summary['filter_cpu_s']:.2f} s of CPU",
        f"status    {shares}",
    ]
    if errors := summary["errors"]:
        lines += [
            f"position  RMSE {errors['rmse_m']:.4f} m,"
            f" median {errors['median_m']:.4f}, worst {errors['max_m']:.4f}",
            f"heading   RMSE {errors['rmse_deg']:.2f} degrees,"
            f" median {errors['median_deg']:.2f}, worst {errors['max_deg']:.2f}",
            f"wrong     {errors['wrong']:,} of {errors['poses']:,} reference poses"
            f" (over {RIGHT_METRES:g} m or {math.degrees(RIGHT_RADIANS):g} degrees)",
        ]
    return "\n".join(lines)
