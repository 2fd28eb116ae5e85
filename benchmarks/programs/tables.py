"""Reads a CSV log with pandas, cleans its strings, and resamples and pivots it."""

import io
import sys

import pandas as pd

lines = (
    f"2024-03-{1 + n % 28:02} {n % 24:02}:{n % 59:02}:00,/Shop/{n % 37}/item-{n % 1009},{n * 7919 % 500}"
    for n in range(30_000)
)
text = "\n".join(["when,path,delay", *lines])
total = 0.0
for _ in range(int(sys.argv[1])):
    log = pd.read_csv(io.StringIO(text), parse_dates=["when"]).sort_values("when", kind="stable")
    log["section"] = log["path"].str.lower().str.split("/").str[2]
    log["excess"] = log["delay"] - log.groupby("section")["delay"].transform("median")
    by_day = log.pivot_table("excess", index=log["when"].dt.day, columns="section", aggfunc="max")
    total += by_day.sum().sum() + log.resample("h", on="when")["delay"].mean().rolling(6).mean().sum()
print(round(total, 2))
