"""Groups a table with the library that the argument names."""

import importlib
import os
import sys

import numpy as np

ROWS = 500_000
KEYS, VALUES = np.arange(ROWS) % 1000, np.arange(ROWS) * 3


def polars() -> object:
    pl = importlib.import_module("polars")
    table = pl.DataFrame({"key": KEYS, "value": VALUES}).with_columns(text=pl.col("value").cast(pl.String))
    table.write_parquet("table.parquet")
    groups = pl.scan_parquet("table.parquet").group_by("key").agg(pl.col("value").sum(), pl.col("text").max())
    return groups.collect().join(table, on="key").sort("key", "value_right").rows()[::50_000]


def duckdb() -> object:
    rows = f"select i % 1000 as key, i * 3 as value, i::text as text from range({ROWS}) t(i)"
    query = f"select key, sum(value), max(text) from ({rows}) group by key order by key limit 5"
    return importlib.import_module("duckdb").sql(query).fetchall()


def arrow() -> object:
    os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "mimalloc"
    table = importlib.import_module("pyarrow").table({"key": KEYS, "value": VALUES})
    return table.group_by("key").aggregate([("value", "sum")]).sort_by("key").to_pylist()[:5]


def netcdf() -> object:
    dataset = importlib.import_module("netCDF4").Dataset
    with dataset("table.nc", "w") as store:
        store.createDimension("row", None)
        for number in range(20):
            store.createVariable(f"value{number}", "i8", ("row",), zlib=True)[:] = VALUES[:50_000] + number
    with dataset("table.nc") as store:
        return [int(variable[:].sum()) for variable in store.variables.values()]


print(globals()[sys.argv[1]]())
