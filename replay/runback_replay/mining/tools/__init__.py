"""Learning what each tool does from the traffic. The rules that it finds are written to tools.yaml."""
