"""Bank and golden rows in users' files: their schemas, formats and sources."""
