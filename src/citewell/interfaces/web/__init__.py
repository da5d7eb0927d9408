"""The HTTP server: the APIs, the chat page, sign-in and the console."""
