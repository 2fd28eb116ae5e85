"""A runtime that is not supported runs unchanged, and is named."""

from harness import conda, seamsan


def test_pypy_is_named():
    result = seamsan(conda("pypy3.9") / "bin/pypy3", "-c", "print(sum(len(str(n)) for n in range(100_000)))")
    result.assert_clean("488890\n")
    assert "PyPy has native stacks only" in result.unwatched
