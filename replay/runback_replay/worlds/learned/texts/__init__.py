"""Results that are not plain JSON: reading a value from their text, and writing a value the same way."""
