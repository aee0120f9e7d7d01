"""The one network type, its ONNX form and the shipped policies."""
