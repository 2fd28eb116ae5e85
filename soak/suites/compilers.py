"""SQLite and Lua as own code, from each compiler at each level, since those lay out variables differently."""

from __future__ import annotations

import shutil
from itertools import product
from pathlib import Path

from harness import cached
from harness.toolchains import install
from soak.model import PROGRAMS, Part, Suite
from soak.suites.sources import sources

# The first has SQLite's amalgamation with its shell, and the second has Lua with its tests.
SQLITE_RELEASE, LUA_RELEASE = "sqlite3@5.1.7", "lupa==2.4"
SQLITE_FEATURES = ("FTS4", "FTS5", "RTREE", "MATH_FUNCTIONS", "DBSTAT_VTAB", "STAT4")


def build(name: str, *command: str | Path) -> Path:
    def make(folder: Path) -> None:
        folder.mkdir()
        install(*command, "-o", folder / name)

    return Path(cached(name, command, make), name)


def builds(name: str, *arguments: str | Path) -> dict[str, Path]:
    return {
        compiler + level: build(name, compiler, level, "-g", *arguments, "-lm")
        for compiler, level in product(("gcc", "clang"), ("-O0", "-O2"))
    }


def sqlite_sources() -> Path:
    def unpack(folder: Path) -> None:
        folder.mkdir()
        install("npm", "pack", "--pack-destination", folder, SQLITE_RELEASE)
        shutil.unpack_archive(next(folder.glob("*.tgz")), folder)
        shutil.unpack_archive(next(folder.glob("package/deps/*.tar.gz")), folder)

    return Path(next(cached("sources", SQLITE_RELEASE, unpack).glob("sqlite-autoconf-*")))


def prepare_sqlite() -> list[Part]:
    source, script = sqlite_sources(), PROGRAMS / "queries.sql"
    features = [f"-DSQLITE_ENABLE_{feature}" for feature in SQLITE_FEATURES]
    programs = builds("sqlite3", *features, "-pthread", source / "shell.c", source / "sqlite3.c")
    command: list[str | Path] = ["./sqlite3", "-bail", "-init", "/dev/null", "shop.db", f".read {script.name}"]
    return [Part(name, command, [program, script], limit_seconds=300) for name, program in programs.items()]


def prepare_lua() -> list[Part]:
    source, script = sources(LUA_RELEASE) / "third-party/lua54", PROGRAMS / "lua.sh"
    library = [file for file in sorted(source.glob("l*.c")) if file.name != "ltests.c"]
    programs = builds("lua", "-DLUA_USE_LINUX", *library)
    command: list[str | Path] = ["bash", script.name, source / "testes"]
    return [Part(name, command, [program, script], limit_seconds=300) for name, program in programs.items()]


SUITES = [Suite("sqlite-built", prepare_sqlite), Suite("lua-built", prepare_lua)]
