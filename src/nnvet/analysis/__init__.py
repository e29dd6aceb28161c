"""Reads a record, and judges nothing: what rules and tools have in common.

A graph may be as long as a run, so no walk of one recurses.
"""
