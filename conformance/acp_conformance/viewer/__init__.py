"""The trace viewer of `show --html` and of the HTML report. See docs/viewer.md.

Python interprets the protocol and produces JSON. The scripts in `templates/` only display it.
"""
