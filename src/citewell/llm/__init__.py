"""One client for every role, over a chat server, an agent command line or any command."""
