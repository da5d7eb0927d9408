"""The command line, HTTP, MCP and Slack: parse, call, render."""
