"""Runs inside the watched program. Fails each of unittest's tests that has an error, as a failed clean-up would."""

from __future__ import annotations

import sys
from _thread import get_ident
from functools import wraps
from sys import _getframe
from typing import Any, Callable

# unittest leaves the frames of such a module out of a traceback.
__unittest = True


def follow(ask: Callable[[bytes], bytes]) -> None:
    """Neither wrapper is on the stack while a test runs, where `stacklevel` and `sys._getframe` would count it."""
    module: Any = sys.modules.get("unittest.case")
    if module is None or hasattr(module._Outcome, "_seamsan") or not ask(b"join"):
        return
    plain_part, plain_clean_up = module._Outcome.testPartExecutor, module.TestCase.doCleanups
    busy_threads: set[int] = set()

    class Running:
        """It belongs to a test's outcome, and so also ends a test that never gets to its clean-up."""

        def __init__(self, test: Any) -> None:
            self.thread = get_ident()
            self.number = ask(b"begin  " + name_of(test).encode(errors="backslashreplace"))
            if self.number:
                busy_threads.add(self.thread)

        def end(self, verb: bytes = b"abandon") -> bytes:
            number, self.number = self.number, b""
            if not number:
                return b""
            busy_threads.discard(self.thread)
            return ask(verb + b" " + number)

        __del__ = end

    @wraps(plain_part)
    def testPartExecutor(self: Any, test_case: Any, *arguments: Any, **options: Any) -> Any:
        is_starting = self._seamsan is None and self is getattr(test_case, "_outcome", False)
        # A test that another runs is part of that one.
        if is_starting and get_ident() not in busy_threads:
            self._seamsan = Running(test_case)
        return plain_part(self, test_case, *arguments, **options)

    @wraps(plain_clean_up)
    def doCleanups(self: Any) -> Any:
        has_succeeded = plain_clean_up(self)
        running = getattr(self._outcome, "_seamsan", None)
        errors = running.end(b"finish") if isinstance(running, Running) and is_called_by_unittest() else b""
        if errors:
            with self._outcome.testPartExecutor(self):
                raise self.failureException(errors.decode())
        return has_succeeded

    module._Outcome._seamsan = None
    module._Outcome.testPartExecutor, module.TestCase.doCleanups = testPartExecutor, doCleanups


def name_of(test: Any) -> str:
    try:
        return str(test.id())
    except Exception:
        return type(test).__name__


def is_called_by_unittest() -> bool:
    """A test may clean up before its end, and a subclass may wrap `doCleanups`."""
    frame = _getframe(1)
    while frame.f_code.co_name == "doCleanups" and frame.f_back is not None:
        frame = frame.f_back
    return frame.f_code.co_name == "run" and frame.f_globals.get("__name__") == "unittest.case"
