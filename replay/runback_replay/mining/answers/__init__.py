"""Finding what the customer asked, and the facts that answered it."""
