"""What a run tells while it goes on, and runs without a prefix."""

import json
import os
import signal
import socket
import subprocess
import sys
import time

import pytest

from harness import SEAMSAN, run, seamsan, variables, venv


def until(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return value


def get(folder, path):
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(folder / "socket"))
        client.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        return client.makefile().read().splitlines()[-1]


def events_in(folder):
    return [json.loads(line) for line in (folder / "events").read_text().splitlines()]


@pytest.fixture
def gunicorn(native, tmp_path):
    python = venv("3.11", "gunicorn==23.0.0")
    flags = ["--report-dir", tmp_path / "reports", "--events", tmp_path / "events", "--label", "pod=a b"]
    command = [SEAMSAN, "run", *flags, "--", python, "-Bm", "gunicorn", f"--bind=unix:{tmp_path}/socket", "service"]
    service = subprocess.Popen(command, env={**os.environ, "NATIVE": str(native)}, start_new_session=True)
    until((tmp_path / "socket").exists)
    yield service
    os.killpg(service.pid, signal.SIGKILL)
    service.wait()


def test_a_finding_is_on_disk_at_once_and_outlasts_a_kill(gunicorn, tmp_path):
    assert get(tmp_path, "/stale").startswith("6 from")
    [event] = events_in(tmp_path)
    assert (event["count"], event["host"], event["finding"]["labels"]) == (1, socket.gethostname(), ["pod=a b"])
    get(tmp_path, "/stale")
    until(lambda: events_in(tmp_path)[-1]["count"] == 2)
    assert "error[use-after-free]" in run([SEAMSAN, "snapshot", str(gunicorn.pid)]).stderr
    until(lambda: seamsan(tmp_path / "reports", action="report").errors)
    gunicorn.kill()
    seamsan(tmp_path / "reports", action="report").error("use-after-free", "suite/native.c", mark="stale")


def test_ttin_adds_a_worker(gunicorn, tmp_path):
    first = get(tmp_path, "/")
    gunicorn.send_signal(signal.SIGTTIN)
    until(lambda: get(tmp_path, "/") != first)


def test_a_real_time_signal_is_passed_on():
    script = "import signal as s; s.pthread_sigmask(s.SIG_BLOCK, [40]); print(flush=True); print(int(s.sigwait([40])))"
    with subprocess.Popen([SEAMSAN, "run", "--", sys.executable, "-c", script], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(40)
        assert process.stdout.read() == b"40\n"


def test_growth_is_told_while_the_service_lives(tmp_path):
    script = "import time\nkept = []\nwhile True: kept.append(bytes(20_000)); time.sleep(0.01)"
    command = [SEAMSAN, "run", "--growth", "--events", tmp_path / "events", "--", sys.executable, "-c", script]
    with subprocess.Popen(command) as service:
        try:
            [event, *_] = until(lambda: (tmp_path / "events").exists() and events_in(tmp_path))
        finally:
            service.terminate()
    assert event["finding"]["kind"] == "growth"


def test_as_first_process_it_reaps_orphans_and_needs_no_writable_tmp(tool):
    # The checkout itself may lie under /tmp.
    setup = 'mount --rbind /tmp /tmp && mount -o remount,bind,ro /tmp && ! touch /tmp 2>/dev/null && exec "$@"'
    container = [tool("unshare"), "--map-root-user", "--pid", "--fork", "--mount-proc", "sh", "-c", setup, "sh"]
    script = "orphan=$(sleep 0.1 >/dev/null & echo $!)\n"
    script += "for _ in $(seq 200); do kill -0 $orphan || exit 0; sleep 0.05; done; exit 1"
    result = run([*container, SEAMSAN, "run", "--", "sh", "-c", script], env={"TMPDIR": "/tmp"})
    assert result.status == 0, result.stderr


def test_variables_check_a_process_and_its_children_and_leave_its_id_and_status(faults, tmp_path):
    env = variables("--keep-going", "--report-dir", tmp_path / "a folder", "--library-dir", tmp_path / "library")
    assert not any(" " in value for value in env.values())
    with subprocess.Popen(
        ["bash", "-c", f"{faults} all; echo $$; exit 7"], env={**os.environ, **env}, stdout=subprocess.PIPE
    ) as shell:
        assert (shell.stdout.read().split()[-1], shell.wait()) == (b"%d" % shell.pid, 7)
    merged = until(lambda: (it := seamsan(tmp_path / "a folder", action="report")).report["ending"] and it)
    assert (len(merged.errors), merged.report["ending"], merged.report["failure"]) == (4, {"exit_code": 7}, None)


def test_a_correct_process_with_the_variables_prints_nothing_more():
    result = run(["bash", "-c", "echo one | cat"], env=variables())
    assert (result.status, result.stdout, result.stderr) == (0, "one\n", "")


@pytest.mark.parametrize(
    ("change", "words"),
    [({"SEAMSAN_COMMAND": None}, "`seamsan env`"), ({"SEAMSAN_OPTIONS": "--nonsense"}, "--nonsense")],
)
def test_a_process_that_is_not_checked_says_so_and_runs(change, words):
    env = {name: value for name, value in {**variables(), **change}.items() if value is not None}
    result = run(["echo", "ran"], env=env)
    assert (result.stdout, words in result.stderr, "is not checked" in result.stderr) == ("ran\n", True, True)


def test_an_exception_is_raised_on_the_thread_that_made_the_call_each_time(native):
    script = f"""
import ctypes, concurrent.futures as futures
native = ctypes.CDLL({str(native)!r})
with futures.ThreadPoolExecutor(1) as pool:
    for task in [pool.submit(lambda stale: [native.sum(4, stale) for _ in "ab"], stale) for stale in (1, 0, 1)]:
        print(type(task.exception()).__name__, str(task.exception())[:21])"""
    result = seamsan(sys.executable, "-c", script, flags=["--on-error", "raise"])
    raised = "RuntimeError error[use-after-free]"
    assert (result.stdout.splitlines(), result.status) == ([raised, "NoneType None", raised], 23)
