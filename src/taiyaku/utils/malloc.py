"""Tunes the C allocator."""

import ctypes
import platform

# Parameter numbers of glibc's mallopt.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3


def configure_malloc() -> None:
    """Make glibc keep large freed blocks, which each step would otherwise page-fault in again.

    This affects the whole process, so call it only in a process that taiyaku owns.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_TRIM_THRESHOLD, 1 << 30)
        libc.mallopt(M_MMAP_THRESHOLD, 1 << 25)
