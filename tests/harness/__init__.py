"""Builds small programs, runs them under seamsan and reads the reports."""

from harness.building import compile_c
from harness.running import ROOT, SEAMSAN, Result, run, seamsan, variables
from harness.toolchains import cached, conda, python, unavailable, venv

__all__ = [
    "ROOT",
    "SEAMSAN",
    "Result",
    "cached",
    "compile_c",
    "conda",
    "python",
    "run",
    "seamsan",
    "unavailable",
    "variables",
    "venv",
]
