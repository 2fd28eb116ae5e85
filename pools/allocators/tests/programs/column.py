"""Groups a table, and reads a view that does not keep its column alive."""

import sys

import polars as pl

table = pl.DataFrame({"key": [str(number % 50) for number in range(20_000)], "value": range(20_000)})
print(table.groupby("key").agg(pl.col("value").sum()).sort("key").rows())
column = pl.Series("numbers", [7] * 300)  # @alloc
view = column.view() if sys.argv[1] == "bug" else column.view().copy()
del column  # @free
print(view[100])  # @access
