"""The customers that a trial can put before an agent."""
