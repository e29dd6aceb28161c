"""Runs code again, changed or not, and leaves no trace."""
