"""Compile hot loops with numba, cached on disk.

Numba checks only a function's own file before it reuses cached code. `jit` adds `simd`, and the
files of the compiled functions that its module imports by name. So a compiled function reads
constants only from those files.
"""

import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from filelock import FileLock
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher

SIMD_CHECKSUM = zlib.crc32(Path(__file__).with_name("simd.py").read_bytes())


def jit[Function: Callable[..., Any]](**options: Any) -> Callable[[Function], Function]:
    """Create a `numba.njit` decorator whose disk cache is safe for concurrent processes.

    Parameters
    ----------
    **options
        Passed to `numba.njit`.

    Returns
    -------
    callable
        The decorator. The compiled function releases the GIL.
    """

    def decorate(function: Function) -> Function:
        if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
            return function
        # A call that is not inlined links to whichever copy of the callee the process loaded first,
        # and differently optimized copies round differently. So results would depend on the cache.
        decorator = numba.njit(nogil=True, error_model="numpy", forceinline=True, **options)
        dispatcher: Any = decorator(function)
        with suppress(RuntimeError):  # No writable cache directory: compile in every process.
            dispatcher.enable_caching()
            cache_file = dispatcher._cache._cache_file
            stamps = _get_imported_stamps(function)
            cache_file._source_stamp = (cache_file._source_stamp, SIMD_CHECKSUM, stamps)
            _compile_under_lock(dispatcher)
        return dispatcher

    return decorate


def _get_imported_stamps(function: Callable[..., Any]) -> dict[str, Any]:
    """Return the cache stamp of each module from which that of `function` imports compiled code."""
    namespace = function.__globals__.values()
    dispatchers: list[Any] = [value for value in namespace if isinstance(value, Dispatcher)]
    return {
        value.__module__: value._cache._cache_file._source_stamp
        for value in dispatchers
        if value.__module__ != function.__module__ and hasattr(value._cache, "_cache_file")
    }


def _compile_under_lock(dispatcher: Any) -> None:
    # Without the lock, two processes can cache different signatures under the same file name.
    compile_signature = dispatcher.compile
    user_id = os.getuid() if hasattr(os, "getuid") else ""
    lock_name = f"{dispatcher.__module__.rpartition('.')[2]}.{dispatcher.__name__}.{user_id}.lock"
    lock_path = Path(dispatcher.stats.cache_path) / lock_name

    def compile_with_lock(signature: Any) -> Any:
        # Acquire numba's lock first: an inconsistent lock order would deadlock threads.
        with global_compiler_lock:
            with suppress(PermissionError), FileLock(lock_path, is_singleton=True):
                return compile_signature(signature)
            dispatcher._cache.disable()  # The cache files belong to another user.
            return compile_signature(signature)

    dispatcher.compile = compile_with_lock


@jit()
def load_compiler() -> None:
    """Trigger numba's one-time initialization, so that processes forked later can skip it."""
