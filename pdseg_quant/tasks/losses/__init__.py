"""Losses, as ops in the Program being built."""
