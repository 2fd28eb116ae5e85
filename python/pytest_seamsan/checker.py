"""Tells seamsan which test is running, and fails a test that had an error."""

from __future__ import annotations

from typing import Any, Generator

import pytest

from pytest_seamsan.library import Library

MARKER = "seamsan_known"
KINDS = (
    "use-after-free",
    "buffer-overflow",
    "buffer-underflow",
    "double-free",
    "invalid-free",
    "mismatched-free",
    "leak",
    "crash",
)


class Checker:
    is_in_test = False

    def __init__(self, library: Library, scans_each_test: bool) -> None:
        self._library = library
        self._scans_each_test = scans_each_test

    def pytest_report_header(self) -> str:
        return "seamsan: checking the heap"

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, None]:
        if not self._library.begin_test(item.nodeid):
            item.warn(pytest.PytestWarning("seamsan could not be reached, so this test is not checked"))
        Checker.is_in_test = True
        yield
        Checker.is_in_test = False
        self._library.end_test()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        for marker in item.iter_markers(MARKER):
            unknown = [kind for kind in marker.args if kind not in KINDS] + sorted(set(marker.kwargs) - {"reason"})
            if unknown:
                usage = f"it takes `reason` and any of {', '.join(KINDS)}"
                pytest.fail(f"{MARKER} does not know {unknown[0]!r}; {usage}", pytrace=False)
            for kind in marker.args or KINDS:
                self._library.waive(kind, str(marker.kwargs.get("reason", MARKER)))

    # The outermost wrapper, so that `xfail` can't hide an error.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if call.when == "call" and self._scans_each_test:
            self._library.scan_heap()
        errors = self._library.take_errors().rstrip()
        if errors:
            report.longrepr = f"{errors}\n\n{report.longreprtext}" if report.failed else errors
            report.outcome = "failed"
            vars(report).pop("wasxfail", None)
