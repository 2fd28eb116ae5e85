"""Ruby from conda-forge and from the system, with an extension of the tests' own."""

import functools
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import compile_c, conda, run, seamsan, unavailable

PROGRAMS = Path(__file__).parent / "programs"
SCRIPT, EXTENSION = PROGRAMS / "main.rb", PROGRAMS / "faulty.c"
pytestmark = pytest.mark.parametrize("build", ["conda", "system"])


@functools.lru_cache(None)
def tools(build):
    """Ruby, and the extension built for it."""
    ruby = conda("ruby=4.0.6") / "bin/ruby" if build == "conda" else shutil.which("ruby", path="/usr/bin")
    query = "puts RbConfig::CONFIG.values_at('rubyhdrdir', 'rubyarchhdrdir')"
    folders = subprocess.check_output([ruby or unavailable("Ruby is not installed"), "-e", query], text=True).split()
    return ruby, compile_c(EXTENSION, "-shared", "-fPIC", *(f"-I{it}" for it in folders), name="faulty.so")


def command(build, *arguments):
    ruby, extension = tools(build)
    return [ruby, "main.rb", extension, *arguments]


@pytest.mark.parametrize(
    ("name", "mark", "kind", "flags", "advice"),
    [
        ("mark", "mark", "use-after-free", ["--gc-stress"], "dmark"),
        ("moved", "moved", "use-after-free", [], "rb_gc_register_address"),
        ("overrun", "overrun", "buffer-overflow", [], "one step too far"),
        ("refusal", "refuse", "leak", [], "rb_ensure"),
    ],
)
def test_a_bug_has_its_lines_and_its_twin_is_unchanged(build, name, mark, kind, flags, advice):
    result = seamsan(*command(build, name, "bug"), flags=flags, cwd=PROGRAMS)
    assert advice in result.error(kind, SCRIPT, EXTENSION, mark=mark)["help"][0]
    result = seamsan(*command(build, name, "fixed"), flags=flags, cwd=PROGRAMS)
    result.assert_clean(run(command(build, name, "fixed"), cwd=PROGRAMS).stdout)
    assert result.unwatched == ""


def test_frames_interleave_in_their_true_order(build):
    access = seamsan(*command(build, "overrun", "bug"), cwd=PROGRAMS).error("buffer-overflow")["stacks"]["access"]
    own = [frame["language"] for frame in access if frame["own"]]
    assert own == ["c", "ruby", "c", "ruby", "ruby"]


@pytest.mark.parametrize("flags", [[], ["--thorough"]], ids=" ".join)
def test_a_collection_that_moves_objects_changes_nothing(build, flags):
    seamsan(*command(build, "compaction", "fixed"), flags=flags, cwd=PROGRAMS).assert_clean("1000\n")


def test_stress_collects_nothing_while_the_collector_is_off(build):
    seamsan(*command(build, "disabled", "fixed"), flags=["--gc-stress"], cwd=PROGRAMS).assert_clean("100000\n")


@pytest.mark.parametrize("env", [{}, {"RUBY_FREE_AT_EXIT": 1}], ids=" ".join)
def test_a_child_ends_cleanly(build, env):
    seamsan(*command(build, "forking", "fixed"), cwd=PROGRAMS, env=env).assert_clean("0\n")
