"""Finds the memory that an array spans, without touching it."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple


class Extent(NamedTuple):
    start: int
    size: int
    writable: bool


class _Buffer(ctypes.Structure):
    """Py_buffer. A memoryview gives no address, and ctypes' from_buffer refuses read-only and strided arrays."""

    _fields_ = (
        ("buf", ctypes.c_size_t),
        ("obj", ctypes.c_void_p),
        ("len", ctypes.c_ssize_t),
        ("itemsize", ctypes.c_ssize_t),
        ("readonly", ctypes.c_int),
        ("ndim", ctypes.c_int),
        ("format", ctypes.c_char_p),
        ("shape", ctypes.POINTER(ctypes.c_ssize_t)),
        ("strides", ctypes.POINTER(ctypes.c_ssize_t)),
        ("suboffsets", ctypes.c_void_p),
        ("internal", ctypes.c_void_p),
    )


# Asks for no format, since NumPy has none for datetime64.
_PYBUF_STRIDES = 0x18


def _span(first: int, item_size: int, shape: Sequence[int], strides: Sequence[int], writable: bool) -> Extent:
    if 0 in shape:
        return Extent(first, 0, writable)
    reaches = [(length - 1) * stride for length, stride in zip(shape, strides)]
    start = first + sum(reach for reach in reaches if reach < 0)
    return Extent(start, sum(map(abs, reaches)) + item_size, writable)


def _of_tensor(tensor: Any) -> Extent:
    if tensor.device.type != "cpu":
        raise TypeError(f"gpuvm.settle needs an array in host memory, and this tensor is on {tensor.device}")
    item_size = tensor.element_size()
    return _span(tensor.data_ptr(), item_size, tensor.shape, [step * item_size for step in tensor.stride()], True)


def _of_buffer(view: _Buffer) -> Extent:
    if not view.strides:
        return Extent(view.buf, view.len, not view.readonly)
    return _span(view.buf, view.itemsize, view.shape[: view.ndim], view.strides[: view.ndim], not view.readonly)


@contextmanager
def extent_of(array: object) -> Iterator[Extent]:
    """From the array's lowest byte to its highest, with any gaps. A buffer cannot be resized meanwhile."""
    torch = sys.modules.get("torch")
    if torch and isinstance(array, torch.Tensor):
        yield _of_tensor(array)
        return
    view = _Buffer()
    try:
        ctypes.pythonapi["PyObject_GetBuffer"](ctypes.py_object(array), ctypes.byref(view), _PYBUF_STRIDES)
    except TypeError:
        raise TypeError(
            "gpuvm.settle needs an array in host memory (a NumPy array, a CPU tensor or a bytes-like object), "
            f"not {type(array).__name__}"
        ) from None
    try:
        yield _of_buffer(view)
    finally:
        ctypes.pythonapi["PyBuffer_Release"](ctypes.byref(view))
