"""Reads data files and their contracts. The modules in here need the `data` extra."""
