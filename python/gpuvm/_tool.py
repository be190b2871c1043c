"""The gpuvm command that was installed with this package."""

from __future__ import annotations

import sys
from pathlib import Path

# The tool's other options take a value.
FLAGS = ("--help", "--quiet", "--record")


def split_options(words: list[str]) -> tuple[list[str], list[str]]:
    """gpuvm's options, which all have two dashes, and what follows them."""
    end = 0
    while end < len(words) and words[end].startswith("--"):
        if words[end] == "--":
            return words[:end], words[end + 1 :]
        end += 1 if "=" in words[end] or words[end] in FLAGS else 2
    return words[:end], words[end:]


def find_tool() -> str:
    # PATH may lack an environment that was never activated, or lead to another version. Whichever scheme pip used,
    # the package lies below the prefix, at most as deep as PREFIX/lib/python3.N/site-packages. An editable one does not.
    for prefix in (*list(Path(__file__).parents)[1:5], Path(sys.prefix)):
        tool = prefix / "bin/gpuvm"
        if tool.is_file():
            return str(tool)
    raise FileNotFoundError(f"no gpuvm command was installed with {Path(__file__).parent}: install gpuvm with pip")
