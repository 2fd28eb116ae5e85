"""Locals and globals of own code are checked against their extents."""

from pathlib import Path

import pytest

from harness import compile_c, run, seamsan

SOURCE = Path(__file__).parent / "programs/variables.c"
BUGS = {
    "local_loop": ("stack-buffer-overflow", "the local `squares` of 40 bytes"),
    "global_index": ("global-buffer-overflow", "the global `weights` of 32 bytes"),
    "copy_to_local": ("stack-buffer-overflow", "the local `name` of only 16 bytes"),
    "read_to_local": ("stack-buffer-overflow", "the local `magic` of only 4 bytes"),
    "format_to_global": ("global-buffer-overflow", "the global `title` of only 12 bytes"),
    "format_to_heap": ("buffer-overflow", "a heap block of only 12 bytes"),
}
BUILDS = [["-O0"], ["-O1"], ["-O2", "-fno-pie", "-no-pie", "-fstack-protector-strong"]]


@pytest.mark.parametrize("flags", BUILDS, ids=" ".join)
def test_an_overflow_names_its_variable(flags):
    program = compile_c(SOURCE, *flags)
    for name, (kind, words) in BUGS.items():
        assert words in seamsan(program, name, "bug").error(kind, SOURCE, mark=name)["message"]
        seamsan(program, name, "fixed").assert_clean("done\n")
    seamsan(program, "shared_slot", "fixed").assert_clean("done\n")


def test_the_declaration_is_shown():
    result = seamsan(compile_c(SOURCE), "local_loop", "bug")
    [declaration] = result.errors[0]["related"]
    assert SOURCE.read_text().splitlines()[declaration["frames"][0]["line"] - 1].strip() == "int squares[10];"


def test_thorough_finds_a_read_of_a_frame_that_has_returned():
    program = compile_c(SOURCE)
    seamsan(program, "returned_frame", "bug", flags=["--thorough"]).error(
        "use-after-return", SOURCE, mark="returned_frame"
    )
    seamsan(program, "returned_frame", "fixed", flags=["--thorough"]).assert_clean("done\n")


def test_a_librarys_global_may_lie_in_the_program_that_uses_it(tmp_path):
    (tmp_path / "table.c").write_text("int table[4] = {1, 2, 3, 4};\nint entry(int index) { return table[index]; }\n")
    (tmp_path / "main.c").write_text("extern int table[4], entry(int);\nint main() { return entry(2) - table[2]; }\n")
    build = "cc -g -shared -fPIC table.c -o libtable.so && cc -g main.c -L. -ltable -Wl,-rpath,$PWD -o main"
    assert run(["sh", "-c", build], cwd=tmp_path).status == 0
    result = seamsan(tmp_path / "main", cwd=tmp_path)
    result.assert_clean()
    assert "libtable.so" in result.stderr
