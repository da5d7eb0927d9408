"""Entries, labels, import and export, review, uploads, generation and evaluation."""
