"""Asks gpuvm about this process. Importing it starts nothing: run your script as `python -m gpuvm script.py`."""

from ._report import Report, report
from ._runtime import NotActiveError, Stats, active, settle, stats

__all__ = ["NotActiveError", "Report", "Stats", "active", "report", "settle", "stats"]
