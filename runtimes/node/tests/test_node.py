"""The oldest and the newest Node.js, with an add-on of the tests' own."""

from pathlib import Path

import pytest

from harness import compile_c, conda, seamsan

PROGRAMS = Path(__file__).parent / "programs"
SCRIPT, ADDON = PROGRAMS / "main.mjs", PROGRAMS / "faulty.c"
pytestmark = pytest.mark.parametrize("version", ["20", "24"])


def scenario(version, *arguments, **more):
    prefix = conda(f"nodejs={version}")
    addon = compile_c(ADDON, "-shared", "-fPIC", f"-I{prefix}/include/node", name="faulty.node")
    return seamsan(prefix / "bin/node", "main.mjs", addon, *arguments, cwd=PROGRAMS, **more)


@pytest.mark.parametrize("env", [{}, {"ON_WORKER": 1}], ids=["main", "worker"])
@pytest.mark.parametrize(
    ("name", "kind", "flags", "advice"),
    [
        ("overrun", "buffer-overflow", [], "napi_get_buffer_info"),
        ("kept", "use-after-free", ["--gc-stress"], "napi_create_reference"),
        ("external", "use-after-free", [], "finalizer"),
        ("lose", "leak", [], "free"),
    ],
)
def test_a_bug_has_its_lines_and_its_twin_is_silent(version, env, name, kind, flags, advice):
    result = scenario(version, name, "bug", "1", flags=flags, env=env)
    assert advice in result.error(kind, SCRIPT, ADDON, mark=name)["help"][0]
    result = scenario(version, name, "fixed", "1", flags=flags, env=env)
    result.assert_clean("done\n")
    assert result.unwatched == ""


def test_compiled_code_has_its_lines(version):
    access = scenario(version, "overrun", "bug", "200000").error("buffer-overflow")["stacks"]["access"]
    assert [frame["function"] for frame in access if frame["own"]][:3] == ["fill", "fillOne", "overrun"]


def test_a_worker_ends_with_every_block_guarded(version):
    scenario(version, "lose", "fixed", "1", flags=["--thorough"], env={"ON_WORKER": 1}).assert_clean("done\n")


def test_what_javascript_still_holds_at_the_end_is_no_leak(version):
    scenario(version, "attach", "fixed", "1").assert_clean("done\n")
