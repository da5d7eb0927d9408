"""Chunking, query analysis, ranking, abstention and quoting."""
