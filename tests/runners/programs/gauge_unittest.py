import ctypes
import os
import sys
import unittest

native = ctypes.CDLL(os.environ["NATIVE"]).call
native.argtypes, native.restype = [ctypes.c_int, ctypes.c_size_t], ctypes.c_size_t
lent = []


class Gauge(unittest.TestCase):
    def test_1_lends(self):
        lent.append(native(2, 0))
        # No frame of seamsan's stands between unittest's.
        self.assertEqual([sys._getframe(depth).f_globals["__name__"] for depth in (1, 2, 3)], ["unittest.case"] * 3)

    def test_2_reads(self):
        self.doCleanups()
        native(0, 0)

    def test_3_loses(self):
        native(1, 0)

    @unittest.expectedFailure
    def test_4_reads_and_fails_as_expected(self):
        native(0, 0)
        self.fail()

    def test_5_fails_by_itself(self):
        self.assertEqual(1, 2)

    def test_6_gives_back(self):
        native(3, lent.pop())


class Later(unittest.IsolatedAsyncioTestCase):
    async def test_7_reads(self):
        native(0, 0)
