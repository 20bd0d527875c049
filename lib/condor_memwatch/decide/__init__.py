"""Readings, settings and a time in, verdicts out. No I/O."""
