"""What a command may take of the machine."""

import resource
from collections.abc import Iterator
from contextlib import contextmanager

from foamcgm.errors import FoamcgmError

MOST_OPEN_FILES = 1 << 20


def allow_many_files() -> None:
    """Every mapped snapshot keeps a file open, and the usual soft limit is 1024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard != resource.RLIM_INFINITY and soft < min(hard, MOST_OPEN_FILES):
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, MOST_OPEN_FILES), hard))


@contextmanager
def within_memory(gigabytes: float | None) -> Iterator[None]:
    """Limits what the process allocates. Mapped files do not count: the system can drop them."""
    before = resource.getrlimit(resource.RLIMIT_DATA)
    if gigabytes is None:
        yield
        return
    if not 0.5 <= gigabytes < 1e6:
        raise FoamcgmError("--memory is in GB, and at least 0.5: the libraries take nearly that.")
    most = before[1] if before[1] != resource.RLIM_INFINITY else 1 << 62
    resource.setrlimit(resource.RLIMIT_DATA, (min(int(gigabytes * 1e9), most), before[1]))
    try:
        yield
    except MemoryError:
        raise FoamcgmError(f"this needs more than {gigabytes:g} GB. Raise --memory.") from None
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)
