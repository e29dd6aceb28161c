"""What the shape rules share: the conflict in a crash, and where each size came from."""
