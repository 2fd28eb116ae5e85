"""Each `ccall`, against the function that it calls."""

from pathlib import Path

import pytest

from harness import conda, seamsan
from harness.declarations import assert_found, assert_unchanged, survey

SOURCE = Path(__file__).parent / "programs/with_ccall.jl"
EXPECTED = {
    "argument": ("the ccall passes a float", "@ccall lib.to_metres(fathoms::Cdouble, places::Cint)::Cdouble"),
    "size": ("so -8,192 arrives as 4,294,959,104", "(bytes::Int64)"),
    "result": ("cut 16,106,127,360 to 32 bits", ")::Int64"),
    "field": ("the field `depth` is at offset 12", "struct OldSounding"),
    "array": ("passes a pointer to a float", "depths::Ptr{Cdouble}"),
}


@pytest.mark.parametrize("version", ["1.10", "1.12"])
def test_each_wrong_declaration_has_its_line_and_its_cure(version):
    start = [conda(f"julia={version}") / "bin/julia", "--startup-file=no", SOURCE]
    assert_found(start, SOURCE, EXPECTED)
    assert_unchanged(start, SOURCE, EXPECTED)


@pytest.mark.parametrize(("flags", "sentence"), [([], "returns a pointer"), (["-s"], "a block from chart_new()")])
def test_a_cut_pointer_is_known_by_its_call_or_by_its_block(flags, sentence):
    start = [conda("julia=1.10") / "bin/julia", "--startup-file=no", SOURCE]
    result = seamsan(*start, survey(*flags), "bug", "handle", cwd=SOURCE.parent)
    assert sentence in result.error("signature-mismatch", SOURCE, mark="handle")["message"]
