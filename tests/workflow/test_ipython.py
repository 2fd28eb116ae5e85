import json
import re

import pytest

from harness import SEAMSAN, run, seamsan, venv


@pytest.fixture(scope="module")
def python():
    return venv("3.12", "ipykernel==7.4.0")


@pytest.fixture
def env(tmp_path):
    (tmp_path / "mine.py").write_text("greeting = 'from my own start-up file'")
    folders = {"JUPYTER_DATA_DIR": tmp_path / "jupyter", "IPYTHONDIR": tmp_path / "ipython"}
    return {**folders, "PYTHONSTARTUP": tmp_path / "mine.py"}


def test_a_kernel_shows_a_finding_in_its_cell_and_lives_on(python, native, env):
    installed = run([SEAMSAN, "kernel", "--python", python, "--", "--seed", "1"], env=env)
    assert installed.status == 0, installed.stderr
    cells = [
        f"import ctypes, time\nnative = ctypes.CDLL('{native}')",
        "count = 4\nprint(native.sum(count, True))",
        "",
        "print(native.sum(count, False), greeting)",
        "native.lose(3)",
        "print('interrupt me', flush=True)\ntime.sleep(50)",
        "print([name for name in globals() if 'seamsan' in name])",
    ]
    result = run([python, "drive_kernel.py", *cells], env=env)
    assert result.status == 0, result.stderr
    first, stale, empty, correct, leak, interrupted, names = json.loads(result.stdout)
    assert first == empty == ["ok", ""]
    assert stale[0] == "error"
    assert re.search(r"error\[use-after-free\].*--> In\[2\]:2 +print\(native.sum\(count, True\)\)", stale[1], re.S)
    assert correct == ["ok", "6 from my own start-up file\n"]
    assert "error[leak]" in leak[1] + interrupted[1] + names[1] + result.stderr
    assert "KeyboardInterrupt" in interrupted[1]
    assert names[1].startswith("[]\n")


def test_the_terminal_shows_a_finding_and_goes_on(python, native, env):
    lines = f"import ctypes\nctypes.CDLL('{native}').sum(4, True)\nprint('still', 'here')\n"
    result = seamsan(python, "-m", "IPython", "--simple-prompt", stdin=lines.encode(), env=env)
    assert [(finding["kind"], finding["tests"]) for finding in result.errors] == [("use-after-free", ["cell 2"])]
    assert re.search(r"--> In\[2\]:1 +ctypes.CDLL.*still here", result.stdout, re.S), result.stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["--python", "/no/python"], "can't find /no/python"), (["--", "--thorugh"], "unexpected argument '--thorugh'")],
)
def test_a_kernel_that_could_not_start_is_not_installed(arguments, cause, env):
    result = run([SEAMSAN, "kernel", *arguments], env=env)
    assert (result.status, cause in result.stderr) == (125, True), result.stderr
    assert not env["JUPYTER_DATA_DIR"].exists()
