"""Thread parallelism over blocks of rows, with results that do not depend on the thread count."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from importlib import import_module
from threading import Lock
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

# BLAS does not parallelize a sum of fewer values, and limiting it would cost more than the sum.
BLAS_THREADING_THRESHOLD = 500
# For a few operations per row: a block size that fits the CPU cache, and the row count above which
# threads repay their start-up cost.
BLOCK_ROWS = 16_384
THREADING_THRESHOLD = 200_000


def get_thread_count() -> int:
    """Return the usable core count, capped by `OMP_NUM_THREADS` and `NUMBA_NUM_THREADS`.

    Snakemake, joblib and users set these variables.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS")]
    return max(1, min([cores or 1, *(int(limit) for limit in limits if limit.isdigit())]))


class _BlasThreadLimiter:
    """A reference-counted limit of one BLAS thread. Counted because the limit is process-wide."""

    def __init__(self) -> None:
        self.lock = Lock()
        self.reference_count = 0

    @cached_property
    def controller(self) -> ThreadpoolController:
        import_module("scipy.linalg")  # Load SciPy's copy of BLAS, so that it is limited too.
        return ThreadpoolController().select(user_api="blas")

    def __enter__(self) -> None:
        with self.lock:
            if not self.reference_count:
                self.limit = self.controller.limit(limits=1)
            self.reference_count += 1

    def __exit__(self, *exception_info: object) -> None:
        with self.lock:
            self.reference_count -= 1
            if not self.reference_count:
                self.limit.restore_original_limits()


_blas_thread_limiter = _BlasThreadLimiter()


def limit_blas_threads(value_count: int = BLAS_THREADING_THRESHOLD) -> AbstractContextManager[Any]:
    """Limit BLAS to one thread, so that its round-off cannot depend on the core count.

    Parameters
    ----------
    value_count : int, optional
        The size of the computation. Below `BLAS_THREADING_THRESHOLD` no limit is needed.

    Returns
    -------
    context manager
        Holds the limit while it is entered. It is reentrant and thread-safe.
    """
    return _blas_thread_limiter if value_count >= BLAS_THREADING_THRESHOLD else nullcontext()


def map_blocks[Result](
    function: Callable[[slice], Result], count: int, block_size: int | None = None
) -> list[Result]:
    """Apply `function` to consecutive slices of `range(count)`, in parallel.

    The slices do not depend on the number of threads, so neither does the result.

    Parameters
    ----------
    function : callable
        Takes one slice.
    count : int
        The total number of indices.
    block_size : int, optional
        The length of a slice. The default, for a cheap `function`, is `BLOCK_ROWS`, and then
        threads are used only if `count` exceeds `THREADING_THRESHOLD`.

    Returns
    -------
    list
        The result for each slice, in order.
    """
    step = block_size or BLOCK_ROWS
    blocks = [slice(start, min(start + step, count)) for start in range(0, count, step)]
    if count <= (block_size or THREADING_THRESHOLD) or (thread_count := get_thread_count()) == 1:
        return [function(block) for block in blocks]
    with limit_blas_threads(), ThreadPoolExecutor(thread_count) as pool:
        return list(pool.map(function, blocks))


def map_rows(function: Callable[[Any], Any], rows: Any, block_size: int | None = None) -> Any:
    """Apply `function` to blocks of `rows`, in parallel.

    Parameters
    ----------
    function : callable
        Maps a block of rows to an array.
    rows : ndarray of shape (n_rows, ...)
        The input.
    block_size : int, optional
        The number of rows per block, as in `map_blocks`.

    Returns
    -------
    ndarray
        The results, concatenated along the first axis.
    """
    if len(rows) <= (block_size or BLOCK_ROWS):
        return function(rows)
    return np.concatenate(map_blocks(lambda block: function(rows[block]), len(rows), block_size))


def map_columns[Result](
    function: Callable[[int], Result], indices: Sequence[int], row_count: int
) -> list[Result]:
    """Apply `function` to each column index, in parallel above `THREADING_THRESHOLD` rows."""
    if row_count <= THREADING_THRESHOLD:
        return [function(j) for j in indices]
    return map_blocks(lambda block: function(indices[block.start]), len(indices), 1)


def sum_blocks(function: Callable[[slice], Any], count: int) -> Any:
    """Return the sum of `function` over consecutive slices of `range(count)`, added in order."""
    return function(slice(None)) if count <= BLOCK_ROWS else sum(map_blocks(function, count))
