"""Keys, backups, bundles, model changes and health checks."""
