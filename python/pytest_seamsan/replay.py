"""Gives a pytest that was started again the results of the tests that have run, and leaves it the rest."""

from __future__ import annotations

import io
from collections import Counter
from typing import TYPE_CHECKING, Any
from warnings import WarningMessage

import pytest
from _pytest.reports import TestReport

from pytest_seamsan.results import hook_without_seamsan, is_verdict, mark_failed

if TYPE_CHECKING:
    from pytest_seamsan.records import RecordedTest
    from pytest_seamsan.results import Results


def replay(session: pytest.Session, tests: list[RecordedTest], results: Results) -> None:
    # pytest takes any failure before its first test for one of collection.
    session.config.option.continue_on_collection_errors |= not session.testsfailed
    player = _Player(session, results)
    *shown, last = tests
    terminal: Any = session.config.pluginmanager.get_plugin("terminalreporter")
    if terminal is not None:
        writer, terminal._tw = terminal._tw, type(terminal._tw)(io.StringIO())
    for test in shown:
        player.play(test)
    if terminal is not None:
        terminal._tw, terminal.currentfspath = writer, None
    player.play(last)

    to_skip = Counter(test.nodeid for test in tests)
    remaining = []
    for item in session.items:
        to_skip[item.nodeid] -= 1
        if to_skip[item.nodeid] < 0:
            remaining.append(item)
    session.items[:] = remaining
    if session.shouldfail:
        raise session.Failed(session.shouldfail)
    if session.shouldstop:
        raise session.Interrupted(str(session.shouldstop))


class _Player:
    def __init__(self, session: pytest.Session, results: Results) -> None:
        self._config = session.config
        self._results = results
        self._items = {item.nodeid: item for item in session.items}
        self._start, self._report, self._finish = (
            hook_without_seamsan(session.config, f"pytest_runtest_{name}")
            for name in ("logstart", "logreport", "logfinish")
        )

    def play(self, test: RecordedTest) -> None:
        reports = [self._rebuild(test.nodeid, data) for data in test.reports]
        if test.deaths:
            reports = self._end_with_death(test, reports)
        location = self._location(test.nodeid)
        self._start(nodeid=test.nodeid, location=location)
        for report in reports:
            self._report(report=report)
        self._finish(nodeid=test.nodeid, location=location)
        for text, category_name, file, line in test.warnings:
            category = type(category_name, (Warning,), {})
            warning = WarningMessage(category(text), category, file, line)
            self._config.hook.pytest_warning_recorded.call_historic(
                kwargs={"warning_message": warning, "when": "runtest", "nodeid": test.nodeid, "location": None}
            )
        for name, errors in test.late_errors:
            self._results.fail(name, errors)

    def _end_with_death(self, test: RecordedTest, reports: list[TestReport]) -> list[TestReport]:
        """One failure, which also tells how the test had failed before, if it had."""
        failures = [report for report in reports if report.failed]
        verdict = next(filter(is_verdict, failures), None) or self._passed(test.nodeid, "call")
        mark_failed(verdict, "\n".join(test.deaths))
        verdict.when = "call"
        return [self._passed(test.nodeid, "setup"), verdict, self._passed(test.nodeid, "teardown")]

    def _rebuild(self, nodeid: str, data: Any) -> TestReport:
        if isinstance(data, dict):
            report: TestReport = self._config.hook.pytest_report_from_serializable(config=self._config, data=data)
        else:
            when, times, sections = data
            report = self._passed(nodeid, when)
            report.sections, (report.duration, report.start, report.stop) = sections, times
        return report

    def _passed(self, nodeid: str, when: Any) -> TestReport:
        keywords = self._items[nodeid].keywords if nodeid in self._items else ()
        return TestReport(nodeid, self._location(nodeid), dict.fromkeys(keywords, 1), "passed", None, when)

    def _location(self, nodeid: str) -> tuple[str, int | None, str]:
        file, _, name = nodeid.partition("::")
        return self._items[nodeid].location if nodeid in self._items else (file, None, name)
