"""Starts a Dask worker by its command, with the variables in the first argument, and prints what two tasks give."""

import ctypes
import json
import os
import subprocess
import sys

from distributed import Client, LocalCluster


def total(is_stale):
    return ctypes.CDLL(os.environ["NATIVE"]).sum(4, is_stale)


if __name__ == "__main__":
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=0, **options) as cluster, Client(cluster) as client:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address, "--name", "first"]
        environment = {**os.environ, **json.loads(sys.argv[1])}
        with subprocess.Popen([*command, "--host", "127.0.0.1", "--no-dashboard"], env=environment) as worker:
            print(client.submit(total, True).exception())
            print(client.submit(total, False).result())
            worker.terminate()
