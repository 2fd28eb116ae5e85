"""Starts pytest again under `seamsan run`, since the heap can only be replaced when a process starts."""

from __future__ import annotations

import os
import shutil
import sys
import sysconfig
from pathlib import Path
from typing import NoReturn

import pytest


def relaunch(config: pytest.Config, options: list[str]) -> NoReturn:
    if "SEAMSAN_RUN" in os.environ:
        raise pytest.UsageError("--seamsan: seamsan is running, but this Python has not loaded its library")
    # Starting again would repeat whatever else the caller of `pytest.main` has done.
    if list(config.invocation_params.args) != sys.argv[1:]:
        raise pytest.UsageError("--seamsan: another program started pytest; run that with `seamsan run -- COMMAND`")
    seamsan = shutil.which("seamsan", path=sysconfig.get_path("scripts")) or shutil.which("seamsan")
    if seamsan is None:
        raise pytest.UsageError("--seamsan: the seamsan command is neither next to Python nor on the PATH")
    # Unlike sys.argv, this has the interpreter's own options.
    arguments = map(os.fsdecode, Path("/proc/self/cmdline").read_bytes().split(b"\0")[1:-1])
    sys.stdout.flush()
    sys.stderr.flush()
    os.execv(seamsan, [seamsan, "run", *options, "--", sys.executable, *arguments])
