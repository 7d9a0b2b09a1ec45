"""Finding the rules of the learned world in recorded traffic."""
