"""Bugs in JNI code and off-heap memory are found, with their Java lines."""

from pathlib import Path

import pytest

from harness import compile_c, seamsan

APP = Path(__file__).parent / "programs/app"
BUGS, NATIVES = APP / "Bugs.java", APP / "natives.c"


def own_functions(stack):
    return [frame["function"] for frame in stack if frame["own"]]


def test_a_stale_handle_has_both_languages_in_all_stacks(jdk):
    result = jdk.check("app.Bugs", "handle")
    finding = result.error("use-after-free", BUGS, NATIVES, mark="peek")
    assert own_functions(finding["stacks"]["free"])[:2] == ["Java_app_Natives_drop", "app.Bugs.freed"]
    assert [frame["module"] for frame in finding["stacks"]["free"][1:] if frame["module"]] == []
    assert "peek(freed());" in result.stderr
    assert "Picked up" not in result.stderr


def test_a_callback_is_interleaved_with_the_native_code_that_made_it(jdk):
    finding = jdk.check("app.Bugs", "callback").error("use-after-free", BUGS, NATIVES, mark="peek")
    for stack in ["access", "free", "alloc"]:
        outer = ["app.Bugs.handle", "Java_app_Natives_callBack", "app.Bugs.callback", "app.Bugs.main"]
        assert own_functions(finding["stacks"][stack])[-4:] == outer


def test_a_fault_on_a_native_thread_names_the_java_caller(jdk):
    finding = jdk.check("app.Bugs", "worker").error("use-after-free", BUGS, NATIVES, mark="worker")
    assert all(frame["waiting"] == (frame["language"] == "java") for frame in finding["stacks"]["access"])


@pytest.mark.parametrize("compiler", ["-XX:TieredStopAtLevel=1", "-XX:-TieredCompilation"])
@pytest.mark.parametrize(("bug", "mark"), [("compiled", "compiled"), ("copyStub", "copy")])
def test_compiled_and_inlined_frames_have_their_lines(jdk, compiler, bug, mark):
    finding = jdk.check("app.Bugs", bug, options=["-Xbatch", compiler]).error("use-after-free", BUGS, mark=mark)
    assert finding["message"].startswith("Java code read")


def test_a_direct_buffer_has_its_exact_size(jdk):
    finding = jdk.check("app.Bugs", "oneByteOver").error("buffer-overflow", BUGS, mark="buffer")
    assert "a direct ByteBuffer of only 21 bytes" in finding["message"]


def test_an_arena_has_its_exact_size(newest):
    classes = [newest.compile("foreign", [newest.compile("app")])]
    result = newest.check("foreign.Modern", "overflow", class_path=classes)
    finding = result.error("buffer-overflow", APP / "../foreign/Modern.java", mark="overflow")
    assert "a MemorySegment of only 20 bytes" in finding["message"]


def test_a_virtual_thread_keeps_the_frames_it_had_when_it_yielded(newest):
    classes = [newest.compile("foreign", [newest.compile("app")])]
    result = newest.check("foreign.Modern", "virtual", class_path=classes)
    result.error("use-after-free", APP / "../foreign/Modern.java", BUGS, mark="peek")


def test_a_double_free_is_put_in_unsafes_terms(jdk):
    finding = jdk.check("app.Bugs", "freeTwice").error("double-free", BUGS, mark="twice")
    assert finding["message"].startswith("Unsafe.freeMemory was given a block from Unsafe.allocateMemory")


def test_released_array_elements_are_freed_memory(jdk):
    jdk.check("app.Bugs", "elements").error("use-after-free", BUGS, NATIVES, mark="elements")


@pytest.mark.parametrize("ending", ["-XX:+CreateCoredumpOnCrash", "-XX:-CreateCoredumpOnCrash"], ids=["abort", "exit"])
def test_a_crash_in_a_native_call_suggests_gc_stress(jdk, tmp_path, ending):
    result = jdk.check("app.Bugs", "crash", options=[ending], cwd=tmp_path)
    assert "--gc-stress" in result.error("crash", BUGS, mark="crash")["help"][-1]


def test_an_unreleased_string_is_a_leak(jdk):
    assert jdk.check("app.Bugs", "string").error("leak", BUGS, NATIVES, mark="string")["count"] > 40


def test_a_handle_that_only_garbage_holds_is_a_leak(jdk):
    assert jdk.check("app.Bugs", "droppedHandles").error("leak", BUGS, mark="dropped")["count"] > 40


def test_an_embedded_jvm_shows_its_host_below_the_java_frames(jdk):
    folder = jdk.home / "lib/server"
    host = jdk.compile_c("embed.c", f"-L{folder}", "-ljvm", f"-Wl,-rpath,{folder}")
    result = seamsan(host, f"-Djava.class.path={jdk.compile('app')}", f"-Dnatives={jdk.library()}", cwd=APP.parent)
    finding = result.error("use-after-free", BUGS, APP / "../embed.c", mark="peek")
    assert own_functions(finding["stacks"]["access"])[-2:] == ["app.Bugs.handle", "main"]


def test_a_package_can_be_named_as_own_code(oldest, tmp_path):
    finding = oldest.check("app.Bugs", "handle", cwd=tmp_path, flags=["--own", "app"]).error("use-after-free")
    assert "app.Bugs.handle" in own_functions(finding["stacks"]["access"])


def test_a_file_of_the_same_name_in_another_package_is_not_the_source(oldest, tmp_path):
    (tmp_path / "Bugs.java").write_text("package other;\n")
    finding = oldest.check("app.Bugs", "handle", cwd=tmp_path).error("use-after-free")
    assert own_functions(finding["stacks"]["access"]) == []


def test_another_jvm_runs_with_a_notice():
    source = APP / "../other_jvm.c"
    library = compile_c(source, "-DLIBRARY", "-shared", "-fPIC", name="libjvm.so")
    result = seamsan(compile_c(source, library))
    result.assert_clean()
    assert "not HotSpot" in result.unwatched
