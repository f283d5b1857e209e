"""Whole jobs, which wire the other packages together."""
