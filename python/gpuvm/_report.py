"""The report of the run so far."""

from __future__ import annotations

import html
import json
import os
import subprocess
from pathlib import Path
from typing import Any

from ._runtime import require_library
from ._tool import find_tool


class Report:
    """A report that no longer changes. A notebook shows it as a page."""

    def __init__(self, json_text: str, page: str) -> None:
        self._json_text = json_text
        self.json: dict[str, Any] = json.loads(json_text)
        self.html = page

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the page or the JSON, as the name ends in .html or .json."""
        file = Path(path)
        text = {".json": self._json_text, ".html": self.html, ".htm": self.html}.get(file.suffix.lower())
        if text is None:
            raise ValueError(f"a report needs a file name that ends in .json or .html, not {str(file)!r}")
        file.write_text(text, encoding="utf-8")

    def __repr__(self) -> str:
        totals = self.json["totals"]
        return f"<gpuvm.Report: {totals['bytes_requested']} bytes asked for, {totals['bytes_moved']} moved>"

    def _repr_html_(self) -> str:
        # Without allow-same-origin, the page's script cannot reach the notebook or its server.
        return (
            '<iframe title="gpuvm report" sandbox="allow-scripts" '
            f'style="width: 100%; height: 720px; border: 0" srcdoc="{html.escape(self.html)}"></iframe>'
        )


def _fetch(form: str) -> str:
    # With close_fds, older Pythons fork, and a fork fetches every deferred result.
    done = subprocess.run(
        [find_tool(), "report", "--format", form], capture_output=True, close_fds=False, check=False
    )
    if done.returncode:
        raise RuntimeError(done.stderr.decode(errors="replace").strip() or f"gpuvm report ended with {done.returncode}")
    return done.stdout.decode(errors="replace")


def report() -> Report:
    """The report so far, for all processes of a run with --record or --report, or of gpuvm's Jupyter kernel."""
    require_library()
    return Report(_fetch("json"), _fetch("html"))
