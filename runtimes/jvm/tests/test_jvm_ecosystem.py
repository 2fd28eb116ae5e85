"""Real libraries and compilers."""

import subprocess
from pathlib import Path

import pytest

from harness import cached, run, seamsan

PROGRAMS = Path(__file__).parent / "programs"
STRESS = ["--gc-stress"]


@pytest.fixture
def libraries(oldest, jars):
    found = jars("net.java.dev.jna:jna:5.17.0", "org.xerial:sqlite-jdbc:3.46.1.3", "com.github.luben:zstd-jni:1.5.6-6")
    return [oldest.compile("libraries", found), *found]


@pytest.mark.parametrize("flags", [[], STRESS], ids=["plain", "stress"])
def test_sqlite_and_zstd_are_unchanged(jdk, libraries, flags):
    jdk.assert_unchanged("libraries.Libraries", "correct", flags=flags, class_path=libraries)


def test_jna_memory_is_freed_under_a_call_that_has_only_its_address(jdk, libraries):
    result = jdk.check("libraries.Libraries", "jna", flags=STRESS, class_path=libraries)
    assert "by a Cleaner" in result.error("use-after-free", PROGRAMS / "libraries/Libraries.java")["message"]


def test_a_rewritten_javac_writes_the_same_classes(jdk, tmp_path):
    sources = sorted(PROGRAMS.glob("app/*.java"))
    result = seamsan(jdk.home / "bin/javac", "-g", "-nowarn", "-d", tmp_path, *sources, flags=STRESS)
    result.assert_clean()
    assert "gc-stress" not in result.unwatched
    assert run(["diff", "--recursive", tmp_path, jdk.compile("app")]).status == 0


def test_kotlin_frames_lead_into_inline_functions(oldest, jars):
    source, compiler = PROGRAMS / "kotlin/Main.kt", jars("org.jetbrains.kotlin:kotlin-compiler-embeddable:1.9.25")
    library = next(jar for jar in compiler if jar.name.startswith("kotlin-stdlib-1"))
    main, class_path = "org.jetbrains.kotlin.cli.jvm.K2JVMCompiler", f"{library}:{oldest.compile('app')}"
    kotlinc = [oldest.home / "bin/java", "-XX:TieredStopAtLevel=1", "-cp", ":".join(map(str, compiler)), main]
    command = [*kotlinc, "-no-stdlib", "-no-reflect", "-cp", class_path, source, "-d"]
    classes = cached("kotlin", source.read_text(), lambda to: subprocess.run([*command, to], check=True))
    finding = oldest.check("elsewhere.MainKt", class_path=[classes, library]).error("use-after-free", source)
    frames = [frame for frame in finding["stacks"]["access"] if frame["language"] == "kotlin"]
    assert [(frame["inlined"], frame["own"]) for frame in frames[:2]] == [(True, True), (False, True)]


def test_nettys_buffers_are_watched(jdk, oldest, jars):
    found = jars("io.netty:netty-buffer:4.1.115.Final")
    class_path, source = [oldest.compile("netty", found), *found], PROGRAMS / "netty/Buffers.java"
    jdk.check("netty.Buffers", "stale", class_path=class_path).error("use-after-free", source, mark="stale")
    jdk.check("netty.Buffers", "lost", class_path=class_path).error("leak", source, mark="lost")
    assert jdk.assert_unchanged("netty.Buffers", "correct", class_path=class_path).unwatched == ""
    assert "pooled allocator" in jdk.assert_unchanged("netty.Buffers", "pooled", class_path=class_path).unwatched


def test_global_references_that_nothing_holds_are_a_leak(jdk):
    result = jdk.check("app.Pinning", "lose")
    finding = result.error("leak", PROGRAMS / "app/natives.c", PROGRAMS / "app/Pinning.java", mark="pin")
    assert "a JNI global reference" in finding["message"] and "DeleteGlobalRef" in finding["help"][0]
    jdk.assert_unchanged("app.Pinning", "hold")


def test_growth_names_the_field_that_holds_the_handle(oldest):
    finding = oldest.check("app.Hoarding", flags=["--growth"]).error("growth", PROGRAMS / "app/Hoarding.java")
    assert "the field `handle` of `app.Hoarding` objects" in finding["help"][0]
