"""Run independent batches on this machine's cores, or on any ``Executor``, with the same results."""

import functools
import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from typing import Any, TypeVar

import numpy as np

from bayesreg.arguments import Array, blocks
from bayesreg.errors import BayesregError
from bayesreg.progress import stage

Item = TypeVar("Item")
Result = TypeVar("Result")


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def single_threaded_blas() -> AbstractContextManager[Any]:
    """Keep BLAS to one thread: idle BLAS threads spin, and take the cores from ours."""
    limit: AbstractContextManager[Any] = _thread_pools().limit(limits=1, user_api="blas")
    return limit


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
    if executor is not None and not hasattr(executor, "submit"):
        raise BayesregError(f"executor must be a concurrent.futures.Executor; got {type(executor).__name__}.")
    results: list[Result] = []
    if executor is None and len(batches) < 2:
        return [work(batch) for batch in batches]
    waiting: deque[Future[Result]] = deque()
    with ExitStack() as stack:
        stack.enter_context(stage(label, lambda: len(results) / len(batches)))
        if executor is None:
            stack.enter_context(single_threaded_blas())
        pool = executor or stack.enter_context(ThreadPoolExecutor(available_cores()))
        try:
            for batch in batches:
                waiting.append(pool.submit(work, batch))
                if len(waiting) > 256:
                    results.append(waiting.popleft().result())
            while waiting:
                results.append(waiting.popleft().result())
        finally:
            for future in waiting:
                future.cancel()
    return results
