"""Times a NumPy-to-device-and-back loop in OpenCV: opencv_umat.py [chain|video]. Run it plain and under gpuvm."""

# mypy: disable-error-code="import-not-found, import-untyped"
import hashlib
import sys
import time
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

Job = Callable[[int], Any]  # takes a number of steps, and returns an array


def noise(seed: int, *shape: int) -> Any:
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def chain() -> tuple[Job, int]:
    """Each result only goes back to the device."""
    start, background = noise(1, 8192, 8192), noise(2, 8192, 8192)

    def job(steps: int) -> Any:
        frame = start
        for _ in range(steps):
            frame = cv2.absdiff(cv2.UMat(frame), cv2.UMat(background)).get()
        return frame.max(axis=0)  # pays for whatever was only postponed

    return job, 20


def video() -> tuple[Job, int]:
    """As in a finished program, the host makes each frame and reads each result."""
    still = noise(1, 1080, 1920, 3)

    def brightest(step: int) -> Any:
        return cv2.blur(cv2.UMat(np.roll(still, step, axis=0)), (3, 3)).get().max(axis=0)

    return lambda steps: np.array([brightest(step) for step in range(steps)]), 250


def main() -> None:
    prepare = {(): chain, ("chain",): chain, ("video",): video}.get(tuple(sys.argv[1:]))
    if not prepare:
        sys.exit(__doc__)
    if not cv2.ocl.useOpenCL():
        sys.exit("OpenCV finds no OpenCL device; see OPENCV_OPENCL_DEVICE")
    job, steps = prepare()
    job(1)  # compiles the kernel

    start = time.perf_counter()
    result = job(steps)
    seconds = time.perf_counter() - start
    print(f"{cv2.ocl.Device.getDefault().name()}: {seconds:.3f} s, {hashlib.sha256(result).hexdigest()[:16]}")


if __name__ == "__main__":
    main()
