"""Float Graphs from model files, with no model code: ONNX, and Paddle inference models."""
