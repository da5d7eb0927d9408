"""Generates bank entries with a language model, in rounds, until they converge."""
