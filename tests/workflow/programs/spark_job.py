"""Gives Spark's executors the variables in the first argument, and prints what two jobs give."""

import ctypes
import json
import os
import sys

from pyspark import SparkConf, SparkContext

NATIVE = os.environ["NATIVE"]


def total(is_stale):
    return ctypes.CDLL(NATIVE).sum(4, is_stale)


settings = SparkConf().setMaster("local-cluster[1,1,1024]").setAppName("job")
settings.setAll([("spark.ui.enabled", "false"), ("spark.task.maxFailures", "1"), ("spark.driver.host", "127.0.0.1")])
settings.setExecutorEnv(pairs=list(json.loads(sys.argv[1]).items()))
with SparkContext(conf=settings) as context:
    try:
        context.parallelize([True], 1).map(total).collect()
    except Exception as error:
        print(error)
    print(context.parallelize([False], 1).map(total).collect()[0])
