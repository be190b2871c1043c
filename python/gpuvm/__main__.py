"""`python -m gpuvm`: hands over to the gpuvm command, naming this interpreter where a script needs one."""

from __future__ import annotations

import os
import signal
import sys
from pathlib import Path

from ._tool import find_tool, split_options

USAGE = """\
Usage: python -m gpuvm [OPTIONS] SCRIPT [ARGUMENT]...      Run a script under gpuvm
       python -m gpuvm [OPTIONS] -m MODULE [ARGUMENT]...   Run a module; -c CODE and -i work too
       python -m gpuvm run|compare|doctor|report ...       The gpuvm command
       python -m gpuvm install-kernel [OPTIONS]            Install a Jupyter kernel that runs under gpuvm

'python -m gpuvm run --help' lists the options, such as --policy lazy and --report FILE.
"""


def interpreter() -> list[str]:
    """This Python, with the options that came before `-m gpuvm`."""
    # Python 3.9 has no sys.orig_argv.
    words = os.fsdecode(Path("/proc/self/cmdline").read_bytes()).split("\0")[:-1]
    *options, last = words[1 : len(words) - len(sys.argv) + 1]
    switch = last.removesuffix("gpuvm") or options.pop()  # -m, or -um after another letter
    return [sys.executable, *options, *([] if switch == "-m" else [switch[:-1]])]


def tool_arguments(words: list[str]) -> list[str]:
    if words[0] in ("doctor", "report", "--version"):
        return words
    named = words[0] in ("run", "compare")
    command = words[0] if named else "run"
    options, program = split_options(words[1:] if named else words)
    if not program or program[0] == "-h":
        return [command, *options, *program]
    if not named or program[0].endswith(".py") or program[0].startswith("-"):
        program = [*interpreter(), *program]
    return [command, *options, "--", *program]


def main(words: list[str]) -> int:
    if not words:
        print(USAGE, end="", file=sys.stderr)
        return 2
    if words[0] in ("-h", "--help", "help"):
        print(USAGE, end="")
        return 0
    if words[0] == "install-kernel":
        from ._install_kernel import install_kernel

        return install_kernel(words[1:])
    tool = find_tool()
    # Python ignores these as it starts, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(tool, [tool, *tool_arguments(words)])


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except OSError as error:
        sys.exit(f"gpuvm: {error}")
