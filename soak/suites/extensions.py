"""Extensions that are built from their sources and count as own code, so their reference counts are followed."""

from __future__ import annotations

import os
from pathlib import Path

from harness import venv
from soak.model import JUNIT, KnownBug, Part, Suite

# Each with its version and its tests.
PROJECTS = {
    "simplejson": ("3.20.1", "tests"),
    "bitarray": ("3.4.2", "test_bitarray.py test_util.py"),
    "regex": ("2024.11.6", "test_regex.py"),
    "cytoolz": ("1.0.1", "tests"),
}


def prepare() -> list[Part]:
    sources = [
        word for name, (version, _) in PROJECTS.items() for word in (f"{name}=={version}", f"--no-binary={name}")
    ]
    interpreter: Path = venv("3.11", *sources, "pytest")
    site = interpreter.parents[1] / "lib/python3.11/site-packages"
    pytest: list[str | Path] = [interpreter, "-m", "pytest", "--quiet", f"--junit-xml={JUNIT}", f"--rootdir={site}"]
    pytest += [f"--config-file={os.devnull}", f"--confcutdir={site}", "-p", "no:cacheprovider"]
    files = {name: [site / name / path for path in tests.split()] for name, (_, tests) in PROJECTS.items()}
    return [Part(name, [*pytest, *files[name]], flags=("--own", name)) for name in PROJECTS]


SKIPPED_ITEM = KnownBug(
    "leak", "encoder_dict_iteritems", "simplejson keeps each item that it skips while it sorts the keys"
)
SUITE = Suite("extensions", prepare, known_bugs=(SKIPPED_ITEM,))
