"""Runs real suites and programs with and without seamsan, and compares them test by test."""
