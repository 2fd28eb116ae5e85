"""Memory that keeps growing, snapshots, and programs that a signal ends."""

import gzip
import json
import signal
import subprocess
from pathlib import Path

import pytest

from harness import SEAMSAN, compile_c, run, seamsan

SOURCE = Path(__file__).parent / "programs/service.c"


@pytest.fixture
def service():
    return compile_c(SOURCE)


@pytest.mark.parametrize("ending", [[], ["killed"]], ids=["exit", "killed"])
def test_a_cache_without_a_limit_is_named_with_its_holder(service, ending, tmp_path):
    flags = ["--growth", "--html", tmp_path / "report.html", "--pprof", tmp_path / "heap.pb.gz"]
    result = seamsan(service, "serve", "rises", *ending, flags=flags)
    finding = result.error("growth", SOURCE, mark="kept")
    assert "the global `sessions` in service" in finding["help"][0]
    assert 20e6 < finding["growth"]["bytes"] <= 32e6
    assert b"open_session" in gzip.decompress((tmp_path / "heap.pb.gz").read_bytes())
    assert "<svg" in (tmp_path / "report.html").read_text()


def test_a_leaks_total_has_all_that_lies_behind_the_handle(service):
    finding = seamsan(service, "handles").error("leak", SOURCE, mark="handle")
    assert finding["leak"]["indirect_bytes"] == finding["count"] * 1_000_016


def test_anonymous_mappings_count(service):
    seamsan(service, "serve", "maps", flags=["--growth"]).error("growth", SOURCE, mark="maps")


@pytest.mark.parametrize("shape", ["levels", "sawtooth"])
def test_a_bounded_cache_is_no_growth(service, shape):
    seamsan(service, "serve", shape, flags=["--growth"]).assert_clean("done\n")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda it: it.name)
def test_leaks_are_checked_when_a_signal_ends_the_program(service, number):
    seamsan(service, "signal", str(int(number)), "lose").error("leak", SOURCE, mark="lost")
    result = seamsan(service, "signal", str(int(number)))
    assert (result.errors, result.stdout, result.report["ending"]) == ([], "", {"signal": number})


def test_snapshots_of_an_idle_process_show_what_it_holds_and_has_lost(service, tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([SEAMSAN, "run", "--", service, "idle"], bufsize=0, **pipes) as supervisor:

        def snapshot(of_supervisor):
            supervisor.stdin.write(b".")
            pid = int(supervisor.stdout.readline())
            target = str(supervisor.pid if of_supervisor else pid)
            text = run([SEAMSAN, "snapshot", "--json", tmp_path / "now.json", target]).stderr
            report = json.loads((tmp_path / "now.json").read_text())
            return text, report["memory"][0]["sites"][0], sum(finding["count"] for finding in report["findings"])

        text, site, lost = snapshot(False)
        assert (site["bytes"], site["blocks"], site["stack"][0]["function"]) == (8_000_000, 500, "open_session")
        assert "`sessions`" in text and 99 <= lost <= 100
        _, site, lost = snapshot(True)
        assert (site["bytes"], site["grown_bytes"]) == (16_000_000, 8_000_000) and lost >= 199
        supervisor.stdin.close()
        assert supervisor.stdout.read() == b"done\n"


def test_a_snapshot_of_an_unwatched_process_is_refused():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        result = run([SEAMSAN, "snapshot", str(other.pid)])
    assert result.status == 125 and "does not run under seamsan" in result.stderr
