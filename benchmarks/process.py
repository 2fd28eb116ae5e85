"""Runs and times one command."""

from __future__ import annotations

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Commands run here, which makes the programs own code, as a user's would be.
PROGRAMS = Path(__file__).resolve().parent / "programs"

# The caller's other variables could switch an allocator or a tool's options.
ENVIRONMENT = {
    **{name: os.environ[name] for name in ("PATH", "HOME", "TMPDIR", "XDG_CACHE_HOME") if name in os.environ},
    "LANG": "C.UTF-8",
    "PYTHONHASHSEED": "0",
    # Idle BLAS threads spin, which adds noise and is ruinous under Valgrind.
    "OPENBLAS_NUM_THREADS": "1",
}


class BenchError(Exception):
    """Something can't be measured, and no figure should be given for it."""


@dataclass(frozen=True)
class Run:
    started: float
    ended: float
    status: int
    timed_out: bool
    stdout: str
    stderr: str

    @property
    def seconds(self) -> float:
        return self.ended - self.started

    @property
    def ending(self) -> str:
        if self.timed_out:
            return f"stopped after {self.seconds:.0f} s"
        return f"exit status {self.status}" if self.status >= 0 else f"signal {-self.status}"

    def checked(self, what: str) -> Run:
        if self.status:
            raise BenchError(f"{what} failed ({self.ending})\n{self.stderr[-2000:]}")
        return self


@dataclass(frozen=True)
class Runner:
    seamsan: Path
    timeout: float

    def run(self, command: list[str]) -> Run:
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as log:
            started = time.monotonic()
            child = subprocess.Popen(
                command,
                cwd=PROGRAMS,
                env=ENVIRONMENT,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=log,
                start_new_session=True,
            )
            # Popen.wait with a timeout polls, and would be up to 50 ms late.
            exit_event = os.pidfd_open(child.pid)
            try:
                exited = select.select([exit_event], [], [], self.timeout)[0]
                ended = time.monotonic()
            finally:
                os.close(exit_event)
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
                child.wait()
            out.seek(0)
            log.seek(0)
            stdout, stderr = (stream.read().decode(errors="replace") for stream in (out, log))
        return Run(started, ended, child.returncode, not exited, stdout, stderr)

    def watching(self, *flags: str) -> list[str]:
        """What goes before a command to run it under seamsan."""
        return [str(self.seamsan), "run", *flags, "--"]

    def errors(self, command: list[str], *flags: str) -> tuple[Run, list[dict[str, Any]]]:
        """A run under seamsan, and the errors in its JSON report."""
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "report.json")
            run = self.run([*self.watching(*flags, "--json", str(path)), *command])
            if not path.exists():
                raise BenchError(f"seamsan wrote no report ({run.ending})\n{run.stderr[-2000:]}")
            findings = json.loads(path.read_text())["findings"]
        return run, [finding for finding in findings if finding["severity"] == "error"]


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
