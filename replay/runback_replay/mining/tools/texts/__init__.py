"""Learning how each tool spells its results, where that is not plain JSON."""
