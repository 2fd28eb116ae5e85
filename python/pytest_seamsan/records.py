"""Keeps the session's results in a file, from which pytest goes on after a test has ended its process."""

from __future__ import annotations

import io
import marshal
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Callable

import pytest
from _pytest.reports import TestReport

if TYPE_CHECKING:
    from warnings import WarningMessage

# What a report has if no plug-in has added to it.
USUAL_FIELDS = len(vars(TestReport("", ("", None, ""), {}, "passed", None, "call")))


@dataclass
class RecordedTest:
    nodeid: str
    # Each is a dict as pytest serializes a report, or the phase, times and output of one that merely passed.
    reports: list[Any] = field(default_factory=list)
    warnings: list[tuple[str, str, str, int]] = field(default_factory=list)
    # Errors of this test or of earlier ones, that were found after it.
    late_errors: list[tuple[str, str]] = field(default_factory=list)
    deaths: list[str] = field(default_factory=list)


class Records:
    """Every test pays for this, so there is one write for each, and little in it."""

    def __init__(self, config: pytest.Config, file: io.FileIO, give_up: Callable[[], None]) -> None:
        self._config = config
        self._file = file
        self._give_up = give_up
        self._has_begun = False
        self._unwritten: list[tuple[str, Any]] = []

    def begin_test(self, nodeid: str) -> None:
        self._has_begun = True
        self._write("test", nodeid)

    def add_late_errors(self, name: str, errors: str) -> None:
        self._unwritten.append(("late_errors", (name, errors)))

    def add_death(self, errors: str) -> None:
        self._write("deaths", errors)

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        fields = vars(report)
        if report.outcome == "passed" and len(fields) == USUAL_FIELDS and not report.user_properties:
            times = report.duration, fields.get("start", 0), fields.get("stop", 0)
            self._unwritten.append(("reports", (report.when, times, report.sections)))
            return
        try:
            data = _plain(self._config.hook.pytest_report_to_serializable(config=self._config, report=report))
        except Exception:  # It may hold anything, and is of no use to a session without a crash.
            data = {name: _plain(getattr(report, name)) for name in ("nodeid", "location", "outcome", "when")}
            longrepr = _plain(report.longrepr) if isinstance(report.longrepr, tuple) else report.longreprtext or None
            data.update({"$report_type": "TestReport", "keywords": {}, "longrepr": longrepr})
        self._write("reports", data)

    def pytest_warning_recorded(self, warning_message: WarningMessage, when: str) -> None:
        # pytest repeats its earlier warnings to a plug-in that joins late.
        if when == "runtest" and self._has_begun:
            warning = warning_message
            entry = str(warning.message), warning.category.__name__, warning.filename, warning.lineno
            self._unwritten.append(("warnings", entry))

    def read(self) -> list[RecordedTest]:
        self._file.seek(0)
        contents = self._file.readall()
        stream = io.BytesIO(contents)
        tests: list[RecordedTest] = []
        while stream.tell() < len(contents):
            for kind, value in marshal.load(stream):
                if kind == "test":
                    tests.append(RecordedTest(value))
                elif tests:
                    getattr(tests[-1], kind).append(value)
        return tests

    def _write(self, kind: str, value: object) -> None:
        entries, self._unwritten = [*self._unwritten, (kind, value)], []
        try:
            data = marshal.dumps(entries)
        except ValueError:
            data = marshal.dumps(_plain(entries))
        try:
            is_whole = self._file.write(data) == len(data)
        except (OSError, ValueError):
            is_whole = False
        if not is_whole:
            self._give_up()


def _plain(value: Any) -> Any:
    """The same in the types that `marshal` knows, with text for all others."""
    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return (list if isinstance(value, list) else tuple)(map(_plain, value))
    return str.__str__(str(value))
