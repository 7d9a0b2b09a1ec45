"""The replay gateway: a real agent's model calls and tool calls arrive here, each tied to its trial."""
