"""The suites, longest first, so that the last to finish is a short one."""

from __future__ import annotations

from soak.model import Suite
from soak.suites import cpython, limits, packages, programs


def every(level_seconds: int) -> list[Suite]:
    return [cpython.SUITE, *packages.SUITES, *programs.SUITES, limits.SUITE, limits.level(level_seconds)]
