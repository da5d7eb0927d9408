"""Settings, errors, messages, access rules, shared records and the database."""
