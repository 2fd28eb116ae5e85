"""CPython's regression tests. Without `--use`, regrtest leaves out those that need the network or much time."""

from __future__ import annotations

import subprocess

from harness import python, unavailable
from soak.model import JUNIT, KnownBug, Part, Suite

FILES = {
    "processes": "subprocess posix os pty",
    "multiprocessing": "multiprocessing_fork.test_processes",
    "asyncio": "asyncio.test_tasks asyncio.test_futures asyncio.test_base_events asyncio.test_streams "
    "asyncio.test_unix_events asyncio.test_selector_events asyncio.test_locks asyncio.test_queues "
    "asyncio.test_sslproto",
    "signals": "signal threadsignals faulthandler",
    "threads": "threading thread threading_local",
    "memory": "ctypes mmap gc finalization memoryview array struct",
    "libraries": "json sqlite3 pyexpat csv re",
    "language": "list dict set tuple bytes float deque functools generators coroutines descr types class enum typing",
}

# Left out for their time.
SLOW = {
    "processes": "ProcessTestCaseNoPoll test_swap_* TimerfdTests",
    "asyncio": "test_*_del_collect test_env_var_debug",
    "signals": "test_stress_delivery_* test_siginterrupt_off test_dump_traceback_later_*",
}

EXEMPT = {
    f"test.test_faulthandler.FaultHandlerTests.{test}": "crashes on purpose"
    for test in ["test_read_null", "test_sigfpe", "test_stack_overflow"]
}
EXEMPT["test.test_ctypes.test_functions.FunctionTestCase.test_intresult"] = "cuts an `int` to a `short` on purpose"

FINALISATION_RACE = KnownBug(
    "use-after-free",
    "drop_gil",
    "a daemon thread reads its state just after it has released the GIL, and an interpreter that is exiting frees that "
    "state as soon as it has the GIL; a built-in rule makes this a note",
)


def prepare() -> list[Part]:
    interpreter = python("3.13")
    if subprocess.run([interpreter, "-c", "import test.test_os"], capture_output=True).returncode:
        unavailable(f"{interpreter} lacks its regression tests; install Python 3.13 with pyenv")

    def part(name: str) -> Part:
        files = [f"test_{file}" for file in FILES[name].split()]
        ignored = SLOW.get(name, "").split() + [test for test in EXEMPT if test.split(".")[1] in files]
        regrtest = [interpreter, "-m", "test", "--randseed=1", "--verbose3", f"--junit-xml={JUNIT}"]
        return Part(name, [*regrtest, *(f"--ignore={test}" for test in ignored), *files])

    return [part(name) for name in FILES]


SUITE = Suite("cpython", prepare, exempt=EXEMPT, known_bugs=(FINALISATION_RACE,))
