"""The suite on disk, and mining it from traffic."""
