"""What every other layer uses: JSON values and paths, worlds, verdicts, and reading users' files."""
