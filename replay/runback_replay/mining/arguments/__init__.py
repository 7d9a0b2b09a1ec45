"""Which arguments of a recorded write were essential, and which the task left to the agent."""
