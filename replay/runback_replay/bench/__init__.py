"""Running τ-bench through its adapter, regrading its results, and ranking runs."""
