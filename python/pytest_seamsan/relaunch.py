"""Starts pytest again under `seamsan run`, since the heap can only be replaced when a process starts."""

from __future__ import annotations

import os
import shutil
import sys
import sysconfig
from pathlib import Path
from typing import NoReturn

import pytest


def can_start_again(config: pytest.Config) -> bool:
    """Not if that would repeat what else the caller of `pytest.main` has done, or need its standard input again."""
    return list(config.invocation_params.args) == sys.argv[1:] and sys.argv[:1] not in ([""], ["-"])


def process_strings(name: str) -> list[bytes]:
    return Path("/proc/self", name).read_bytes().split(b"\0")[:-1]


def own_command() -> list[str]:
    """Unlike sys.argv, this has the interpreter's own options."""
    return [sys.executable, *map(os.fsdecode, process_strings("cmdline")[1:])]


def relaunch(config: pytest.Config, options: list[str]) -> NoReturn:
    if "SEAMSAN_RUN" in os.environ:
        raise pytest.UsageError("--seamsan: seamsan is running, but this Python has not loaded its library")
    if not can_start_again(config):
        raise pytest.UsageError("--seamsan: another program started pytest; run that with `seamsan run -- COMMAND`")
    seamsan = shutil.which("seamsan", path=sysconfig.get_path("scripts")) or shutil.which("seamsan")
    if seamsan is None:
        raise pytest.UsageError("--seamsan: the seamsan command is neither next to Python nor on the PATH")
    sys.stdout.flush()
    sys.stderr.flush()
    os.execv(seamsan, [seamsan, "run", *options, "--", *own_command()])
