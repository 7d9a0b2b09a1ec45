"""The hand-over from gateway to recorder: a folder of append-only segment files."""
