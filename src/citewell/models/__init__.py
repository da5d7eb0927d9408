"""The embedder and the reranker: on ONNX Runtime, or on a server."""
