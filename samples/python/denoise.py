"""Smooths an image with PyOpenCL, with habits that a report shows. It knows nothing of gpuvm.
Try: gpuvm run --policy lazy --report denoise.html denoise.py"""

# mypy: disable-error-code="import-not-found, import-untyped"
from typing import TypeAlias

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
from numpy.typing import NDArray

SIDE, STEPS = 2048, 40
SOURCE = """
kernel void smooth(global float* to, global const float* from, global const float* mask) {
  const size_t side = get_global_size(0), x = get_global_id(0), i = get_global_id(1) * side + x;
  const float mean = (from[x ? i - 1 : i] + from[x + 1 < side ? i + 1 : i]) / 2;
  to[i] = mix(from[i], mean, mask[i]);
}
"""

Image: TypeAlias = NDArray[np.float32]
queue = cl.CommandQueue(cl.create_some_context(interactive=False))
kernel = cl.Program(queue.context, SOURCE).build().smooth


def to_device(image: Image) -> cl_array.Array:
    return cl_array.to_device(queue, image)


def smooth(image: Image, mask: Image) -> Image:
    source = to_device(image)
    weights = to_device(mask)
    result = cl_array.empty_like(source)
    kernel(queue, (SIDE, SIDE), None, result.data, source.data, weights.data)
    smoothed: Image = result.get()
    return smoothed


def main() -> None:
    image, mask = np.random.default_rng(1).random((2, SIDE, SIDE), np.float32)
    for _ in range(STEPS):
        image = smooth(image, mask)
        image = image.astype(np.float32)  # needless: it is float32 already
    print(queue.device.name, f"{image.std():.6f}")


if __name__ == "__main__":
    main()
