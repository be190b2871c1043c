"""One OpenCL buffer through ctypes, so that the quick tests need no PyOpenCL."""

import ctypes
import os
from ctypes import byref, c_size_t, c_uint, c_uint64, c_void_p

import numpy as np

cl = ctypes.CDLL("libOpenCL.so.1")
for creator in (cl.clCreateContext, cl.clCreateCommandQueue, cl.clCreateBuffer):
    creator.restype = c_void_p

SIZE = 4 << 20
PATTERN = np.arange(SIZE // 8, dtype=np.int64)


def first_device():
    platforms, count = (c_void_p * 16)(), c_uint()
    assert cl.clGetPlatformIDs(16, platforms, byref(count)) == 0
    for platform in map(c_void_p, platforms[: count.value]):
        name, device = ctypes.create_string_buffer(256), c_void_p()
        cl.clGetPlatformInfo(platform, 0x902, c_size_t(256), name, None)
        wanted = os.environ.get("GPUVM_TEST_PLATFORM", "Portable").lower() in name.value.decode().lower()
        if wanted and cl.clGetDeviceIDs(platform, c_uint64(0xFFFFFFFF), 1, byref(device), None) == 0:
            return device
    raise RuntimeError("there is no OpenCL device to test on")


class Device:
    """Its buffer holds PATTERN."""

    def __init__(self):
        device = first_device()
        context = c_void_p(cl.clCreateContext(None, 1, byref(device), None, None, None))
        self.queue = c_void_p(cl.clCreateCommandQueue(context, device, c_uint64(0), None))
        self.buffer = c_void_p(cl.clCreateBuffer(context, c_uint64(1), c_size_t(SIZE), None, None))
        self.upload(PATTERN.copy())

    def copy(self, call, array):
        address = c_void_p(array.ctypes.data)
        assert call(self.queue, self.buffer, 1, c_size_t(0), c_size_t(SIZE), address, 0, None, None) == 0

    def upload(self, array):
        self.copy(cl.clEnqueueWriteBuffer, array)

    def download(self):
        array = np.zeros(len(PATTERN), np.int64)
        self.copy(cl.clEnqueueReadBuffer, array)
        return array
