"""Measures what seamsan costs and what it catches. Run it with scripts/bench."""
