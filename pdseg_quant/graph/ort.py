"""ONNX Runtime, imported so that it sends no usage events. The package takes it from here alone."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime as onnxruntime

ERRORS_ONLY = 4  # a log level; and those arrive as exceptions
