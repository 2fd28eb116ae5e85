"""When a test ends its process, the library starts pytest again in that process. This prepares for it, and goes on."""

from __future__ import annotations

import contextlib
import fcntl
import io
import os
import tempfile
from typing import TYPE_CHECKING

import pytest

from pytest_seamsan.records import Records
from pytest_seamsan.relaunch import own_command, process_strings
from pytest_seamsan.replay import replay

if TYPE_CHECKING:
    from pytest_seamsan.checker import Checker
    from pytest_seamsan.library import Library
    from pytest_seamsan.results import Results

# Holds the descriptor of the records and the session's name, in a pytest that was started again.
VARIABLE = "SEAMSAN_RESTARTED"


class Restart:
    """Must be made before pytest captures the standard streams."""

    def __init__(self, config: pytest.Config, session_name: str) -> None:
        self._config = config
        descriptor, _, earlier_name = os.environ.pop(VARIABLE, "").partition(" ")
        self._is_restarted = bool(descriptor)
        self.session_name = earlier_name or session_name
        self._command = [os.fsencode(word) for word in own_command()]
        self._env = [entry for entry in process_strings("environ") if not entry.startswith(f"{VARIABLE}=".encode())]
        self._watched: tuple[Library, Checker, Results] | None = None
        self._files: list[io.FileIO] = []
        config.add_cleanup(self._close)
        # A daemon that a test has forked must not hold the streams open.
        os.register_at_fork(after_in_child=self._close)
        for stream in range(3):
            self._keep(stream)
        with open(int(descriptor), "rb") if descriptor else tempfile.TemporaryFile() as records:
            self._keep(records.fileno())
        if self._is_restarted:
            print("\nseamsan: a test has ended its process, so pytest starts again for the rest", flush=True)

    def _keep(self, descriptor: int) -> None:
        self._files.append(io.FileIO(fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, 3), "r+"))

    def _close(self) -> None:
        for file in self._files:
            # A test may have closed its descriptor.
            with contextlib.suppress(OSError):
                file.close()

    def watch(self, library: Library, checker: Checker, results: Results) -> None:
        self._watched = library, checker, results

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        config = self._config
        # xdist replaces its workers itself.
        if self._watched is None or config.pluginmanager.has_plugin("dsession"):
            return
        library, checker, results = self._watched
        records = Records(config, self._files[-1], give_up=library.never_restart)
        descriptors = [file.fileno() for file in self._files]
        env = [*self._env, f"{VARIABLE}={descriptors[-1]} {self.session_name}".encode()]
        library.restart_with(str(config.invocation_params.dir), self._command, env, descriptors)
        if self._is_restarted:
            tests = records.read()
            tests[-1].deaths.append(library.take_errors(tests[-1].nodeid) or "The process died during this test.")
            records.add_death(tests[-1].deaths[-1])
            # Tests whose names change from run to run would be run, and crash, for ever.
            if len(tests) >= len(session.items):
                library.never_restart()
            replay(session, tests, results)
        config.pluginmanager.register(records, "seamsan-records")
        checker.records, results.on_failure = records, records.add_late_errors
