"""Tells seamsan which test is running, and fails a test that had an error."""

from __future__ import annotations

from typing import TYPE_CHECKING, Generator

import pytest

from pytest_seamsan.results import Results, is_verdict, mark_failed

if TYPE_CHECKING:
    from pytest_seamsan.library import Library
    from pytest_seamsan.records import Records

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
    "uninitialised-read",
    "invalid-call",
)


class Checker:
    is_in_test = False

    def __init__(self, library: Library, results: Results | None, scans_each_test: bool) -> None:
        """An xdist worker has no `results`: its controller takes the errors that come late."""
        self._library = library
        self._results = results
        self._scans_each_test = scans_each_test
        self._has_run_tests = False
        self.records: Records | None = None

    def pytest_report_header(self) -> str:
        return "seamsan: checking the heap"

    # The innermost wrapper, so that the others see every failure.
    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtestloop(self) -> Generator[None, object, None]:
        yield
        if self._has_run_tests and self._scans_each_test:
            self._library.finish_tests()
        if self._results is not None:
            self._results.add_late_errors()
            self._results.correct_summary()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, None]:
        if self.records is not None:
            self.records.begin_test(item.nodeid)
        if not self._library.begin_test(item.nodeid):
            item.warn(pytest.PytestWarning("seamsan could not be reached, so this test is not checked"))
        Checker.is_in_test = self._has_run_tests = True
        yield
        Checker.is_in_test = False
        # Only now has pytest let go of the test's fixtures.
        if self._scans_each_test:
            self._library.scan_heap()
        self._library.end_test()
        if self._results is not None:
            self._results.add_late_errors()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        for marker in item.iter_markers(MARKER):
            unknown = [kind for kind in marker.args if kind not in KINDS] + sorted(set(marker.kwargs) - {"reason"})
            if unknown:
                usage = f"it takes `reason` and any of {', '.join(KINDS)}"
                pytest.fail(f"{MARKER} does not know {unknown[0]!r}; {usage}", pytrace=False)
            for kind in marker.args or KINDS:
                self._library.waive(kind, str(marker.kwargs.get("reason", MARKER)))

    # After the report is made, so that neither `xfail` nor a second try can hide an error, and before it is shown.
    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # The second is pytest-forked's word for a crash.
        if report.when in ("call", "???") and Checker.is_in_test and is_verdict(report):
            errors = self._library.take_errors(report.nodeid)
            if errors:
                mark_failed(report, errors)
