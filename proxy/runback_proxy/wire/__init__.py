"""The model APIs, each with its description and its pure codecs. `description.py` says how to add one."""
