"""What is said about runs, pilots and comparisons, and the formats that say it.

`model.Report` gathers the `decision`, `notices`, `tables`, `failures`, `setup` and `charts`.
Each `as_*` module draws it, as do the terminal and the web app.
"""
