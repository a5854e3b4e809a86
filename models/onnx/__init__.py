"""Exporting a model to ONNX, and running it over one key/value pool."""
