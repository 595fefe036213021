"""Where a network is trained. Importing this imports torch."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from foamcgm.numerics.blocks import cores

NARROW = 256  # layers no wider than this gain nothing from threads, and lose much on a busy machine


@contextmanager
def training_device(width: int, seed: int = 0) -> Iterator[str]:
    """The GPU if there is one. The caller's threads and random state are put back afterwards."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1 if width <= NARROW else cores())
    try:
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            yield "cuda" if torch.cuda.is_available() else "cpu"
    finally:
        torch.set_num_threads(threads)
