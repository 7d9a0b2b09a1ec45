"""What a run is: its scenarios and its settings, as they are stored. Nothing here runs anything."""
