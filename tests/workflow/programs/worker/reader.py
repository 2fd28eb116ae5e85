import ctypes

import producer


def test_reads_a_dropped_object():
    ctypes.string_at(producer.address_of_dropped() + 32, 8)
