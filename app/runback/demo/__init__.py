"""`runback demo`: a small tea shop, its agent and its customers, taken through the whole product."""
