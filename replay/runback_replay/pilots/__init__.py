"""Two or more agents on the same held-out scenarios, and the gates that decide between them."""
