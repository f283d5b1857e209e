"""Paddle's ops, from files, Programs and traces of a Layer, restated as ONNX for the one reader."""
