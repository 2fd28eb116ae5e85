"""The pytest plug-in of seamsan. It does nothing unless `--seamsan` is given or pytest runs under `seamsan`."""

from __future__ import annotations

import shlex
from typing import Generator

import pytest

from pytest_seamsan.checker import MARKER, Checker
from pytest_seamsan.library import Library
from pytest_seamsan.relaunch import relaunch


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
    if (options.seamsan or options.seamsan_args) and Library.find() is None:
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
        checker = Checker(library, scans_each_test=config.getoption("seamsan_scan") == "test")
        config.pluginmanager.register(checker, "seamsan-checker")
