"""Runs a step that went wrong again, to see inside it."""
