"""Faster CPU kernels, and the pass that puts them in the place of Paddle's when a Program is compiled."""
