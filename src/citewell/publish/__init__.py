"""From a change in the workspace to the next snapshot."""
