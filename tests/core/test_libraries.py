"""Names and lines from libraries in every state, and whose leaks are errors."""

import functools
import http.server
import re
import shutil
import subprocess
import threading

import pytest

from harness import compile_c, seamsan, unavailable


@pytest.fixture
def host(programs):
    return compile_c(programs / "host.c", "-ldl")


@pytest.fixture
def plugin(programs, tmp_path):
    return shutil.copy(compile_c(programs / "plugin.c", "-shared", "-fPIC", name="libplugin.so"), tmp_path)


@pytest.fixture
def stripped(plugin):
    subprocess.run(["objcopy", "--only-keep-debug", "--compress-debug-sections", plugin, f"{plugin}.debug"], check=True)
    subprocess.run(["strip", plugin], check=True)
    return plugin


def test_a_deep_bound_library_is_watched(host, plugin, programs):
    result = seamsan(host, "deep_bound", "bug", plugin)
    result.error("use-after-free", programs / "plugin.c")
    result.error("use-after-free", programs / "host.c", mark="deep_bound")


def test_a_library_that_was_unloaded_and_deleted_keeps_its_lines(host, plugin, programs):
    seamsan(host, "deleted", "bug", plugin).error("use-after-free", programs / "plugin.c")


def test_a_stripped_library_gives_exported_names(host, stripped):
    alloc = seamsan(host, "deep_bound", "bug", stripped).error("use-after-free")["stacks"]["alloc"]
    assert [(frame["function"], frame["line"] is None) for frame in alloc[:2]] == [
        ("make_and_free", True),
        ("deep_bound", False),
    ]


def test_a_debug_link_is_followed(host, stripped, programs):
    subprocess.run(["objcopy", f"--add-gnu-debuglink={stripped}.debug", stripped], check=True)
    seamsan(host, "deep_bound", "bug", stripped).error("use-after-free", programs / "plugin.c")


def test_split_dwarf_gives_lines(host, programs):
    plugin = compile_c(programs / "plugin.c", "-shared", "-fPIC", "-gsplit-dwarf")
    seamsan(host, "deep_bound", "bug", plugin).error("use-after-free", programs / "plugin.c")


def test_debuginfod_is_asked(host, stripped, programs, tmp_path):
    if not shutil.which("debuginfod-find"):
        unavailable("debuginfod-find is not installed")
    notes = subprocess.run(["readelf", "--notes", stripped], capture_output=True, text=True, check=True).stdout
    folder = tmp_path / "served/buildid" / re.search(r"Build ID: (\w+)", notes)[1]
    folder.mkdir(parents=True)
    shutil.move(f"{stripped}.debug", folder / "debuginfo")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        env = {"DEBUGINFOD_URLS": url, "DEBUGINFOD_CACHE_PATH": tmp_path / "cache", "NO_PROXY": "127.0.0.1"}
        result = seamsan(host, "deep_bound", "bug", stripped, env=env)
        server.shutdown()
    result.error("use-after-free", programs / "plugin.c")


def test_inlined_calls_are_frames_of_their_own(programs):
    alloc = seamsan(compile_c(programs / "inlined.cpp", "-O2")).error("leak")["stacks"]["alloc"]
    assert [(frame["function"], frame["inlined"]) for frame in alloc[:2]] == [
        ("tools::make(int)", True),
        ("main", False),
    ]


@pytest.mark.parametrize(("name", "lost"), [("set_up", 10), ("lose", 1)])
def test_what_a_library_loses_once_is_a_note(name, lost, host, stripped):
    result = seamsan(host, name, "fixed", stripped)
    result.assert_clean("done\n")
    assert sum(note["count"] for note in result.notes) == lost
    assert seamsan(host, name, "fixed", stripped, flags=["--leaks", "all"]).error("leak")["count"] == lost


def test_what_a_library_keeps_losing_is_an_error(host, stripped, programs):
    assert seamsan(host, "lose", "bug", stripped).error("leak", programs / "host.c", mark="lose")["count"] == 2000
    assert seamsan(host, "lose", "bug", stripped, flags=["--leaks", "off"]).report["findings"] == []


def test_a_library_can_be_named_as_own(host, stripped):
    seamsan(host, "lose", "fixed", stripped, flags=["--own", "plugin"]).error("leak")
