"""`python -m gpuvm install-kernel`."""
# mypy: disable-error-code="import-not-found"

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile

from ._tool import find_tool, split_options


def parse(words: list[str]) -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(
        prog="python -m gpuvm install-kernel",
        description="Install a Jupyter kernel that runs this Python under gpuvm.",
        epilog="Other options, such as --policy lazy, go to 'gpuvm run'.",
        allow_abbrev=False,
    )
    parser.add_argument("--name", default="gpuvm", help="replaces a kernel of that name (default: %(default)s)")
    parser.add_argument("--display-name", metavar="TEXT", help="what Jupyter's menus show (default: Python (NAME))")
    place = parser.add_mutually_exclusive_group()
    place.add_argument("--user", action="store_true", help="install for this user (the default)")
    place.add_argument(
        "--sys-prefix", dest="prefix", action="store_const", const=sys.prefix, help="install in this environment"
    )
    place.add_argument("--prefix", metavar="FOLDER", help="install under FOLDER/share/jupyter")
    chosen, others = parser.parse_known_args(words)
    options, rest = split_options(others)
    if rest:
        parser.error(f"unexpected argument {rest[0]!r}")
    return chosen, options


def install_kernel(words: list[str]) -> int:
    chosen, options = parse(words)
    try:
        from ipykernel.kernelspec import write_kernel_spec
        from jupyter_client.kernelspec import KernelSpecManager
    except ModuleNotFoundError as error:
        sys.exit(f"gpuvm: the kernel needs {error.name}: run `python -m pip install ipykernel`")

    python = [find_tool(), "run", "--record", *options, "--", sys.executable]
    with tempfile.TemporaryDirectory() as folder:
        # Jupyter would show a bad option only as a kernel that dies.
        trial = subprocess.run([*python, "-c", ""], cwd=folder, stderr=subprocess.PIPE, check=False)
        if trial.returncode:
            sys.stderr.buffer.write(trial.stderr)
            return trial.returncode
        spec = write_kernel_spec(
            f"{folder}/spec",
            overrides={
                "argv": [*python, "-Xfrozen_modules=off", "-m", "gpuvm._kernel", "-f", "{connection_file}"],
                "display_name": chosen.display_name or f"Python ({chosen.name})",
            },
        )
        try:
            place = KernelSpecManager().install_kernel_spec(
                spec, chosen.name, user=not chosen.prefix, prefix=chosen.prefix
            )
        except ValueError as error:
            sys.exit(f"gpuvm: {error}")
    print(f"Installed the kernel {chosen.name} in {place}")
    return 0
