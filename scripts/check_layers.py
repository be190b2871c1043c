#!/usr/bin/env python3
"""Checks the structure of the sources. Prints each fault, and fails if there is one."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

# Each may include only itself and those before it.
LAYERS = ["os", "stats", "signals", "device", "memory", "guard", "engine", "hooks", "linked", "cli", "preload"]

INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)
# clFinish, cl_mem, CL_TRUE, cuInit, CUstream, cudaMalloc, and the folders and namespaces of the back ends.
DEVICE_API = re.compile(r"\b(?:(?:cl|cu|cuda)[A-Z_]\w*|(?:CL_|CU)\w+|CL/|(?:opencl|cuda)(?:/|::|\.h))")


def sources(root: Path) -> dict[str, str]:
    """The text of each file, by the name under which it is included."""
    return {
        path.relative_to(root).as_posix().removeprefix("src/"): path.read_text()
        for folder in ("src", "preload")
        for path in sorted((root / folder).rglob("*"))
        if path.suffix in (".h", ".cpp", ".S")
    }


def layer(name: str) -> str:
    return name.split("/")[0]


def module(name: str) -> str:
    """A header and its source file count as one."""
    return name.rsplit(".", 1)[0]


def faults(files: dict[str, str]) -> Iterator[str]:
    uses: defaultdict[str, set[str]] = defaultdict(set)
    for name, text in files.items():
        if layer(name) not in LAYERS:
            yield f"{name}: is in no layer"
            continue
        if layer(name) == "engine":
            yield from (f"{name}: names {word}, of a device API" for word in DEVICE_API.findall(text))
        for other in INCLUDE.findall(text):
            if ".." in other or (other not in files and f"{name.rpartition('/')[0]}/{other}" in files):
                yield f"{name}: includes {other} by a relative path"
            elif other not in files or layer(other) not in LAYERS:
                continue
            elif LAYERS.index(layer(other)) > LAYERS.index(layer(name)):
                yield f"{name}: includes {other}, of a later layer"
            elif module(other) != module(name):
                uses[module(name)].add(module(other))
    try:
        TopologicalSorter(uses).prepare()
    except CycleError as error:
        yield "include cycle: " + " -> ".join(reversed(error.args[1]))


if __name__ == "__main__":
    found = list(faults(sources(Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parent.parent))))
    sys.exit("\n".join(found) if found else 0)
