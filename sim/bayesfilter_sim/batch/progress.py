"""Progress on standard error: a bar on a terminal, and a line now and then in a CI log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich import progress
from rich.console import Console
from typing_extensions import Self

from bayesfilter_sim.reports.console import note

LINE_EVERY_S = 5.0


class Progress:
    """Counts runs from `done` to `total` while it is entered."""

    def __init__(self, total: int, done: int = 0) -> None:
        self.total = total
        self.done = done
        self._first = done
        self._start = time.monotonic()
        self._due = self._start + LINE_EVERY_S
        self._bar = progress.Progress(
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            "runs",
            progress.TimeRemainingColumn(),
            console=Console(stderr=True, quiet=not sys.stderr.isatty()),
            refresh_per_second=4,
            transient=True,
            redirect_stdout=False,
            disable=not sys.stderr.isatty(),
        )
        self._task = self._bar.add_task("", total=total, completed=done)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.stop()

    def advance(self) -> None:
        """Count one more."""
        self.done += 1
        now = time.monotonic()
        self._bar.advance(self._task)
        if self._bar.disable and now >= self._due and self.done < self.total:
            # Ever less often, so that a night's run does not flood the log.
            self._due = now + max(LINE_EVERY_S, (now - self._start) / 20)
            left = (now - self._start) * (self.total - self.done) / (self.done - self._first)
            remark = f"about {timedelta(seconds=round(left))} left"
            note(f"{self.done:,} of {self.total:,} runs, {remark}")

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """Take the bar away while the block prints."""
        self._bar.stop()
        yield
        self._bar.start()
