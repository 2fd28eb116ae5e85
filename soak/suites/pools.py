"""Libraries whose own allocators or pools seamsan opens."""

from __future__ import annotations

import shutil
from pathlib import Path

from harness import unavailable, venv
from harness.toolchains import jars
from soak.model import PROGRAMS, Part, Suite

JARS = ["org.apache.arrow:arrow-vector:18.1.0", "org.apache.arrow:arrow-memory-netty:18.1.0"]
JARS += [f"org.lwjgl:{name}:3.3.4{kind}" for name in ("lwjgl", "lwjgl-jemalloc") for kind in ("", ":natives-linux")]


def prepare() -> list[Part]:
    interpreter = venv("3.12", "polars", "duckdb", "pyarrow", "netCDF4", "numpy")
    if not shutil.which("redis-server"):
        unavailable("redis-server is not installed; Debian's is linked to jemalloc")
    java: list[str | Path] = ["java", "--add-opens=java.base/java.nio=ALL-UNNAMED", "-Djava.io.tmpdir=."]
    return [
        *(
            Part(name, [interpreter, "pools.py", name], [PROGRAMS / "pools.py"])
            for name in ("polars", "duckdb", "arrow", "netcdf")
        ),
        Part("redis", ["bash", "redis.sh"], [PROGRAMS / "redis.sh"], limit_seconds=300),
        Part("java", [*java, "-cp", ":".join(map(str, jars(*JARS))), "Buffers.java"], [PROGRAMS / "Buffers.java"]),
    ]


SUITE = Suite("pools", prepare)
