"""Compiles the tests' C and C++ programs."""

import shutil
import subprocess
from pathlib import Path

from harness.toolchains import cached, unavailable


def compile_c(source, *flags, name=None):
    """Builds a C or C++ file, optimised and without frame pointers, and returns the output's path."""
    source = Path(source)
    output = name or source.stem
    compiler = ["c++", "-std=c++17"] if source.suffix == ".cpp" else ["cc", "-D_GNU_SOURCE"]
    options = ["-g", "-O1", "-w", "-fno-builtin", "-fomit-frame-pointer", "-U_FORTIFY_SOURCE", "-pthread"]

    if not shutil.which(compiler[0]):
        unavailable(f"{compiler[0]} is not installed")

    def build(folder):
        folder.mkdir()
        subprocess.run([*compiler, *options, source, *flags, "-o", folder / output], check=True)

    headers = [header.read_text() for header in sorted(source.parent.glob("*.h"))]
    return cached("build", [source, source.read_text(), headers, options, flags, output], build) / output


def compile_extension(interpreter, source, *flags):
    """Builds a module for a Python, under the name of its source, and returns the output's path."""
    query = [interpreter, "-c", "import sysconfig; print(sysconfig.get_path('include'))"]
    include = subprocess.check_output(query, text=True).strip() if Path(interpreter).exists() else ""
    if not Path(include, "Python.h").exists():
        unavailable(f"{interpreter} or its headers are not installed")
    return compile_c(source, "-shared", "-fPIC", f"-I{include}", *flags, name=f"{source.stem}.so")
