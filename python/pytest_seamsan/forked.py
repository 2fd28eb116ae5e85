"""pytest-forked runs a test in a child that reports nothing itself. The child joins the session for that test."""

from __future__ import annotations

from os import getpid  # Bound now, since a test may patch it.
from typing import TYPE_CHECKING, Generator

import pytest

if TYPE_CHECKING:
    from pytest_seamsan.library import Library


class Forked:
    def __init__(self, library: Library, session_name: str, scans_each_test: bool) -> None:
        self._library = library
        self._session_name = session_name
        self._scans_each_test = scans_each_test
        self._parent = getpid()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if getpid() != self._parent:
            self._library.join_session(self._session_name)
            self._library.begin_test(item.nodeid)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self) -> Generator[None, object, None]:
        yield
        if getpid() != self._parent:
            if self._scans_each_test:
                self._library.scan_heap()
                self._library.finish_tests()
            self._library.end_test()
