"""The preload library's C API (include/gpuvm.h), in a process that has that library."""

from __future__ import annotations

import ctypes
import functools
import os
from typing import TypedDict

from ._extent import extent_of

_READ_ONLY, _READ_WRITE = 0x10, 0x30


class NotActiveError(RuntimeError):
    """This process was not started under gpuvm."""


class Stats(TypedDict):
    """The figures of one process, named as in a JSON report."""

    bytes_requested: int
    bytes_moved: int
    upload_bytes_requested: int
    upload_bytes_moved: int
    download_bytes_requested: int
    download_bytes_moved: int
    pinned_bytes_moved: int
    device_copy_bytes: int
    calls: int
    deferred_calls: int
    faults: int
    evictions: int
    peak_extra_host_bytes: int
    peak_extra_device_bytes: int


@functools.cache
def _loaded_library() -> ctypes.CDLL | None:
    # Never load it here: it works only if it comes before libc.
    try:
        library = ctypes.CDLL("libgpuvm-preload.so", mode=os.RTLD_NOLOAD)
    except OSError:
        return None
    library.gpuvm_stat.argtypes = [ctypes.c_int, ctypes.c_void_p]
    library.gpuvm_settle.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
    library.gpuvm_error_detail.restype = ctypes.c_char_p
    return library


def require_library() -> ctypes.CDLL:
    library = _loaded_library()
    if library is None:
        raise NotActiveError(
            "this process is not running under gpuvm. Start it with `python -m gpuvm script.py` or "
            "`gpuvm run script.py`. For a notebook, run `python -m gpuvm install-kernel` and choose that kernel."
        )
    return library


def _call(function: str, *arguments: object) -> None:
    library = require_library()
    if getattr(library, function)(*arguments) < 0:
        raise RuntimeError(f"{function} failed: {library.gpuvm_error_detail().decode()}")


def _stat(parameter: int) -> int:
    value = ctypes.c_ulonglong()
    _call("gpuvm_stat", parameter, ctypes.byref(value))
    return value.value


def active() -> bool:
    """Whether this process runs under gpuvm, with any policy."""
    return _loaded_library() is not None


def stats() -> Stats:
    """What this process has asked for and moved so far. Raises NotActiveError outside gpuvm."""
    upload_requested, download_requested, uploaded, downloaded = _stat(16), _stat(17), _stat(7), _stat(8)
    return Stats(
        bytes_requested=upload_requested + download_requested,
        bytes_moved=uploaded + downloaded,
        upload_bytes_requested=upload_requested,
        upload_bytes_moved=uploaded,
        download_bytes_requested=download_requested,
        download_bytes_moved=downloaded,
        pinned_bytes_moved=_stat(14),
        device_copy_bytes=_stat(13),
        calls=_stat(18),
        deferred_calls=_stat(12),
        faults=_stat(4),
        evictions=_stat(11),
        peak_extra_host_bytes=_stat(19),
        peak_extra_device_bytes=_stat(20),
    )


def settle(array: object, *, write: bool = True) -> None:
    """Brings an array's bytes to the host now, before an access that gpuvm cannot see.

    `array` is a NumPy array, a PyTorch tensor on the CPU, or anything with the buffer protocol. Until its next
    transfer it stays readable, and writable too unless it is read-only or `write` is false. Outside gpuvm the bytes
    are there already, so this only checks the argument.
    """
    with extent_of(array) as extent:
        if extent.size and active():
            _call("gpuvm_settle", extent.start, extent.size, _READ_WRITE if write and extent.writable else _READ_ONLY)
