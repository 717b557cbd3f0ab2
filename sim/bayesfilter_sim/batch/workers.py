"""Where tasks run: in this process, or in a pool that is given only a few at a time."""

import gc
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import cache, lru_cache, partial
from multiprocessing import Pipe, resource_tracker
from typing import TYPE_CHECKING, Any

from bayesfilter_sim.batch.tasks import Pool, Task, TaskResult, perform, perform_packed
from bayesfilter_sim.batch.threads import ONE_THREAD

if TYPE_CHECKING:
    from bayesfilter_sim.results.cases import Unloaded
    from bayesfilter_sim.scenario.loading import Scenario

# Tasks handed out for each worker, so that none waits for its next.
TASKS_PER_WORKER = 2

Perform = Callable[[Iterable[Task]], Iterator[TaskResult]]


@contextmanager
def workers(
    scenarios: "Sequence[Scenario | Unloaded]", jobs: int, scheduler: str | None
) -> Iterator[Perform]:
    """Give a function that performs tasks, and yields their results as they finish."""
    if scheduler is not None:
        from bayesfilter_sim.batch.cluster import cluster

        with cluster(scheduler) as pool:
            yield partial(_perform_in_pool, pool, scenarios)
    elif jobs > 1:
        with _processes(jobs) as pool:
            yield partial(_perform_in_pool, pool, scenarios)
    else:
        yield lambda tasks: (perform(scenarios[task.case], task) for task in tasks)


def _perform_in_pool(
    pool: Pool, scenarios: "Sequence[Scenario | Unloaded]", tasks: Iterable[Task]
) -> Iterator[TaskResult]:
    shared = lru_cache(maxsize=1)(lambda case: pool.share(pickle.dumps(scenarios[case])))
    waiting = iter(tasks)
    running: set[Future[TaskResult]] = set()
    while True:
        room = TASKS_PER_WORKER * pool.size()
        while len(running) < room and (task := next(waiting, None)):
            running.add(pool.submit(shared(task.case), task))
        if not running:
            return
        # The timeout is for noticing a cluster that grows or dies, and Ctrl-C on Windows.
        done, running = wait(running, timeout=1.0, return_when=FIRST_COMPLETED)
        yield from (future.result() for future in done)


@contextmanager
def _processes(jobs: int) -> Iterator[Pool]:
    from joblib import cpu_count
    from joblib.externals.loky import ProcessPoolExecutor

    size = min(jobs, cpu_count())
    theirs, ours = Pipe(duplex=False)
    pool = ProcessPoolExecutor(size, initializer=_start_worker, initargs=(theirs,), env=ONE_THREAD)
    latest: list[Future[TaskResult]] = []

    def submit(packed: bytes, task: Task) -> Future[TaskResult]:
        with nullcontext() if latest else _ctrl_c_deferred():  # The first starts the workers.
            latest[:] = [pool.submit(_perform_in_process, packed, task)]
        return latest[0]

    with theirs, ours:
        try:
            yield Pool(bytes, submit, lambda: size)
        except BrokenExecutor:
            cause = "a worker process died, perhaps for lack of memory; try fewer --jobs"
            raise ChildProcessError(cause) from None
        finally:
            # loky prints a traceback if it is stopped before it has queued all that it was given.
            end = time.monotonic() + 1
            while not all(f.running() or f.done() for f in latest) and time.monotonic() < end:
                time.sleep(0.001)
            pool.shutdown(kill_workers=True)


@contextmanager
def _ctrl_c_deferred() -> Iterator[None]:
    """Put off Ctrl-C until the block ends. A process started in it is quiet even as it imports."""
    pressed: list[int] = []
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGINT, lambda number, _: pressed.append(number))
            stack.callback(signal.signal, signal.SIGINT, before)
        if sys.platform != "win32":
            resource_tracker.ensure_running()  # Starting it later would unblock the signal.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        yield
    if pressed:
        signal.raise_signal(signal.SIGINT)


def _start_worker(parent_pipe: Any) -> None:
    """Leave Ctrl-C to the parent, and end when it does, even if it is killed."""

    def follow() -> None:
        with suppress(EOFError, OSError):
            parent_pipe.recv_bytes()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow, daemon=True).start()


def _perform_in_process(packed: bytes, task: Task) -> TaskResult:
    result = perform_packed(packed, task)
    _freeze_imports()
    return result


# loky collects garbage every second, which would go through all of numba's objects each time.
_freeze_imports = cache(gc.freeze)
