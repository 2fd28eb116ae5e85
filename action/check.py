"""The GitHub Action's main step: runs the command under seamsan, then writes annotations and the job's summary."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

# GitHub shows no more of each level for one step.
MAX_ANNOTATIONS = 10
# GitHub drops a summary of more than 1 MiB, and a character may take four bytes.
MAX_SUMMARY_CHARACTERS = 200_000


def words(name: str) -> list[str]:
    try:
        return shlex.split(os.environ[f"SEAMSAN_ACTION_{name.upper()}"])
    except ValueError as error:
        sys.exit(f"seamsan: the action's `{name}` can't be split into words: {error}")


def find_seamsan() -> str:
    """pip may have put it in a folder that is not on the PATH."""
    folders = [sysconfig.get_path("scripts"), sysconfig.get_path("scripts", "posix_user"), *os.get_exec_path()]
    return shutil.which("seamsan", path=os.pathsep.join(folders)) or sys.exit("seamsan: it was not installed")


def annotate(level: str, message: str, **properties: object) -> None:
    """The program's text must not end this workflow command, or start another."""

    def escaped(text: object, special: str) -> str:
        return re.sub(f"[%\r\n{special}]", lambda match: f"%{ord(match[0]):02X}", str(text))

    settings = ",".join(f"{name}={escaped(value, ':,')}" for name, value in properties.items())
    print(f"::{level} {settings}::{escaped(message, '')}")


def plain(message: dict[str, str]) -> str:
    return message["text"].replace("{{", "{").replace("}}", "}")


def place_of(result: dict[str, Any]) -> dict[str, object]:
    """An annotation's file counts from the root of the repository."""
    location = result["locations"][0]["physicalLocation"]
    uri = location["artifactLocation"]["uri"]
    file = Path(unquote(re.sub("^file://", "", uri))).resolve()
    workspace = Path(os.environ["GITHUB_WORKSPACE"]).resolve()
    if workspace not in file.parents:
        return {}
    return {"file": file.relative_to(workspace), "line": location["region"]["startLine"]}


def annotate_run(run: dict[str, Any]) -> None:
    errors = [result for result in run["results"] if result["level"] == "error"]
    for result in errors[:MAX_ANNOTATIONS]:
        annotate("error", plain(result["message"]), title=f"seamsan: {result['ruleId']}", **place_of(result))
    for gap in run["invocations"][0]["toolExecutionNotifications"]:
        if gap["level"] != "note":
            annotate(gap["level"], plain(gap["message"]), title="seamsan: not checked")


def summary(text: str) -> str:
    """The verdict, which the text ends with, comes first."""
    findings, _, verdict = f"\n{text}".rpartition("\nseamsan: ")
    if len(findings) > MAX_SUMMARY_CHARACTERS:
        findings = findings[:MAX_SUMMARY_CHARACTERS] + "\n... the HTML page has the rest"
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    blocks = [f"{fence}text\n{block.strip()}\n{fence}\n\n" for block in (verdict, findings) if block.strip()]
    return f"## seamsan\n\n{''.join(blocks)}The HTML page is among this run's artifacts.\n"


def append(variable: str, text: str) -> None:
    with open(os.environ[variable], "a", encoding="utf-8") as file:
        file.write(text)


def main() -> None:
    seamsan, folder = find_seamsan(), Path(tempfile.mkdtemp(prefix="seamsan-", dir=os.environ["RUNNER_TEMP"]))
    files = [f"--{kind}={folder}/report.{kind}" for kind in ("json", "sarif", "html")]
    status = subprocess.call([seamsan, "run", *words("options"), *files, "--", *words("command")])
    append("GITHUB_OUTPUT", f"status={128 - status if status < 0 else status}\nfolder={folder}\n")
    # The command's last line may lack its end.
    print()
    if not (folder / "report.sarif").exists():
        annotate("error", f"seamsan ended with status {status} and wrote no report", title="seamsan: not checked")
        return
    annotate_run(json.loads((folder / "report.sarif").read_bytes())["runs"][0])
    shown = subprocess.run([seamsan, "report", "--no-config", folder / "report.json"], capture_output=True)
    append("GITHUB_STEP_SUMMARY", summary(shown.stderr.decode(errors="replace")))


if __name__ == "__main__":
    main()
