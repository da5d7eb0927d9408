"""The workspace: documents, provision identity, versions and entry state."""
