"""The calls into the library that seamsan has preloaded."""

from __future__ import annotations

import ctypes
import os
import sys
from typing import Iterator, Sequence

MAX_TEXT = 1 << 18


class Library:
    def __init__(self, process: ctypes.PyDLL) -> None:
        self._process = process
        self._buffer = (ctypes.c_char * MAX_TEXT)()
        self._capacity = ctypes.c_size_t(MAX_TEXT)
        process.seamsan_join_session.restype = ctypes.c_bool
        process.seamsan_begin_test.restype = ctypes.c_bool

    @classmethod
    def find(cls) -> Library | None:
        """None if this process does not run under seamsan."""
        if sys.platform != "linux" or not hasattr(ctypes, "PyDLL"):
            return None
        # Its calls keep the GIL, so a scan meets no object that is half changed.
        process = ctypes.PyDLL(None)
        return cls(process) if hasattr(process, "seamsan_join_session") else None

    def join_session(self, name: str) -> bool:
        """Returns whether seamsan could be reached."""
        return bool(self._process.seamsan_join_session(_encode(name)))

    def begin_test(self, name: str) -> bool:
        """Returns whether seamsan could be reached."""
        return bool(self._process.seamsan_begin_test(_encode(name)))

    def waive(self, kind: str, reason: str) -> None:
        self._process.seamsan_waive(_encode(kind), _encode(reason))

    def scan_heap(self) -> None:
        self._process.seamsan_scan_heap()

    def end_test(self) -> None:
        self._process.seamsan_end_test()

    def finish_tests(self) -> None:
        self._process.seamsan_finish_tests()

    def take_errors(self, name: str) -> str:
        return self._text(self._process.seamsan_take_errors_of(_encode(name), self._buffer, self._capacity))

    def take_late_errors(self) -> Iterator[tuple[str, str]]:
        """The new errors of tests that have ended, each with the test's name as `spelling` gives it."""
        while text := self._text(self._process.seamsan_take_late_errors(self._buffer, self._capacity)):
            name, _, errors = text.partition("\0")
            yield name, errors

    def restart_with(self, folder: str, command: Sequence[bytes], env: Sequence[bytes], files: Sequence[int]) -> None:
        """If the process dies in a test, it becomes `command`. `files` are its standard streams, and one to keep."""
        descriptors = (ctypes.c_int * 4)(*files)
        self._process.seamsan_restart_with(os.fsencode(folder), _array(command), _array(env), descriptors)

    def never_restart(self) -> None:
        self._process.seamsan_restart_with(None, None, None, None)

    def _text(self, length: int) -> str:
        return ctypes.string_at(self._buffer, length).decode(errors="replace").rstrip() if length else ""


def spelling(name: str) -> str:
    """A test's name as seamsan knows it."""
    return _encode(name).decode()


def _encode(text: str) -> bytes:
    return text.encode(errors="backslashreplace").replace(b"\0", b"\\x00")


def _array(texts: Sequence[bytes]) -> ctypes.Array[ctypes.c_char_p]:
    return (ctypes.c_char_p * (len(texts) + 1))(*texts)
