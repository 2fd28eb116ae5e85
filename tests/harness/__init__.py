"""Builds small programs, runs them under seamsan and reads the reports."""

import importlib
import platform

from harness.building import compile_c, compile_extension
from harness.running import ROOT, SEAMSAN, Result, run, seamsan, variables
from harness.toolchains import cached, conda, python, unavailable, venv

processor = importlib.import_module(f"harness.{platform.machine()}")

__all__ = [
    "ROOT",
    "SEAMSAN",
    "Result",
    "cached",
    "compile_c",
    "compile_extension",
    "conda",
    "processor",
    "python",
    "run",
    "seamsan",
    "unavailable",
    "variables",
    "venv",
]
