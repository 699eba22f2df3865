"""Keep the C allocator from handing large blocks back to the system between training steps."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# From glibc's malloc.h.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4
_USUAL_MMAP_MAX = 65536
_LARGEST_MMAP_THRESHOLD = 32 << 20


@contextmanager
def reusing_freed_memory() -> Iterator[None]:
    """Otherwise each step of a base model on a CPU faults in gigabytes of fresh pages. Does nothing without glibc."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    library = ctypes.CDLL(None)
    library.mallopt(_MMAP_MAX, 0)
    library.mallopt(_TRIM_THRESHOLD, -1)
    try:
        yield
    finally:
        # The thresholds no longer adapt once one is set, so they are left where large tensors would have led them.
        library.mallopt(_MMAP_MAX, _USUAL_MMAP_MAX)
        library.mallopt(_MMAP_THRESHOLD, _LARGEST_MMAP_THRESHOLD)
        library.mallopt(_TRIM_THRESHOLD, 2 * _LARGEST_MMAP_THRESHOLD)
        library.malloc_trim(0)


def release_freed_memory() -> None:
    """Hand the holes in the heap back to the system, before one large block that could not use them."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
