"""From the state that a trial left to its verdict."""
