"""Scores. Nothing here imports Paddle."""
