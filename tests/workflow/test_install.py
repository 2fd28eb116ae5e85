import platform
import re
import shutil
import subprocess
import sys

import pytest

from harness import ROOT, SEAMSAN, run


@pytest.fixture
def environment(tmp_path):
    """A new virtual environment with the wheel and pytest."""
    built = run([ROOT / "scripts/wheel", tmp_path / "wheels"], env={"PROFILE": "quick"}, timeout=1800)
    assert built.status == 0, built.stderr
    (wheel,) = (tmp_path / "wheels").glob(f"seamsan-*-py3-none-manylinux_2_28_{platform.machine()}.whl")
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--python", sys.executable, tmp_path / "env"], check=True)
    subprocess.run([*uv, "pip", "install", "--python", tmp_path / "env/bin/python", wheel, "pytest"], check=True)
    return tmp_path / "env/bin"


def test_the_wheel_works_outside_the_checkout(environment, native, tmp_path):
    shutil.copy(ROOT / "examples/dangling_pointer.py", tmp_path)
    shutil.copy("suite/twenty.py", tmp_path)
    options = {"cwd": tmp_path, "env": {"NATIVE": native, "XDG_CACHE_HOME": tmp_path / "cache"}}

    example = run([environment / "seamsan", "run", environment / "python", "dangling_pointer.py"], **options)
    assert example.status == 23, example.stderr
    assert re.search(r"error\[use-after-free\].*\n  --> dangling_pointer.py:\d+", example.stderr)

    suite = run([environment / "pytest", "--seamsan", "twenty.py"], **options)
    assert "1 failed, 19 passed" in suite.stdout, suite.stdout + suite.stderr

    # maturin checks the command, but can't see the library inside it.
    (library,) = tmp_path.glob("cache/seamsan/*/libseamsan.so")
    symbols = subprocess.check_output(["objdump", "--dynamic-syms", library, environment / "seamsan"], text=True)
    minor, name = max((int(minor), name) for minor, name in re.findall(r"GLIBC_2\.(\d+)\S* +(\w+)", symbols))
    assert minor <= 28, name


def test_bash_completes_options_and_their_values():
    script = f"""source <({SEAMSAN} completions bash)
        offer() {{
            COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
            _seamsan seamsan "${{@: -1}}" "${{@: -2:1}}"
            echo $COMPREPLY
        }}
        offer seamsan hunt --time
        offer seamsan run --guard b"""
    assert run(["bash", "-c", script]).stdout == "--time-limit\nbefore\n"


@pytest.mark.parametrize("action", ["run", "hunt", "report"])
def test_the_man_pages_have_every_option(action, tmp_path):
    assert run([SEAMSAN, "man", tmp_path / "man1"]).status == 0
    assert (tmp_path / "man1/seamsan.1").exists()
    page = (tmp_path / f"man1/seamsan-{action}.1").read_text().replace("\\-", "-")
    options = re.findall(r"^ +(--[\w-]+)", run([SEAMSAN, action, "-h"]).stdout, re.M)
    assert "--json" in options
    assert [option for option in options if option not in page] == []
