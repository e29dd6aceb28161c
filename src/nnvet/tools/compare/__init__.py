"""`nnvet compare`."""
