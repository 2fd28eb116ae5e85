# Shows each of seamsan's findings in the cell that caused it. This runs in the user's namespace, and leaves nothing.


def _seamsan_start() -> None:
    import ctypes
    import linecache
    import os
    import re
    import sys
    from typing import Any, List, Match

    max_text = 1 << 18
    place = r"(?P<file>\S*/ipykernel_\d+/\d+\.py|<ipython-input-\d+-\w+>):(?P<line>\d+)"
    # Its calls keep the GIL, so a scan meets no object that is half changed.
    library = ctypes.PyDLL(None)
    shell: Any = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    # A cell may run another.
    running: List[object] = []

    class HeapError(Exception):
        def _render_traceback_(self) -> List[str]:
            return str(self).splitlines()

    def name_cell(match: Match[str]) -> str:
        file = os.path.abspath(match["file"]) if "/" in match["file"] else match["file"]
        label = getattr(shell.compile, "format_code_name", lambda file: None)(file)
        text = f"{label[1] if label else match['file']}:{match['line']}"
        source = linecache.getline(file, int(match["line"])).strip()
        if match["arrow"] and source and source not in match.string[match.end() :].partition("\n")[0]:
            return f"{match['arrow']}{text}  {source}  "
        return f"{match['arrow'] or ''}{text}{match['gap']}"

    def before_cell(info: object) -> None:
        if not running:
            library.seamsan_begin_test(f"cell {len(shell.history_manager.input_hist_raw)}".encode())
        running.append(info)

    def after_cell(result: Any) -> None:
        # IPython also calls this for an empty cell, for which it has not called `before_cell`.
        if not running or result is not None and not result.info.raw_cell.strip():
            return
        running.pop()
        if running:
            return
        library.seamsan_scan_heap()
        library.seamsan_end_test()
        buffer, texts = ctypes.create_string_buffer(max_text), []
        while length := library.seamsan_take_late_errors(buffer, ctypes.c_size_t(max_text)):
            texts.append(buffer.raw[:length].decode(errors="replace").partition("\0")[2])
        if texts:
            error = HeapError(re.sub(rf"(?P<arrow>--> )?{place}(?P<gap> *)", name_cell, "".join(texts).rstrip()))
            shell.showtraceback((HeapError, error, None))
            # So that `jupyter execute` and "Run all" stop here.
            if result is not None and result.success:
                result.error_in_exec = error

    if shell is not None and hasattr(library, "seamsan_join_session"):
        library.seamsan_join_session(f"IPython {os.getpid()}".encode())
        shell.events.register("pre_run_cell", before_cell)
        shell.events.register("post_run_cell", after_cell)

    users_file = os.environ.pop("SEAMSAN_PYTHONSTARTUP", "")
    os.environ.pop("PYTHONSTARTUP", None)
    if users_file:
        os.environ["PYTHONSTARTUP"] = users_file
    if os.path.isfile(users_file):
        with open(users_file, "rb") as file:
            exec(compile(file.read(), users_file, "exec"), globals())


globals().pop("_seamsan_start")()
