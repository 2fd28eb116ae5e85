"""Declarations in Fiddle, against the functions that they call."""

from pathlib import Path

from harness import conda
from harness.declarations import assert_found, assert_unchanged

SOURCE = Path(__file__).parent / "programs/with_fiddle.rb"
EXPECTED = {
    "argument": ("Fiddle passes a float", "[Fiddle::TYPE_DOUBLE, Fiddle::TYPE_INT], Fiddle::TYPE_DOUBLE)"),
    "result": ("cut 16,106,127,360 to 32 bits", "Fiddle::TYPE_LONG_LONG)"),
    "callback": ("which returns a 32-bit integer", "BlockCaller.new(Fiddle::TYPE_DOUBLE, [Fiddle::TYPE_DOUBLE])"),
}


def test_each_wrong_declaration_has_its_line_and_its_cure():
    start = [conda("ruby=4.0.6") / "bin/ruby", SOURCE]
    assert_found(start, SOURCE, EXPECTED)
    assert_unchanged(start, SOURCE, EXPECTED)
