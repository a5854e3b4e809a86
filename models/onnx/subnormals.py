"""Flushing subnormal numbers to zero, during a pass and nowhere else.

Attention gives each slot that a token may not see a subnormal weight, and Intel's CPUs are very slow on those.
ONNX Runtime can flush them on its own threads. For the caller's it sets the CPU's mode just once, in the thread that
opens the first session, and for good. So that mode is noted and undone, and then put on around each pass.
"""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

_C = ctypes.CDLL(None)
_MODE_BYTES = 256  # more than any system's fenv_t
_flushing: bytes | None = None


def _mode() -> bytes:
    mode = ctypes.create_string_buffer(_MODE_BYTES)
    _C.fegetenv(mode)
    return mode.raw


@contextmanager
def opening() -> Iterator[None]:
    """Around the opening of a session."""
    global _flushing
    with flushed():
        yield
        _flushing = _flushing or _mode()


@contextmanager
def flushed() -> Iterator[None]:
    usual = _mode()
    try:
        _C.fesetenv(_flushing or usual)
        yield
    finally:
        _C.fesetenv(usual)
