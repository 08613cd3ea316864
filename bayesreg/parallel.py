"""Run independent batches on this machine's cores, or on any ``Executor``, with the same results."""

import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from bayesreg.arguments import Array, blocks
from bayesreg.errors import BayesregError
from bayesreg.progress import stage, unannounced

Item = TypeVar("Item")
Result = TypeVar("Result")
_MAX_TASKS = 64


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _thread_pools() -> Any:
    return ThreadpoolController()


class _SingleThreadedBlas:
    """The limit is the whole process's, so the first thread in sets it and the last one out lifts it."""

    lock, users, limit = threading.Lock(), 0, None

    def __enter__(self) -> None:
        with self.lock:
            self.limit = self.limit if self.users else _thread_pools().limit(limits=1, user_api="blas")
            self.users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if self.limit is not None and not self.users:
                self.limit.restore_original_limits()


_BLAS = _SingleThreadedBlas()
if hasattr(os, "register_at_fork"):  # A child has none of the other threads, one of which may hold the lock.
    os.register_at_fork(after_in_child=lambda: setattr(_BLAS, "lock", threading.Lock()))


def single_threaded_blas() -> AbstractContextManager[None]:
    """Keep BLAS to one thread: idle BLAS threads spin, and take the cores from ours."""
    return _BLAS


def sum_over_rows(label: str, total: Callable[[slice], Array], rows: int, width: int) -> Array:
    """Add up ``total`` over slices of rows that fit in cache, given that each row takes ``width`` numbers."""
    pieces = blocks(rows, width, 60_000)
    batches = [pieces[part] for part in blocks(len(pieces), 1, max(4, len(pieces) // 200))]
    return np.sum(run_batches(label, lambda batch: sum(map(total, batch)), batches), axis=0)


def run_in_turn(
    label: str, work: Callable[[Item], Result], jobs: Sequence[Item], executor: Executor | None = None
) -> list[Result]:
    """Like ``run_batches``, for jobs that each use every core: without an executor, one at a time."""
    if executor is not None:
        return run_batches(label, work, jobs, executor)
    results: list[Result] = []
    with stage(label, lambda: len(results) / max(1, len(jobs))):
        for job in jobs:
            results.append(work(job))
    return results


def run_batches(
    label: str, work: Callable[[Item], Result], batches: Sequence[Item], executor: Executor | None = None
) -> list[Result]:
    """``[work(batch) for batch in batches]``, with progress. NumPy releases the GIL, so threads suffice."""
    if executor is None:
        if len(batches) < 2:
            return [work(batch) for batch in batches]
        with single_threaded_blas(), ThreadPoolExecutor(available_cores()) as pool:
            return _gather(label, work, batches, pool)
    if not hasattr(executor, "submit"):
        raise BayesregError(f"executor must be a concurrent.futures.Executor; got {type(executor).__name__}.")
    # Each task carries the data to its worker, so there should not be many.
    tasks = [batches[part] for part in blocks(len(batches), 1, -(-len(batches) // _MAX_TASKS))]
    with single_threaded_blas():
        return [result for done in _gather(label, _BatchTask(work), tasks, executor) for result in done]


@dataclass(frozen=True)
class _BatchTask:
    work: Callable[[Any], Any]

    def __call__(self, batches: Sequence[Any]) -> list[Any]:
        with single_threaded_blas(), unannounced():
            return [self.work(batch) for batch in batches]


def _gather(label: str, work: Callable[[Any], Result], tasks: Sequence[Any], pool: Executor) -> list[Result]:
    results: list[Result] = []
    waiting: deque[Future[Result]] = deque()
    with stage(label, lambda: len(results) / len(tasks)):
        try:
            for task in tasks:
                waiting.append(pool.submit(work, task))
                if len(waiting) > _MAX_TASKS:
                    results.append(waiting.popleft().result())
            while waiting:
                results.append(waiting.popleft().result())
        finally:
            for future in waiting:
                future.cancel()
    return results
