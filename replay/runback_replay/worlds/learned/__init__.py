"""The world that answers tools from recorded traffic, by the rules in tools.yaml."""
