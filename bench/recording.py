"""What a report costs at about 10,000 transfers a second: recording.py BUILD/bin

It times whole commands, so writing the report counts too. GPUVM_TEST_PLATFORM chooses the OpenCL platform.
"""

# mypy: disable-error-code="import-not-found, import-untyped"
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

STEPS, DEPTH, ROUNDS = 15_000, 30, 5


def transfer() -> None:
    """As small_transfers.cpp."""
    import pyopencl as cl

    wanted = os.environ.get("GPUVM_TEST_PLATFORM", "").lower()
    platform = next(each for each in cl.get_platforms() if wanted in each.name.lower())
    queue = cl.CommandQueue(cl.Context(platform.get_devices()[:1]))
    array = bytearray(4096)
    buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, len(array))

    def step(frames_left: int) -> None:
        if frames_left:
            return step(frames_left - 1)
        cl.enqueue_copy(queue, buffer, array)
        cl.enqueue_copy(queue, array, buffer)

    for _ in range(STEPS):
        step(DEPTH)
        end = time.perf_counter() + 60e-6
        while time.perf_counter() < end:
            pass


def seconds_of(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True)
    return time.perf_counter() - start


def main(programs: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "r.json")
        run = [str(programs / "gpuvm"), "run", "--quiet"]
        subjects = {"C++": [str(programs / "small-transfers")], "Python": [sys.executable, __file__, "--transfer"]}
        for name, subject in subjects.items():
            pairs = [(seconds_of(run + subject), seconds_of([*run, "--report", str(report), *subject]))
                     for _ in range(ROUNDS)]
            without, recorded = (statistics.median(times) for times in zip(*pairs, strict=True))
            rate = json.loads(report.read_text())["totals"]["calls"] / without
            print(f"{name}: {rate:.0f} transfers/s, {without:.3f} s, {recorded:.3f} s with a report: "
                  f"{recorded / without:.3f}x")


if __name__ == "__main__":
    if sys.argv[1:] == ["--transfer"]:
        transfer()
    elif len(sys.argv) == 2:
        main(Path(sys.argv[1]))
    else:
        sys.exit(__doc__)
