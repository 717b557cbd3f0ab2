"""One job at a time on another thread, so that the window never waits for the simulation."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager
from functools import cached_property, partial
from queue import SimpleQueue
from typing import Any

Job = Callable[[], Any]


class Worker:
    """A daemon thread. A `ThreadPoolExecutor` would delay quitting until a long compile ended."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Job, Future[Any]] | None] = SimpleQueue()
        self._future: Future[Any] | None = None
        self._since = 0.0
        self.compiled = 0
        """How many kernels the current job has begun to compile."""
        threading.Thread(target=self._work, name="simulation", daemon=True).start()

    @property
    def busy(self) -> bool:
        return self._future is not None

    @property
    def seconds(self) -> float:
        """How long the current job has taken."""
        return time.perf_counter() - self._since if self.busy else 0.0

    def start(self, job: Job) -> None:
        self._future = Future()
        self._since = time.perf_counter()
        self.compiled = 0
        self._jobs.put((job, self._future))

    def finished(self, timeout: float) -> Future[Any] | None:
        """The current job, if it ends within `timeout` seconds."""
        future = self._future
        if future is None or not wait([future], timeout).done:
            return None
        self._future = None
        return future

    def close(self) -> None:
        self._jobs.put(None)

    def _work(self) -> None:
        for job, future in iter(self._jobs.get, None):
            try:
                with self._counting():
                    result = job()
            except BaseException as error:
                future.set_exception(error)
            else:
                future.set_result(result)

    @cached_property
    def _counting(self) -> Callable[[], AbstractContextManager[None]]:
        """Makes a context in which each start of a numba compile adds 1 to `compiled`."""
        from numba.core import event

        worker = self

        class Counter(event.Listener):  # type: ignore[misc]
            def on_start(self, _: object) -> None:
                worker.compiled += 1

            def on_end(self, _: object) -> None:
                pass

        return partial(event.install_listener, "numba:compile", Counter())
