"""Runs inside the watched program. Gives Numba's code line tables and checks, and its arrays exact bounds."""

from __future__ import annotations

import contextlib
import os
import sys
from typing import Any


def open_pools(allocate_array: int, instrument_new_code: int, get_api_slot: int) -> bool:
    runtime, debuginfo, caching, codegen = (
        sys.modules.get(f"numba.core.{name}") for name in ("runtime._nrt_python", "debuginfo", "caching", "codegen")
    )
    if hasattr(runtime, "c_helpers"):
        use_exact_arrays(runtime, allocate_array, get_api_slot)
    if not (
        hasattr(debuginfo, "DIBuilder") and hasattr(caching, "FunctionCache") and hasattr(codegen, "JITCPUCodegen")
    ):
        return False
    use_private_cache(caching)
    emit_line_tables(debuginfo)
    keep_kernels_apart(codegen)
    instrument_before_use(codegen, instrument_new_code)
    return True


def instrument_before_use(codegen: Any, instrument_new_code: int) -> None:
    import ctypes

    instrument = ctypes.PYFUNCTYPE(None)(instrument_new_code)
    finalize = codegen.JITCodeLibrary._finalize_specific

    def finalize_and_instrument(self: Any) -> None:
        finalize(self)
        instrument()

    codegen.JITCodeLibrary._finalize_specific = finalize_and_instrument


def use_exact_arrays(runtime: Any, allocate_array: int, get_api_slot: int) -> None:
    import ctypes

    ctypes.c_size_t.from_address(get_api_slot).value = runtime.c_helpers["get_api"]
    for name in ("MemInfo_alloc_aligned", "MemInfo_alloc_safe_aligned"):
        runtime.c_helpers[name] = allocate_array


def use_private_cache(caching: Any) -> None:
    """The user's cache has code without line tables, and must not get code with them."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    create = caching.CacheImpl.__init__

    def create_privately(self: Any, *arguments: Any) -> None:
        create(self, *arguments)
        locator = self.locator
        path = os.path.join(home, "seamsan", "numba", os.path.abspath(locator.get_cache_path()).lstrip("/"))
        locator.get_cache_path = lambda: path

    def save_if_possible(self: Any, *arguments: Any) -> None:
        with contextlib.suppress(OSError):
            save(self, *arguments)

    save = caching.Cache.save_overload
    caching.CacheImpl.__init__ = create_privately
    caching.Cache.save_overload = save_if_possible


def emit_line_tables(debuginfo: Any) -> None:
    """Numba's own debug mode stops inlining and makes variables live longer, which would hide bugs."""

    class LinesOnly(debuginfo.DIBuilder):  # type: ignore[misc]
        def mark_variable(self, *_: Any, **__: Any) -> None:
            pass

        def mark_subprogram(self, function: Any, qualname: str, argnames: Any, argtypes: Any, line: int) -> None:
            super().mark_subprogram(function, qualname, (), (), line)

        def _di_subroutine_type(self, *_: Any) -> Any:
            return self.module.add_debug_info("DISubroutineType", {"types": self.module.add_metadata([None])})

    plain = debuginfo.DummyDIBuilder

    def builder_for(**options: Any) -> Any:
        if options.get("filepath") == "<string>":
            options["filepath"] = file_of_parallel_loop() or "<string>"
        is_for_cpu = type(options["cgctx"]).__name__ == "CPUContext"
        return (LinesOnly if is_for_cpu else plain)(**options)

    debuginfo.DummyDIBuilder = builder_for


def keep_kernels_apart(codegen: Any) -> None:
    """A `prange` body's or a gufunc's wrapper has no line table, so code inlined there would lose its file."""
    add = codegen.JITCodeLibrary.add_ir_module

    def add_without_inlining(self: Any, module: Any) -> None:
        wrappers = [function for function in module.functions if function.name.startswith("__gufunc__.")]
        for instruction in (each for wrapper in wrappers for block in wrapper.blocks for each in block.instructions):
            if instruction.opname == "call" and "alwaysinline" in getattr(instruction.callee, "attributes", ()):
                instruction.callee.attributes.remove("alwaysinline")
                instruction.attributes.add("noinline")
        add(self, module)

    codegen.JITCodeLibrary.add_ir_module = add_without_inlining


def file_of_parallel_loop() -> str | None:
    """A `prange` body becomes a function with no file, while the function that holds the loop is being lowered."""
    frame: Any = sys._getframe()
    while frame is not None:
        if frame.f_code.co_filename.endswith("parfor_lowering.py") and "parfor" in frame.f_locals:
            return getattr(getattr(frame.f_locals["parfor"], "loc", None), "filename", None)
        frame = frame.f_back
    return None
