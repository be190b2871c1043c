#!/usr/bin/env python3
"""Derives src/hooks/cuda/functions.inc from CUDA's headers.

cuda_table.py INCLUDE_DIR          adds the functions that the table lacks
cuda_table.py --check INCLUDE_DIR  names them, and fails if there is one
"""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

TABLE = Path(__file__).parent.parent / "src/hooks/cuda/functions.inc"
PREAMBLE = "// Written by scripts/cuda_table.py. The letters are explained in functions.h.\n"
HEADERS = ["cuda.h", "cudaEGL.h", "cudaGL.h", "cudaProfiler.h", "cudaVDPAU.h"]

# They are called often, and hold no lock that a fetch needs while they touch their arguments.
LEFT_ALONE = re.compile(
    r"cu(CtxGet|Ctx(Set|Push|Pop)Current|DeviceGet|DevicePrimaryCtxGetState|DriverGetVersion|GetError|GetExportTable"
    r"|ThreadExchangeStreamCaptureMode|StreamIsCapturing)"
)
# The first match gives a parameter its letter.
LETTERS = [
    (r"\*\s*(userData|globalAddress|osHandle|addr|p)$", "-"),
    (r"^CUstream \w+$", "q"),
    (r"^CUfunction \w+$", "f"),
    (r"\*\*\s*kernelParams$", "k"),
    (r"\*\*\s*extra$", "x"),
    (r"^const CUlaunchConfig\b", "c"),
    (r"^const CUDA_KERNEL_NODE_PARAMS", "K"),
    (r"^const CUDA_HOST_NODE_PARAMS", "H"),
    (r"^const CUDA_MEMCPY3D \*\s*(copy|node)Params$", "M"),
    (r"^(const )?CUgraphNodeParams\b", "N"),
    (r"^const void \*\s*\w+$|^void \*\s*data$", "i"),
    (r"^const [^*]*\*\s*\w+$", "r"),
    (r"[*\[]", "w"),
    (r"", "-"),
]


def signature(name: str, parameters: list[str]) -> str:
    # A float would be passed in a register of another kind.
    if LEFT_ALONE.match(name) or any(re.fullmatch(r"float \w+", one) for one in parameters):
        return "="
    letters = "".join(next(letter for form, letter in LETTERS if re.search(form, one)) for one in parameters)
    return re.sub("[Ni]", "w", letters) if "Get" in name else letters


def declarations(folder: Path) -> Iterator[tuple[str, str]]:
    """Each export, without the suffix of its per-thread form, and its signature."""
    for header in HEADERS:
        if not (folder / header).exists():
            continue
        text = re.sub(r"/\*.*?\*/|//[^\n]*", "", (folder / header).read_text(), flags=re.DOTALL)
        # A macro gives a name its present version, until the older versions are declared under their own.
        versions: dict[str, str] = {}
        for found in re.finditer(
            r"#\s*define\s+(?P<macro>cu\w+)\s+(?:__CUDA_API_PT\w+\()?(?P<version>cu\w+)|#\s*undef\s+(?P<undone>cu\w+)"
            r"|CUresult\s+CUDAAPI\s+(?P<name>cu\w+)\s*\((?P<parameters>[^;{]*)\)\s*;",
            text,
        ):
            if found["macro"]:
                versions[found["macro"]] = found["version"]
            elif found["undone"]:
                versions.pop(found["undone"], None)
            else:
                name = re.sub(r"_pt(ds|sz)$", "", versions.get(found["name"], found["name"]))
                parameters = [" ".join(one.replace("*", " *").split()) for one in found["parameters"].split(",")]
                yield name, signature(name, [one.replace("* *", "**") for one in parameters if one != "void"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--check", action="store_true")
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    if not (options.folder / "cuda.h").exists():
        sys.exit(f"{options.folder} has no cuda.h")
    rows = dict(re.findall(r'\{"(\w+)", "(.*)"\},', TABLE.read_text()))
    missing = {name: letters for name, letters in declarations(options.folder) if name not in rows}
    if options.check:
        sys.exit(f"{TABLE.name} lacks {', '.join(sorted(missing))}" if missing else 0)
    lines = (f'{{"{name}", "{letters}"}},\n' for name, letters in sorted((rows | missing).items()))
    TABLE.write_text(PREAMBLE + "".join(lines))


if __name__ == "__main__":
    main()
