"""Data files: how they are read, what they are to hold, and what is wrong with them."""
