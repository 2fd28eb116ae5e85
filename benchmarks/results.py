"""Keeps each part's raw figures, with what they were measured on."""

from __future__ import annotations

import hashlib
import json
import os
import platform
import re
from datetime import date
from pathlib import Path
from typing import Any

from benchmarks.process import Runner


def conditions(runner: Runner) -> str:
    """Its run of seamsan also unpacks the library, so that no timed run has to."""
    runner.run([*runner.watching(), "true"]).checked("seamsan")
    version = runner.run([str(runner.seamsan), "--version"]).stdout.strip()
    build = hashlib.sha256(runner.seamsan.read_bytes()).hexdigest()[:8]
    cores = f"{len(os.sched_getaffinity(0))} of {os.cpu_count()} cores"
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{version} (SHA-256 {build}); {model[1] if model else platform.machine()}, {cores}; "
        f"Linux {platform.release()}; {date.today()}"
    )


class Saved:
    """One part's file."""

    def __init__(self, folder: Path, part: str) -> None:
        self.path = folder / f"{part}.json"
        saved = json.loads(self.path.read_text()) if self.path.exists() else {"conditions": [], "data": None}
        self.conditions: list[str] = saved["conditions"]
        self.data: Any = saved["data"]

    def clear(self) -> None:
        """The file stays until there is something to put in its place."""
        self.conditions, self.data = [], None

    def save(self, data: Any, measured_on: str) -> None:
        self.data = data
        if measured_on not in self.conditions:
            self.conditions.append(measured_on)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        draft = self.path.with_suffix(".draft")
        draft.write_text(json.dumps({"conditions": self.conditions, "data": data}, indent=1))
        draft.replace(self.path)

    def merge(self, rows: list[Any], measured_on: str, *key: str) -> None:
        """Saves `rows` in place of those that agree with them in the fields of `key`."""
        new = [[row[field] for field in key] for row in rows]
        kept = [row for row in self.data or [] if [row[field] for field in key] not in new]
        self.save(kept + rows, measured_on)
