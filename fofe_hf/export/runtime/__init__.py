"""The modules that an export carries. They need onnxruntime, tokenizers and numpy alone."""
