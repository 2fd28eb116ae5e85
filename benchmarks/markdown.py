"""How figures and tables are printed."""

from __future__ import annotations

from tabulate import tabulate


def ratio(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:.2f}×" if value < 10 else f"{value:.1f}×"


def table(headings: list[str], rows: list[list[str]], labels: int = 1) -> str:
    """The first `labels` columns hold words and the others figures."""
    alignment = ["left"] * labels + ["right"] * (len(headings) - labels)
    return str(tabulate(rows, headings, tablefmt="pipe", colalign=alignment, disable_numparse=True))
