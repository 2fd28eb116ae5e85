from pathlib import Path

import pytest

from harness import compile_c, run, seamsan

PROGRAMS = Path(__file__).parent / "programs"


@pytest.fixture
def programs():
    return PROGRAMS


@pytest.fixture
def library():
    return compile_c(PROGRAMS / "plain.c", "-shared", "-fPIC", name="plain.so")


@pytest.fixture
def check_suite():
    def check(command, failures, guilty, env=None, cwd=PROGRAMS):
        """`failures` reads the names of the failed tests from a result. `guilty` has each bug's kind and tests.
        Without the bugs, the suite must end as it does unwatched. Returns the result with them."""
        options = {"cwd": cwd, "env": env or {}}
        plain = run(command, **options)
        failed_alone = failures(plain)
        assert failed_alone, plain.stdout + plain.stderr
        fixed = seamsan(*command, **options)
        assert (fixed.errors, fixed.status, failures(fixed)) == ([], plain.status, failed_alone), fixed.stderr
        assert "followed" not in fixed.unwatched

        result = seamsan(*command, cwd=cwd, env={**options["env"], "BUG": 1})
        found = {}
        for error in result.errors:
            found.setdefault(error["kind"], set()).update(error["tests"])
        assert (result.status, found) == (23, guilty), result.stdout + result.stderr
        assert failures(result) == failed_alone.union(*guilty.values()), result.stdout + result.stderr
        assert result.report["coverage"]["unfinished_tests"] == []
        return result

    return check
