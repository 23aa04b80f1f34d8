"""Chooses the code path. Every path gives the same bits; they differ in speed alone."""

import os

from exact_core.errors import ExactError

cdef extern from "cpu.h":
    bint can_run(const char *path)

_FASTEST_FIRST = ("avx512", "avx2", "neon", "scalar")
_USABLE = tuple([path for path in _FASTEST_FIRST if can_run(path.encode())])


def usable_paths():
    """The paths that this CPU and operating system can run, fastest first."""
    return _USABLE


def active_path():
    """The path that $EXACT_SIMD names, or else the fastest."""
    wanted = os.environ.get("EXACT_SIMD") or _USABLE[0]
    if wanted not in _USABLE:
        raise ExactError(
            f"EXACT_SIMD is {wanted!r}, but this machine can run only {', '.join(_USABLE)}"
        )
    return wanted
