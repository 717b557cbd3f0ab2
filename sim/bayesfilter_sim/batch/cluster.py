"""A Dask cluster as the pool. Its workers need the package, but none of a scenario's files."""

import logging
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

from bayesfilter_sim.batch.fingerprint import code_fingerprint
from bayesfilter_sim.batch.tasks import Pool, perform_packed

# Seconds to wait for the scheduler to answer.
ANSWER_S = 10
# Seconds to wait for a cluster with no workers to get one.
NO_WORKERS_S = 60


@contextmanager
def cluster(address: str) -> Iterator[Pool]:
    """Connect to a scheduler. Dask gives the tasks of a worker that dies to the others."""
    distributed = _distributed()
    with _quiet(), _connect(distributed, address) as client:
        executor = client.get_executor(pure=False)
        code = code_fingerprint()
        try:
            yield Pool(
                # As a task's result, and not scattered, a scenario outlives the worker holding it.
                lambda packed: client.submit(bytes, packed, pure=False),
                lambda shared, task: executor.submit(perform_packed, shared, task, code),
                _ThreadCount(client, address),
            )
        except distributed.KilledWorker:
            cause = "one run killed several workers in a row, perhaps for lack of memory"
            raise ChildProcessError(f"--scheduler {address}: {cause}") from None
        except ImportError as error:
            cause = f"{error}; install bayesfilter-sim on the scheduler and on every worker"
            raise ValueError(f"--scheduler {address}: {cause}") from None
        except Exception as error:
            if client.status == "running" and not isinstance(
                error, CancelledError | distributed.comm.CommClosedError
            ):
                raise
            raise ConnectionError(f"--scheduler {address}: the connection was lost") from None


@contextmanager
def _quiet() -> Iterator[None]:
    """Dask's client logs tracebacks for the faults that `cluster` puts into one line."""
    logger = logging.getLogger("distributed.client")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            yield
    finally:
        logger.setLevel(level)


def _distributed() -> Any:
    try:
        import distributed
    except ImportError:
        raise ValueError(
            '--scheduler needs Dask, the "cluster" extra: pip install "dask[distributed]"'
        ) from None
    return distributed


def _connect(distributed: Any, address: str) -> Any:
    try:
        if not distributed.comm.get_address_host_port(address)[0]:
            raise ValueError
    except (ValueError, NotImplementedError):
        cause = f"must be an address such as tcp://HOST:8786, but is {address!r}"
        raise ValueError(f"--scheduler {cause}") from None
    try:
        return distributed.Client(address, timeout=ANSWER_S, set_as_default=False)
    except OSError:
        cause = f"no Dask scheduler answered within {ANSWER_S} s; is `dask scheduler` running?"
        raise ConnectionError(f"--scheduler {address}: {cause}") from None


class _ThreadCount:
    """The cluster's number of threads, asked for at most once a second."""

    def __init__(self, client: Any, address: str) -> None:
        self._client = client
        self._address = address
        self._threads = 0
        self._due = 0.0
        self._last_had_workers = time.monotonic()

    def __call__(self) -> int:
        now = time.monotonic()
        if now >= self._due:
            if self._threads:
                self._last_had_workers = now
            self._threads = sum(self._client.nthreads().values())
            self._due = now + 1
            if not self._threads and now - self._last_had_workers > NO_WORKERS_S:
                cause = f"it has had no workers for {NO_WORKERS_S} s; start some with `dask worker`"
                raise ConnectionError(f"--scheduler {self._address}: {cause}")
        return max(self._threads, 1)
