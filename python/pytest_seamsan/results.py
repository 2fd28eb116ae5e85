"""Fails tests whose results are already out, as when a leak is found some tests later."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any, Callable

import pytest
from _pytest.junitxml import LogXML, bin_xml_escape

from pytest_seamsan.library import spelling

if TYPE_CHECKING:
    from pytest_seamsan.library import Library


def is_verdict(report: pytest.TestReport) -> bool:
    """Whether this is the report by which its test is counted. That of a subtest has a context."""
    if report.when in ("setup", "teardown"):
        return report.when == "setup" and not report.passed
    return not hasattr(report, "context") and str(report.outcome) != "rerun"


def mark_failed(report: pytest.TestReport, errors: str) -> None:
    report.longrepr = f"{errors}\n\n{report.longrepr}" if report.failed else errors
    report.outcome = "failed"
    vars(report).pop("wasxfail", None)


def hook_without_seamsan(config: pytest.Config, name: str, *others: object) -> Callable[..., object]:
    """A hook that leaves out the plug-ins that check and record tests, and `others`."""
    plugins = config.pluginmanager
    left_out = [plugins.get_plugin("seamsan-checker"), plugins.get_plugin("seamsan-records"), *others]
    return plugins.subset_hook_caller(name, [plugin for plugin in left_out if plugin is not None])


class Results:
    def __init__(self, config: pytest.Config, library: Library) -> None:
        self._config = config
        self._library = library
        self._junit: Any = None
        self._is_controller = False
        # Each test's verdict and JUnit test case, until and after its teardown.
        self._open: dict[str, tuple[pytest.TestReport, Any]] = {}
        self._closed: dict[str, tuple[pytest.TestReport, Any]] = {}
        # Under xdist, errors can overtake their test's reports.
        self._early: dict[str, str] = {}
        self._withdrawn: list[pytest.TestReport] = []
        self.on_failure: Callable[[str, str], None] = lambda name, errors: None

    def pytest_sessionstart(self) -> None:
        plugins = self._config.pluginmanager
        self._junit = next((plugin for plugin in plugins.get_plugins() if isinstance(plugin, LogXML)), None)
        self._is_controller = plugins.has_plugin("dsession")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "teardown":
            if report.nodeid in self._open:
                self._closed[spelling(report.nodeid)] = self._open.pop(report.nodeid)
        elif is_verdict(report):
            self._open[report.nodeid] = report, self._junit and self._junit.node_reporter(report)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        if self._is_controller:
            if spelling(nodeid) in self._early:
                self.fail(spelling(nodeid), self._early.pop(spelling(nodeid)))
            self.add_late_errors()

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_handlecrashitem(self, crashitem: str, report: pytest.TestReport) -> None:
        """xdist is about to report the test in which a worker died."""
        errors = self._library.take_errors(crashitem)
        if errors:
            mark_failed(report, errors)
            report.when = "call"
        if crashitem in self._open and self._open[crashitem][0].passed:
            self._withdrawn.append(self._open.pop(crashitem)[0])
            if self._junit is not None:
                self._junit.stats["passed"] -= 1

    def add_late_errors(self) -> None:
        for name, errors in self._library.take_late_errors():
            self.on_failure(name, errors)
            self.fail(name, errors)

    def fail(self, name: str, errors: str) -> None:
        if name not in self._closed:
            self._early[name] = f"{self._early.get(name, '')}\n{errors}".lstrip("\n")
            return
        report, case = self._closed[name]
        if report.failed:
            mark_failed(report, errors)
        else:
            self._withdrawn.append(report)
            report = copy.copy(report)
            mark_failed(report, errors)
            report.when = "call"
            self._closed[name] = report, case
            hook_without_seamsan(self._config, "pytest_runtest_logreport", self, self._junit)(report=report)
        if case is not None:
            self._fail_in_junit(case.to_xml(), report)

    def correct_summary(self) -> None:
        withdrawn = set(map(id, self._withdrawn))
        stats = getattr(self._config.pluginmanager.get_plugin("terminalreporter"), "stats", {})
        for category in list(stats) if withdrawn else ():
            stats[category] = [report for report in stats[category] if id(report) not in withdrawn]
            if not stats[category]:
                del stats[category]

    def _fail_in_junit(self, case: Any, report: pytest.TestReport) -> None:
        failure = case.find("failure" if report.when == "call" else "error")
        if failure is None:
            skipped = case.find("skipped")
            if skipped is not None:
                case.remove(skipped)
            self._junit.stats["passed" if skipped is None else "skipped"] -= 1
            self._junit.stats["failure"] += 1
            failure = case.makeelement("failure", {})
            case.insert(len(case.findall("properties")), failure)
        failure.text = bin_xml_escape(report.longrepr)
        failure.set("message", failure.text.partition("\n")[0])
