"""Passes a result that is still on the device to the next rank. MPI is loaded only after the download."""

import ctypes

import numpy as np
import pyopencl as cl

GPUVM_STAT_DEFERRED = 12


def deferred():
    value = ctypes.c_uint64()
    assert ctypes.CDLL(None).gpuvm_stat(GPUVM_STAT_DEFERRED, ctypes.byref(value)) == 0
    return value.value


def result():
    array = np.empty_like(pattern)
    cl.enqueue_copy(queue, array, buffer)
    return array


context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
queue = cl.CommandQueue(context)
pattern = np.arange(1 << 20, dtype=np.uint32)
buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=pattern)
outgoing, incoming = result(), np.zeros_like(pattern)
before = deferred()
assert before > 0

from mpi4py import MPI

world = MPI.COMM_WORLD
world.Sendrecv(outgoing, (world.rank + 1) % world.size, recvbuf=incoming)
assert (incoming == pattern).all() and (result() == pattern).all()
assert (deferred() > before) == (world.size == 1)
print(f"rank {world.rank} of {world.size} is right\n", end="")
