"""Data files: how they are read, what they are to hold, and what is wrong with them.

A file is streamed and never unpickled. An ambiguous one is refused, with the reason.
"""
