"""Worlds that the team provides: Python functions, HTTP and MCP."""
