"""The loopback gateway through which a team's own agent calls its model, so that no real tool runs."""
