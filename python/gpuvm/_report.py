"""The report of the run so far."""

from __future__ import annotations

import html
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from ._runtime import require_library
from ._tool import find_tool


class Report:
    """A report that no longer changes. A notebook shows it as a page."""

    def __init__(self, page: str) -> None:
        # The page holds the JSON, in which every "<" is escaped.
        self._json_text = page.partition('type="application/json">')[2].partition("<")[0]
        self.json: dict[str, Any] = json.loads(self._json_text)
        self.html = page

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the page or the JSON, as the name ends in .html or .json."""
        file = Path(path)
        text = {".json": self._json_text, ".html": self.html, ".htm": self.html}.get(file.suffix.lower())
        if text is None:
            raise ValueError(f"a report needs a file name that ends in .json or .html, not {str(file)!r}")
        file.write_text(text, encoding="utf-8")

    def __repr__(self) -> str:
        return f"<gpuvm.Report: {self.json['headline']}>"

    def _repr_html_(self) -> str:
        # Without allow-same-origin, the page's script cannot reach the notebook or its server.
        return (
            '<iframe title="gpuvm report" sandbox="allow-scripts" '
            f'style="width: 100%; height: 720px; border: 0" srcdoc="{html.escape(self.html)}"></iframe>'
        )


def _cell_names() -> dict[str, str]:
    """The names that IPython's tracebacks give its cells, by the paths that it compiles them under."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    numbers = getattr(shell and shell.compile, "_filename_map", {})
    return {path: f"Cell In[{number}]" for path, number in numbers.items()}


def _fetch_page() -> str:
    # With close_fds, older Pythons fork, and a fork fetches every deferred result.
    command = [find_tool(), "report", "--format", "html", "--names", "/dev/stdin"]
    names = json.dumps(_cell_names()).encode()
    done = subprocess.run(command, input=names, capture_output=True, close_fds=False, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr.decode(errors="replace").strip() or f"gpuvm report ended with {done.returncode}")
    return done.stdout.decode(errors="replace")


def report() -> Report:
    """The report so far, for all processes of a run with --record or --report, or of gpuvm's Jupyter kernel."""
    require_library()
    return Report(_fetch_page())
