"""Finding a phrase in conversations. The index only rules some out: each match is read to be sure."""
