"""Whatever answers tools during a trial and holds the state."""
