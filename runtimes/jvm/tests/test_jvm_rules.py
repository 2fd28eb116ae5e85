"""The rules of JNI."""

import pytest

from harness import seamsan

SCENARIOS = [
    ("kept", "invalid-call", "a local reference from a call that had returned", "5\n"),
    ("deleted", "use-after-free", "a reference that had been deleted", "4\n"),
    ("thread", "invalid-call", "the JNIEnv of another thread", "reported\n"),
    ("pending", "invalid-call", "while an exception was pending", "reported\n"),
    ("critical", "buffer-overflow", "a critical Java array", "5\n"),
]


@pytest.mark.parametrize(("name", "kind", "sentence", "output"), SCENARIOS, ids=[it[0] for it in SCENARIOS])
def test_a_breach_has_its_lines_and_its_twin_is_unchanged(jdk, name, kind, sentence, output):
    library = jdk.compile_c("rules/rules.c", "-shared", "-fPIC", "-fno-optimize-sibling-calls", name="librules.so")
    folder = jdk.programs / "rules"
    command = [jdk.home / "bin/java", "-cp", jdk.compile("rules"), "Rules", library, name]
    error = seamsan(*command, "bug", cwd=folder).error(kind, folder / "Rules.java", folder / "rules.c", mark=name)
    assert sentence in error["message"]
    seamsan(*command, "fixed", cwd=folder).assert_clean(output)
