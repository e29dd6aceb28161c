"""Data files: how they are read, what they are to hold, and what is wrong with them.

A file is streamed and never unpickled. One that can be read in two ways is refused, with the reason.
"""
