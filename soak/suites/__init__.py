"""The suites, longest first, so that the last to finish is a short one."""

from __future__ import annotations

from soak.model import Suite
from soak.suites import (
    arrow_java,
    compilers,
    cpython,
    extensions,
    generated,
    limits,
    managed,
    packages,
    pools,
    programs,
    runtimes,
    sources,
)


def every(level_seconds: int) -> list[Suite]:
    libraries = [*packages.SUITES, *sources.SUITES, arrow_java.SUITE, extensions.SUITE, *runtimes.SUITES, pools.SUITE]
    others = [*generated.SUITES, *managed.SUITES, *compilers.SUITES, *programs.SUITES]
    return [cpython.SUITE, *libraries, *others, limits.SUITE, limits.level(level_seconds)]
