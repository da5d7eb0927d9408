"""Decides whether a bank entry may answer a question: match AND rerank AND live."""
