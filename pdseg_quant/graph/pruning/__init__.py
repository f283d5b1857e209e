"""Removing filters from a float Graph. `widths.prune` is the way in."""
