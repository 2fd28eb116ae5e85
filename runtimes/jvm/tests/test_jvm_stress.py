"""`--gc-stress` makes a missing fence fail at once, and changes nothing in a correct program."""

from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parent / "programs"
STRESS = ["--gc-stress"]


@pytest.mark.parametrize(("race", "by"), [("cleaner", "Cleaner"), ("finalizer", "finalizer"), ("loop", "Cleaner")])
def test_a_missing_fence_fails_on_the_first_call(jdk, race, by):
    result = jdk.check("app.Races", race, "unfenced", flags=STRESS)
    finding = result.error("use-after-free", PROGRAMS / "app/Races.java", mark=race)
    assert f"by a {by}, after its owner had become unreachable" in finding["message"]
    assert "Reference.reachabilityFence" in finding["help"][0]


@pytest.mark.parametrize("collector", ["G1", "Parallel", "Z"])
def test_other_collectors_are_stressed_too(newest, collector):
    options = [f"-XX:+Use{collector}GC", "-XX:+DisableExplicitGC"]
    result = newest.check("app.Races", "loop", "unfenced", flags=STRESS, options=options)
    result.error("use-after-free", PROGRAMS / "app/Races.java", mark="loop")


def test_a_fence_is_enough(jdk):
    jdk.assert_unchanged("app.Races", "cleaner,finalizer,loop", "fenced", flags=STRESS)


def test_a_race_that_happens_by_itself_suggests_the_flag(jdk):
    finding = jdk.check("app.Races", "chance", "unfenced").error("use-after-free")
    assert any("--gc-stress" in line for line in finding["help"])


def test_the_foreign_function_api_is_stressed(newest):
    classes = [newest.compile("foreign", [newest.compile("app")])]
    result = newest.check("foreign.Modern", "automatic", flags=STRESS, class_path=classes)
    result.error("use-after-free", PROGRAMS / "foreign/Modern.java", mark="automatic")
    newest.assert_unchanged("foreign.Modern", "correct", flags=STRESS, class_path=classes)


@pytest.mark.parametrize("flags", [[], STRESS], ids=["plain", "stress"])
def test_a_correct_program_is_unchanged(jdk, flags):
    # The JVM's own checks print to standard output, so they also judge the agent's use of JNI.
    jdk.assert_unchanged("app.Correct", flags=flags, options=["-Xcheck:jni", "-Xverify:all"])
