"""What answering reads: immutable parts, under a manifest that flips last. All of it is derived."""
