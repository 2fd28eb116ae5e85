"""Declarations in JNA and the Foreign Function API, against the functions that they call."""

from harness import seamsan
from harness.declarations import assert_found, assert_unchanged, survey

IN_JNA = {
    "argument": ("JNA passes a float", "double to_metres(double fathoms, int places);"),
    "result": ("cut 16,106,127,360 to 32 bits", "long archive_size(int years);"),
    "callback": ("the callback reads a float", "double invoke(double argument1);"),
}
# These overflow their objects.
FATAL_IN_JNA = {"output": "passes a pointer to a 32-bit integer", "short": "`OldSounding` ends after 8"}
IN_LINKER = {
    "argument": ("the method handle passes a float", "of(ValueLayout.JAVA_DOUBLE, ValueLayout.JAVA_DOUBLE, Value"),
    "result": ("cut 16,106,127,360 to 32 bits", "FunctionDescriptor.of(ValueLayout.JAVA_LONG, "),
    "by_value": ("the field `east` is a double", 'ValueLayout.JAVA_DOUBLE.withName("north")'),
    "callback": ("the callback reads a float", "// for depth_at"),
}


def test_jna(oldest, jars):
    libraries, source = jars("net.java.dev.jna:jna:5.17.0"), oldest.programs / "jna/WithJna.java"
    path = ":".join(map(str, [oldest.compile("jna", libraries), *libraries]))
    start = [oldest.home / "bin/java", "-cp", path, "WithJna"]
    assert_found(start, source, IN_JNA)
    assert_unchanged(start, source, [*IN_JNA, *FATAL_IN_JNA])
    for name, sentence in FATAL_IN_JNA.items():
        result = seamsan(*start, survey(), "bug", name, cwd=source.parent)
        assert sentence in result.error("signature-mismatch", source, mark=name)["message"]


def test_the_foreign_function_api(newest):
    start = [newest.home / "bin/java", "-Xcheck:jni", "-cp", newest.compile("linker"), "WithLinker"]
    source = newest.programs / "linker/WithLinker.java"
    assert_found(start, source, IN_LINKER)
    assert_unchanged(start, source, IN_LINKER)
