"""Memory that keeps growing, snapshots, and programs that a signal ends."""

import gzip
import json
import signal
import subprocess
from pathlib import Path

import pytest

from harness import SEAMSAN, compile_c, python, run, seamsan, venv

SOURCE = Path(__file__).parent / "programs/service.c"
HURRIED, HOLDING = SOURCE.with_name("hurried.c"), SOURCE.with_name("holding.py")
every_python = pytest.mark.parametrize("version", ["3.8", "3.9", "3.10", "3.11", "3.12", "3.13", "3.14"])


@pytest.fixture
def service():
    return compile_c(SOURCE)


@pytest.mark.parametrize("ending", [[], ["killed"]], ids=["exit", "killed"])
def test_a_cache_without_a_limit_is_named_with_its_holder(service, ending, tmp_path):
    flags = ["--growth", "--pprof", tmp_path / "heap.pb.gz"]
    result = seamsan(service, "serve", "rises", *ending, flags=flags)
    finding = result.error("growth", SOURCE, mark="kept")
    assert "the global `sessions` in service" in finding["help"][0]
    assert 20e6 < finding["growth"]["bytes"] <= 32e6
    assert b"open_session" in gzip.decompress((tmp_path / "heap.pb.gz").read_bytes())


def test_a_leaks_total_has_all_that_lies_behind_the_handle(service):
    finding = seamsan(service, "handles").error("leak", SOURCE, mark="handle")
    assert finding["leak"]["indirect_bytes"] == finding["count"] * 1_000_016


def test_anonymous_mappings_count(service):
    seamsan(service, "serve", "maps", flags=["--growth"]).error("growth", SOURCE, mark="maps")


@pytest.mark.parametrize("shape", ["levels", "sawtooth"])
def test_a_bounded_cache_is_no_growth(service, shape):
    seamsan(service, "serve", shape, flags=["--growth"]).assert_clean("done\n")


@pytest.mark.parametrize("source", ["blocks", "arena"])
def test_a_program_that_takes_no_time_is_judged_by_its_work(source):
    finding = seamsan(compile_c(HURRIED), source, flags=["--growth"]).error("growth", HURRIED, mark=source)
    assert finding["growth"]["bytes"] > 90e6


def test_a_reserve_that_fills_is_no_growth():
    seamsan(compile_c(HURRIED), "reserve", flags=["--growth"]).assert_clean("done\n")


@pytest.mark.parametrize("then", ["idle", "killed"])
def test_a_load_that_idleness_follows_is_no_error_and_no_silence(then):
    result = seamsan(compile_c(HURRIED), "blocks", then, flags=["--growth"])
    assert result.errors == []
    assert "can't tell whether hurried.c:26 keeps growing" in result.unwatched


def test_a_pause_for_a_snapshot_hides_no_growth():
    result = seamsan(python("3.12"), HOLDING, "around_snapshot", SEAMSAN, flags=["--growth", "--instrument", "none"])
    result.error("growth", HOLDING)
    assert "`kept`" in result.stdout


def holder(version, *arguments):
    return seamsan(python(version), HOLDING, *arguments, flags=["--growth"]).error("growth", HOLDING)["help"]


@every_python
def test_the_variable_of_a_batch_job_is_named(version):
    held, *_, batch = holder(version, "in_global")
    assert held.endswith("under the name `kept`.") and "a batch job" in batch
    assert "the local variable `rows` of `in_local`" in holder(version, "in_local")[0]
    assert "an unfinished expression in `" in holder(version, "in_expression")[0]


@every_python
def test_a_container_that_is_below_its_limit_is_only_a_note(version):
    for function in ["in_cache", "in_deque", "in_queue", "in_asyncio_queue", "in_log_buffer"]:
        result = seamsan(python(version), HOLDING, function, flags=["--growth"])
        result.assert_clean()
        (note,) = [note for note in result.notes if note["kind"] == "growth"]
        assert f"of at most {10_000 if 'asyncio' in function else 100_000:,} entries" in note["help"][0]


@pytest.mark.parametrize("function", ["in_cache", "in_deque", "in_queue"])
def test_the_same_container_without_a_limit_is_an_error(function):
    assert "give the collection a limit" in holder("3.12", function, "unlimited")[1]


def test_a_container_in_an_attribute_is_named_by_the_variable_of_its_owner():
    assert "the local variable `job` of `in_attribute`" in holder("3.12", "in_attribute")[0]


@pytest.mark.parametrize("cache", ["LRUCache", "TTLCache"])
def test_the_caches_of_cachetools_have_limits_too(cache):
    result = seamsan(venv("3.12", "cachetools==5.5.2"), HOLDING, "in_cachetools", cache, flags=["--growth"])
    result.assert_clean()
    assert any(f"`{cache}` object holds the blocks" in line for note in result.notes for line in note["help"])


def test_a_program_that_spends_most_of_its_life_on_imports_is_judged_by_the_rest(tmp_path):
    # Without cached bytecode, each import is compiled.
    options = {"flags": ["--growth"], "env": {"PYTHONPYCACHEPREFIX": tmp_path}}
    seamsan(python("3.12"), HOLDING, "after_imports", **options).error("growth", HOLDING)


def test_a_limit_does_not_excuse_entries_that_grow():
    assert "a `list` object" in holder("3.12", "in_cached_list")[0]
    assert "its entries themselves keep growing" in holder("3.12", "in_lists_of_deque")[1]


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
