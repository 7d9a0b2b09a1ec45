"""The agents that a trial can put to the test."""
