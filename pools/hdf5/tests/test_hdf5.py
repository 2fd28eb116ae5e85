from pathlib import Path

from harness import compile_c, seamsan

SOURCE = Path(__file__).parent / "programs/space.c"


def test_no_free_list_hides_a_closed_object():
    seamsan(compile_c(SOURCE, "-l:libhdf5_serial.so.103"), cwd=SOURCE.parent).error("use-after-free", SOURCE)
