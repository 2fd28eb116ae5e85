"""The JDKs that the tests run on, and the programs built with each."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import cached, compile_c, conda, run, seamsan, toolchains, unavailable

PROGRAMS = Path(__file__).parent / "programs"
SUPPORTED = range(17, 26)


@dataclass
class Jdk:
    home: Path
    version: int
    programs = PROGRAMS

    def compile(self, folder, class_path=()):
        """The classes of the Java files in a folder of programs."""
        sources = sorted((PROGRAMS / folder).glob("*.java"))
        command = [self.home / "bin/javac", "-g", "-nowarn", "-cp", ":".join(map(str, class_path)), *sources]
        key = [self.home, class_path, [source.read_text() for source in sources]]
        return cached("classes", key, lambda to: subprocess.run([*command, "-d", to], check=True))

    def compile_c(self, source, *flags, name=None):
        includes = [f"-I{self.home}/include", f"-I{self.home}/include/linux"]
        return compile_c(PROGRAMS / source, *includes, *flags, name=name)

    def library(self):
        return self.compile_c("app/natives.c", "-shared", "-fPIC", name="libnatives.so")

    def command(self, main, *arguments, options=(), class_path=()):
        path = ":".join(map(str, [self.compile("app"), *class_path]))
        return [self.home / "bin/java", f"-Dnatives={self.library()}", *options, "-cp", path, main, *arguments]

    def check(self, main, *arguments, flags=(), cwd=PROGRAMS, **how):
        return seamsan(*self.command(main, *arguments, **how), flags=flags, cwd=cwd)

    def assert_unchanged(self, main, *arguments, flags=(), **how):
        plain = run(self.command(main, *arguments, **how), cwd=PROGRAMS)
        assert plain.status == 0 and plain.stdout, plain.stderr
        checked = self.check(main, *arguments, flags=flags, **how)
        checked.assert_clean(plain.stdout)
        assert not re.search("JVM|Java|JNI|gc-stress", checked.unwatched)
        return checked


def installed_jdks():
    found = {}
    for javac in sorted(Path("/usr/lib/jvm").glob("*/bin/javac")):
        home = javac.resolve().parents[1]
        version = int(re.search(r'JAVA_VERSION="(\d+)', (home / "release").read_text())[1])
        if version in SUPPORTED:
            found[version] = Jdk(home, version)
    return found


@pytest.fixture
def oldest():
    return installed_jdks().get(SUPPORTED[0]) or unavailable("JDK 17 is not installed")


@pytest.fixture
def newest():
    """One with virtual threads and the Foreign Function API."""
    jdks = installed_jdks()
    if max(jdks, default=0) >= 22:
        return jdks[max(jdks)]
    return Jdk(conda("openjdk=25") / "lib/jvm", 25)


@pytest.fixture
def gradle_prefix():
    return conda("gradle=9.3.1", "openjdk=21")


@pytest.fixture
def middle(gradle_prefix):
    """JDK 21, which comes with Gradle."""
    return Jdk(gradle_prefix / "lib/jvm", 21)


@pytest.fixture(params=["oldest", "newest"])
def jdk(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def jars():
    return toolchains.jars
