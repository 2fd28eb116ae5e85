"""Extensions that are built from their sources and count as own code, so their reference counts are followed."""

from __future__ import annotations

import os
from pathlib import Path

from harness import venv
from soak.model import JUNIT, Part, Suite

# Each with its version and its tests.
PROJECTS = {
    "simplejson": ("3.20.1", "simplejson.tests"),
    "bitarray": ("3.4.2", "bitarray.test_bitarray bitarray.test_util"),
    "regex": ("2024.11.6", "regex.test_regex"),
    "cytoolz": ("1.0.1", "cytoolz.tests"),
}


def prepare() -> list[Part]:
    sources = [
        word for name, (version, _) in PROJECTS.items() for word in (f"{name}=={version}", f"--no-binary={name}")
    ]
    pytest: list[str | Path] = [venv("3.11", *sources, "pytest"), "-m", "pytest", "--quiet", f"--junit-xml={JUNIT}"]
    pytest += [f"--config-file={os.devnull}", "-p", "no:cacheprovider", "--pyargs"]
    return [Part(name, [*pytest, *tests.split()], flags=("--own", name)) for name, (_, tests) in PROJECTS.items()]


SUITE = Suite("extensions", prepare)
