"""Has each of two Dask workers call the native library. With `stale`, they read freed memory."""

import ctypes
import os
import sys

from distributed import Client, LocalCluster


def total(is_stale):
    return ctypes.CDLL(os.environ["NATIVE"]).sum(4, is_stale)


if __name__ == "__main__":
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        workers = client.scheduler_info()["workers"]
        futures = [client.submit(total, "stale" in sys.argv, workers=[worker], pure=False) for worker in workers]
        print(client.gather(futures))
