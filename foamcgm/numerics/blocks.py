"""Work on long arrays in cache-sized blocks, on all cores."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from threadpoolctl import ThreadpoolController

BLOCK_VALUES = 1 << 17  # one megabyte of float64

_controller = cache(ThreadpoolController)


def cores() -> int:
    """The cores this process may use, which on a cluster is fewer than the node has."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def blocks(length: int, width: int) -> list[slice]:
    """Slices of range(length) whose rows of `width` values fill about one block each."""
    step = max(1, BLOCK_VALUES // max(width, 1))
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def share_out[T](work: Callable[[list[slice]], T], length: int, width: int) -> list[T]:
    """Give each core a run of blocks to work through; return what each call returned."""
    parts = blocks(length, width)
    workers = min(cores(), len(parts) // 4)
    if workers < 2:
        return [work(parts)]
    with _controller().limit(limits=1, user_api="blas"), ThreadPoolExecutor(workers) as pool:
        return list(pool.map(work, (parts[first::workers] for first in range(workers))))
