"""Runs inside the watched program. Waits until a package is imported far enough for its pools to be opened."""

from __future__ import annotations

import sys
from typing import Any, Callable


def after_import(package: str, note_failure: int, open_pools: Callable[..., bool], *arguments: int) -> None:
    """Calls `open_pools` at each later import until it returns True. `note_failure` is a C function's address."""

    class Observer:
        """A finder that never finds anything."""

        busy = False

        def find_spec(self, *_: Any) -> None:
            if self.busy:
                return
            self.busy = True
            try:
                self.busy = open_pools(*arguments)
            except Exception:
                import ctypes

                ctypes.PYFUNCTYPE(None, ctypes.c_char_p)(note_failure)(package.encode())
            if self.busy:
                # The importer is looping over the old list.
                sys.meta_path = [finder for finder in sys.meta_path if finder is not self]

    sys.meta_path = [Observer(), *sys.meta_path]
