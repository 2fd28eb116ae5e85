"""The calls into the library that seamsan has preloaded."""

from __future__ import annotations

import ctypes
import sys

MAX_TEXT = 1 << 18


class Library:
    def __init__(self, process: ctypes.PyDLL) -> None:
        self._process = process
        self._buffer = ctypes.create_string_buffer(MAX_TEXT)
        process.seamsan_begin_test.restype = ctypes.c_bool
        process.seamsan_take_errors.restype = ctypes.c_size_t

    @classmethod
    def find(cls) -> Library | None:
        """None if this process does not run under seamsan."""
        if sys.platform != "linux" or not hasattr(ctypes, "PyDLL"):
            return None
        # Its calls keep the GIL, so a scan meets no object that is half changed.
        process = ctypes.PyDLL(None)
        return cls(process) if hasattr(process, "seamsan_begin_test") else None

    def begin_test(self, name: str) -> bool:
        """Returns whether seamsan could be reached."""
        return bool(self._process.seamsan_begin_test(_encode(name)))

    def waive(self, kind: str, reason: str) -> None:
        self._process.seamsan_waive(_encode(kind), _encode(reason))

    def scan_heap(self) -> None:
        self._process.seamsan_scan_heap()

    def take_errors(self) -> str:
        length = self._process.seamsan_take_errors(self._buffer, ctypes.c_size_t(MAX_TEXT))
        return ctypes.string_at(self._buffer, length).decode(errors="replace")

    def end_test(self) -> None:
        self._process.seamsan_end_test()


def _encode(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
