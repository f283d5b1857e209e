"""A frozen Graph as an ONNX model or a Paddle program. A runtime subclasses these for its kernels."""
