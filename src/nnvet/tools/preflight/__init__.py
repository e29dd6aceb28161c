"""Rehearses a script on a little of its data, and ends in go or no-go."""
