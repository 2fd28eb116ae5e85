"""Other users can't reach a run, and a report can be shared."""

from harness import compile_c, seamsan


def test_the_socket_and_the_library_lie_in_private_folders(tmp_path):
    script = 'test -S "$SEAMSAN_RUN/socket" && stat --format=%a "$SEAMSAN_RUN" "$(dirname "$LD_PRELOAD")"'
    seamsan("sh", "-c", script, env={"XDG_CACHE_HOME": tmp_path}).assert_clean("700\n700\n")


def test_no_report_holds_the_environment_or_the_heap(programs, tmp_path):
    files = {f"--{format}": tmp_path / format for format in ["sarif", "xml", "html"]}
    flags = ["--keep-going", "--leaks=all", *(word for option in files.items() for word in option)]
    secret = "hunter2-" * 4
    result = seamsan(compile_c(programs / "stress.c", "-ldl"), "holds_a_secret", flags=flags, env={"SECRET": secret})
    assert [error["kind"] for error in result.errors] == ["use-after-free", "leak"]
    for text in [result.stderr, str(result.report), *(file.read_text() for file in files.values())]:
        assert "hunter2" not in text
        assert b"hunter2".hex() not in text
