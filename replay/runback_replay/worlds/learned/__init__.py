"""The world that is learned from traffic: its rules, how they are found, and how they answer."""
