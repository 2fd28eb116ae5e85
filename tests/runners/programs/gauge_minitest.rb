require ENV["NATIVE"]
require "minitest/autorun"

class Gauge < Minitest::Test
  i_suck_and_my_tests_are_order_dependent!

  def test_1_lends = ($lent = native(2, 0))
  def test_2_reads = native(0, 0)
  def test_3_loses = native(1, 0)
  def test_4_reads_and_skips = native(0, 0) && skip
  def test_5_fails_by_itself = assert_equal(1, 2)
  def test_6_gives_back = native(3, $lent)
end
