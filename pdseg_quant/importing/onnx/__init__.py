"""The one reader: ONNX nodes as nodes of a Graph."""
