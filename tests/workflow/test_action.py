"""The GitHub Action: its file is linted, and its steps are run as a runner would run them."""

import json
import os
import re
import shutil
import sys
import zipfile

import pytest

from harness import ROOT, SEAMSAN, compile_c, conda, run, venv


def test_actionlint_accepts_the_action_and_the_workflow_in_the_docs(tmp_path):
    page = (ROOT / "docs/install.md").read_text()
    workflow = re.search(r"```yaml\n(.*?)```", page, re.S)[1].replace("OWNER/seamsan@main", "./")
    assert "uses: ./\n" in workflow
    for folder in (".git", ".github/workflows"):
        (tmp_path / folder).mkdir(parents=True)
    shutil.copy(ROOT / "action.yml", tmp_path)

    def lint(text):
        (tmp_path / ".github/workflows/heap.yml").write_text(text)
        return run([conda("actionlint=1.7.12") / "bin/actionlint"], cwd=tmp_path)

    result = lint(workflow)
    assert result.status == 0, result.stdout
    assert 'missing input "command"' in lint(workflow.replace("command:", "comand:")).stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """The command as it is already built. The test of installing builds the real wheel."""
    path = tmp_path_factory.mktemp("wheel") / "seamsan-0-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        archive.write(SEAMSAN, "seamsan-0.data/scripts/seamsan")
        archive.writestr("seamsan-0.dist-info/METADATA", "Metadata-Version: 2.1\nName: seamsan\nVersion: 0\n")
        archive.writestr("seamsan-0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("seamsan-0.dist-info/RECORD", "")
    return path


@pytest.fixture(scope="module")
def job_python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("python")
    assert run([sys.executable, "-m", "venv", folder]).status == 0
    return folder / "bin"


@pytest.fixture
def use_action(wheel, job_python, tmp_path):
    to_json = "import json, sys, yaml; print(json.dumps(yaml.safe_load(open(sys.argv[1]))))"
    action = json.loads(run([venv("3.11", "pyyaml==6.0.5"), "-c", to_json, ROOT / "action.yml"]).stdout)
    files = {name: tmp_path / name for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
    runner = {**files, "GITHUB_ACTION_PATH": ROOT, "GITHUB_WORKSPACE": tmp_path, "RUNNER_TEMP": tmp_path}
    runner["PATH"] = f"{job_python}:{os.environ['PATH']}"

    def use(**given):
        """Returns the last step's status, the log, the summary and the names of the files to upload."""
        inputs = {name: about.get("default") for name, about in action["inputs"].items()}
        inputs.update({name.replace("_", "-"): value for name, value in given.items()}, package=str(wheel))
        values, log, uploaded = {f"inputs.{name}": value for name, value in inputs.items()}, "", []

        def expand(text):
            return re.sub(r"\$\{\{ (\S+) \}\}", lambda match: values[match[1]], text)

        for step in action["runs"]["steps"]:
            if "uses" in step:
                uploaded = sorted(os.listdir(expand(step["with"]["path"])))
                continue
            files["GITHUB_OUTPUT"].write_text("")
            env = {**runner, **{name: expand(value) for name, value in step.get("env", {}).items()}}
            folder = tmp_path / expand(step.get("working-directory", "."))
            result = run(["bash", "-eo", "pipefail", "-c", expand(step["run"])], cwd=folder, env=env)
            log += result.stdout + result.stderr
            assert result.status == 0 or step is action["runs"]["steps"][-1], log
            for line in files["GITHUB_OUTPUT"].read_text().splitlines():
                name, value = line.split("=", 1)
                values[f"steps.{step['id']}.outputs.{name}"] = value
        summary = files["GITHUB_STEP_SUMMARY"]
        return result.status, log, summary.read_text() if summary.exists() else "", uploaded

    return use


def test_errors_leave_annotations_a_summary_and_the_page_and_fail_the_job(use_action, tmp_path):
    (tmp_path / "app").mkdir()
    program = compile_c(shutil.copy("faults.c", tmp_path / "app/a,b```.c"), name="faults")
    status, log, summary, files = use_action(command=f"{program} all", options="--keep-going", working_directory="app")
    assert (status, files) == (23, ["report.html", "report.json", "report.sarif"])
    annotations = re.findall(r"^::error title=seamsan%3A (\S+),file=(\S+),line=(\d+)::(.*)", log, re.M)
    assert [kind for kind, *_ in annotations] == ["use-after-free", "double-free", "buffer-overflow", "leak"]
    assert annotations[0][1:3] == ("app/a%2Cb```.c", "14")
    assert annotations[0][3].startswith("C code read 8 bytes of a heap block that was already freed%0A")
    assert summary.startswith("## seamsan\n\n````text\n4 errors (")
    assert "error[double-free]" in summary


def test_without_errors_the_job_ends_as_the_command_does(use_action, faults):
    status, log, summary, _ = use_action(command=f"{faults} status 0")
    assert (status, "::error" in log, "no errors" in summary) == (0, False, True)
    assert use_action(command=f"{faults} status 3")[0] == 3


def test_a_wrong_option_fails_the_job_aloud(use_action):
    status, log, _, files = use_action(command="true", options="--throrough")
    assert (status, files) == (125, [])
    assert "::error title=seamsan%3A not checked::" in log
