"""Work that runs the user's code again."""
