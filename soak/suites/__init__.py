"""The suites, longest first, so that the last to finish is a short one."""

from __future__ import annotations

from soak.model import Suite
from soak.suites import arrow_java, cpython, extensions, limits, managed, packages, pools, programs, runtimes, sources


def every(level_seconds: int) -> list[Suite]:
    libraries = [*packages.SUITES, *sources.SUITES, arrow_java.SUITE, extensions.SUITE, *runtimes.SUITES, pools.SUITE]
    return [cpython.SUITE, *libraries, *managed.SUITES, *programs.SUITES, limits.SUITE, limits.level(level_seconds)]
