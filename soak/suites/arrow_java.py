"""The JUnit tests of Arrow for Java's vectors, whose memory lies off the heap."""

from __future__ import annotations

from pathlib import Path

from harness.toolchains import jars
from soak.model import JUNIT, Part, Suite

JARS = [f"org.apache.arrow:arrow-vector:18.1.0{kind}" for kind in ("", ":tests")]
JARS += ["org.apache.arrow:arrow-memory-netty:18.1.0", "org.assertj:assertj-core:3.26.3", "org.hamcrest:hamcrest:2.2"]
JARS += ["org.junit.platform:junit-platform-console-standalone:1.11.3"]


def prepare() -> list[Part]:
    java: list[str | Path] = ["java", "--add-opens=java.base/java.nio=ALL-UNNAMED", "-Djava.io.tmpdir=."]
    # The project's own limit for its tests, some of which fill a vector up to it.
    java += ["-Darrow.vector.max_allocation_bytes=1048576", "-cp", ":".join(map(str, jars(*JARS)))]
    java += ["org.junit.platform.console.ConsoleLauncher", "execute", "--select-package=org.apache.arrow"]
    script = 'mkdir target; "$@" --details=summary --reports-dir=.; status=$?; '
    script += f"mv TEST-junit-jupiter.xml {JUNIT}; exit $status"
    return [Part("vectors", ["sh", "-c", script, "sh", *java])]


SUITE = Suite("arrow-java", prepare)
