import re
import subprocess
from pathlib import Path

import pytest

from harness import SEAMSAN, run


@pytest.mark.parametrize(
    ("mode", "frame", "flags", "status", "stdout"),
    [
        ("stale", "#0", [], 23, ""),
        ("stale", "#0", ["--keep-going"], 23, "total 42\n"),
        ("crash", "#0", [], 23, ""),
        ("double", r"#\d", [], 23, ""),
    ],
)
def test_the_debugger_stops_at_the_error(faults, tool, mode, frame, flags, status, stdout):
    gdb, pipes = tool("gdb"), {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    lines = Path("faults.c").read_text().splitlines()
    line = next(number for number, text in enumerate(lines, 1) if f"@access:{mode}" in text)
    with subprocess.Popen([SEAMSAN, "run", "--gdb", *flags, faults, mode], **pipes) as process:
        try:
            options = next(text for text in process.stderr if "waits for a debugger" in text).split(": gdb ")[1].split()
            session = run([gdb, "-batch", "-nx", *options, "-ex", "backtrace", "-ex", "continue", "-ex", "continue"])
            assert re.search(rf"^{frame} .*faults\.c:{line}$", session.stdout, re.M), session.stdout + session.stderr
            assert (process.communicate(timeout=60)[0], process.returncode) == (stdout, status)
        finally:
            process.terminate()
