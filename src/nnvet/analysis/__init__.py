"""Reads a record, and judges nothing: what rules and tools have in common."""
