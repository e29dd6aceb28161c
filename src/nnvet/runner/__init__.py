"""Starts a script, attaches adapters and gathers the findings.

The script starts and ends as under `python`. What was not watched is said, and never passed.
"""
