"""One trial: what it offers to its agent and customer, and what is stored of it."""
