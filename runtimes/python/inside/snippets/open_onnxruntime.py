"""Runs inside the watched program. The wheel links ONNX Runtime in, so its arena is switched off from Python."""

from __future__ import annotations

import sys
from typing import Any


def open_pools() -> bool:
    session = getattr(sys.modules.get("onnxruntime.capi.onnxruntime_pybind11_state"), "InferenceSession", None)
    if session is None:
        return False
    create = session.__init__

    def create_without_arena(self: Any, options: Any, *rest: Any, **named: Any) -> None:
        asked = options.enable_cpu_mem_arena
        options.enable_cpu_mem_arena = False
        try:
            create(self, options, *rest, **named)
        finally:
            options.enable_cpu_mem_arena = asked

    session.__init__ = create_without_arena
    return True
