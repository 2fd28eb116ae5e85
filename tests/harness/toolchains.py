"""Gets the interpreters and packages that tests need, once, into target/test-cache."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness.running import ROOT

CACHE = Path(os.environ.get("SEAMSAN_TEST_CACHE", ROOT / "target/test-cache"))
# A line for each virtual environment: what is asked for, and all that it then has. A new one adds its own line.
LOCK = ROOT / "tests/packages.lock"
# On a machine with no network, the one interpreter that stands for every version and has every package.
ONLY_PYTHON = os.environ.get("SEAMSAN_TEST_PYTHON")


def unavailable(reason):
    """Skips the test aloud. In CI nothing may be missing."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def cached(kind, key, make):
    """The folder that `make(folder)` has created for this key."""
    folder = CACHE / f"{kind}-{hashlib.sha256(repr(key).encode()).hexdigest()[:12]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.with_suffix(".ready").exists():
            shutil.rmtree(folder, ignore_errors=True)
            make(folder)
            folder.with_suffix(".ready").touch()
    return folder


def install(*command):
    if not shutil.which(command[0]):
        unavailable(f"{command[0]} is not installed")
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        unavailable(f"could not run {' '.join(map(str, command))}: {done.stdout[-500:]}")


def conda(*packages):
    """A prefix with these packages from conda-forge."""
    create = ["micromamba", "create", "--yes", "--channel", "conda-forge", "--prefix"]
    return cached("conda", packages, lambda folder: install(*create, folder, *packages))


def python(version):
    """A CPython such as "3.12", from pyenv if that has it. "3.14t" is the free-threaded build."""
    if ONLY_PYTHON:
        return Path(ONLY_PYTHON)
    if version.endswith("t"):
        return conda(f"python-freethreading={version[:-1]}") / "bin/python"
    installed = sorted(Path.home().glob(f".pyenv/versions/{version}.*[0-9]/bin/python"))
    return installed[-1] if installed else conda(f"python={version}") / "bin/python"


def venv(version, *packages):
    """The interpreter of a virtual environment with these packages."""
    if ONLY_PYTHON:
        return Path(ONLY_PYTHON)
    base, uv, request = python(version), [sys.executable, "-m", "uv"], " ".join([version, *packages])
    pins = dict(line.split(": ") for line in LOCK.read_text().splitlines()).get(request, "").split()

    def make(folder):
        install(*uv, "venv", "--python", base, folder)
        install(*uv, "pip", "install", "--compile-bytecode", "--python", folder / "bin/python", *packages, *pins)

    interpreter = cached("venv", [base, packages], make) / "bin/python"
    if not pins:
        installed = subprocess.check_output([*uv, "pip", "freeze", "--quiet", "--python", interpreter], text=True)
        with LOCK.open("a") as lock:
            print(f"{request}:", *installed.split(), file=lock)
    return interpreter


def jars(*coordinates):
    """Artifacts from Maven Central with their dependencies, each given as `group:artifact:version[:classifier]`."""

    def dependency(coordinate):
        parts = zip(["groupId", "artifactId", "version", "classifier"], coordinate.split(":"))
        return "<dependency>" + "".join(f"<{tag}>{text}</{tag}>" for tag, text in parts) + "</dependency>"

    def make(folder):
        folder.mkdir()
        (folder / "pom.xml").write_text(
            "<project><modelVersion>4.0.0</modelVersion><groupId>t</groupId><artifactId>t</artifactId>"
            f"<version>1</version><dependencies>{''.join(map(dependency, coordinates))}</dependencies></project>"
        )
        install("mvn", "-B", "-f", folder, "dependency:copy-dependencies", f"-DoutputDirectory={folder}")

    return sorted(cached("jars", coordinates, make).glob("*.jar"))
