"""From a question to a reply. It reads only the index, the cache and the question log."""
