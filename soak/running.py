"""Runs one part, plain or under seamsan, and keeps its outcome and logs."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from xml.etree import ElementTree

from harness import run
from harness.toolchains import CACHE
from soak.model import FLAGS, JUNIT, PLAIN, Error, Outcome, Part

RESULTS: Path = CACHE / "soak"

# A network with only a loopback of its own, and no privileges. Servers can then take any port, and reach nothing.
ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c"]
ISOLATED += ['PATH=$PATH:/usr/sbin ip link set lo up && exec unshare --map-user=65534 --map-group=65534 "$@"', "sh"]
# Each run has a session of its own, which Ctrl-C does not reach.
ISOLATED += ["setpriv", "--pdeathsig=TERM"]

# Two runs must make the same tests, and parts that run side by side must not fight over the cores.
ENVIRONMENT = {
    "PYTHONHASHSEED": "0",
    "POLARS_MAX_THREADS": "2",
    "PYTHONPATH": "",
    "PYTHONDONTWRITEBYTECODE": "",
    "OMP_NUM_THREADS": "2",
    "OMP_WAIT_POLICY": "passive",
    "OPENBLAS_NUM_THREADS": "1",
}


@dataclasses.dataclass(frozen=True)
class Run:
    suite: str
    part: Part
    mode: str
    seamsan: Path

    @property
    def folder(self) -> Path:
        return RESULTS / self.suite / f"{self.part.name}.{self.mode}"

    def inputs(self) -> str:
        digest = hashlib.sha256(repr((self.part.command, ENVIRONMENT, self.part.environment)).encode())
        for file in [*self.part.files, *([] if self.mode == PLAIN else [self.seamsan])]:
            digest.update(file.read_bytes())
        return digest.hexdigest()

    def earlier(self) -> Outcome | None:
        """The outcome of the last run, if that had the same inputs."""
        try:
            stored = json.loads((self.folder / "outcome.json").read_text())
        except (OSError, ValueError):
            return None
        outcome = Outcome(**{**stored, "errors": [Error(**error) for error in stored["errors"]]})
        return outcome if outcome.inputs == self.inputs() else None

    def perform(self) -> Outcome:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        outcome, start = Outcome(self.inputs(), 0), time.monotonic()
        with tempfile.TemporaryDirectory(prefix="soak-") as scratch:
            try:
                self._perform_in(Path(scratch), outcome)
            except subprocess.TimeoutExpired:
                outcome.hung = True
        outcome.seconds = time.monotonic() - start
        (self.folder / "outcome.json").write_text(json.dumps(dataclasses.asdict(outcome)))
        return outcome

    def _perform_in(self, scratch: Path, outcome: Outcome) -> None:
        work, temporary, report = scratch / "work", scratch / "tmp", self.folder / "report.json"
        work.mkdir()
        temporary.mkdir()
        for file in self.part.files:
            shutil.copy(file, work)
        watcher: list[str | Path] = []
        if self.mode != PLAIN:
            watcher = [self.seamsan, "run", "--no-config", *FLAGS[self.mode], *self.part.flags, "--json", report, "--"]
        environment = {**ENVIRONMENT, "TMPDIR": temporary, **self.part.environment}
        result = run([*ISOLATED, *watcher, *self.part.command], work, environment, self.part.limit_seconds)
        (self.folder / "stdout.txt").write_text(result.stdout)
        (self.folder / "stderr.txt").write_text(result.stderr)
        outcome.status = result.status
        if watcher:
            outcome.status, outcome.errors = read_report(report)
        if (work / JUNIT).exists():
            outcome.tests = read_junit(Path(shutil.copy(work / JUNIT, self.folder)))
        elif result.stdout:
            outcome.tests = {self.part.name: f"printed {hashlib.sha256(result.stdout.encode()).hexdigest()[:12]}"}


def read_report(path: Path) -> tuple[int | None, list[Error]]:
    """The command's status, which is None if seamsan failed, and the errors."""
    if not path.exists():
        return None, []
    report = json.loads(path.read_text())
    errors = [
        Error(
            finding["kind"],
            finding["message"],
            [frame["function"] for stack in finding["stacks"].values() for frame in stack if frame["function"]],
        )
        for finding in report["findings"]
        # What a built-in rule excuses must be known too.
        if finding["severity"] == "error" or finding["suppressed"]
    ]
    ending = report["ending"]
    if report["failure"] or not ending:
        return None, errors
    return ending["exit_code"] if "exit_code" in ending else -ending["signal"], errors


def read_junit(path: Path) -> dict[str, str]:
    """Each test's result. One that ran several times has them all."""
    tests: dict[str, str] = {}
    for case in ElementTree.parse(path).iter("testcase"):
        name = ".".join(filter(None, [case.get("classname"), case.get("name")]))
        result = next((child.tag for child in case if child.tag in ("failure", "error", "skipped")), "passed")
        # regrtest leaves a test unnamed if one of its subtests failed or was skipped.
        if name:
            tests[name] = f"{tests[name]}, {result}" if name in tests else result
    return tests
