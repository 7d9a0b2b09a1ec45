"""The τ-bench adapter. No other product code names its tools, fields or tasks."""
