"""What the Jupyter kernel runs: ipykernel, and a thread that ends it if Jupyter dies.

ipykernel has such a thread too, but it watches the parent process, which here is gpuvm.
"""

import os
import runpy
import threading
import time
from pathlib import Path


def exit_after(process: Path) -> None:
    while process.exists():
        time.sleep(1)
    os._exit(1)


if __name__ == "__main__":
    jupyter = Path("/proc", os.environ.get("JPY_PARENT_PID", "0"))
    # From inside a container, the kernel may never see that process.
    if jupyter.exists():
        threading.Thread(target=exit_after, args=(jupyter,), daemon=True).start()
    runpy.run_module("ipykernel_launcher", run_name="__main__", alter_sys=True)
