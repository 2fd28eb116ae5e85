"""The pytest plug-in of seamsan. It does nothing unless `--seamsan` is given or pytest runs under `seamsan`."""

from __future__ import annotations

import contextlib
import os
import shlex
import time
from typing import TYPE_CHECKING, Any, Generator

import pytest

from pytest_seamsan.checker import MARKER, Checker
from pytest_seamsan.forked import Forked
from pytest_seamsan.library import Library
from pytest_seamsan.relaunch import can_start_again, relaunch
from pytest_seamsan.results import Results

if TYPE_CHECKING:
    from pytest_seamsan.restart import Restart

SESSION_NAME = "seamsan_session"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("seamsan", "heap checks")
    group.addoption("--seamsan", action="store_true", help="run the tests under seamsan; a heap bug fails its test")
    group.addoption(
        "--seamsan-args",
        default="",
        metavar="OPTIONS",
        help="options for `seamsan run`, as in --seamsan-args='--thorough --json report.json'; implies --seamsan",
    )
    group.addoption(
        "--seamsan-scan",
        choices=["test", "exit"],
        default="test",
        help="when to scan the heap for leaks: after each test (the default), or only at exit, which is faster",
    )


# The outermost wrapper, so that pytest has not yet captured the standard streams or run any conftest.py.
@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, object, None]:
    options = early_config.known_args_namespace
    if Library.find() is not None:
        if can_start_again(early_config) and not Checker.is_in_test:
            from pytest_seamsan.restart import Restart

            # Without a standard stream or a temporary file, a crash ends the session.
            with contextlib.suppress(OSError):
                restart = Restart(early_config, _new_session_name())
                early_config.pluginmanager.register(restart, "seamsan-restart")
    elif options.seamsan or options.seamsan_args:
        try:
            seamsan_options = shlex.split(options.seamsan_args)
        except ValueError as error:
            raise pytest.UsageError(f"--seamsan-args: {error}") from None
        relaunch(early_config, seamsan_options)
    yield


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", f"{MARKER}(*kinds, reason=...): findings of these kinds, or of any, do not fail this test"
    )
    library = Library.find()
    if library is None and (config.getoption("seamsan") or config.getoption("seamsan_args")):
        raise pytest.UsageError("--seamsan: the plug-in was loaded too late; install it, or name it with -p")
    # A session that a test starts in its own process is part of that test.
    if library is not None and not Checker.is_in_test:
        _check_session(config, library)


def _new_session_name() -> str:
    return f"pytest {os.getpid()} {time.monotonic_ns()}"


def _check_session(config: pytest.Config, library: Library) -> None:
    given_name = getattr(config, "workerinput", {}).get(SESSION_NAME)
    restart: Restart | None = config.pluginmanager.get_plugin("seamsan-restart")
    name = given_name or (restart.session_name if restart else _new_session_name())
    library.join_session(name)
    results = None if given_name else Results(config, library)
    scans_each_test = config.getoption("seamsan_scan") == "test"
    checker = Checker(library, results, scans_each_test)
    config.pluginmanager.register(checker, "seamsan-checker")
    if hasattr(config.option, "forked"):
        config.pluginmanager.register(Forked(library, name, scans_each_test), "seamsan-forked")
    if results is not None:
        config.pluginmanager.register(results, "seamsan-results")
        config.pluginmanager.register(_Workers(name), "seamsan-workers")
        if restart is not None:
            restart.watch(library, checker, results)


class _Workers:
    """Makes xdist's workers part of their controller's session."""

    def __init__(self, session_name: str) -> None:
        self._session_name = session_name

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[SESSION_NAME] = self._session_name
