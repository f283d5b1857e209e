"""Faster CPU kernels, and the pass that puts them in the place of Paddle's when a Program is compiled.

To add a kernel, write a function and a rule in this package, and test it against `Session(plain=True)`.
"""
