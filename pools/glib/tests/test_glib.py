from pathlib import Path

from harness import compile_c, seamsan

SOURCE = Path(__file__).parent / "programs/slice.c"


def test_a_slice_is_watched():
    seamsan(compile_c(SOURCE, "-l:libglib-2.0.so.0"), cwd=SOURCE.parent).error("use-after-free", SOURCE)
