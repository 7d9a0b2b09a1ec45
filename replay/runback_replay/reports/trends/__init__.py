"""Reliability over time: the runs of one suite, and live traffic by week.

`runs` and `traffic` work out the figures. `view` words them for the terminal and the web app, `charts` places
their marks, and `as_json` writes them.
"""
