"""A file's addresses stay out of use for a while after `munmap`."""

from pathlib import Path

import pytest

from harness import compile_c, seamsan

SOURCE = Path(__file__).parent / "programs/mapped.c"


def test_a_stale_pointer_does_not_read_the_next_file():
    assert "a mapped file" in seamsan(compile_c(SOURCE), "stale").error("use-after-free", SOURCE)["message"]


def test_a_program_that_asks_for_the_addresses_gets_them():
    seamsan(compile_c(SOURCE), "again").assert_clean("b\n")


@pytest.mark.parametrize("probe", ["msync", "mincore"])
def test_a_program_that_probes_the_addresses_finds_them_free(probe):
    seamsan(compile_c(SOURCE), probe).assert_clean("-1\n")


def test_pointers_far_apart_in_a_vast_sparse_mapping_keep_their_blocks(programs):
    result = seamsan(compile_c(programs / "sparse.c"))
    assert result.error("leak", "sparse.c")["count"] == 1
