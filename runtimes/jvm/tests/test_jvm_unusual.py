"""Less usual but correct ways to start and use a JVM. Where one weakens a check, the summary says so."""

import shutil
from pathlib import Path

import pytest

from harness import run, seamsan

PROGRAMS = Path(__file__).parent / "programs"
BUGS = PROGRAMS / "app/Bugs.java"


@pytest.fixture
def modern(newest):
    return [newest.compile("foreign", [newest.compile("app")])]


def test_a_string_is_read_up_to_its_terminator(newest, modern):
    newest.assert_unchanged("foreign.Modern", "strings", class_path=modern)


def test_a_string_without_a_terminator_is_an_overflow(newest, modern):
    result = newest.check("foreign.Modern", "unterminated", class_path=modern)
    result.error("buffer-overflow", PROGRAMS / "foreign/Modern.java", mark="unterminated")


def test_tight_alignment_reaches_the_programs_blocks_and_not_the_jvms(newest, modern):
    newest.assert_unchanged("foreign.Modern", "strings", flags=["--align", "1"], class_path=modern)
    result = newest.check("foreign.Modern", "readInPadding", flags=["--align", "1"], class_path=modern)
    result.error("buffer-overflow", PROGRAMS / "foreign/Modern.java", mark="padding")


def test_a_thread_that_is_busy_at_exit_loses_nothing_and_weakens_no_check(jdk):
    for _ in range(5):
        result = jdk.check("app.Correct", "daemon")
        result.assert_clean()
        assert result.unwatched == ""


def test_virtual_threads_weaken_the_leak_check(newest, modern):
    result = newest.check("foreign.Modern", "handleOnVirtualThread", class_path=modern)
    result.assert_clean("done\n")
    assert "leak check was weakened" in result.unwatched and "virtual threads" in result.unwatched


@pytest.mark.parametrize("source", ["argument", "options file", "flags file", "variable", "file in variable"])
def test_a_jvm_that_writes_an_archive_runs_with_a_notice(oldest, tmp_path, source):
    flag = "ArchiveClassesAtExit=my classes.jsa"
    (tmp_path / "options").write_text(f"-Xss1m\r\n\t'-XX:{flag}'\r\n")
    (tmp_path / "flags").write_text('# start faster\n+UseSerialGC ArchiveClassesAtExit="my classes.jsa"\n')
    options, env = {
        "argument": ([f"-XX:{flag}"], {}),
        "options file": (["-XX:VMOptionsFile=options"], {}),
        "flags file": (["-XX:Flags=flags"], {}),
        "variable": ([], {"JAVA_TOOL_OPTIONS": f'"-XX:{flag}"'}),
        "file in variable": ([], {"_JAVA_OPTIONS": "-XX:VMOptionsFile=options"}),
    }[source]
    result = seamsan(oldest.home / "bin/java", *options, "-version", cwd=tmp_path, env=env)
    result.assert_clean()
    assert "class archive" in result.unwatched
    assert (tmp_path / "my classes.jsa").exists()


def test_an_option_that_is_only_quoted_costs_nothing(oldest):
    oldest.check("app.Bugs", "handle", options=["-Dnote=try -Xshare:dump"]).error("use-after-free", BUGS, mark="peek")


def test_a_jvm_with_an_aot_cache_is_checked_in_full(newest, tmp_path):
    if newest.version < 25:
        pytest.skip("one step makes a cache only from JDK 25 on")
    jar = shutil.make_archive(tmp_path / "app", "zip", newest.compile("app"))
    java = [newest.home / "bin/java", f"-Dnatives={newest.library()}", "-cp", jar]
    assert run([*java, "-XX:AOTCacheOutput=app.aot", "app.Correct"], cwd=tmp_path).status == 0
    cached = [*java, "-XX:AOTMode=on", f"-XX:AOTCache={tmp_path}/app.aot"]
    seamsan(*cached, "app.Correct").assert_clean(run([*cached, "app.Correct"]).stdout)
    seamsan(*cached, "app.Bugs", "oneByteOver", cwd=PROGRAMS).error("buffer-overflow", BUGS, mark="buffer")


def test_a_jdk_in_the_working_directory_is_not_own_code(oldest, tmp_path):
    modules = "java.base,java.management,jdk.unsupported"
    assert run([oldest.home / "bin/jlink", "--add-modules", modules, "--output", tmp_path / "runtime"]).status == 0
    java = tmp_path / "runtime/bin/java"
    seamsan(java, *oldest.command("app.Correct")[1:], cwd=tmp_path).assert_clean()
    finding = seamsan(java, *oldest.command("app.Bugs", "handle")[1:], cwd=tmp_path).error("use-after-free")
    assert "app.Bugs.handle" in [frame["function"] for frame in finding["stacks"]["free"]]


def test_an_own_library_may_have_the_name_of_one_of_the_jdks(oldest, tmp_path):
    library = shutil.copy(oldest.library(), tmp_path / "libprefs.so")
    result = oldest.check("app.Bugs", "string", options=[f"-Dnatives={library}"], cwd=tmp_path)
    result.error("leak")


def test_jdk_21_is_checked_like_the_others(middle):
    middle.assert_unchanged("app.Correct", flags=["--gc-stress"], options=["-Xcheck:jni", "-Xverify:all"])
    middle.check("app.Bugs", "worker").error("use-after-free", BUGS, mark="worker")
    middle.check("app.Bugs", "oneByteOver").error("buffer-overflow", BUGS, mark="buffer")


def test_a_hunt_finds_unset_memory_from_unsafe(oldest):
    result = seamsan(*oldest.command("Unset"), action="hunt", cwd=oldest.programs, timeout=300)
    assert "offset 24" in result.error("uninitialised-read", oldest.programs / "app/Unset.java")["message"]
