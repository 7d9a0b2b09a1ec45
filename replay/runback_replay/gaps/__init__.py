"""The calls that a run's world could not answer: finding them, answering them, and redoing their trials."""
