"""lxml's and Pillow's tests, which come only with their sources, on the released wheels."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path

from harness import cached, venv
from harness.toolchains import install
from soak.model import JUNIT, KnownBug, Part, Suite

LXML_RELEASE, PILLOW_RELEASE = "lxml==5.4.0", "pillow==11.3.0"


def sources(release: str) -> Path:
    def unpack(folder: Path) -> None:
        download = [sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary", release.partition("=")[0]]
        install(*download, "--dest", folder, release)
        shutil.unpack_archive(next(folder.glob("*.tar.gz")), folder)

    return Path(cached("sources", release, unpack), release.replace("==", "-"))


def pytest_after(set_up: str, source: Path, *arguments: str) -> list[str | Path]:
    """The shell command `set_up` has the sources in $0."""
    interpreter = venv("3.12", LXML_RELEASE, PILLOW_RELEASE, "pytest<9", "numpy")
    pytest = [interpreter, "-m", "pytest", "--quiet", "--tb=short", f"--config-file={os.devnull}", "--rootdir=."]
    return ["sh", "-c", f'{set_up} && exec "$@"', source, *pytest, f"--junit-xml={JUNIT}", *arguments]


def prepare_lxml() -> list[Part]:
    names = "etree elementtree objectify htmlparser xpathevaluator xslt io relaxng xmlschema dtd sax threading"
    files = [f"tests/test_{name}.py" for name in names.split()]
    # The classes that start with an underscore are bases, without a parser to test.
    bases = "not (_ETree or _XInclude or _ElementSlicing or _XMLPullParser or _C14N or _IOTestCase)"
    command = pytest_after('cp -r "$0/src/lxml/tests" .', sources(LXML_RELEASE), "-k", bases, *files)
    return [Part("trees", command)]


def prepare_pillow() -> list[Part]:
    tests = (
        "Tests/test_image*.py Tests/test_lib_*.py Tests/test_numpy.py Tests/test_file_png.py Tests/test_file_jpeg.py"
    )
    command = pytest_after(f'cp -r "$0/Tests" "$0/conftest.py" . && set -- "$@" {tests}', sources(PILLOW_RELEASE))
    return [Part("images", command)]


DECODER = KnownBug("leak", "_anim_decoder_new", "the deallocator of Pillow's WebPAnimDecoder never frees its object")
SUITES = [Suite("lxml", prepare_lxml), Suite("pillow", prepare_pillow, known_bugs=(DECODER,))]
