"""Runs seamsan and checks what it reported."""

import collections
import contextlib
import json
import os
import re
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SEAMSAN = Path(os.environ.get("SEAMSAN", ROOT / "target/release/seamsan"))


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str
    report: dict

    @property
    def errors(self):
        return [finding for finding in self.report["findings"] if finding["severity"] == "error"]

    @property
    def notes(self):
        return [finding for finding in self.report["findings"] if finding["severity"] == "note"]

    @property
    def unwatched(self):
        return "\n".join(self.report["coverage"]["unwatched"])

    def assert_clean(self, stdout=None):
        assert (self.errors, self.status) == ([], 0), self.stderr
        assert stdout is None or self.stdout == stdout

    def error(self, kind, *sources, mark=""):
        """The only error. A line of a source with `@alloc`, `@free`, `@access` or `@detected` in a comment must be in
        the text, and in that stack before any unmarked line of its file. A file with several bugs tells them apart as
        `@alloc:NAME`, with `mark=NAME`."""
        assert [finding["kind"] for finding in self.errors] == [kind], self.stderr
        assert self.status == 23
        finding, marks = self.errors[0], marked_lines(sources, mark)
        assert marks or not sources, f"no line is marked for {mark!r}"
        for (stack, name), numbers in marks.items():
            lines = [frame["line"] for frame in finding["stacks"][stack] if Path(frame["file"] or "").name == name]
            innermost = set(list(dict.fromkeys(lines))[: len(numbers)])
            assert innermost == numbers, f"the {stack} stack has lines {lines} of {name}\n{self.stderr}"
            for number in numbers:
                assert re.search(rf"{re.escape(name)}:{number}\b", self.stderr), self.stderr
        return finding


def marked_lines(sources, mark):
    """The numbers of the marked lines, by stack and file name."""
    suffix, marks = f":{mark}" if mark else "", collections.defaultdict(set)
    for source in map(Path, sources):
        for number, line in enumerate(source.read_text().splitlines(), 1):
            for stack in re.findall(rf"@(alloc|free|access|detected){suffix}(?![\w:-])", line):
                marks[stack, source.name].add(number)
    return marks


def run(command, cwd=None, env=None, timeout=120, stdin=b""):
    """Runs a command with `env` added to the environment. One that hangs is killed with all its children."""
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1", **{k: str(v) for k, v in (env or {}).items()}}
    # Files and not pipes, which a child that lives on would hold open.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as log:
        streams = {"stdin": subprocess.PIPE, "stdout": out, "stderr": log}
        child = subprocess.Popen(command, cwd=cwd, env=environment, start_new_session=True, **streams)
        try:
            child.communicate(stdin, timeout)
        except subprocess.TimeoutExpired:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()
            raise
        out.seek(0)
        log.seek(0)
        return Result(child.returncode, out.read().decode(errors="replace"), log.read().decode(errors="replace"), {})


def seamsan(*command, flags=(), action="run", **options):
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.json")
        result = run([SEAMSAN, action, *flags, "--json", report, "--", *command], **options)
        if report.exists():
            result.report = json.loads(report.read_text())
    return result


def variables(*flags):
    """What `seamsan env` prints."""
    lines = subprocess.check_output([SEAMSAN, "env", *flags], text=True).splitlines()
    return dict(line.split("=", 1) for line in lines)
