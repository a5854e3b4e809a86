"""Token ids in, logits out: download, ONNX export, vocabulary, key/value pool, servers."""
